package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// divergedArchive has had the offsets from 20 to 30 of orders-0 cut off.
func divergedArchive(t *testing.T) string {
	dir := agedArchive(t)
	a, err := manifest.Open(t.Context(), testenv.Bucket{URL: dir}.Open(t), "")
	require.NoError(t, err)
	partition := a.Partition(layout.Partition{Topic: "orders", TopicID: segmenttest.TopicID})
	m, err := partition.Load(t.Context())
	require.NoError(t, err)
	_, err = partition.Update(t.Context(), m, func(edit *manifest.Edit) error { return edit.Truncate(t.Context(), 20, time.Now()) })
	require.NoError(t, err)
	return dir
}

func TestTrimOfDivergedEntries(t *testing.T) {
	for flags, want := range map[string]struct {
		start int64
		gone  bool
	}{
		"--diverged --all":              {0, true},
		"--diverged --before-offset 30": {0, true},
		"--diverged --before-offset 25": {0, false},
		"--diverged --before-time 1d":   {0, true},
		"--diverged --before-time 15d":  {0, false},
		"--before-offset 20":            {20, false},
		"--all":                         {20, true},
	} {
		t.Run(flags, func(t *testing.T) {
			dir := divergedArchive(t)
			trimOrders(t, dir, "--partition 0 --yes "+flags).ok(t)
			line := jsonLines[lsPartitionJSON](t, sediment(t, "ls", "--json", "--store", dir, "--topic", "orders").ok(t))[0]
			require.Equal(t, want.start, line.Start)
			require.Equal(t, want.gone, len(line.Diverged) == 0)
			require.Equal(t, "Nothing to delete.\n", sediment(t, "gc", "--store", dir).ok(t), "no object is left behind")
			sediment(t, "verify", "--deep", "--store", dir).ok(t)
		})
	}
}
