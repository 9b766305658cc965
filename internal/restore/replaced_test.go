package restore

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/dev/replacetest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestReplicasGetTheSameLogAfterEveryEdgeOfThePlanIsMergedAway(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Records(0, 1))
	f.add(1, st.Records(1, 2), st.Txn(1, 2, 3))
	f.add(5, st.Txn(1, 5, 6), st.Marker(1, 6, st.Commit), st.Txn(3, 7, 8))
	damaged := f.add(8, st.Marker(3, 8, st.Commit), st.Records(9, 10))
	f.add(10, st.Txn(2, 10, 11), st.Records(11, 12))
	sound := f.store.Read(damaged)
	f.store.Remove(damaged)
	f.options.Reader.SkipGaps, f.options.From = true, at(1)
	first := f.restored()
	requireLog(t, first, []int64{1, 5, 10, 11}, []int64{1, 5, 11}, 13)

	f.store.Write(damaged, sound)
	f.add(3, st.Marker(1, 3, st.Commit), st.Records(4, 5))
	f.add(12, st.Marker(2, 12, st.Commit))
	replacetest.Merge(t, f.archive, orders, 0, 13)
	require.Equal(t, tree(t, first), tree(t, f.restored()))
}

func TestAMergeDuringARestoreIsNoDamage(t *testing.T) {
	for suffix, op := range map[string]memstoretest.Op{
		"/0/": memstoretest.List, layout.LogSuffix: memstoretest.GetRange, layout.TxnSuffix: memstoretest.Get,
	} {
		f := newFixture(t)
		f.add(0, st.Records(0, 1), st.Txn(1, 1, 2), st.Txn(2, 2, 3))
		f.add(3, st.Marker(1, 3, st.Commit), st.Records(4, 5))
		merged := false
		f.store.Before(memstoretest.Once(op, suffix, func() error {
			f.add(5, st.Marker(2, 5, st.Commit))
			replacetest.Merge(t, f.archive, orders, 0, 6)
			merged = true
			return nil
		}))
		requireLog(t, f.restored(), []int64{0, 1, 2, 4}, []int64{0, 1, 4}, 6)
		require.True(t, merged, suffix)
	}
}

func TestErasedBatchesGiveARestoredLogNoTime(t *testing.T) {
	const month = 30 * 24 * 3600_000
	f := newFixture(t)
	f.add(0, st.Run(0, 4, 2))
	f.add(4, st.Records(4, 5), st.Batch{First: 5, Time: st.BaseTime + month}, st.Records(6, 8))
	replacetest.Erase(t, f.archive, orders, 0, 4)
	replacetest.Erase(t, f.archive, orders, 6, 8)
	dir := f.restored()
	requireLog(t, dir, []int64{4, 5}, []int64{4, 5}, 8)
	require.FileExists(t, filepath.Join(dir, "orders-0", segmentName(5, ".log")), "retention removes only whole segments")

	var saved plan
	require.NoError(t, json.Unmarshal(f.store.Read(layout.RestoreKey("prod", st.OtherTopicID)), &saved))
	require.Equal(t, []int64{at(4).Timestamp, 6}, []int64{saved.Partitions[0].Oldest, saved.Partitions[0].Erased})
}

func TestProducingDoesNotCountItsWayPastRecordsThatWereErasedSince(t *testing.T) {
	p := &producer{end: 3, offsets: &offsetMap{newEnd: 1}}
	s := &source{partitionPlan: partitionPlan{Erased: 1}, entries: []archive.Served{{Entry: manifest.Entry{Erased: 2}}}}
	require.ErrorContains(t, p.copy(t.Context(), s), "erased from the archive since the restore began")
}

func TestErasedRecordsAreNotProduced(t *testing.T) {
	l := newLive(t)
	l.add(0, st.Run(0, 4, 2))
	l.add(4, st.Records(4, 7), st.Txn(1, 7, 8), st.Marker(1, 8, st.Commit), st.Records(9, 11))
	replacetest.Erase(t, l.archive, orders, 0, 5)
	replacetest.Erase(t, l.archive, orders, 7, 11)
	l.requireRecords(5, 6)
}
