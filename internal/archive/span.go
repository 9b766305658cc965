package archive

import (
	"context"
	"sync/atomic"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
)

// maxSpan is about the most that is read ahead in one request. A request costs
// money, and as much CPU at both ends as some hundred KiB of its body.
const maxSpan = 8 << 20

// prefetchSpan starts to load neighbouring blocks with one request, if the cache has room for them.
func (r *Reader) prefetchSpan(blocks []block) bool {
	if len(blocks) == 1 {
		return cache.Prefetch(r.cache, blocks[0].key(), blocks[0].length(), blocks[0].load)
	}
	var size int64
	for _, b := range blocks {
		size += b.length()
	}
	if !r.cache.CanPrefetch(size) {
		return false
	}
	s := &span{blocks: blocks, done: make(chan struct{})}
	for i, b := range blocks {
		cache.Prefetch(r.cache, b.key(), b.length(), func(ctx context.Context) ([]byte, int64, error) {
			return s.load(ctx, i)
		})
	}
	return true
}

// span is one request for several blocks. The first of their loads makes it.
type span struct {
	blocks []block
	begun  atomic.Bool
	// data and err are set when done is closed.
	done chan struct{}
	data [][]byte
	err  error
}

func (s *span) load(ctx context.Context, i int) ([]byte, int64, error) {
	if !s.begun.Swap(true) {
		first, last := s.blocks[0], s.blocks[len(s.blocks)-1]
		length := last.from + last.length() - first.from
		s.err = first.log.reader.downloads.admit(ctx, first.log.object, length, func() error { return s.read(ctx) })
		close(s.done)
	}
	<-s.done
	if s.err != nil {
		return s.blocks[i].load(ctx) // so that each block meets only its own failure
	}
	return s.data[i], s.blocks[i].length(), nil
}

// read gives each block memory of its own, so that evicting it frees that. The
// start of each block is read into the end of the one before, and then copied.
func (s *span) read(ctx context.Context) error {
	var buffers [][]byte
	position := s.blocks[0].from
	for _, b := range s.blocks {
		own := make([]byte, b.length())
		s.data, buffers = append(s.data, own), append(buffers, own[position-b.from:])
		position = b.from + b.length()
	}
	err := s.blocks[0].log.object.ReadRange(ctx, s.blocks[0].from, buffers...)
	for i, before := range s.blocks[:len(s.blocks)-1] {
		copy(s.data[i+1], s.data[i][before.to-before.from:])
	}
	return err
}
