package wire

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRecordsAreWrittenInPlaceAsKmsgWouldEncodeThem(t *testing.T) {
	resp := kmsg.NewPtrFetchResponse()
	for topic := range 2 {
		answer := kmsg.FetchResponseTopic{Topic: "t"}
		for i, size := range []int{sharedRecords, 0, -1, 1, 3 << 20, sharedRecords - 1, sharedRecords + topic} {
			p := kmsg.NewFetchResponseTopicPartition()
			p.Partition, p.DivergingEpoch.Epoch = int32(i), int32(i%2)-1
			if size >= 0 {
				p.RecordBatches = bytes.Repeat([]byte{byte(i)}, size)
			}
			answer.Partitions = append(answer.Partitions, p)
		}
		resp.Topics = append(resp.Topics, answer)
	}
	for version := int16(4); version <= resp.MaxVersion(); version++ {
		resp.SetVersion(version)
		h := Header{Key: kmsg.Fetch, Version: version, Correlation: 7}
		want := AppendResponse(nil, h, resp)

		pieces := encodePieces(h, resp)
		require.Len(t, pieces, 2*6+1)
		require.Same(t, &resp.Topics[0].Partitions[0].RecordBatches[0], &pieces[1][0], "the records were copied")

		near, far := net.Pipe()
		written := make(chan error, 1)
		go func() { written <- WriteResponse(far, h, resp); _ = far.Close() }()
		got, err := io.ReadAll(near)
		require.NoError(t, err)
		require.NoError(t, <-written)
		require.EqualValues(t, len(want), binary.BigEndian.Uint32(got))
		require.True(t, bytes.Equal(want, got[4:]), "version %d", version)
	}
}
