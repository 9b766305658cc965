package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"syscall"
	"time"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// longAbsence is how long the slow faults keep the archive from growing.
const longAbsence = 10 * localRetention

// A sweep lists a whole partition. Only an offloading round lists the names that start with an offset.
var offsetPrefix = regexp.MustCompile(`/\d+/\d{10,}$`)

func isOffloadingProof(r testenv.Request) bool {
	return r.Method == http.MethodGet && offsetPrefix.MatchString(r.URL.Query().Get("prefix"))
}

// pauseOffloading freezes an agent that has chosen new log starts and is proving them, until
// other agents have taken over. Sometimes its broker leads again by the time it wakes.
func (s *scenario) pauseOffloading(ctx context.Context, rng random) error {
	before, err := s.placement(ctx)
	if err != nil {
		return err
	}
	a, back := s.agents[before[pick(rng, partitionsOf(s.topics.plain))][0]-1], rng.coinFlip()
	await, release := holdRequest(a, isOffloadingProof)
	defer release()
	_, held := await(ctx)
	s.logf("pause %s (in an offloading round: %t, and hand back: %t)", a, held, back)
	if err := a.process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	err = s.takeOver(ctx, a)
	if err == nil && back {
		err = s.place(ctx, before)
	}
	release()
	if err == nil && held {
		s.logf("exercised: %s was frozen in an offloading round, past a handover", a)
	}
	return errors.Join(err, a.process.Signal(syscall.SIGCONT))
}

// killAllAgents leaves the brokers alone with the producers.
func (s *scenario) killAllAgents(ctx context.Context, rng random) error {
	s.logf("kill all agents for %s", longAbsence)
	for _, a := range s.agents {
		if err := a.alive(); err != nil {
			return err
		}
		a.kill()
	}
	return s.outlastLocalRetention(ctx, rng, "with no agent", longAbsence, func() error {
		return inParallel(s.agents, func(a *agent) error { return a.start(ctx) })
	})
}

// blockOffloading keeps the store down until an agent reports that. Every offloading run has it once.
func (s *scenario) blockOffloading(ctx context.Context, rng random) error {
	return s.offloadingOutage(ctx, rng, 0)
}

func (s *scenario) blockOffloadingForLong(ctx context.Context, rng random) error {
	return s.offloadingOutage(ctx, rng, longAbsence)
}

const blockedBytes = `\nsediment_offload_blocked_bytes\{cause="(store|not_archived)"\} [1-9]`

func (s *scenario) offloadingOutage(ctx context.Context, rng random, atLeast time.Duration) error {
	s.logf("take the store down for longer than local retention")
	_, heal := s.injectAll(testenv.Outage, func(testenv.Request) bool { return true })
	defer heal()
	return s.outlastLocalRetention(ctx, rng, "with the store down", atLeast, func() error {
		defer heal()
		now, err := s.placement(ctx)
		if err != nil {
			return err
		}
		return s.agents[now[partitionsOf(s.topics.plain)[0]][0]-1].waitAnswer(ctx, "/metrics", http.StatusOK, blockedBytes)
	})
}

// restartInOffloadingOutage has an agent that has never reached the store find segments that are due.
func (s *scenario) restartInOffloadingOutage(ctx context.Context, rng random) error {
	a, err := s.leadersAgent(ctx, rng)
	if err != nil {
		return err
	}
	s.logf("take the store down for longer than local retention, and restart %s", a)
	_, heal := s.injectAll(testenv.Outage, func(testenv.Request) bool { return true })
	defer heal()
	if err := a.alive(); err != nil {
		return err
	}
	a.kill()
	if err := a.launch(ctx); err != nil {
		return err
	}
	return s.outlastLocalRetention(ctx, rng, "with the store down and an agent restarted", longAbsence, func() error {
		heal()
		return a.waitAnswer(ctx, "/readyz", http.StatusOK, "")
	})
}

// outlastLocalRetention lets the brokers' logs grow while the archive cannot, and sometimes moves
// leaders meanwhile. It then calls mend, and waits until the log starts have passed that backlog.
func (s *scenario) outlastLocalRetention(
	ctx context.Context, rng random, how string, atLeast time.Duration, mend func() error,
) error {
	began, plain := time.Now(), partitionsOf(s.topics.plain)
	if rng.coinFlip() {
		if err := s.moveLeaders(ctx, rng); err != nil {
			return err
		}
	}
	sleep(ctx, atLeast-time.Since(began))
	if err := s.waitBacklog(ctx, plain); err != nil {
		return err
	}
	backlog, grown := extents{}, s.largestLog(plain...)
	for p, end := range s.load.acknowledged(plain) {
		backlog[p] = extent{End: end}
	}
	if err := mend(); err != nil {
		return err
	}
	blocked := time.Since(began).Round(time.Second)
	if err := s.waitDeleted(ctx, plain, backlog); err != nil {
		return err
	}
	s.logf("exercised: offloading was blocked for %s %s, while a log grew to %d bytes, and has resumed", blocked, how, grown)
	return nil
}

// waitBacklog waits until the producers are several segments ahead of the archive.
func (s *scenario) waitBacklog(ctx context.Context, partitions []partition) error {
	return waitUntil(ctx, "the producers are far ahead of the archive", func(ctx context.Context) error {
		archive, err := s.monitor.recent(ctx)
		for _, p := range partitions {
			if ahead := s.load.end(p) - archive[p].End; ahead <= window {
				err = errors.Join(err, fmt.Errorf("%s is %d offsets ahead", p, ahead))
			}
		}
		return err
	})
}
