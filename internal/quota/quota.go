// Package quota shares a rate, in bytes a second, between keys. Each key that
// wants more than its share gets the same number of bytes, however many callers
// it has and however much they ask for at a time.
package quota

import (
	"context"
	"sync"
	"time"
)

const (
	// burst is how much unused time is made up for: 1% of ten seconds.
	burst = 100 * time.Millisecond
	// tick is the shortest sleep, so that a high rate does not cost many wake-ups.
	tick = 10 * time.Millisecond

	minStep, maxStep = 512, 1 << 20
)

// Quota is safe for concurrent use, and has no goroutine to stop.
type Quota struct {
	mu      sync.Mutex
	rate    int64
	credit  float64 // bytes that have been earned and not granted
	updated time.Time
	queue   fairQueue
	timer   *time.Timer

	throttled time.Duration
}

// New returns a quota of rate bytes a second. Zero sets no limit.
func New(rate int64) *Quota {
	return &Quota{rate: max(rate, 0), updated: time.Now()}
}

// SetRate changes the rate, also for those who are waiting.
func (q *Quota) SetRate(rate int64) {
	rate = max(rate, 0)
	q.update(func() {
		if rate != q.rate {
			q.rate = rate
			q.credit = min(q.credit, q.maxCredit())
		}
	})
}

// Rate returns the bytes a second, or 0 for no limit.
func (q *Quota) Rate() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.rate
}

// Step returns the most bytes to move for one call of Wait, for the flow to be
// even. Wait takes any number, but grants it in one lump.
func (q *Quota) Step() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.rate == 0 {
		return maxStep
	}
	return int(min(max(q.bytesIn(tick), minStep), maxStep))
}

// Wait returns when key may move n bytes, or with the cause of ctx's end.
func (q *Quota) Wait(ctx context.Context, key string, n int) error {
	if n <= 0 || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var r *request
	q.update(func() {
		if q.rate > 0 {
			r = q.queue.add(key, int64(n))
		}
	})
	if r == nil {
		return nil
	}
	select {
	case <-r.granted:
		return nil
	case <-ctx.Done():
		q.update(func() { q.queue.withdraw(r) })
		return context.Cause(ctx)
	}
}

// Throttled returns for how long, in all, at least one caller has been waiting.
func (q *Quota) Throttled() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.accrue()
	return q.throttled
}

// update settles the past, applies f, and grants what is then due.
func (q *Quota) update(f func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.accrue()
	f()
	for next := q.queue.first(); next != nil; next = q.queue.first() {
		if q.rate > 0 {
			if lack := float64(next.bytes) - q.credit; lack > 0 {
				q.sleep(lack / float64(q.rate))
				return
			}
			q.credit -= float64(next.bytes)
		}
		q.queue.grant()
	}
	if q.timer != nil {
		q.timer.Stop()
	}
}

func (q *Quota) accrue() {
	now := time.Now()
	passed := now.Sub(q.updated)
	q.updated = now
	if q.queue.first() != nil {
		q.throttled += passed
	}
	// What was saved for a large request is kept when a small one goes first.
	q.credit = max(q.credit, min(q.credit+q.bytesIn(passed), q.maxCredit()))
}

// maxCredit is the most credit that can be saved up.
func (q *Quota) maxCredit() float64 {
	if next := q.queue.first(); next != nil {
		return q.bytesIn(burst) + float64(next.bytes)
	}
	return q.bytesIn(burst)
}

func (q *Quota) bytesIn(d time.Duration) float64 { return float64(q.rate) * d.Seconds() }

func (q *Quota) sleep(seconds float64) {
	d := max(time.Duration(min(seconds, time.Hour.Seconds())*float64(time.Second)), tick)
	if q.timer == nil {
		q.timer = time.AfterFunc(d, func() { q.update(func() {}) })
	} else {
		q.timer.Reset(d)
	}
}
