// Package coldread lets a fetch read the archive without waiting for the store, so
// that a slow partition never holds up the others. What the reader's cache does not
// have becomes a cold read, which runs in the background and outlives its fetch. The
// reader keeps no failure and may soon evict a manifest, so without that a partition
// beside a busy one might never get an answer.
package coldread

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sediment-kafka/sediment/internal/archive"
)

// These bound what a connection holds beside the reader's cache.
const (
	// MaxReads is how many cold reads a [Poller] has at once.
	MaxReads = 32
	// maxBytes is the most that one of them asks for. The rest of its block stays pinned in the cache.
	maxBytes = 16 << 10
	// A batch that is larger stays a part of its block, and is let go of before that can be unpinned.
	largeResultAge = 20 * time.Second
)

// Result is what a read returns.
type Result[R any] interface {
	Err() error
	// Size returns the bytes of the records.
	Size() int
	// Clone copies the records. A part of a cached block would keep all of it in memory.
	Clone() R
}

// Poller has one connection's cold reads. Only that connection's goroutine may use it.
type Poller[Key comparable, R Result[R]] struct {
	// MaxAge, if not zero, is how long a finished read's result may be used.
	MaxAge time.Duration
	// Clock times the reads for [Poller.Overdue].
	Clock func() time.Time

	read     func(ctx context.Context, key Key, maxBytes int) R
	canceled context.Context
	reads    map[Key]*coldRead[R]
	// queued has the keys that only a cold read can answer. A wide fetch has thousands, too many to try at each poll.
	queued   map[Key]bool
	finished chan struct{}
	running  sync.WaitGroup
}

type coldRead[R Result[R]] struct {
	cancel  context.CancelFunc
	started time.Time
	// result and ended are set once done is closed. A large result later becomes nil.
	done   chan struct{}
	result atomic.Pointer[R]
	ended  time.Time
}

func (r *coldRead[R]) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// New returns a poller. Given a canceled context, read must answer from the cache or fail with [context.Canceled].
func New[Key comparable, R Result[R]](read func(ctx context.Context, key Key, maxBytes int) R) *Poller[Key, R] {
	canceled, cancel := context.WithCancel(context.Background())
	cancel()
	return &Poller[Key, R]{
		Clock: time.Now, read: read, canceled: canceled, finished: make(chan struct{}, 1),
		reads: map[Key]*coldRead[R]{}, queued: map[Key]bool{},
	}
}

// Poll never waits. It returns what is cached, or else a cold read's result, which stays until
// [Poller.Forget]. Failing both, it starts a cold read, unless too many have been started.
func (p *Poller[Key, R]) Poll(ctx context.Context, key Key, limit int) (none R, ok bool) {
	var cold *R
	if r := p.reads[key]; r != nil {
		if !r.isDone() {
			return none, false
		}
		cold = r.result.Load()
		if cold == nil || p.MaxAge != 0 && time.Since(r.ended) >= p.MaxAge {
			p.Forget(key)
			cold = nil
		}
	}
	if cold != nil && (*cold).Err() != nil {
		return *cold, true
	}
	if !p.queued[key] {
		result := p.read(p.canceled, key, limit)
		switch {
		case !errors.Is(result.Err(), context.Canceled):
			return result, true
		case cold != nil:
			return *cold, true
		case errors.Is(result.Err(), archive.ErrNotBuffered):
			p.queued[key] = true
		}
	}
	if len(p.reads) < MaxReads {
		p.start(ctx, key)
	}
	return none, false
}

func (p *Poller[Key, R]) start(ctx context.Context, key Key) {
	delete(p.queued, key)
	ctx, cancel := context.WithCancel(ctx)
	r := &coldRead[R]{cancel: cancel, started: p.Clock(), done: make(chan struct{})}
	p.reads[key] = r
	p.running.Go(func() {
		isLarge := r.keep(p.read(ctx, key, maxBytes))
		select {
		case p.finished <- struct{}{}:
		default:
		}
		if isLarge {
			select {
			case <-ctx.Done():
			case <-time.After(largeResultAge):
				r.result.Store(nil)
			}
		}
	})
}

// keep ends a read. It reports whether the result was too large to copy.
func (r *coldRead[R]) keep(result R) (isLarge bool) {
	isLarge = result.Size() > maxBytes
	if !isLarge {
		result = result.Clone()
	}
	r.result.Store(&result)
	r.ended = time.Now()
	close(r.done)
	return isLarge
}

// Finished wakes a fetch that is waiting, when any cold read ends.
func (p *Poller[Key, R]) Finished() <-chan struct{} { return p.finished }

// Overdue reports whether a key's read has run for timeout, or cannot start behind one that has.
func (p *Poller[Key, R]) Overdue(key Key, timeout time.Duration) bool {
	now, started := p.Clock(), p.reads[key] != nil
	for other, r := range p.reads {
		if (other == key || !started) && !r.isDone() && now.Sub(r.started) >= timeout {
			return true
		}
	}
	return false
}

// Forget cancels a cold read, and drops its result.
func (p *Poller[Key, R]) Forget(key Key) {
	delete(p.queued, key)
	if r := p.reads[key]; r != nil {
		r.cancel()
		delete(p.reads, key)
	}
}

// Keep forgets the cold reads that keep does not select. The result is nil for one that has not ended.
func (p *Poller[Key, R]) Keep(keep func(key Key, result *R) bool) {
	maps.DeleteFunc(p.queued, func(key Key, _ bool) bool { return !keep(key, nil) })
	for key, r := range p.reads {
		if !keep(key, r.result.Load()) {
			p.Forget(key)
		}
	}
}

// Wait returns once every cold read has ended. Cancel them first.
func (p *Poller[Key, R]) Wait() { p.running.Wait() }
