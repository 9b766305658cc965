package segment_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func batchOf(piece st.Piece) segment.Batch { return slices.Collect(segment.Split(piece.Bytes(), 0))[0] }

func TestEncodedBatchesAreThoseOfAnotherEncoder(t *testing.T) {
	t.Parallel()
	require.Equal(t, batchOf(st.Marker(7, 5, st.Commit)), segment.MarkerBatch(5, st.BaseTime+5000, 7, 0, true))
	require.Equal(t, batchOf(st.Marker(7, 5, st.Abort)), segment.MarkerBatch(5, st.BaseTime+5000, 7, 0, false))

	b, err := segment.NewDecoder(0).Clip(t.Context(), batchOf(st.Txn(7, 0, 10)), 3, 6)
	require.NoError(t, err)
	require.Equal(t, batchOf(st.Txn(7, 3, 6)), b)
	b.SetLeaderEpoch(4)
	b.SetProducer(9)
	require.Equal(t, batchOf(st.Txn(9, 3, 6).InEpoch(4)), b)

	b, err = segment.NewDecoder(0).Clip(t.Context(), batchOf(st.Batch{End: 10, Keep: []int64{1, 8}}), 3, 6)
	require.NoError(t, err)
	require.Nil(t, b.Bytes)
}
