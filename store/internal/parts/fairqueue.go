package parts

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// fairQueue lets one stream of each group wait for memory at a time. So groups
// are served in rotation, however many streams each has.
type fairQueue struct {
	mu     sync.Mutex
	groups map[string]*group
}

type group struct {
	front   *semaphore.Weighted
	streams int
}

// do calls f once the caller is at the front of its group.
func (q *fairQueue) do(ctx context.Context, name string, f func() error) error {
	g := q.count(name, 1)
	defer q.count(name, -1)
	if err := g.front.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer g.front.Release(1)
	return f()
}

func (q *fairQueue) count(name string, change int) *group {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.groups[name] == nil {
		q.groups[name] = &group{front: semaphore.NewWeighted(1)}
	}
	g := q.groups[name]
	g.streams += change
	if g.streams == 0 {
		delete(q.groups, name)
	}
	return g
}
