package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/trim"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// second is the default timestamp of an offset.
func second(n int64) int64 { return st.BaseTime + 1000*n }

// stamped is a batch whose records are a second apart, from that second on.
func stamped(first, end, from int64) st.Batch {
	return st.Batch{First: first, End: end, Time: second(from)}
}

// archiveOf has an entry of orders-0 for each list of batches.
func archiveOf(t *testing.T, entries ...[]st.Batch) string {
	dir := st.NewDir(t, st.ClusterID, 1)
	p := dir.Partition("orders", 0, st.TopicID)
	for _, batches := range entries {
		for _, b := range batches {
			p.Append(batches[0].First, b)
			p.SetHighWatermark(max(b.End, b.First+1))
		}
	}
	return backfilled(t, dir.Path)
}

func startOfOrders(t *testing.T, dir string) int64 {
	return jsonLines[lsPartitionJSON](t, sediment(t, "ls", "--json", "--store", dir).ok(t))[0].Start
}

func TestTrimBeforeATimeGoesByEachRecord(t *testing.T) {
	const future = 5_000_000_000 // seconds, so that it is later than the upload
	lateMarker := st.Marker(7, 10, st.Commit)
	lateMarker.Time = second(500)
	large := st.Batch{First: 0, End: 10, Value: make([]byte, 5000)} // so that the time index leads past it
	for name, test := range map[string]struct {
		entries       [][]st.Batch
		before, start int64
		remain        string
	}{
		"between batches":  {entries: [][]st.Batch{{st.Records(0, 10), st.Records(10, 20)}}, before: 10, start: 10},
		"inside a batch":   {entries: [][]st.Batch{{st.Records(0, 10)}, {st.Records(10, 20)}}, before: 13, start: 13},
		"by the index":     {entries: [][]st.Batch{{large, st.Records(10, 20), st.Records(20, 30)}}, before: 20, start: 20},
		"at the last":      {entries: [][]st.Batch{{st.Records(0, 10)}}, before: 9, start: 9},
		"before the first": {entries: [][]st.Batch{{st.Records(5, 10)}}, before: 5, start: 5},
		"a gap may have newer records": {
			entries: [][]st.Batch{{st.Records(0, 10)}, {st.Records(20, 30)}}, before: 15, start: 10,
		},
		"a marker is no record": {
			entries: [][]st.Batch{{st.Txn(7, 0, 10), lateMarker}, {st.Records(11, 20)}}, before: 15, start: 15,
		},
		"stamped after its upload": {
			entries: [][]st.Batch{{st.Records(0, 10), stamped(10, 20, future)}}, before: future - 1, start: 10,
		},
		"out of order": {
			entries: [][]st.Batch{
				{st.Records(0, 10), stamped(10, 12, 1)}, {stamped(12, 15, 50), stamped(15, 20, 3), stamped(20, 21, 60)},
			},
			before: 5, start: 5,
			remain: "orders-0: 4 records before 2026-01-01T00:00:05Z cannot go without newer ones: offsets [10, 12) [15, 17). " +
				"To remove both, use --partition 0 --before-offset 17.\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := archiveOf(t, test.entries...)
			flags := "--before-time " + date(time.UnixMilli(second(test.before)))
			shown, _, _ := strings.Cut(trimOrders(t, dir, flags).ok(t), "Add --yes")
			done := trimOrders(t, dir, flags+" --yes").ok(t)
			require.Equal(t, strings.Replace(shown, "Would delete", "Deleted", 1), done)
			require.Equal(t, test.start, startOfOrders(t, dir))
			require.Equal(t, "Nothing to delete.\n"+test.remain, trimOrders(t, dir, flags+" --yes").ok(t))
			sediment(t, "verify", "--deep", "--store", dir).ok(t)
		})
	}
}

