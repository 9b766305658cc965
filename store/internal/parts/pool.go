// Package parts reads a stream, once, into buffers that can be checksummed and
// sent again. All buffers come from a pool of bounded size.
package parts

import (
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"
)

const (
	// Size is the length of every part but a stream's last.
	Size = 8 << 20

	minWindow, maxWindow = 4, 32

	defaultMemory = 96 << 20
	// smallMemory is set apart for bodies of one chunk at most. They often finish
	// the work of a large one, so they neither wait for a part nor keep one waiting.
	smallMemory = 2 << 20

	// A part is a list of chunks, so that it takes only the memory that it
	// fills and grows without copying.
	chunkSize = 256 << 10
)

type chunk [chunkSize]byte

// Pool bounds the memory of all parts that are read through it.
//
// It cannot deadlock: a part reserves all it may need in one step, and is
// released without waiting for another.
type Pool struct {
	budget *semaphore.Weighted // in chunks
	small  *semaphore.Weighted // in bytes
	arena  *arena
	queue  fairQueue
	window int64
}

// NewPool returns the pool for uploads that may use maxMemory bytes, or 96 MiB
// for zero. It has half of that, and at least one part. The rest is left for
// indexes, connections and garbage.
func NewPool(maxMemory int64) (*Pool, error) {
	if maxMemory == 0 {
		maxMemory = defaultMemory
	}
	if maxMemory < Size {
		return nil, fmt.Errorf("a memory limit of %d bytes is too small for one upload: allow at least %d MiB",
			maxMemory, Size>>20)
	}
	size := max(maxMemory/2, Size)
	return &Pool{
		budget: semaphore.NewWeighted(size / chunkSize), arena: newArena(size),
		queue: fairQueue{groups: map[string]*group{}}, small: semaphore.NewWeighted(smallMemory),
		// One stream that hangs leaves a part to the others.
		window: min(max(size/Size-1, minWindow), maxWindow),
	}, nil
}

func (p *Pool) reserve(ctx context.Context, group string, chunks int64) error {
	return p.queue.do(ctx, group, func() error { return p.budget.Acquire(ctx, chunks) })
}

func chunksFor(bytes int64) int64 { return (bytes + chunkSize - 1) / chunkSize }
