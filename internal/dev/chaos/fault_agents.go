package chaos

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// holdTimeout is how long a fault waits for the request that it wants to interrupt.
// There may be none: other faults move leaders, and stop the store.
const holdTimeout = 8 * time.Second

// holdRequest holds back an agent's next request that matches. await waits for one, and returns its
// path. release lets it through, even if the agent has died since, and waits for the store's answer.
func holdRequest(
	a *agent, match func(testenv.Request) bool,
) (await func(context.Context) (path string, held bool), release func()) {
	paths, released, answered := make(chan string, 1), make(chan struct{}), make(chan struct{})
	hits := a.proxy.Inject(testenv.Rule{
		Times: 1,
		Match: match,
		Fault: func(e *testenv.Exchange) {
			defer close(answered)
			paths <- e.URL.Path
			<-released
			e.Pass()
		},
	})
	release = sync.OnceFunc(func() {
		close(released)
		if hits() > 0 {
			<-answered
		}
	})
	return func(ctx context.Context) (string, bool) {
		select {
		case path := <-paths:
			return path, true
		case <-time.After(holdTimeout):
		case <-ctx.Done():
		}
		return "", false
	}, release
}

// holdWrite is [holdRequest] for a write, which await describes.
func holdWrite(a *agent, match func(*url.URL) bool) (await func(context.Context) string, release func()) {
	awaitPath, release := holdRequest(a, func(r testenv.Request) bool { return r.Method == http.MethodPut && match(r.URL) })
	return func(ctx context.Context) string {
		if key, held := awaitPath(ctx); held {
			return "while it writes " + key[max(0, strings.Index(key, "seed")):]
		}
		return "between writes"
	}, release
}

func hasSuffix(suffix string) func(*url.URL) bool {
	return func(u *url.URL) bool { return strings.HasSuffix(u.Path, suffix) }
}

// isLog matches an entry's records, in any encoding.
func isLog(u *url.URL) bool {
	_, suffix := splitLogKey(u.Path)
	return suffix != ""
}

func (s *scenario) killAgent(ctx context.Context, rng random) error {
	return s.crashInUpload(ctx, rng, nil)
}

// killAgentInMultipartUpload leaves an unfinished upload for a sweep to abort.
func (s *scenario) killAgentInMultipartUpload(ctx context.Context, rng random) error {
	now, err := s.placement(ctx)
	if err != nil {
		return err
	}
	p := pick(rng, partitionsOf(s.topics.large))
	a := s.agents[now[p][0]-1]
	await, release := holdWrite(a, func(u *url.URL) bool { return u.Query().Get("partNumber") == "2" })
	defer release()
	if _, err := s.load.produceExtra(ctx, rng, p, 1, committed); err != nil {
		return err
	}
	return s.crash(ctx, rng, a, await(ctx), release, nil)
}

// wipeCheckpoint has an agent come back to no checkpoint, or to noise in its place.
func (s *scenario) wipeCheckpoint(ctx context.Context, rng random) error {
	return s.crashInUpload(ctx, rng, func(a *agent) error {
		if rng.coinFlip() {
			s.logf("remove the checkpoint of %s", a)
			return os.RemoveAll(a.stateDir)
		}
		s.logf("overwrite the checkpoint of %s", a)
		noise := []byte(strings.Repeat("noise", 8<<10))
		files, err := os.ReadDir(a.stateDir)
		for _, file := range files {
			err = errors.Join(err, os.WriteFile(filepath.Join(a.stateDir, file.Name()), noise, 0o600))
		}
		return err
	})
}

// crashInUpload crashes an agent at one step of an upload.
func (s *scenario) crashInUpload(ctx context.Context, rng random, whileDown func(*agent) error) error {
	a, err := s.leadersAgent(ctx, rng)
	if err != nil {
		return err
	}
	steps := []func(*url.URL) bool{isLog, hasSuffix(".index"), hasSuffix(".batches"), hasSuffix(manifestName)}
	await, release := holdWrite(a, pick(rng, steps))
	defer release()
	return s.crash(ctx, rng, a, await(ctx), release, whileDown)
}

// crash kills an agent whose write is held, and starts it again. whileDown may be nil.
func (s *scenario) crash(
	ctx context.Context, rng random, a *agent, when string, release func(), whileDown func(*agent) error,
) error {
	if err := a.alive(); err != nil {
		return err
	}
	s.logf("kill %s %s", a, when)
	a.kill()
	if rng.coinFlip() { // Otherwise the dead agent's write lands behind its successor's back.
		release()
	}
	var err error
	if whileDown != nil {
		err = whileDown(a)
	}
	sleep(ctx, rng.between(0, 2*time.Second))
	return errors.Join(err, a.start(ctx))
}

// pauseAgent freezes an agent in the middle of a commit, until other agents have
// taken over its partitions and committed too. Only the store can refuse it then.
func (s *scenario) pauseAgent(ctx context.Context, rng random) error {
	a, err := s.leadersAgent(ctx, rng)
	if err != nil {
		return err
	}
	await, release := holdWrite(a, hasSuffix(manifestName))
	defer release()
	s.logf("pause %s %s", a, await(ctx))
	if err := a.process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	err = s.takeOver(ctx, a)
	release()
	// At once, since the new leader's agent would soon repair an overwritten manifest.
	err = errors.Join(err, s.monitor.check(ctx))
	return errors.Join(err, a.process.Signal(syscall.SIGCONT))
}

// takeOver moves a broker's leaderships, and waits until newer records are archived.
func (s *scenario) takeOver(ctx context.Context, from *agent) error {
	now, err := s.placement(ctx)
	if err != nil {
		return err
	}
	moved, ends := now.handedOver(from.broker.ID), map[partition]int64{}
	if err := s.place(ctx, moved); err != nil {
		return err
	}
	for _, p := range s.topics.busyPartitions() {
		if moved[p] != nil {
			ends[p] = s.load.end(p) + 1
		}
	}
	return s.monitor.waitCovered(ctx, ends)
}
