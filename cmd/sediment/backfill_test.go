package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/erasure/erasuretest"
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

func TestBackfillBringsNoErasedRecordBack(t *testing.T) {
	t.Parallel()
	dir, store, key := st.NewDir(t, st.ClusterID, 1), t.TempDir(), keystest.New(t)
	log := dir.Partition("t", 0, st.TopicID)
	log.Append(0, erasuretest.Keyed(0, "a"))
	log.Append(3, erasuretest.Keyed(3, "c"))
	log.SetHighWatermark(4)
	backfill := func(flags ...string) result {
		return sediment(t, append([]string{"backfill", "--log-dir", dir.Path, "--store", store, "--encrypt-to", key.Public}, flags...)...)
	}
	backfill().ok(t)
	sediment(t, "erase", "--store", store, "--topic", "t", "--key", "gone", "--identity-file", key.File, "--yes").ok(t)
	log.Append(1, erasuretest.Keyed(1, "gone b"))

	backfill("--dry-run").failed(t, 1, "left out offsets [1, 3)", "--identity-file")
	backfill().failed(t, 1, "left out offsets [1, 3)", "--identity-file")
	require.Contains(t, backfill("--identity-file", key.File).ok(t), "left out 1 record that an erasure has removed")
	output := sediment(t, "consume", "--store", store, "--topic", "t", "--format", "json", "--identity-file", key.File).ok(t)
	require.Equal(t, 3, strings.Count(output, "\n"))
	require.NotContains(t, output, "gone")
}
