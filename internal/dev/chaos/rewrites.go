package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// rewrites is the operators who run "repack" and "erase" all through the faults. So they add no time to a run.
type rewrites struct {
	operators sync.WaitGroup
	stop      context.CancelFunc
	// killed counts the commands that were killed.
	killed atomic.Int64

	mu       sync.Mutex
	erasures []erasure
	err      error
}

// operator runs one command at a time, through a proxy of its own.
type operator struct {
	scenario *scenario
	proxy    *testenv.Proxy
	rng      random
}

// startRewrites starts two operators, so that commands also race with each other.
func (s *scenario) startRewrites(ctx context.Context, bucket testenv.Bucket, rng random) {
	stopping, stop := context.WithCancel(ctx)
	s.rewrites.stop = stop
	for range 2 {
		o := operator{s, testenv.NewProxy(s.tb, bucket), newRandom(rng.Uint64())}
		s.rewrites.operators.Go(func() { s.rewrites.fail(o.work(ctx, stopping)) })
	}
}

func (r *rewrites) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = errors.Join(r.err, err)
}

func (r *rewrites) failed() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// finish lets each operator complete its command.
func (r *rewrites) finish() error {
	r.stop()
	r.operators.Wait()
	return r.failed()
}

// begin notes an erasure before it can take anything. end notes how it went.
func (r *rewrites) begin(e erasure) (end func(erasure)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := len(r.erasures)
	r.erasures = append(r.erasures, e)
	return func(e erasure) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.erasures[i] = e
	}
}

func (r *rewrites) erasuresSoFar() []erasure {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.erasures)
}

func (o operator) work(ctx, stopping context.Context) error {
	for {
		if sleep(stopping, o.rng.between(time.Second, 7*time.Second)); stopping.Err() != nil {
			return nil
		}
		if err := o.rewriteOnce(ctx); err != nil {
			return err
		}
	}
}

// rewriteOnce passes over a topic that has nothing archived yet, which both commands may refuse.
func (o operator) rewriteOnce(ctx context.Context) error {
	p := pick(o.rng, o.scenario.topics.busyPartitions())
	archive, err := o.scenario.monitor.recent(ctx)
	switch {
	case err != nil || archive[p].End == 0:
		return err
	case o.rng.coinFlip():
		return o.repack(ctx, p.Topic)
	}
	return o.erase(ctx, p.Topic, archive)
}

// repack has the agents' settings, so it also compresses and encrypts old entries.
func (o operator) repack(ctx context.Context, topic string) error {
	began := o.scenario.round.Load()
	_, err := o.run(ctx, "repack", "--topic", topic, "--config", o.scenario.configPath())
	if err != nil && o.scenario.round.Load() != began && strings.Contains(err.Error(), "in the clear") {
		return nil // The agents have begun to encrypt since it read the settings.
	}
	return err
}

// erase picks old records, and recent ones, whose keys the producers still use.
func (o operator) erase(ctx context.Context, topic string, before extents) (err error) {
	s, e := o.scenario, erasure{Topic: topic, ByID: o.rng.IntN(3) == 0, Before: before}
	ledger := s.load.of(topic)
	if len(ledger) == 0 { // Its first transactions are still open.
		return nil
	}
	args := []string{"erase", "--topic", topic}
	for _, from := range [][]sent{ledger, ledger, ledger[max(0, len(ledger)-window/2):]} {
		value := e.valueOf(pick(o.rng, from).record)
		e.Values = append(e.Values, value)
		if e.ByID {
			args = append(args, "--header", idHeader+"="+value)
		} else {
			args = append(args, "--key", value)
		}
	}
	end := s.rewrites.begin(e)
	e.Finished, err = o.run(ctx, args...)
	if err == nil && !e.Finished && o.rng.coinFlip() {
		e.Finished, err = o.run(ctx, args...)
	}
	if err != nil {
		return err
	}
	e.After, err = s.monitor.since(ctx, time.Now())
	end(e)
	return err
}

// run disturbs half of the commands at one request. The others must succeed, whatever they race with.
func (o operator) run(ctx context.Context, args ...string) (succeeded bool, _ error) {
	s := o.scenario
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	running, kill := context.WithCancel(ctx)
	defer kill()
	name, hits := "", func() int { return 0 }
	if o.rng.coinFlip() {
		name, hits = o.disturb(func() { s.rewrites.killed.Add(1); kill() })
		defer o.proxy.Heal()
	}
	through := commands{program: s.commands.program, store: o.proxy.Bucket.URL}
	printed, err := through.command(running, append(args, "--identity-file", s.commands.identityFile, "--yes")...).CombinedOutput()
	line := strings.Join(args, " ")
	if crashed.Match(printed) || ctx.Err() != nil || err != nil && hits() == 0 {
		return false, fmt.Errorf("sediment %s: %w\n%s", line, errors.Join(err, ctx.Err()), printed)
	}
	if hits() > 0 {
		line += ", " + name
	}
	s.logf("  %s (succeeded: %t)", line, err == nil)
	fmt.Fprintf(s.journal, "%s\n", bytes.TrimSpace(printed))
	return err == nil, nil
}

// disturb makes one of the coming requests go wrong. Writes are fewer than reads, and matter more.
func (o operator) disturb(kill func()) (name string, hits func() int) {
	type disturbance struct {
		name  string
		fault testenv.Fault
	}
	delay, rng := o.rng.between(0, 3*time.Second), newRandom(o.rng.Uint64())
	d := pick(rng, []disturbance{
		{"killed before a request", func(*testenv.Exchange) { kill() }},
		{"killed before an answer", func(e *testenv.Exchange) { e.Forward(); kill() }},
		{"killed with a request that lands late", func(e *testenv.Exchange) {
			o.scenario.delayed.RLock()
			defer o.scenario.delayed.RUnlock()
			kill()
			time.Sleep(delay)
			e.Forward()
		}},
		{"with a lost answer", testenv.LoseAnswer},
	})
	return d.name, o.proxy.Inject(testenv.Rule{Times: 1, Fault: d.fault, Match: func(r testenv.Request) bool {
		return isWrite(r) && rng.IntN(8) == 0 || rng.IntN(100) == 0
	}})
}

// waitRewritten keeps a run from passing without an erasure that counts, or without a kill.
func (s *scenario) waitRewritten(ctx context.Context) error {
	return waitUntil(ctx, "records were erased and a command was killed", func(context.Context) error {
		erasures, killed, erased := s.rewrites.erasuresSoFar(), s.rewrites.killed.Load(), 0
		for _, f := range fatesOf(s.load.lines(), erasures, s.monitor.expectedTruncations()) {
			if f == mustBeErased {
				erased++
			}
		}
		text := fmt.Sprintf("%d erasures had to take %d records, and %d commands were killed", len(erasures), erased, killed)
		if (erased == 0 || killed == 0) && s.rewrites.failed() == nil {
			return errors.New(text)
		}
		s.logf("exercised: %s", text)
		return nil
	})
}

func (s *scenario) checkMerged(in inventory) error {
	s.logf("exercised: %d entries are merged ones", in.merged)
	if in.merged == 0 {
		return errors.New("no entry has been merged")
	}
	return nil
}
