package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/store"
)

// scenario is the run of one seed. Scenarios take turns on a cluster, and each has its
// own topics, bucket and agents.
type scenario struct {
	tb        testing.TB
	mode      mode
	seed      uint64
	kafka     *testenv.Cluster
	topics    topics
	bucket    store.Store
	commands  commands
	monitor   *monitor
	logStarts *logStartMonitor
	load      *load
	rewrites  rewrites
	agents    []*agent // by broker id, from 1
	dir       string
	// recipient is the public key, which is all that the agents have.
	recipient string
	journal   *os.File
	// round is the one whose settings the agents have been given.
	round atomic.Int64
	// delayed is read-locked by each request that a proxy has yet to send to the store.
	delayed sync.RWMutex
}

// newScenario starts the agents and the load.
func newScenario(tb testing.TB, kafka *testenv.Cluster, m mode, seed uint64) *scenario {
	tb.Helper()
	bucket, prefix := testenv.MinIO(tb), fmt.Sprintf("seed%d.%s.", seed, m)
	s := &scenario{
		tb: tb, mode: m, seed: seed, kafka: kafka, topics: newTopics(prefix), bucket: bucket.Open(tb),
		commands: commands{program: testenv.Program(tb), store: bucket.URL},
	}
	s.load = &load{kafka: kafka, topics: s.topics}
	s.monitor = &monitor{commands: s.commands, expirable: s.expirable}
	s.load.monitor = s.monitor
	s.load.unbounded.Store(m == offloading)
	s.openJournal(seed)
	tb.Cleanup(s.saveOnFailure)
	require.NoError(tb, s.topics.create(tb.Context(), kafka, m))
	var err error
	s.logStarts, err = newLogStartMonitor(kafka, s.bucket, s.topics)
	require.NoError(tb, err)
	tb.Cleanup(s.logStarts.close)

	// The key lies beside the journal, so that the bucket of a run that has failed can be read.
	key := keystest.New(tb)
	s.recipient, s.commands.identityFile = key.Public, filepath.Join(s.dir, "key.txt")
	require.NoError(tb, os.WriteFile(s.commands.identityFile, []byte(key.Secret+"\n"), 0o600))
	require.NoError(tb, s.configureAgents(0, 0))
	for _, broker := range kafka.Brokers {
		proxy, name := testenv.NewProxy(tb, bucket), filepath.Join(s.dir, fmt.Sprint("agent-", broker.ID))
		a := &agent{
			broker: broker, proxy: proxy, commands: commands{program: s.commands.program, store: proxy.Bucket.URL},
			configPath: s.configPath(), stateDir: name + ".state", logPath: name + ".log",
		}
		tb.Cleanup(a.kill)
		s.agents = append(s.agents, a)
	}
	require.NoError(tb, inParallel(s.agents, func(a *agent) error { return a.start(tb.Context()) }))
	s.load.start(tb.Context(), newRandom(seed))
	tb.Cleanup(s.load.close)
	s.startRewrites(tb.Context(), bucket, newRandom(^seed))
	tb.Cleanup(s.rewrites.operators.Wait)
	return s
}

// expirable returns the offset below which the archive may have expired records by now.
func (s *scenario) expirable() map[partition]int64 {
	offsets := map[partition]int64{}
	for _, p := range partitionsOf(s.topics.expiring) {
		offsets[p] = s.load.firstAfter(p, time.Now().Add(-archiveRetention), s.rewrites.erasuresSoFar()...)
	}
	return offsets
}

// run injects the faults, and then checks the archive.
func (s *scenario) run(ctx context.Context, rounds [][]fault) error {
	injectAndDrain := s.injectAndDrain
	if s.mode == offloading {
		injectAndDrain = s.injectAndDrainOffloading
	}
	if err := injectAndDrain(ctx, rounds); err != nil {
		return err
	}
	if err := s.checkArchive(ctx); err != nil {
		return err
	}
	if err := s.checkMultipartUsed(); err != nil {
		return err
	}
	return s.topics.delete(ctx, s.kafka)
}

// injectAndDrainOffloading watches the log starts meanwhile, and ends at the first that is ahead of the archive.
func (s *scenario) injectAndDrainOffloading(ctx context.Context, rounds [][]fault) error {
	group, ctx := errgroup.WithContext(ctx)
	drained := make(chan struct{})
	group.Go(func() error { return repeat(ctx, sampleInterval, drained, s.logStarts.sample) })
	// No producer lists the archive in this mode, and the monitor judges only what it lists.
	group.Go(func() error { return repeat(ctx, 2*listInterval, drained, s.monitor.check) })
	group.Go(func() error {
		outage := fault{&faultKind{name: "block offloading", inject: (*scenario).blockOffloading}, s.seed}
		err := s.injectAndDrain(ctx, append(slices.Clip(rounds), []fault{outage}))
		if err == nil {
			close(drained)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return s.checkLogStartsMoved()
}

func (s *scenario) injectAndDrain(ctx context.Context, rounds [][]fault) error {
	for i, round := range rounds {
		s.logf("round %d of %d", i+1, len(rounds))
		if err := s.configureAgents(i+1, len(rounds)); err != nil {
			return err
		}
		err := inParallel(round, func(f fault) error { return s.inject(ctx, f) })
		for _, a := range s.agents {
			a.proxy.Heal()
			err = errors.Join(err, a.alive())
		}
		err = errors.Join(err, s.load.failed(), s.rewrites.failed(), s.monitor.violation())
		if err != nil {
			return err
		}
	}
	return s.drain(ctx)
}

func (s *scenario) inject(ctx context.Context, f fault) error {
	rng := newRandom(f.seed)
	sleep(ctx, rng.between(0, time.Second))
	if err := f.inject(s, ctx, rng); err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	s.logf("  done: %s", f.name)
	return nil
}

// inParallel runs do for all at once, and lets each finish whatever the others return.
func inParallel[T any](all []T, do func(T) error) error {
	errs := make([]error, len(all))
	var group sync.WaitGroup
	for i, one := range all {
		group.Go(func() { errs[i] = do(one) })
	}
	group.Wait()
	return errors.Join(errs...)
}
