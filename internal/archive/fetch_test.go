package archive

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestFetchGivesWholeBatchesAndAtLeastOne(t *testing.T) {
	f := newFixture(t)
	run := st.Run(10, 40, 10)
	f.add(10, run)
	r, one := f.reader(ReaderOptions{}), len(run[0].Bytes())
	for maxBytes, batches := range map[int]int{0: 1, 2*one - 1: 1, 2 * one: 2, math.MaxInt: 3} {
		got, err := r.Fetch(t.Context(), f.id, 15, maxBytes, false)
		require.NoError(t, err)
		require.Equal(t, run[:batches].Bytes(), got.Batches)
		require.Equal(t, len(got.Batches), cap(got.Batches), "an append would write into the cache")
	}
}

func TestBatchLargerThanTheCacheIsRead(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Records(0, 1), bulky(1, 3, 2*smallBlocks), st.Records(3, 4))
	require.Equal(t, between(0, 4), f.readAll(f.reader(ReaderOptions{CacheBytes: smallBlocks}), 0, false))
}

func TestIndexWithNoOneOrTwoElements(t *testing.T) {
	for elements := range int64(3) {
		f := newFixture(t)
		e := f.add(0, bulky(0, elements+1, 5000))
		require.Equal(t, 8*elements, e.Index.Size)
		r := f.reader(ReaderOptions{})
		for offset := range e.End {
			require.Equal(t, between(offset, e.End), f.readAll(r, offset, false))
			found, err := r.OffsetAt(t.Context(), f.id, st.BaseTime+offset*1000, false)
			require.NoError(t, err)
			require.Equal(t, offset, found.Offset)
		}
	}
}

func TestCompactedOffsetsLeadToTheNextRecord(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Batch{First: 2, End: 6, Keep: []int64{3}}, st.Batch{First: 8, End: 10, Keep: []int64{}})
	f.hole(manifest.Empty, 10, 20)
	f.add(20, st.Records(25, 26))
	f.hole(manifest.Empty, 26, 5<<30) // more than one batch can span
	r := f.reader(ReaderOptions{})
	for offset := range int64(28) {
		want := slices.DeleteFunc([]int64{3, 25}, func(o int64) bool { return o < offset })
		require.ElementsMatch(t, want, f.readAll(r, offset, true), "from %d", offset)
	}
}

func TestGapFailsOrIsSkipped(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Records(0, 2))
	f.add(5, st.Records(5, 7))
	f.hole(manifest.Gap, 7, 9)

	offsets, err := f.read(f.reader(ReaderOptions{}), 0, 1<<20, false)
	require.Equal(t, []int64{0, 1}, offsets)
	require.ErrorIs(t, err, ErrGap)
	require.ErrorContains(t, err, "orders-0 has a gap at offsets [2, 5)")

	skipping := f.reader(ReaderOptions{SkipGaps: true})
	require.Equal(t, []int64{0, 1, 5, 6}, f.readAll(skipping, 0, false))
	got, err := skipping.Fetch(t.Context(), f.id, 3, 0, false)
	require.NoError(t, err)
	require.Equal(t, st.Records(5, 7).Bytes(), got.Batches, "some clients rewind on an empty batch")
}

func TestOffsetsBelowTheFloorOrPastTheEndAreOutOfRange(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Run(0, 10, 2))
	f.expire(5)
	r := f.reader(ReaderOptions{})
	for _, offset := range []int64{-1, 4, 11} {
		got, err := r.Fetch(t.Context(), f.id, offset, 0, false)
		require.ErrorIs(t, err, ErrOutOfRange)
		require.Equal(t, Bounds{5, 10, 10}, got.Bounds)
	}
	require.Equal(t, between(5, 10), f.readAll(r, 5, false))
}

func TestPartitionWithoutAManifestIsEmpty(t *testing.T) {
	f := newFixture(t)
	f.id.Index = 7
	require.Empty(t, f.readAll(f.reader(ReaderOptions{}), 0, true))
}

func TestPurgedPartitionIsUnknown(t *testing.T) {
	f := newFixture(t)
	f.edit(func(e *manifest.Edit) error { e.MarkPurged(); return nil })
	_, err := f.reader(ReaderOptions{}).Bounds(t.Context(), f.id)
	require.ErrorIs(t, err, ErrUnknownTopic)
}

func TestOldMessageFormatsAreRead(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Legacy{First: 0, End: 2}, st.Legacy{First: 2, End: 5, Gzip: true},
		st.Legacy{Magic: 1, First: 5, End: 7}, st.Legacy{Magic: 1, First: 7, End: 10, Gzip: true}, st.Records(10, 12))
	r := f.reader(ReaderOptions{})
	for offset := range int64(12) {
		require.Equal(t, between(offset, 12), f.readAll(r, offset, true))
		found, err := r.OffsetAt(t.Context(), f.id, st.BaseTime+offset*1000, true)
		require.NoError(t, err)
		require.Equal(t, max(offset, 5), found.Offset, "format 0 has no timestamps")
	}
}

func TestTransactionsSpanEntries(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Txn(1, 0, 2), st.Txn(2, 2, 4))
	f.add(4, st.Records(4, 5))
	f.add(5, st.Txn(1, 5, 6), st.Marker(1, 6, st.Abort), st.Marker(2, 7, st.Commit),
		st.Txn(1, 8, 9), st.Marker(1, 9, st.Commit), st.Txn(3, 10, 11), st.Records(11, 12))
	r := f.reader(ReaderOptions{})
	require.Equal(t, []int64{2, 3, 4, 8}, f.readAll(r, 0, true))
	require.Equal(t, []int64{8}, f.readAll(r, 7, true), "the abort before the offset must not be listed")
	require.Equal(t, []int64{0, 1, 2, 3, 4, 5, 8, 10, 11}, f.readAll(r, 0, false))
}

func TestAbortedListIsExact(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Txn(1, 0, 1), st.Marker(1, 1, st.Abort), st.Txn(2, 2, 3), st.Txn(3, 3, 4), st.Marker(3, 4, st.Abort))
	f.add(5, st.Marker(2, 5, st.Abort))
	r := f.reader(ReaderOptions{})
	for offset, want := range [][]Aborted{{{1, 0}}, {{1, 0}}, {{2, 2}}, {{2, 2}, {3, 3}}} {
		got, err := r.Fetch(t.Context(), f.id, int64(offset), 0, true)
		require.NoError(t, err)
		require.Equal(t, want, got.Aborted, "the batch at %d", offset)
	}
}

func TestLostOutcomeHidesOnlyThatTransaction(t *testing.T) {
	for name, abandoned := range map[string]bool{"at a gap": false, "abandoned": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.add(0, st.Txn(1, 0, 2), st.Records(2, 3))
			first := int64(5)
			if abandoned {
				first = 3
			}
			e, txns := f.upload(first, st.Txn(1, 5, 7), st.Marker(1, 7, st.Commit))
			if abandoned {
				e.Abandoned = []int64{1}
			}
			f.commit(e, txns)
			require.Equal(t, []int64{2, 5, 6}, f.readAll(f.reader(ReaderOptions{SkipGaps: true}), 0, true))
		})
	}
}
