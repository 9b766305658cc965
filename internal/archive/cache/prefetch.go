package cache

import "context"

// Prefetch starts to load an item of about size bytes. It reports false once
// such items fill half the cache, since more would push each other out unread.
func Prefetch[T any](c *Cache, key Key, size int64, load Loader[T]) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.items[key] != nil {
		return true
	}
	if !c.canPrefetch(size) {
		return false
	}
	c.start(key, load.run).prefetched = size
	c.prefetched += size
	return true
}

// CanPrefetch reports whether [Prefetch] would take so many bytes now.
func (c *Cache) CanPrefetch(size int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.canPrefetch(size)
}

func (c *Cache) canPrefetch(size int64) bool {
	return c.prefetched+size <= c.limit/2 && c.loads() < MaxLoads && c.ctx.Err() == nil
}

// Go runs a job that fills the cache while no caller waits. Jobs of one key run in
// turn, and of those that wait only the latest does, so a stalled store cannot pile them up.
func (c *Cache) Go(key Key, job func(context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, running := c.jobs[key]
	if c.ctx.Err() != nil || !running && len(c.jobs) >= MaxLoads {
		return
	}
	c.jobs[key] = job
	if running {
		return
	}
	c.workers.Go(func() {
		for run := c.takeJob(key); run != nil; run = c.takeJob(key) {
			run(c.ctx)
		}
	})
}

func (c *Cache) takeJob(key Key) func(context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := c.jobs[key]
	c.jobs[key] = nil
	if next == nil {
		delete(c.jobs, key)
	}
	return next
}
