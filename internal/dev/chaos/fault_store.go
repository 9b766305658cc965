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

func (s *scenario) slowStore(ctx context.Context, rng random) error {
	delay := rng.between(200*time.Millisecond, 2*time.Second)
	s.logf("slow the store by %s", delay)
	return s.disturbStore(ctx, rng, nil, func(e *testenv.Exchange) {
		s.delayed.RLock()
		defer s.delayed.RUnlock()
		testenv.Delay(delay)(e)
	})
}

func (s *scenario) failStore(ctx context.Context, rng random) error {
	type failure struct {
		name  string
		fault testenv.Fault
	}
	f := pick(rng, []failure{
		{"closed connections", testenv.Outage},
		{"silence", testenv.Silence},
		{"500", testenv.Answer(http.StatusInternalServerError, "<Error><Code>InternalError</Code></Error>")},
		{"503", testenv.Answer(http.StatusServiceUnavailable, "<Error><Code>SlowDown</Code></Error>")},
		{"403", testenv.Answer(http.StatusForbidden, "<Error><Code>AccessDenied</Code></Error>")},
		{"flipped bits", testenv.Corrupt},
	})
	s.logf("fail the store with %s", f.name)
	return s.disturbStore(ctx, rng, nil, f.fault)
}

func (s *scenario) loseAnswers(ctx context.Context, rng random) error {
	s.logf("lose the store's answers to writes")
	return s.disturbStore(ctx, rng, isWrite, testenv.LoseAnswer)
}

// landLate fails writes, and then carries them out after their retries.
func (s *scenario) landLate(ctx context.Context, rng random) error {
	delay := rng.between(time.Second, 5*time.Second)
	s.logf("fail writes, and land them %s later", delay)
	return s.disturbStore(ctx, rng, isWrite, func(e *testenv.Exchange) {
		s.delayed.RLock()
		defer s.delayed.RUnlock()
		e.Reply(testenv.Response{Status: http.StatusGatewayTimeout, Header: http.Header{"Connection": {"close"}}})
		sleep(ctx, delay)
		e.Forward()
	})
}

func isWrite(r testenv.Request) bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead
}

// disturbStore applies a fault to all or half of the requests that match, for a few
// seconds and until some have been hit.
func (s *scenario) disturbStore(
	ctx context.Context, rng random, match func(testenv.Request) bool, fault testenv.Fault,
) error {
	all, lasts := rng.coinFlip(), rng.between(2*time.Second, 5*time.Second)
	var mu sync.Mutex
	hits, heal := s.injectAll(fault, func(r testenv.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		return (match == nil || match(r)) && (all || rng.coinFlip())
	})
	defer heal()
	sleep(ctx, lasts)
	return waitUntil(ctx, "the fault has hit a request", func(context.Context) error {
		if hits.Load() == 0 {
			return errors.New("no agent has sent one")
		}
		return nil
	})
}

// injectAll puts a rule into every agent's proxy.
func (s *scenario) injectAll(fault testenv.Fault, match func(testenv.Request) bool) (hits *atomic.Int64, heal func()) {
	var healed atomic.Bool
	hits = new(atomic.Int64)
	for _, a := range s.agents {
		a.proxy.Inject(testenv.Rule{
			Match: func(r testenv.Request) bool { return !healed.Load() && match(r) && hits.Add(1) > 0 },
			Fault: fault,
		})
	}
	return hits, func() { healed.Store(true) }
}

// outlastRetention keeps the store down until Kafka has deleted records that only
// the agents' held files still have. Sometimes their leadership then moves too.
func (s *scenario) outlastRetention(ctx context.Context, rng random) error {
	return s.longOutage(ctx, rng, func() error { return nil })
}

// restartInOutage leaves those records to an agent that has never reached the store.
func (s *scenario) restartInOutage(ctx context.Context, rng random) error {
	now, err := s.placement(ctx)
	if err != nil {
		return err
	}
	a := s.agents[now[pick(rng, partitionsOf(s.topics.plain))][0]-1]
	err = s.longOutage(ctx, rng, func() error {
		s.logf("restart %s", a)
		if err := a.alive(); err != nil {
			return err
		}
		a.kill()
		if err := a.launch(ctx); err != nil {
			return err
		}
		// Until it holds segments, the window keeps Kafka from deleting any that the archive lacks.
		return errors.Join(
			a.waitAnswer(ctx, "/metrics", http.StatusOK, `\nsediment_held_files [1-9]`),
			a.waitAnswer(ctx, "/livez", http.StatusOK, ""),
			a.waitAnswer(ctx, "/healthz", http.StatusServiceUnavailable, ""))
	})
	if err != nil {
		return err
	}
	s.logf("exercised: %s started in an outage, and has archived what Kafka deleted meanwhile", a)
	return a.waitAnswer(ctx, "/readyz", http.StatusOK, "")
}

func (s *scenario) longOutage(ctx context.Context, rng random, atStart func() error) error {
	all := s.topics.partitions()
	if err := s.monitor.waitCovered(ctx, s.load.acknowledged(all)); err != nil {
		return err
	}
	s.logf("take the store down for longer than local retention")
	_, heal := s.injectAll(testenv.Outage, func(testenv.Request) bool { return true })
	defer heal()
	if err := atStart(); err != nil {
		return err
	}
	if err := s.produceUntilDeleted(ctx); err != nil {
		return err
	}
	if rng.coinFlip() {
		if err := s.moveLeaders(ctx, rng); err != nil {
			return err
		}
	}
	heal()
	// Held files go with their process, so no other fault may come before this.
	return s.monitor.waitCovered(ctx, s.load.acknowledged(all))
}

func (s *scenario) produceUntilDeleted(ctx context.Context) error {
	archive, err := s.monitor.since(ctx, time.Now())
	if err != nil {
		return err
	}
	s.load.unbounded.Store(true)
	defer s.load.unbounded.Store(false)
	return s.waitDeleted(ctx, partitionsOf(s.topics.plain), archive)
}
