package compat

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestAReleaseReadsAndVerifiesACopy(t *testing.T) {
	t.Parallel()
	const copyDir = "copy"
	binary := format1Release.build(t)
	today := unpackInstallation(t, format1Release, testenv.Program(t))
	released := today.with(binary)
	want := released.records()
	copyAgain := []string{"copy", "--store", storeDir, "--to", copyDir}
	today.run(copyAgain...)
	// The copy's manifest then has more than the source's, and says why.
	today.run("trim", "--topic", "orders", "--partition", "0", "--before-offset", "40", "--yes")
	require.Contains(t, today.run(copyAgain...), "shown as DELAYED")

	today.editSettings("store: ./"+storeDir, "store: ./"+copyDir)
	require.Equal(t, want, released.records())
	released.run("verify", "--deep")
	today.run(copyAgain...)

	// The release knows nothing of copies, and what it writes is safe from one all the same.
	released.run("backfill")
	written := released.records()
	require.NotEqual(t, want, written)
	_, complaint, status := today.try(copyAgain...)
	require.Equal(t, 1, status)
	require.Contains(t, complaint, "refusing to overwrite it")
	require.Equal(t, written, today.records())
}
