package parts

import (
	"runtime"
	"sync"
	"time"
)

// idleTimeout is how long an arena stands unused before it gives its pages back.
const idleTimeout = 30 * time.Second

// arena hands out chunks, the most recently used first. Where it can, it keeps them outside
// the heap, which the collector lets grow to twice what is live. BenchmarkArena shows the saving.
type arena struct {
	memory []byte // nil if the chunks are in the heap

	mu        sync.Mutex
	free      []*chunk
	allocated int // counts the chunks that are free or in use
	idle      *time.Timer
}

func newArena(size int64) *arena {
	a := &arena{memory: mmap(size)}
	if a.memory != nil {
		runtime.AddCleanup(a, munmap, a.memory)
	}
	return a
}

// get never runs out, since the pool's budget is the arena's size.
func (a *arena) get() *chunk {
	a.mu.Lock()
	defer a.mu.Unlock()
	if last := len(a.free) - 1; last >= 0 {
		c := a.free[last]
		a.free = a.free[:last]
		return c
	}
	a.allocated++
	if a.memory == nil {
		return new(chunk)
	}
	return (*chunk)(a.memory[(a.allocated-1)*chunkSize:])
}

func (a *arena) put(chunks [][]byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range chunks {
		a.free = append(a.free, (*chunk)(c[:chunkSize]))
	}
	if a.idle != nil {
		a.idle.Stop()
	}
	a.idle = time.AfterFunc(idleTimeout, a.releaseIfUnused)
}

func (a *arena) releaseIfUnused() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.free) == a.allocated {
		discard(a.memory)
		a.free, a.allocated = nil, 0
	}
}
