package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/store"
)

// trial is the run of one seed. Trials take turns on a cluster, and each has its
// own topics, bucket and agents.
type trial struct {
	tb       testing.TB
	kafka    *testenv.Cluster
	topics   topics
	bucket   store.Store
	commands commands
	watch    *watch
	load     *load
	agents   []*agent // by broker id, from 1
	dir      string
	journal  *os.File
	// delayed is read-locked by each request that a proxy has yet to send to the store.
	delayed sync.RWMutex
}

// newTrial starts the agents and the load.
func newTrial(tb testing.TB, kafka *testenv.Cluster, seed uint64) *trial {
	tb.Helper()
	bucket, prefix := testenv.MinIO(tb), fmt.Sprintf("seed%d.", seed)
	t := &trial{tb: tb, kafka: kafka, topics: newTopics(prefix), bucket: bucket.Open(tb), commands: commands{testenv.Program(tb), bucket.URL}}
	t.watch = &watch{commands: t.commands}
	t.load = &load{kafka: kafka, watch: t.watch}
	t.openJournal(seed)
	tb.Cleanup(t.keepEvidence)
	require.NoError(tb, t.topics.create(tb.Context(), kafka))

	configPath := filepath.Join(t.dir, "sediment.yaml")
	require.NoError(tb, os.WriteFile(configPath, fmt.Appendf(nil, agentSettings, prefix), 0o600))
	for _, broker := range kafka.Brokers {
		proxy, name := testenv.NewProxy(tb, bucket), filepath.Join(t.dir, fmt.Sprint("agent-", broker.ID))
		a := &agent{
			broker: broker, proxy: proxy, commands: commands{t.commands.program, proxy.Bucket.URL},
			configPath: configPath, stateDir: name + ".state", logPath: name + ".log",
		}
		tb.Cleanup(a.kill)
		t.agents = append(t.agents, a)
	}
	require.NoError(tb, together(t.agents, func(a *agent) error { return a.start(tb.Context()) }))
	t.load.start(tb.Context(), t.topics, newDice(seed))
	tb.Cleanup(t.load.close)
	return t
}

// run injects the faults, and then checks the archive.
func (t *trial) run(ctx context.Context, rounds [][]fault) error {
	for i, round := range rounds {
		t.note("round %d of %d", i+1, len(rounds))
		err := together(round, func(f fault) error { return t.inject(ctx, f) })
		for _, a := range t.agents {
			a.proxy.Heal()
			err = errors.Join(err, a.alive())
		}
		if err = errors.Join(err, t.load.failed(), t.watch.violation()); err != nil {
			return err
		}
	}
	if err := t.settle(ctx); err != nil {
		return err
	}
	if err := t.judge(ctx); err != nil {
		return err
	}
	return t.topics.delete(ctx, t.kafka)
}

func (t *trial) inject(ctx context.Context, f fault) error {
	d := newDice(f.seed)
	sleep(ctx, d.between(0, time.Second))
	if err := f.inject(t, ctx, d); err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	t.note("  done: %s", f.name)
	return nil
}

// together runs do for all at once, and lets each finish whatever the others return.
func together[T any](all []T, do func(T) error) error {
	errs := make([]error, len(all))
	var group sync.WaitGroup
	for i, one := range all {
		group.Go(func() { errs[i] = do(one) })
	}
	group.Wait()
	return errors.Join(errs...)
}
