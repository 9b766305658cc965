package chaos

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func (t *trial) slowStore(ctx context.Context, d dice) error {
	delay := d.between(200*time.Millisecond, 2*time.Second)
	t.note("slow the store by %s", delay)
	return t.afflict(ctx, d, nil, func(e *testenv.Exchange) {
		t.delayed.RLock()
		defer t.delayed.RUnlock()
		testenv.Delay(delay)(e)
	})
}

func (t *trial) failStore(ctx context.Context, d dice) error {
	type failure struct {
		name  string
		fault testenv.Fault
	}
	f := pick(d, []failure{
		{"closed connections", testenv.Outage},
		{"silence", testenv.Silence},
		{"500", testenv.Answer(http.StatusInternalServerError, "<Error><Code>InternalError</Code></Error>")},
		{"503", testenv.Answer(http.StatusServiceUnavailable, "<Error><Code>SlowDown</Code></Error>")},
		{"403", testenv.Answer(http.StatusForbidden, "<Error><Code>AccessDenied</Code></Error>")},
		{"flipped bits", testenv.Corrupt},
	})
	t.note("fail the store with %s", f.name)
	return t.afflict(ctx, d, nil, f.fault)
}

func (t *trial) loseAnswers(ctx context.Context, d dice) error {
	t.note("lose the store's answers to writes")
	return t.afflict(ctx, d, isWrite, testenv.LoseAnswer)
}

// landLate fails writes, and then carries them out after their retries.
func (t *trial) landLate(ctx context.Context, d dice) error {
	delay := d.between(time.Second, 5*time.Second)
	t.note("fail writes, and land them %s later", delay)
	return t.afflict(ctx, d, isWrite, func(e *testenv.Exchange) {
		t.delayed.RLock()
		defer t.delayed.RUnlock()
		e.Reply(testenv.Response{Status: http.StatusGatewayTimeout, Header: http.Header{"Connection": {"close"}}})
		sleep(ctx, delay)
		e.Forward()
	})
}

func isWrite(r testenv.Request) bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead
}

// afflict applies a fault to all or half of the requests that match, for a few
// seconds and until some have suffered.
func (t *trial) afflict(ctx context.Context, d dice, match func(testenv.Request) bool, fault testenv.Fault) error {
	all, lasts := d.heads(), d.between(2*time.Second, 5*time.Second)
	var mu sync.Mutex
	hits, heal := t.everywhere(fault, func(r testenv.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		return (match == nil || match(r)) && (all || d.heads())
	})
	defer heal()
	sleep(ctx, lasts)
	return until(ctx, "the fault has hit a request", func(context.Context) error {
		if hits.Load() == 0 {
			return errors.New("no agent has sent one")
		}
		return nil
	})
}

// everywhere puts a rule into every agent's proxy.
func (t *trial) everywhere(fault testenv.Fault, match func(testenv.Request) bool) (hits *atomic.Int64, heal func()) {
	var healed atomic.Bool
	hits = new(atomic.Int64)
	for _, a := range t.agents {
		a.proxy.Inject(testenv.Rule{
			Match: func(r testenv.Request) bool { return !healed.Load() && match(r) && hits.Add(1) > 0 },
			Fault: fault,
		})
	}
	return hits, func() { healed.Store(true) }
}

// outlastRetention keeps the store down until Kafka has deleted records that only
// the agents' held files still have. Sometimes their leadership then moves too.
func (t *trial) outlastRetention(ctx context.Context, d dice) error {
	all := t.topics.partitions()
	if err := t.watch.waitCovered(ctx, t.load.acknowledged(all)); err != nil {
		return err
	}
	t.note("take the store down for longer than local retention")
	_, heal := t.everywhere(testenv.Outage, func(testenv.Request) bool { return true })
	err := t.overrun(ctx)
	if err == nil && d.heads() {
		err = t.moveLeaders(ctx, d)
	}
	if heal(); err != nil {
		return err
	}
	// Held files go with their process, so no other fault may come before this.
	return t.watch.waitCovered(ctx, t.load.acknowledged(all))
}

func (t *trial) overrun(ctx context.Context) error {
	archive, err := t.watch.since(ctx, time.Now())
	if err != nil {
		return err
	}
	t.load.unbounded.Store(true)
	defer t.load.unbounded.Store(false)
	return t.waitDropped(ctx, partitionsOf(t.topics.plain), archive)
}
