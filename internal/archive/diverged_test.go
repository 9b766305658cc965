package archive

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

// cut takes back the offsets from offset on, and puts head, if any, at the new end.
func (f *fixture) cut(offset int64, head ...st.Batch) {
	f.edit(func(edit *manifest.Edit) error { return edit.Truncate(f.t.Context(), offset, time.Unix(2, 0)) })
	if f.cuts++; len(head) > 0 {
		f.add(head[0].First, st.Batches(head))
	}
}

// readLayer returns the offsets that a client gets from the earliest on.
func (f *fixture) readLayer(n int, committed bool) []int64 {
	r := f.reader(ReaderOptions{Diverged: n})
	bounds, err := r.Bounds(f.t.Context(), f.id)
	require.NoError(f.t, err)
	return f.readAll(r, bounds.Start, committed)
}

func TestDivergedIsOnlyWhatTheCutsTookBack(t *testing.T) {
	f := newFixture(t)
	require.Empty(t, f.readLayer(1, true))
	f.add(0, st.Run(0, 10, 1))
	f.add(10, st.Run(10, 15, 1))
	f.cut(6, st.Run(0, 6, 1)...)
	f.add(6, st.Run(6, 30, 1).InEpoch(1))
	f.cut(25, st.Run(6, 25, 1).InEpoch(1)...)

	require.Equal(t, slices.Concat(between(6, 15), between(25, 30)), f.readLayer(1, true))
	require.Empty(t, f.readLayer(2, true))
	require.Equal(t, between(0, 25), f.readLayer(0, true))

	r := f.reader(ReaderOptions{Diverged: 1})
	_, err := r.Fetch(t.Context(), f.id, 5, 0, true)
	require.ErrorIs(t, err, ErrOutOfRange)
	for timeOf, want := range map[int64]int64{0: 6, 12: 12, 15: 25, 20: 25, 27: 27, 30: -1} {
		found, err := r.OffsetAt(t.Context(), f.id, st.BaseTime+timeOf*1000, true)
		require.NoError(t, err)
		require.Equal(t, want, found.Offset, "at the time of offset %d", timeOf)
	}
	found, err := r.MaxTimestamp(t.Context(), f.id, true)
	require.NoError(t, err)
	require.EqualValues(t, 29, found.Offset)
}

func TestOverlappingCutsAreReadInLayers(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Run(0, 5, 1))
	var logs [][]byte
	for epoch, end := range []int64{10, 8, 12} {
		run := st.Run(5, end, 1).InEpoch(int32(epoch))
		logs = append(logs, run.Bytes())
		f.add(5, run)
		f.cut(5)
	}
	for i, want := range logs {
		r := f.reader(ReaderOptions{Diverged: i + 1})
		got, err := r.Fetch(t.Context(), f.id, 5, 1<<20, true)
		require.NoError(t, err)
		require.Equal(t, want, got.Batches)
		layers, err := r.DivergedLayers(t.Context(), f.id)
		require.NoError(t, err)
		require.Equal(t, 3, layers)
	}
}

func TestDivergedTransactionTakesNoOutcomeFromAnotherBranch(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Records(0, 2))
	f.add(2, st.Txn(1, 2, 3), st.Txn(2, 3, 4))
	f.add(4, st.Marker(2, 4, st.Commit), st.Txn(3, 5, 6))
	f.cut(2)
	f.add(2, st.Txn(1, 2, 4).InEpoch(1), st.Txn(3, 4, 6).InEpoch(1))
	f.add(6, st.Marker(1, 6, st.Commit).InEpoch(1), st.Marker(3, 7, st.Commit).InEpoch(1), st.Records(8, 9).InEpoch(1))
	f.cut(6)

	require.Equal(t, []int64{3, 8}, f.readLayer(1, true))
	require.Equal(t, []int64{2, 3, 5, 8}, f.readLayer(1, false))
}

func TestCutsInARowAreOneBranch(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Records(0, 2))
	f.add(2, st.Txn(1, 2, 4), st.Records(4, 5), st.Marker(1, 5, st.Commit), st.Records(6, 7))
	f.cut(5, st.Txn(1, 2, 4), st.Records(4, 5))
	f.cut(2)
	require.Equal(t, []int64{2, 3, 4, 6}, f.readLayer(1, true))
}
