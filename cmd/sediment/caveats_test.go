package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// listedCaveats returns what ls says of a store's one partition, in JSON and in its table.
func listedCaveats(t *testing.T, dir string) (caveatsJSON, string) {
	lines := jsonLines[caveatsJSON](t, sediment(t, "ls", "--store", dir, "--json").ok(t))
	require.Len(t, lines, 1)
	return lines[0], sediment(t, "ls", "--store", dir).ok(t)
}

func restoreNotes(t *testing.T, dir string) string {
	target := st.NewDir(t, st.ClusterID, 1)
	return sediment(t, "restore", "--store", dir, "--topic", "orders", "--to-log-dir", target.Path, "--dry-run").ok(t)
}

func TestATransactionWithNoMarkerShowsUntilItIsTrimmed(t *testing.T) {
	for _, floor := range []int{12, 20} { // inside an entry, and between two
		log := st.NewDir(t, st.ClusterID, 1)
		p := log.Partition("orders", 0, st.TopicID)
		p.Append(0, st.Records(0, 10), st.Txn(7, 10, 12), st.Records(12, 20))
		p.Append(20, st.Records(20, 30))
		p.SetHighWatermark(30)
		dir := backfilled(t, log.Path)

		listed, table := listedCaveats(t, dir)
		require.Equal(t, new(int64(10)), listed.StableOffset)
		require.Contains(t, table, "open transaction: read_committed stops at 10")
		read := sediment(t, "consume", "--store", dir, "--topic", "orders")
		require.Equal(t, 10, strings.Count(read.ok(t), "\n"))
		require.Equal(t, 1, strings.Count(read.stderr, "an open transaction hides"), read.stderr)
		require.Empty(t, sediment(t, "consume", "--store", dir, "--topic", "orders", "--isolation", "read-uncommitted").stderr)
		require.Contains(t, restoreNotes(t, dir), "partition 0 has a transaction that is open from offset 10")

		sediment(t, "trim", "--store", dir, "--topic", "orders", "--before-offset", fmt.Sprint(floor), "--yes").ok(t)
		listed, table = listedCaveats(t, dir)
		require.Nil(t, listed.StableOffset)
		require.NotContains(t, table+restoreNotes(t, dir), "transaction")
		read = sediment(t, "consume", "--store", dir, "--topic", "orders")
		require.Equal(t, 30-floor, strings.Count(read.ok(t), "\n"))
		require.Empty(t, read.stderr)
	}
}

func TestABackfillSaysWhereDeletionsMayBeMissing(t *testing.T) {
	const longAgo = 1_600_000_000_000
	thinned := func(first, time int64) st.Batch {
		return st.Batch{First: first, End: first + 10, Keep: []int64{first + 9}, Time: time}
	}
	for name, c := range map[string]struct {
		time          int64
		cleanedBefore bool
		want          [][2]int64
	}{
		"an archived value has gone since": {longAgo, true, [][2]int64{{10, 20}}},
		"the log has all that is archived": {longAgo, false, nil},
		"no tombstone is old enough to go": {time.Now().Add(-time.Hour).UnixMilli(), true, nil},
	} {
		t.Run(name, func(t *testing.T) {
			log := st.NewDir(t, st.ClusterID, 1)
			p := log.Partition("orders", 0, st.TopicID)
			p.Append(0, st.Batch{End: 10, Time: c.time})
			p.SetHighWatermark(10)
			dir := backfilled(t, log.Path)

			if c.cleanedBefore {
				p.Replace(0, thinned(0, c.time))
			}
			p.Append(10, thinned(10, c.time))
			p.Append(20, st.Batch{First: 20, End: 30, Time: c.time})
			p.SetHighWatermark(30)
			again := sediment(t, "backfill", "--log-dir", log.Path, "--store", dir)
			again.ok(t)

			listed, table := listedCaveats(t, dir)
			require.Equal(t, c.want, listed.MissingDeletions)
			for text, output := range map[string]string{
				"deletions may be missing: compaction":         again.stderr,
				"deletions may be missing: [10, 20)":           table,
				"may be missing deletions at offsets [10, 20)": restoreNotes(t, dir),
			} {
				require.Equal(t, c.want != nil, strings.Contains(output, text), output)
			}
		})
	}
}
