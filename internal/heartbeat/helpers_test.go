package heartbeat

import (
	"context"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// world is an archive and its cluster, on a fake clock.
type world struct {
	*testing.T
	store   *memstoretest.Store
	archive *manifest.Archive

	mu          sync.Mutex
	live        []int32
	brokersDown error
}

func simulate(t *testing.T, live []int32, test func(t *testing.T, w *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, store: memstoretest.New(), live: live}
		w.archive = w.open()
		test(t, w)
	})
}

func (w *world) open() *manifest.Archive {
	archive, err := manifest.Claim{Cluster: "prod"}.Open(w.Context(), w.store)
	require.NoError(w, err)
	return archive
}

func brokersUpTo(last int32) (ids []int32) {
	for id := range last {
		ids = append(ids, id+1)
	}
	return ids
}

func (w *world) change(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) load() Agents {
	agents, err := Load(w.Context(), w.archive)
	require.NoError(w, err)
	return agents
}

func (w *world) beat(node int32) *Beat { return w.load().ByNode[node].Beat }

func (w *world) state(node int32) State { return w.load().State(node) }

func (w *world) updateArchive(change func(*manifest.ArchiveRecord)) {
	_, err := w.archive.Update(w.Context(), func(r *manifest.ArchiveRecord) error { change(r); return nil })
	require.NoError(w, err)
}

// plant writes the one heartbeat of an agent that then dies.
func (w *world) plant(node int32, digest string) {
	data, err := codec.Encode(&Beat{Format: format, Node: node, Time: time.Now(), RunID: "x", Ready: true, RulesDigest: digest})
	require.NoError(w, err)
	w.store.Write(keyOf(node), data)
}

func keyOf(node int32) string { return layout.AgentKey("prod", node) }

// fakeAgent is a reporter at work. The world's lock guards its nodes and its log.
type fakeAgent struct {
	world    *world
	nodes    map[int32]Node
	log      strings.Builder
	registry *prometheus.Registry
	stop     func()
}

func broker(digest string) Node {
	return Node{Beat: Beat{Ready: true, RulesDigest: digest}, HasPartitions: true}
}

func (w *world) start(node int32, digest string) *fakeAgent {
	return w.startWith(map[int32]Node{node: broker(digest)})
}

// startWith returns after the first round.
func (w *world) startWith(nodes map[int32]Node) *fakeAgent {
	a := &fakeAgent{world: w, nodes: nodes, registry: prometheus.NewPedanticRegistry()}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { NewReporter(a, zerolog.New(a), a.registry).Run(ctx, w.archive) })
	a.stop = func() { cancel(); running.Wait() }
	w.Cleanup(a.stop)
	synctest.Wait()
	return a
}

func (a *fakeAgent) set(id int32, n Node) { a.world.change(func() { a.nodes[id] = n }) }

func (a *fakeAgent) Nodes() (nodes map[int32]Node) {
	a.world.change(func() { nodes = maps.Clone(a.nodes) })
	return nodes
}

func (a *fakeAgent) LiveBrokers(context.Context) (live []int32, err error) {
	a.world.change(func() {
		if err = a.world.brokersDown; err == nil {
			live = a.world.live
		}
	})
	return live, err
}

func (a *fakeAgent) Write(line []byte) (int, error) {
	a.world.change(func() { a.log.Write(line) })
	return len(line), nil
}

func (a *fakeAgent) logged(text string) (times int) {
	a.world.change(func() { times = strings.Count(a.log.String(), text) })
	return times
}

// metrics returns the brokers that it shows without an agent, and the number of agents with other rules.
func (a *fakeAgent) metrics() (withoutAgent []string, otherRules int) {
	families, err := a.registry.Gather()
	require.NoError(a.world, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == "sediment_broker_without_agent" {
				withoutAgent = append(withoutAgent, metric.GetLabel()[0].GetValue())
			} else {
				otherRules = int(metric.GetGauge().GetValue())
			}
		}
	}
	return withoutAgent, otherRules
}

func (a *fakeAgent) withoutAgent() []string {
	brokers, _ := a.metrics()
	return brokers
}

func (a *fakeAgent) otherRules() int {
	_, agents := a.metrics()
	return agents
}
