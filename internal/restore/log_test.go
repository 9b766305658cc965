package restore

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestTimesCutInsideBatches(t *testing.T) {
	for name, pieces := range map[string][]segmenttest.Piece{
		"format 2":       {segmenttest.Records(0, 4), segmenttest.Records(4, 10)},
		"one batch":      {segmenttest.Records(0, 10)},
		"old compressed": {segmenttest.Legacy{Magic: 1, First: 0, End: 4, Gzip: true}, segmenttest.Legacy{Magic: 1, First: 4, End: 10, Gzip: true}},
		"old":            {segmenttest.Legacy{Magic: 1, First: 0, End: 10}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.add(0, pieces...)
			f.options.From, f.options.Until = at(2), at(6)
			requireLog(t, f.restored(), []int64{2, 3, 4, 5}, []int64{2, 3, 4, 5}, 6)
		})
	}
}

func TestOnlyABatchThatIsCutIsHeldToTheRecordLimit(t *testing.T) {
	f := newFixture(t)
	batch := segmenttest.Expanding(segmenttest.Zstd, 0, 3, 2000)
	f.add(0, batch)
	f.options.Reader.MaxRecordBytes, f.options.Reader.SkipGaps = 1000, true // it is no damage to leave out
	require.Equal(t, batch.Bytes(), joined(t, f.restored(), ".log"))

	f = newFixture(t)
	f.add(0, batch)
	f.options.Reader.MaxRecordBytes, f.options.Reader.SkipGaps, f.options.From = 1000, true, at(1)
	target := f.newTarget()
	f.refused(target, "orders-0: the record at offset 1 is too large to decode")
	f.options.Reader.MaxRecordBytes = 3000
	_, err := f.restore(target)
	require.NoError(t, err)
	require.EqualValues(t, 2, be.Uint32(joined(t, target, ".log")[57:]), "the count of records")
}

func TestAnEmptyRangeKeepsItsOffset(t *testing.T) {
	f := newFixture(t)
	f.add(0, segmenttest.Records(0, 10))
	f.options.From = at(99)
	dir := f.restored()
	require.Empty(t, joined(t, dir, ".log"))
	require.Contains(t, tree(t, dir), "orders-0/00000000000000000010.log")
}

func TestEpochsAndProducerIDsCannotCollide(t *testing.T) {
	f := newFixture(t)
	f.add(5, segmenttest.Batch{First: 5, Epoch: 7, Producer: 3})
	dir := f.restored()
	require.Equal(t, segmenttest.Batch{First: 5, Producer: 3 | (1 << 62)}.Bytes(), joined(t, dir, ".log"))
	require.Equal(t, "0\n1\n0 5\n", tree(t, dir)["orders-0/leader-epoch-checkpoint"])
}

func TestTransactionsOpenAtTheCutGetTheirOutcome(t *testing.T) {
	f := newFixture(t)
	f.add(0, segmenttest.Txn(1, 0, 1), segmenttest.Txn(2, 1, 2), segmenttest.Txn(3, 2, 3), segmenttest.Txn(4, 3, 4), segmenttest.Records(4, 6), segmenttest.Marker(4, 6, segmenttest.Abort))
	f.add(7, segmenttest.Marker(1, 7, segmenttest.Commit), segmenttest.Marker(2, 8, segmenttest.Abort))
	f.options.Until = at(5)
	requireLog(t, f.restored(), []int64{0, 1, 2, 3, 4}, []int64{0, 4}, 9)
}

func TestAnAbortIsIndexedWithTheStableOffset(t *testing.T) {
	f := newFixture(t)
	f.add(0, segmenttest.Txn(1, 0, 1), segmenttest.Txn(2, 1, 2), segmenttest.Marker(2, 2, segmenttest.Abort), segmenttest.Marker(1, 3, segmenttest.Abort))
	index := joined(t, f.restored(), ".txnindex")
	require.EqualValues(t, 0, be.Uint64(index[26:]), "a search must go on to the longer transaction")
	require.EqualValues(t, 4, be.Uint64(index[34+26:]))
}

func TestAGap(t *testing.T) {
	f := newFixture(t)
	f.add(0, segmenttest.Records(0, 1), segmenttest.Txn(1, 1, 2))
	f.add(5, segmenttest.Txn(1, 5, 6), segmenttest.Marker(1, 6, segmenttest.Commit))
	f.refused(f.newTarget(), "gap at offsets [2, 5)")

	f.options.Reader.SkipGaps = true
	dir := f.newTarget()
	topics, err := f.restore(dir)
	require.NoError(t, err)
	require.Equal(t, []manifest.Range{{First: 2, End: 5}}, topics[0].Partitions[0].Skipped)
	requireLog(t, dir, []int64{0, 5}, []int64{0, 5}, 7) // the outcome of 1 was lost
}

