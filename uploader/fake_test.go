package uploader

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/retention"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

// fakeBroker answers as a test tells it to.
type fakeBroker struct {
	mu        sync.Mutex
	positions map[cluster.Partition]cluster.Position
	epochEnds map[int32]ingest.EpochOffset // by the epoch that is asked about
	policy    string
	deleted   string // a topic id
	down      error
	noProof   error // what it says of topic ids
	rewound   bool  // every broker agrees with this one
	questions int
	hang      chan struct{} // positions wait until it is closed
	delay     time.Duration // how long positions take
	evidence  cluster.TransactionEvidence
	deletes   fakeDeletes
	live      []int32 // the cluster's brokers, if there are others than 1
}

func newFakeBroker() *fakeBroker {
	return &fakeBroker{positions: map[cluster.Partition]cluster.Position{}, epochEnds: map[int32]ingest.EpochOffset{}, policy: "delete"}
}

func (b *fakeBroker) change(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
}

func (b *fakeBroker) lead(f *fixture, epoch int32, highWatermark int64) {
	b.change(func() {
		p := b.positions[cluster.Partition(f.id)]
		b.positions[cluster.Partition(f.id)] = cluster.Position{LeaderEpoch: epoch, HighWatermark: highWatermark, LogStart: p.LogStart, Partitions: 1}
	})
}

func (b *fakeBroker) startAt(f *fixture, logStart int64) {
	b.change(func() {
		p := b.positions[cluster.Partition(f.id)]
		p.LogStart = logStart
		b.positions[cluster.Partition(f.id)] = p
	})
}

func (b *fakeBroker) resign(f *fixture) {
	b.change(func() { delete(b.positions, cluster.Partition(f.id)) })
}

func (b *fakeBroker) ID(context.Context, string) (string, error) { return st.ClusterID, nil }

func (b *fakeBroker) LiveBrokers(context.Context, string) ([]int32, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.live) == 0 {
		return []int32{1}, b.down
	}
	return b.live, b.down
}

func (b *fakeBroker) node(string, int32) node { return b }

func (b *fakeBroker) forRetention() retention.Brokers { return fakeCluster{b} }

// fakeCluster is a cluster of just that broker.
type fakeCluster struct{ *fakeBroker }

func (c fakeCluster) Positions(ctx context.Context, _ string, partitions []cluster.Partition) (map[cluster.Partition]cluster.Position, error) {
	return c.fakeBroker.Positions(ctx, partitions)
}

func (c fakeCluster) CheckTopicIDs(_ context.Context, _ string, ids []string) (map[string]cluster.TopicExistence, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	existences := map[string]cluster.TopicExistence{}
	for _, id := range ids {
		if existences[id] = cluster.TopicExists; id == c.deleted {
			existences[id] = cluster.TopicDeleted
		}
	}
	return existences, cmp.Or(c.down, c.noProof)
}

func (*fakeBroker) saveGroups(context.Context, *manifest.Archive, func() []int32, AgentOptions) {}

func (*fakeBroker) saveAccess(context.Context, *manifest.Archive, func() []int32, AgentOptions) {}

func (b *fakeBroker) Topic(_ context.Context, name string) (cluster.Topic, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for p := range b.positions {
		if p.Topic == name {
			return cluster.Topic{ID: p.TopicID, Partitions: 1, CleanupPolicy: b.policy, RetentionMs: time.Hour.Milliseconds(), RetentionBytes: -1}, b.down
		}
	}
	return cluster.Topic{}, cluster.ErrNoTopic
}

func (b *fakeBroker) Positions(_ context.Context, partitions []cluster.Partition) (map[cluster.Partition]cluster.Position, error) {
	var hang chan struct{}
	if b.change(func() { hang = b.hang }); hang != nil {
		<-hang
	}
	time.Sleep(b.delay)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.questions++; b.down != nil {
		return nil, b.down
	}
	answers := map[cluster.Partition]cluster.Position{}
	for _, p := range partitions {
		position, leads := b.positions[p]
		if !leads {
			position.Err = cluster.ErrNotLeader
		}
		answers[p] = position
	}
	return answers, nil
}

func (b *fakeBroker) Confirm(_ context.Context, p cluster.Partition, epoch int32) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if position, leads := b.positions[p]; !leads || position.LeaderEpoch != epoch {
		return cluster.ErrNotLeader
	}
	return b.down
}

