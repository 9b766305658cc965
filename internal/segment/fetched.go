package segment

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Fetched steps through the batches of one partition in a Fetch response, as a consumer does.
type Fetched struct {
	data []byte
	// offset is where the last batch ended, or the offset that was asked for.
	offset   int64
	checkCRC bool
	// aborted has the first offsets of each producer's aborted transactions that have not ended, in order.
	aborted map[int64][]int64

	// Batch is the one that Next has moved to.
	Batch Batch
	// Hidden means that it is a control batch, or part of an aborted transaction.
	Hidden bool
	// Err is why Next has stopped before the end.
	Err error
}

// FetchOptions say how a partition was fetched.
type FetchOptions struct {
	Offset                  int64
	ReadCommitted, CheckCRC bool
}

// NewFetched returns the batches of p that end after the offset.
func NewFetched(p *kmsg.FetchResponseTopicPartition, options FetchOptions) *Fetched {
	f := &Fetched{data: p.RecordBatches, offset: options.Offset, checkCRC: options.CheckCRC}
	if !options.ReadCommitted {
		return f
	}
	f.aborted = map[int64][]int64{}
	for _, a := range p.AbortedTransactions {
		f.aborted[a.ProducerID] = append(f.aborted[a.ProducerID], a.FirstOffset)
	}
	for _, firsts := range f.aborted {
		slices.Sort(firsts) // the protocol promises no order
	}
	return f
}

// Next moves to the next batch, and reports whether there is one. A broker cuts
// its answer off at a size, so part of a batch at the end is no error.
func (f *Fetched) Next() bool {
	var b batch
	for len(f.data) >= prefixSize && int64(binary.BigEndian.Uint32(f.data[lengthAt:])) <= int64(len(f.data)-prefixSize) {
		problem := b.parse(f.data, int64(len(f.data)))
		if problem == "" && f.checkCRC && crc32.Checksum(f.data[b.crcFrom:b.size], b.crcTable) != b.crc {
			problem = errChecksum.Error()
		}
		if problem != "" {
			f.Err = fmt.Errorf("%w: %s", ErrMalformed, problem)
			return false
		}
		data := f.data[:b.size]
		f.data = f.data[b.size:]
		if b.end <= f.offset {
			continue
		}
		if b.wrapper {
			b.first = f.offset
		}
		f.Batch, f.Hidden, f.offset = b.withBytes(data), f.isAborted(&b) || b.control, b.end
		return true
	}
	return false
}

// isAborted also ends the transaction if b is its marker.
func (f *Fetched) isAborted(b *batch) bool {
	if !b.transactional {
		return false
	}
	firsts := f.aborted[b.producer]
	if len(firsts) == 0 || b.first < firsts[0] {
		return false
	}
	if b.control && b.controlType == abortMarker {
		f.aborted[b.producer] = firsts[1:]
	}
	return true
}