func TestNoRecordBeforeTheTimeIsServedAfterATrim(t *testing.T) {
	type record struct{ Offset, Timestamp int64 }
	dir := recordedArchive(t)
	for _, topic := range []string{"orders", "payments"} {
		consume := func() []record {
			return jsonLines[record](t, sediment(t, "consume", "--store", dir, "--topic", topic, "--partition", "0", "--format", "json").ok(t))
		}
		all := consume()
		before := all[len(all)/2].Timestamp
		var want []record
		for _, r := range all {
			if r.Timestamp >= before {
				want = append(want, r)
			}
		}
		require.Less(t, len(want), len(all))
		sediment(t, "trim", "--store", dir, "--topic", topic, "--before-time", fmt.Sprint(before), "--yes").ok(t)
		require.Equal(t, want, consume())
	}
}

func TestTrimNamesOlderRecordsInDivergedEntries(t *testing.T) {
	dir := archiveOf(t, []st.Batch{st.Records(0, 10)}, []st.Batch{st.Records(10, 20)})
	a, err := manifest.Open(t.Context(), testenv.Bucket{URL: dir}.Open(t), "")
	require.NoError(t, err)
	partition := a.Partition(layout.Partition{Topic: "orders", TopicID: st.TopicID})
	m, err := partition.Load(t.Context())
	require.NoError(t, err)
	_, err = partition.Update(t.Context(), m, func(edit *manifest.Edit) error { return edit.Truncate(t.Context(), 10, time.Now()) })
	require.NoError(t, err)

	require.Contains(t, trimOrders(t, dir, fmt.Sprint("--yes --before-time ", second(13))).ok(t),
		"3 records before 2026-01-01T00:00:13Z cannot go without newer ones: diverged offsets [10, 13). "+
			"To remove both, use --partition 0 --diverged --before-offset 20.\n")
	require.NotContains(t, trimOrders(t, dir, fmt.Sprint("--before-time ", second(20))).ok(t), "cannot go")
}

func TestTrimSaysWhatItHasNotSearched(t *testing.T) {
	const records = trim.SearchBytes>>20 + 1
	var large []st.Batch
	for offset := range int64(records) {
		large = append(large, st.Batch{First: 10 + offset, Value: make([]byte, 1<<20)})
	}
	large[5].Time = second(0)
	dir := archiveOf(t, []st.Batch{st.Records(0, 10)}, large, []st.Batch{stamped(10+records, 11+records, 1)})
	flags := fmt.Sprint("--before-time ", second(5))

	quick := trimOrders(t, dir, flags).ok(t)
	require.Contains(t, quick, fmt.Sprintf("newer ones: offsets [%d, %d).", 10+records, 11+records))
	require.Contains(t, quick, fmt.Sprintf("offsets [10, %d), 33 MiB, were not searched", 10+records))
	whole := trimOrders(t, dir, flags+" --search-all").ok(t)
	require.Contains(t, whole, "newer ones: offsets [15, 16) [")
	require.NotContains(t, whole, "not searched")
	trimOrders(t, dir, "--all --search-all").failed(t, exitUsage, "needs --before-time")
}

func TestTrimBeforeATimeStopsAtDamage(t *testing.T) {
	dir := archiveOf(t, []st.Batch{st.Records(0, 10)})
	rewrite(t, firstLog(t, dir, "orders", "0"), flipAt(-1))
	trimOrders(t, dir, fmt.Sprint("--yes --before-time ", second(5))).failed(t, exitFailed, "is damaged", "--before-offset")
	require.Zero(t, startOfOrders(t, dir))
}

func TestTrimTakesTheIncarnationThatReadersDo(t *testing.T) {
	dir := agedArchive(t)
	a, err := manifest.Open(t.Context(), testenv.Bucket{URL: dir}.Open(t), "")
	require.NoError(t, err)
	_, err = a.UpdateTopic(t.Context(), "orders", st.OtherTopicID, func(topic *manifest.Topic) error {
		topic.Partitions, topic.Seen, topic.State = 1, time.Now().Add(time.Hour), manifest.Purged
		return nil
	})
	require.NoError(t, err)
	consume := func() string { return sediment(t, "consume", "--store", dir, "--topic", "orders").ok(t) }
	require.NotEmpty(t, consume())
	trimOrders(t, dir, "--all --yes").ok(t)
	require.Empty(t, consume())
}
