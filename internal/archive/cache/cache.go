// Package cache keeps what an archive's reader has read most recently. Callers
// of one item share one load, which outlives them and serves the next caller.
// A block of a log can also be pinned, so that it stays until it has been read.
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
	// MaxLoads bounds the loads that no pin pays for, and the jobs. Both outlive their
	// callers, so a client that keeps seeking could otherwise queue them without end.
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
	// result and loaded are set when done is closed.
	done   chan struct{}
	result result
	loaded time.Time
	cancel context.CancelFunc

	// size is what the cache has counted for it. A block counts before it has loaded.
	size int64
	// element is in one of the cache's queues while the item may be evicted.
	element *list.Element
	used    time.Time

	block bool
	pins  int
}

func (it *item) isLoaded() bool { return !it.loaded.IsZero() }

// Cache is safe for concurrent use. It owns every goroutine of a reader.
type Cache struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
	limit   int64
	// firstInLine is held by the one caller that waits for room to pin. The others wait for it, in order.
	firstInLine chan struct{}
	unpinned    chan struct{}

	mu           sync.Mutex
	items        map[Key]*item
	blocks       map[string][]*item // of each object, in order of Key.From
	evictable    evictionQueues
	size, pinned int64
	loads        int                           // those that are not of blocks
	loadEnded    chan struct{}                 // closed, and replaced, when such a load ends
	jobs         map[Key]func(context.Context) // for each key with a running job, the next one or nil
}

// New returns a cache of about limit bytes. Call [Cache.Close].
func New(limit int64) *Cache {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &Cache{
		ctx: ctx, cancel: cancel, limit: limit, firstInLine: make(chan struct{}, 1), unpinned: make(chan struct{}, 1),
		items: map[Key]*item{}, blocks: map[string][]*item{},
		loadEnded: make(chan struct{}), jobs: map[Key]func(context.Context){},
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
	if it != nil && it.isLoaded() && time.Since(it.loaded) >= maxAge {
		c.remove(it)
		it = nil
	}
	if it == nil && c.loads >= MaxLoads {
		return nil, c.loadEnded
	}
	if it == nil {
		it = &item{key: key}
		c.start(it, load)
	}
	if !it.isLoaded() {
		return it, it.done
	}
	c.evictable.touch(it)
	return it, nil
}

// Peek returns an item, however old, if it is loaded.
func Peek[T any](c *Cache, key Key) (value T, ok bool) {
	r, ok := c.peek(key)
	value, _ = r.value.(T)
	return value, ok
}

func (c *Cache) peek(key Key) (_ result, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	it := c.items[key]
	if it == nil || !it.isLoaded() {
		return result{}, false
	}
	c.evictable.touch(it)
	return it.result, true
}

// Prefetch starts to load an item that never changes, unless too many loads are under way.
func Prefetch[T any](c *Cache, key Key, load Loader[T]) { c.lookUpOrStart(key, Immutable, load.run) }

// Usage is what a cache holds and does.
type Usage struct {
	// Bytes includes the Pinned ones.
	Bytes, Pinned int64
	Loads, Jobs   int
}

// Usage returns the usage at this moment.
func (c *Cache) Usage() Usage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Usage{c.size, c.pinned, c.loads, len(c.jobs)}
}

// Evict drops a loaded item, so that the next caller reads it again. Those who have pinned it keep it.
func (c *Cache) Evict(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if it := c.items[key]; it != nil && it.isLoaded() {
		c.remove(it)
	}
}

// EvictAll drops every item that may go.
func (c *Cache) EvictAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for victim := c.evictable.next(); victim != nil; victim = c.evictable.next() {
		c.remove(victim)
	}
}

func (c *Cache) start(it *item, load func(context.Context) result) {
	it.done, it.result.err = make(chan struct{}), context.Cause(c.ctx)
	if it.result.err != nil {
		close(it.done)
		return
	}
	ctx, cancel := context.WithCancel(c.ctx)
	c.items[it.key], it.cancel = it, cancel
	if it.block {
		c.addBlock(it)
	} else {
		c.loads++
	}
	c.workers.Go(func() {
		defer cancel()
		c.finish(it, load(ctx))
	})
}

func (c *Cache) finish(it *item, r result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	it.result, it.loaded = r, time.Now()
	defer close(it.done)
	if !it.block {
		c.loads--
		close(c.loadEnded)
		c.loadEnded = make(chan struct{})
	}
	switch {
	case r.err != nil:
		c.remove(it)
	case !it.block:
		it.size = r.size + itemOverhead
		c.size += it.size
		// It is not yet evictable, so it stays even if it alone is too large. Its caller might never get it otherwise.
		c.shrink()
		c.evictable.add(it)
	}
}

// shrink evicts items until the cache is within its limit, or has none that may go.
func (c *Cache) shrink() {
	for c.size > c.limit {
		victim := c.evictable.next()
		if victim == nil {
			return
		}
		c.remove(victim)
	}
}

// remove hides an item from later callers. A pinned one counts until it is unpinned.
func (c *Cache) remove(it *item) {
	if c.items[it.key] == it {
		delete(c.items, it.key)
		c.removeBlock(it)
	}
	c.evictable.remove(it)
	if it.pins == 0 {
		c.size, it.size = c.size-it.size, 0
	}
}
