package ingest

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestAnEarlierLeaderCannotTruncate(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 200)
	f.archive()
	f.edit(func(e *manifest.Edit) error { e.RaiseGeneration(); return e.Fence(2) })
	require.ErrorIs(t, f.leaderJob().Truncate(t.Context(), 100), manifest.ErrStale)
	require.Equal(t, "0-100 100-200", f.shape())
}

func TestNeitherCompactionNorDamageLooksLikeAnotherHistory(t *testing.T) {
	for name, last := range map[string]st.Piece{
		"compacted":         st.Batch{First: 90, End: 100, Keep: []int64{91}},
		"damaged":           st.Flip(st.Records(90, 100)),
		"of the next epoch": st.Batch{First: 90, End: 100, Time: st.BaseTime / 2, Epoch: 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.write(0, 0, 100)
			f.archive()
			require.Equal(t, sameBatch, f.compareLastBatch())
			f.log.Replace(0, st.Run(0, 90, 10), last)
			require.Equal(t, undecided, f.compareLastBatch())
		})
	}
}

func TestATruncationInsideAnEntryReadsItInOneRequest(t *testing.T) {
	f := newFixture(t)
	for offset := range int64(40) {
		f.log.Append(0, st.Batch{First: offset, Value: make([]byte, 100_000)})
	}
	f.log.Append(40)
	f.archive()
	var reads atomic.Int32
	f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
		if op != memstoretest.Put && strings.HasSuffix(key, layout.LogSuffix) {
			reads.Add(1)
		}
		return nil
	})
	require.NoError(t, f.leaderJob().Truncate(t.Context(), 39))
	require.Equal(t, "0-39", f.shape())
	require.EqualValues(t, 1, reads.Load())
}