func (b *fakeBroker) EpochEnd(_ context.Context, _ cluster.Partition, _, asked int32) (int32, int64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if end, ok := b.epochEnds[asked]; ok {
		return end.Epoch, end.Offset, b.down
	}
	return -1, -1, b.down
}

func (b *fakeBroker) AllBelowEpoch(context.Context, cluster.Partition, int32) (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rewound, b.down
}

// running is an agent at work on a fixture.
type running struct {
	*Agent
	*fixture
	broker   *fakeBroker
	registry *prometheus.Registry
	stop     func()
}

func tailAfter(interval time.Duration) func(*AgentOptions) {
	return func(o *AgentOptions) {
		o.Rules = func(string) Rule {
			return Rule{Upload: true, MaxUploadInterval: interval, Policy: manifest.Policy{Retention: manifest.Forever}}
		}
	}
}

func (f *fixture) stateDir() string {
	return filepath.Join(filepath.Dir(f.dir.Path), "state-"+filepath.Base(f.dir.Path))
}

func (f *fixture) start(broker *fakeBroker, change ...func(*AgentOptions)) *running {
	registry := prometheus.NewRegistry()
	o := AgentOptions{Options: f.options(), StateDir: f.stateDir(), RescanInterval: 25 * time.Millisecond, Metrics: registry}
	if f.fakeClock {
		withoutFileEvents(&o)
	}
	tailAfter(time.Hour)(&o)
	for _, apply := range change {
		apply(&o)
	}
	agent := NewAgent(o)
	ctx, cancel := context.WithCancel(context.Background())
	var run sync.WaitGroup
	run.Go(func() { assert.NoError(f, agent.run(ctx, broker)) })
	stop := func() { cancel(); run.Wait() }
	f.Cleanup(stop)
	return &running{agent, f, broker, registry, stop}
}

func (f *fixture) await(what string, condition func() bool) {
	f.Helper()
	for deadline := time.Now().Add(45 * time.Second); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("waiting for %s; the archive is %q", what, f.shape())
		}
	}
}

func (f *fixture) awaitShape(shape string) {
	f.Helper()
	f.await(shape, func() bool { return f.shape() == shape })
}

// awaitPolls waits until the agent has polled its partitions several more times.
func (r *running) awaitPolls() {
	r.Helper()
	asked := func() (n int) { r.broker.change(func() { n = r.broker.questions }); return n }
	from := asked()
	r.await("more polls", func() bool { return asked() >= from+6 })
}

func (r *running) awaitProblem(text string) {
	r.Helper()
	r.await("a problem with "+text, func() bool { return strings.Contains(strings.Join(r.Health().Problems, "\n"), text) })
}

func (r *running) awaitHealthy() {
	r.Helper()
	r.await("health", func() bool { return r.Health().Ready && len(r.Health().Problems) == 0 })
}

func (r *running) awaitMetric(metric prometheus.Collector, value float64) {
	r.Helper()
	r.await("a metric", func() bool { return testutil.ToFloat64(metric) == value })
}

// gauge returns the value of a metric without labels, by its name after "sediment_".
func (r *running) gauge(name string) float64 {
	families, err := r.registry.Gather()
	require.NoError(r, err)
	for _, family := range families {
		if family.GetName() == "sediment_"+name {
			return family.GetMetric()[0].GetGauge().GetValue()
		}
	}
	require.FailNow(r, "no such metric", name)
	return 0
}

func (r *running) awaitGauge(name string, value float64) {
	r.Helper()
	r.await(name, func() bool { return r.gauge(name) == value })
}

// noEvents is a notifier that has nothing to tell.
type noEvents struct{}

func (noEvents) Watch(string)               {}
func (noEvents) Unwatch(string)             {}
func (noEvents) Wake() <-chan struct{}      { return nil }
func (noEvents) Changes() ([]string, error) { return nil, nil }
func (noEvents) Close()                     {}

func withoutFileEvents(o *AgentOptions) { o.newNotifier = func() notifier { return noEvents{} } }

// descriptors lists the files of the fixture's directory that this process has open.
func (f *fixture) descriptors() (open []string) {
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(f, err)
	if len(descriptors) == 0 {
		f.Skip("no /proc here")
	}
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, f.dir.Path+"/") {
			open = append(open, target)
		}
	}
	return open
}

// heldDeleted counts those that are deleted.
func (f *fixture) heldDeleted() (n int) {
	for _, target := range f.descriptors() {
		if strings.HasSuffix(target, "(deleted)") {
			n++
		}
	}
	return n
}
