// Package cache keeps what an archive's reader has read most recently. Callers
// of one item share one load, which outlives them and serves the next caller.
package cache

import (
	"container/list"
	"context"
	"errors"
	"math"
	"sync"
	"time"
)

const (
	// Immutable is the age up to which an item that never changes is good.
	Immutable = time.Duration(math.MaxInt64)
	// MaxLoads bounds the loads, and the jobs. Both outlive their callers, so a
	// client that keeps seeking could otherwise queue them without end.
	MaxLoads = 256
	// itemOverhead is about what the cache spends on an item, whatever it holds.
	itemOverhead = 512
)

// ErrClosed is the result of a load that begins after [Cache.Close].
var ErrClosed = errors.New("the archive reader is closed")

// Key names an item, or a job. All users of a key must load the same type.
type Key struct {
	Name string
	// From and To tell the parts of one object apart.
	From, To int64
}

// Loader reads an item, and says how much memory it takes. Its context is the cache's, never a caller's.
type Loader[T any] func(context.Context) (value T, size int64, err error)

// result is the outcome of a load, whatever its type.
type result struct {
	value any
	size  int64
	err   error
	// stale means that the store has failed to confirm it. See [GetOrStale].
	stale bool
}

func (load Loader[T]) run(ctx context.Context) result {
	value, size, err := load(ctx)
	return result{value: value, size: size, err: err}
}

type item struct {
	key Key
	// result is set when done is closed.
	done   chan struct{}
	result result
	loaded time.Time
	// element is in the cache's order, or nil while the item loads.
	element *list.Element
	// prefetched is the size of an item that was read ahead, until a caller wants it.
	prefetched int64
}

// Cache is safe for concurrent use. It owns every goroutine of a reader.
type Cache struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
	limit   int64

	mu               sync.Mutex
	items            map[Key]*item
	order            list.List // the loaded items, most recently used first
	size, prefetched int64
	loadEnded        chan struct{}                 // closed, and replaced, when a load ends
	jobs             map[Key]func(context.Context) // for each key with a running job, the next one or nil
}

// New returns a cache of about limit bytes. Call [Cache.Close].
func New(limit int64) *Cache {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &Cache{
		ctx: ctx, cancel: cancel, limit: limit,
		loadEnded: make(chan struct{}), items: map[Key]*item{}, jobs: map[Key]func(context.Context){},
	}
}

// Close ends the loads and the jobs, and waits for them.
func (c *Cache) Close() {
	c.mu.Lock()
	c.cancel(ErrClosed)
	c.mu.Unlock()
	c.workers.Wait()
}

// Get returns an item that is at most maxAge old, and loads it if need be. ctx
// bounds only the wait. No failure is kept.
func Get[T any](ctx context.Context, c *Cache, key Key, maxAge time.Duration, load Loader[T]) (T, error) {
	r := c.get(ctx, key, maxAge, load.run)
	value, _ := r.value.(T) // a wait that has ended has none
	return value, r.err
}

// StalePolicy says when [GetOrStale] falls back on the last answer.
type StalePolicy struct {
	// MaxAge is when an answer is asked for again, and Wait how long that may take.
	MaxAge, Wait time.Duration
	// Permanent selects the errors that no earlier answer may hide.
	Permanent func(error) bool
}

// GetOrStale is [Get] for what seldom changes. While a load fails, or is slow,
// the last answer stands and is marked stale. [Get] with the same key never returns that.
func GetOrStale[T any](
	ctx context.Context, c *Cache, key Key, policy StalePolicy, load Loader[T],
) (value T, stale bool, _ error) {
	lastKey, reload := Key{"last " + key.Name, key.From, key.To}, load.run
	if last, known := c.peek(lastKey); known {
		last.stale = true
		reload = func(ctx context.Context) result {
			ctx, cancel := context.WithTimeout(ctx, policy.Wait)
			defer cancel()
			if r := c.get(ctx, key, policy.MaxAge, load.run); r.err == nil || policy.Permanent(r.err) {
				return r
			}
			return last
		}
	}
	r := c.get(ctx, lastKey, policy.MaxAge, reload)
	value, _ = r.value.(T)
	return value, r.stale, r.err
}

func (c *Cache) get(ctx context.Context, key Key, maxAge time.Duration, load func(context.Context) result) result {
	for {
		it, wait := c.lookUpOrStart(key, maxAge, load)
		if wait != nil {
			select {
			case <-wait:
			case <-ctx.Done():
				return result{err: ctx.Err()}
			}
		}
		if it != nil {
			return it.result
		}
	}
}

// lookUpOrStart returns the item, or nil if there is no room to load it, and what to wait for, if anything.
func (c *Cache) lookUpOrStart(key Key, maxAge time.Duration, load func(context.Context) result) (*item, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	it := c.items[key]
	if it != nil && it.element != nil && time.Since(it.loaded) >= maxAge {
		c.remove(it)
		it = nil
	}
	if it == nil && c.loads() >= MaxLoads {
		return nil, c.loadEnded
	}
	if it == nil {
		it = c.start(key, load)
	}
	c.prefetched, it.prefetched = c.prefetched-it.prefetched, 0
	if it.element == nil {
		return it, it.done
	}
	c.order.MoveToFront(it.element)
	return it, nil
}

// peek returns a loaded item, however old.
func (c *Cache) peek(key Key) (_ result, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if it := c.items[key]; it != nil && it.element != nil {
		return it.result, true
	}
	return result{}, false
}

func (c *Cache) loads() int { return len(c.items) - c.order.Len() }

// Usage returns the bytes that the cache holds, and the loads and jobs under way.
func (c *Cache) Usage() (bytes int64, loads, jobs int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.size, c.loads(), len(c.jobs)
}

// Has reports whether an item is loaded or loading.
func (c *Cache) Has(key Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.items[key] != nil
}

// Evict drops a loaded item, so that the next caller reads it again.
func (c *Cache) Evict(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if it := c.items[key]; it != nil && it.element != nil {
		c.remove(it)
	}
}

func (c *Cache) start(key Key, load func(context.Context) result) *item {
	it := &item{key: key, done: make(chan struct{}), result: result{err: context.Cause(c.ctx)}}
	if it.result.err != nil {
		close(it.done)
		return it
	}
	c.items[key] = it
	c.workers.Go(func() {
		defer close(it.done)
		it.result = load(c.ctx)
		c.finish(it)
	})
	return it
}

func (c *Cache) finish(it *item) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.loadEnded)
	c.loadEnded = make(chan struct{})
	if it.result.err != nil {
		c.remove(it)
		return
	}
	it.loaded, it.element = time.Now(), c.order.PushFront(it)
	c.size += it.result.size + itemOverhead
	// The newest stays even if it alone is too large, or its caller might never get it.
	for c.size > c.limit && c.order.Len() > 1 {
		c.remove(c.order.Back().Value.(*item))
	}
}

func (c *Cache) remove(it *item) {
	delete(c.items, it.key)
	c.prefetched, it.prefetched = c.prefetched-it.prefetched, 0
	if it.element != nil {
		c.order.Remove(it.element)
		c.size -= it.result.size + itemOverhead
	}
}
