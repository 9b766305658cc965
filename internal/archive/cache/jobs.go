package cache

import "context"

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
