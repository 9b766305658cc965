package ingest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/watcher"
)

func TestATransactionEndsWhereCompactionMayHaveRemovedItsMarker(t *testing.T) {
	type pieces = []st.Piece
	next := pieces{st.Txn(7, 21, 29), st.Marker(7, 29, st.Commit)}
	for name, test := range map[string]struct {
		// The archive has offsets 0 to 20, and producer 7's transaction is open from 10 on.
		dataKept bool
		rest     pieces
		life     time.Duration
		want     []int64
	}{
		"with no later marker":                {rest: pieces{st.Records(21, 30)}, want: []int64{7}},
		"before its producer's next":          {rest: next, want: []int64{7}},
		"with an empty batch in its place":    {rest: append(pieces{st.Batch{First: 20, Producer: 7, Marker: st.Abort, Keep: []int64{}}}, next...), want: []int64{7}},
		"with all of the segment":             {want: []int64{7}},
		"not while the log has its records":   {dataKept: true, rest: next},
		"not before the marker can have gone": {rest: next, life: 200 * 365 * 24 * time.Hour},
		"not if nothing is missing before it": {rest: pieces{st.Marker(8, 20, st.Abort), st.Marker(7, 21, st.Commit), st.Records(25, 30)}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.log.Append(0, st.Records(0, 10), st.Txn(7, 10, 20))
			f.archive()
			require.EqualValues(t, 10, f.manifest().StableOffset())

			if !test.dataKept {
				f.log.Replace(0, st.Records(0, 10))
			}
			f.log.Append(20, test.rest...)
			f.log.Append(30)
			f.compacted, f.deleteRetention = true, test.life
			require.NoError(t, f.upload(f.leaderJob(), 30))

			require.Equal(t, test.want, f.manifest().Entries[1].Abandoned)
			require.EqualValues(t, 30, f.manifest().StableOffset())
		})
	}
}

func TestATransactionIsNotAbandonedForWhatCompactionDidNotRemove(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(*fixture)
		err       error
	}{
		"retention takes its start":     {func(f *fixture) { f.log.Delete(0) }, nil},
		"the log moves to another disk": {func(f *fixture) { f.log.Remove() }, watcher.ErrGone},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.log.Append(0, st.Records(0, 10), st.Txn(7, 10, 20))
			f.archive()
			f.log.Append(20, st.Records(25, 29), st.Marker(7, 29, st.Commit))
			f.log.Append(30)

			f.deleteRetention, f.confirm = time.Hour, func() error { test.meanwhile(f); return nil }
			require.ErrorIs(t, f.upload(f.leaderJob(), 30), test.err)
			for _, e := range f.manifest().Entries {
				require.Empty(t, e.Abandoned)
			}
		})
	}
}
