package segment_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func FuzzParseAnswer(f *testing.F) {
	log := st.Join(st.Legacy{End: 3}, st.Legacy{Magic: 1, First: 3, End: 10, Gzip: true}, st.Run(10, 30, 10), st.Records(50, 60))
	f.Add(log, uint8(0))
	f.Add(log, uint8(15))
	f.Add(log[:len(log)-7], uint8(5))
	f.Add(st.Join(st.Records(20, 30), st.Records(10, 20)), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, from uint8) {
		answer := segment.ParseAnswer(data, int64(from))
		require.True(t, bytes.Contains(data, answer.Data))
		if answer.Broken != nil {
			require.NotEmpty(t, answer.Data)
			return
		}
		end, size := int64(from), 0
		for batch := range segment.Split(answer.Data, end) {
			require.Greater(t, batch.End, end)
			end, size = batch.End, size+len(batch.Bytes)
		}
		require.Equal(t, end, answer.End)
		require.Len(t, answer.Data, size)
	})
}
