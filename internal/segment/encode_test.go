package segment_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func batchOf(piece st.Piece) segment.Batch { return slices.Collect(segment.Split(piece.Bytes(), 0))[0] }

func TestEncodedBatchesAreThoseOfAnotherEncoder(t *testing.T) {
	t.Parallel()
	require.Equal(t, batchOf(st.Marker(7, 5, st.Commit)), segment.MarkerBatch(5, st.BaseTime+5000, 7, 0, true))
	require.Equal(t, batchOf(st.Marker(7, 5, st.Abort)), segment.MarkerBatch(5, st.BaseTime+5000, 7, 0, false))

	b, err := batchOf(st.Txn(7, 0, 10)).Clip(3, 6)
	require.NoError(t, err)
	require.Equal(t, batchOf(st.Txn(7, 3, 6)), b)
	b.SetLeaderEpoch(4)
	b.SetProducer(9)
	require.Equal(t, batchOf(st.Txn(9, 3, 6).InEpoch(4)), b)

	b, err = batchOf(st.Batch{End: 10, Keep: []int64{1, 8}}).Clip(3, 6)
	require.NoError(t, err)
	require.Nil(t, b.Bytes)
}

func TestEncodedRecordsDecodeInEveryCodec(t *testing.T) {
	t.Parallel()
	want, err := batchOf(st.Batch{End: 10, Value: bytes.Repeat([]byte("x"), 500)}).Records(0, 10)
	require.NoError(t, err)
	most := segment.HeaderSize
	for _, r := range want {
		r.Headers = []kgo.RecordHeader{{Key: "k", Value: []byte("v")}}
		most += segment.MaxEncodedSize(r)
	}
	for codec := kgo.CodecNone; codec <= kgo.CodecZstd; codec++ {
		b := segment.Encode(kmsg.RecordBatch{}, want, codec)
		require.Equal(t, codec, b.Codec())
		require.LessOrEqual(t, len(b.Bytes), most)
		require.EqualValues(t, 10, mustScan(t, fileOf(0, st.Raw(b.Bytes)), 0, unbounded).Records)
		got, err := b.Records(0, 10)
		require.NoError(t, err)
		require.Len(t, got, len(want))
		for i, r := range want {
			require.Equal(t, []any{r.Offset, r.Timestamp, r.Key, r.Value, r.Headers},
				[]any{got[i].Offset, got[i].Timestamp, got[i].Key, got[i].Value, got[i].Headers})
		}
	}
}
