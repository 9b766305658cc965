package wire

import (
	"bufio"
	"encoding/binary"
	"net"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
)

const (
	// sharedRecords is the size from which a partition's records are written from where they lie.
	// Copying them into the frame would double the memory of every response on its way.
	sharedRecords = 16 << 10
	// writeBuffer gathers the small pieces of a response into one write.
	writeBuffer = 32 << 10
)

// WriteResponse sends the response to the request that had this header.
func WriteResponse(socket net.Conn, h Header, resp kmsg.Response) error {
	pieces := encodePieces(h, resp)
	if len(pieces) == 1 {
		return WriteFrame(socket, pieces[0])
	}
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	binary.BigEndian.PutUint32(pieces[0], uint32(size-4))
	out := bufio.NewWriterSize(stallWriter{socket}, writeBuffer)
	for _, piece := range pieces {
		_, _ = out.Write(piece) // Flush reports it
	}
	return out.Flush()
}

type stallWriter struct{ socket net.Conn }

func (w stallWriter) Write(data []byte) (int, error) {
	if err := Write(w.socket, data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// encodePieces returns a frame whose first four bytes are left for its size.
//
// kmsg can only copy records. So it encodes the response once with the large ones empty, and once with them null.
// In every version the two differ just in those lengths, which shows where the records belong.
func encodePieces(h Header, resp kmsg.Response) (pieces [][]byte) {
	fields := largeRecords(resp)
	if len(fields) == 0 {
		return [][]byte{AppendResponse(make([]byte, 4, 512), h, resp)}
	}
	records := make([][]byte, len(fields))
	for i, field := range fields {
		records[i], *field = *field, []byte{}
	}
	empty := AppendResponse(make([]byte, 4, 512), h, resp)
	for _, field := range fields {
		*field = nil
	}
	null := AppendResponse(make([]byte, 4, len(empty)), h, resp)
	at := 0
	for i, field := range fields {
		*field = records[i]
		from := at
		for empty[at] == null[at] {
			at++
		}
		before := empty[from:at:at]
		if resp.IsFlexible() {
			before, at = kbin.AppendUvarint(before, uint32(len(records[i])+1)), at+1
		} else {
			before, at = kbin.AppendInt32(before, int32(len(records[i]))), at+4
		}
		pieces = append(pieces, before, records[i])
	}
	return append(pieces, empty[at:])
}

// largeRecords returns a Fetch response's fields that have many bytes of records, in order.
func largeRecords(resp kmsg.Response) (fields []*[]byte) {
	fetch, ok := resp.(*kmsg.FetchResponse)
	if !ok {
		return nil
	}
	for _, t := range fetch.Topics {
		for i := range t.Partitions {
			if records := &t.Partitions[i].RecordBatches; len(*records) >= sharedRecords {
				fields = append(fields, records)
			}
		}
	}
	return fields
}

// AbortedTransactions converts the archive's aborted transactions for a Fetch response.
func AbortedTransactions(aborted []archive.Aborted) (list []kmsg.FetchResponseTopicPartitionAbortedTransaction) {
	for _, a := range aborted {
		list = append(list, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.Producer, FirstOffset: a.First})
	}
	return list
}
