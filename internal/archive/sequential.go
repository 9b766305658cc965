package archive

import (
	"sync"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/layout"
)

// maxSequentialReads bounds what is remembered of clients that have left.
const maxSequentialReads = 1 << 14

type position struct {
	partition layout.Partition
	offset    int64
}

// sequentialRead is the answers in a row that a client has read in order.
type sequentialRead struct {
	answers int
	bytes   int64
	// share is its recent part of all the bytes served, from 0 to 1.
	share float64
	// served is all the bytes served up to its last answer.
	served int64
	// blocks are the last that it was answered from, the newest first.
	blocks [3]cache.Key
}

// sequentialReads has, for each offset at which an answer ended, the read that led there.
type sequentialReads struct {
	mu     sync.Mutex
	ending map[position]sequentialRead
	served int64
}

func (s *sequentialReads) extend(p layout.Partition, from int64, f Fetched) sequentialRead {
	const window = 8 // answers, about
	to, size := f.Next, len(f.Batches)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.served += int64(size)
	last := s.ending[position{p, from}]
	share := float64(size) / float64(max(s.served-last.served, 1))
	next := sequentialRead{
		answers: last.answers + 1, bytes: last.bytes + int64(size), share: last.share + (share-last.share)/window,
		served: s.served, blocks: last.blocks,
	}
	if f.block != last.blocks[0] {
		next.blocks = [3]cache.Key{f.block, last.blocks[0], last.blocks[1]}
	}
	if other := s.ending[position{p, to}]; other.answers > next.answers {
		next = other
	}
	delete(s.ending, position{p, from})
	if s.ending == nil || len(s.ending) >= maxSequentialReads {
		s.ending = map[position]sequentialRead{}
	}
	s.ending[position{p, to}] = next
	return next
}
