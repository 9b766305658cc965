package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func TestBackfillSaysWhatLiesBelowTheLogStart(t *testing.T) {
	t.Parallel()
	dir, store := st.NewDir(t, st.ClusterID, 1), t.TempDir()
	log := dir.Partition("t", 0, st.TopicID)
	log.Append(0, st.Run(0, 10, 5))
	log.SetHighWatermark(10)
	log.SetLogStart(7)
	backfill := func(flags ...string) string {
		return sediment(t, append([]string{"backfill", "--log-dir", dir.Path, "--store", store}, flags...)...).ok(t)
	}
	requireFirstOffset := func(offset string, records int) {
		output := sediment(t, "consume", "--store", store, "--topic", "t", "--format", "json").ok(t)
		lines := strings.Split(strings.TrimSpace(output), "\n")
		require.Len(t, lines, records)
		require.Contains(t, lines[0], `"offset":`+offset+",")
		sediment(t, "verify", "--deep", "--store", store).ok(t)
	}

	const note = `left out offsets \[0, 7\).*--include-deleted`
	require.Regexp(t, note, backfill("--dry-run"))
	require.Regexp(t, note, backfill())
	requireFirstOffset("7", 3)
	require.NotContains(t, backfill("--include-deleted"), "left out")
	requireFirstOffset("0", 10)
}