func TestAGapOutsideTheRangeIsNoObstacle(t *testing.T) {
	f := newFixture(t)
	f.add(0, segmenttest.Records(0, 1), segmenttest.Txn(1, 1, 2), segmenttest.Records(2, 3))
	f.add(5, segmenttest.Marker(1, 5, segmenttest.Commit))
	f.options.Until = at(2)
	requireLog(t, f.restored(), []int64{0}, []int64{0}, 2)
}

func TestDamage(t *testing.T) {
	sibling := func(key, suffix string) string { return strings.TrimSuffix(key, ".log") + suffix }
	for name, harm := range map[string]func(f *fixture, key string){
		"missing": func(f *fixture, key string) { f.store.Remove(key) },
		"short":   func(f *fixture, key string) { f.store.Write(key, f.store.Read(key)[:70]) },
		"flipped": func(f *fixture, key string) { f.store.Write(key, segmenttest.Flip(segmenttest.Raw(f.store.Read(key)))) },
		"transactions": func(f *fixture, key string) {
			f.store.Write(sibling(key, ".txn"), segmenttest.Flip(segmenttest.Raw(f.store.Read(sibling(key, ".txn")))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.add(0, segmenttest.Records(0, 1), segmenttest.Txn(1, 1, 2))
			harm(f, f.add(2, segmenttest.Marker(1, 2, segmenttest.Commit), segmenttest.Records(3, 4)))
			f.add(4, segmenttest.Txn(1, 4, 5), segmenttest.Marker(1, 5, segmenttest.Abort), segmenttest.Records(6, 7))
			f.refused(f.newTarget(), "is damaged")

			f.options.Reader.SkipGaps = true
			requireLog(t, f.restored(), []int64{0, 4, 6}, []int64{0, 6}, 7)
		})
	}
}

func TestReplicasGetTheSameLogWhileTheArchiveChanges(t *testing.T) {
	f := newFixture(t)
	f.add(0, segmenttest.Records(0, 2))
	f.add(4, segmenttest.Txn(1, 4, 5), segmenttest.Records(5, 6))
	f.options.Reader.SkipGaps, f.options.From = true, Time{"2h", at(1).Timestamp}
	first := f.restored()
	requireLog(t, first, []int64{1, 4, 5}, []int64{1, 5}, 7)

	f.add(2, segmenttest.Records(2, 4))
	f.add(6, segmenttest.Marker(1, 6, segmenttest.Commit), segmenttest.Records(7, 9))
	f.options.From.Timestamp = at(5).Timestamp
	require.Equal(t, tree(t, first), tree(t, f.restored()))

	f.options.Until = at(8)
	f.refused(f.newTarget(), "target of another restore, of --topic orders --topic-id "+segmenttest.TopicID+" --from-time 2h")
}

func TestOffsetsTooFarApartForOneIndex(t *testing.T) {
	const far = 1 << 33
	f := newFixture(t)
	f.add(0, segmenttest.Records(0, 1))
	f.add(far, segmenttest.Batch{First: far, Time: segmenttest.BaseTime})
	f.options.Reader.SkipGaps = true
	requireLog(t, f.restored(), []int64{0, far}, []int64{0, far}, far+1)
}

func TestATransactionOpenAtTheEndOfADivergedLogIsAborted(t *testing.T) {
	for name, last := range map[string]int64{"in the last entry": 3, "in an earlier entry": 5} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.add(0, segmenttest.Records(0, 1))
			f.add(1, segmenttest.Txn(1, 1, 2), segmenttest.Records(2, 3))
			all := []int64{1, 2}
			if last > 3 {
				f.add(3, segmenttest.Records(3, last))
				all = append(all, 3, 4)
			}
			partition := f.archive.Partition(orders)
			m, err := partition.Load(t.Context())
			require.NoError(t, err)
			_, err = partition.Update(t.Context(), m, func(e *manifest.Edit) error {
				return e.Truncate(t.Context(), 1, time.Now())
			})
			require.NoError(t, err)

			f.options.Reader.Diverged = 1
			requireLog(t, f.restored(), all, all[1:], last+1)
		})
	}
}
