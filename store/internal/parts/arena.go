package parts

import (
	"sync"
	"time"
)

// restAfter is how long an arena stands unused before it gives its pages back.
const restAfter = 30 * time.Second

// arena hands out chunks, the most recently used first. Where it can, it keeps
// them outside the heap, which the collector lets grow to twice what is live.
type arena struct {
	size      int64
	reserving sync.Once
	memory    []byte

	mu      sync.Mutex
	free    []*chunk
	carved  int // how many chunks have been cut from memory
	usedAt  time.Time
	resting bool // a timer is on its way
}

// take never runs out, since the pool's budget is the arena's size.
func (a *arena) take() *chunk {
	a.mu.Lock()
	defer a.mu.Unlock()
	if last := len(a.free) - 1; last >= 0 {
		c := a.free[last]
		a.free = a.free[:last]
		return c
	}
	if a.carved++; !a.mapped() {
		return new(chunk)
	}
	c := (*chunk)(a.memory[(a.carved-1)*chunkSize:])
	populate(c[:])
	return c
}

// mapped reports whether the chunks are outside the heap. The first call decides.
func (a *arena) mapped() bool {
	a.reserving.Do(func() { a.memory = a.reserve() })
	return a.memory != nil
}

func (a *arena) give(chunks [][]byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range chunks {
		a.free = append(a.free, (*chunk)(c[:chunkSize]))
	}
	if a.usedAt = time.Now(); !a.resting {
		a.resting = true
		time.AfterFunc(restAfter, a.rest)
	}
}

func (a *arena) rest() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if wait := restAfter - time.Since(a.usedAt); wait > 0 {
		time.AfterFunc(wait, a.rest)
		return
	}
	if a.resting = false; len(a.free) == a.carved {
		discard(a.memory)
		a.free, a.carved = nil, 0
	}
}
