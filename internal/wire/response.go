package wire

import (
	"net"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
)

// frames spares each response of records a large allocation.
var frames = sync.Pool{New: func() any { return new([]byte) }}

// WriteResponse sends the response to the request that had this header.
func WriteResponse(socket net.Conn, h Header, resp kmsg.Response) error {
	size := sizeOf(resp)
	if size < writeChunk {
		// A stalled client must not hold a large buffer with a small response.
		return WriteFrame(socket, AppendResponse(make([]byte, 4, size), h, resp))
	}
	frame := frames.Get().(*[]byte)
	defer frames.Put(frame)
	if cap(*frame) > 2*size {
		*frame = nil // likewise
	}
	*frame = AppendResponse(slices.Grow((*frame)[:0], size)[:4], h, resp)
	return WriteFrame(socket, *frame)
}

// sizeOf guesses a response's size, so that its records are copied only once.
func sizeOf(resp kmsg.Response) int {
	size := 512
	if fetch, ok := resp.(*kmsg.FetchResponse); ok {
		for _, t := range fetch.Topics {
			for _, p := range t.Partitions {
				size += 64 + 17*len(p.AbortedTransactions) + len(p.RecordBatches)
			}
		}
	}
	return size
}

// AbortedTransactions converts the archive's aborted transactions for a Fetch response.
func AbortedTransactions(aborted []archive.Aborted) (list []kmsg.FetchResponseTopicPartitionAbortedTransaction) {
	for _, a := range aborted {
		list = append(list, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.Producer, FirstOffset: a.First})
	}
	return list
}
