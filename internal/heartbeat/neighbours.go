package heartbeat

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/manifest"
)

// The live brokers form a ring in order of id. From each of its own, an agent reads
// on until it has met some running agents. So each broker is watched by several
// agents, and the cost to each does not grow with the cluster.
const (
	watchedAgents = 4
	// longestWalk bounds the cost where few brokers have agents. The alert is raised long before.
	longestWalk = 32
	// logAfter keeps a restart or a reload of the other agent out of the log.
	logAfter = Interval + checkPeriod
)

// finding is what is wrong with another broker's agent.
type finding struct {
	node int32
	// otherRules means that it runs with other rules. Otherwise none runs.
	otherRules bool
}

// findings has the other agent's state for each.
type findings map[finding]State

// neighbours keeps what an agent has found of others, for its log and its metrics.
type neighbours struct {
	log     zerolog.Logger
	current atomic.Pointer[findings]
	since   map[finding]time.Time
	logged  map[finding]bool

	withoutAgent, otherRules *prometheus.Desc
}

func newNeighbours(log zerolog.Logger, metrics prometheus.Registerer) *neighbours {
	n := &neighbours{
		log: log, since: map[finding]time.Time{}, logged: map[finding]bool{},
		withoutAgent: prometheus.NewDesc("sediment_broker_without_agent",
			"1 for each live broker that this agent watches and whose own agent is missing, silent or stopped.",
			[]string{"broker"}, nil),
		otherRules: prometheus.NewDesc("sediment_agents_with_other_rules",
			"Agents that this one watches and whose rules differ from its own.", nil, nil),
	}
	n.forget()
	if metrics != nil {
		metrics.MustRegister(n)
	}
	return n
}

// forget clears the metrics while the agent cannot tell.
func (n *neighbours) forget() { n.current.Store(&findings{}) }

func (n *neighbours) check(
	ctx context.Context, archive *manifest.Archive, now time.Time, live, own []int32, rulesDigest string,
) error {
	w := walk{
		archive: archive, now: now, rulesDigest: rulesDigest, beats: map[int32]*Beat{}, found: findings{},
		ring: slices.DeleteFunc(slices.Sorted(slices.Values(live)), func(id int32) bool { return slices.Contains(own, id) }),
	}
	for _, node := range own {
		if err := w.from(ctx, node); err != nil {
			n.forget()
			return err
		}
	}
	n.current.Store(&w.found)
	n.logLasting(w.found)
	return nil
}

// walk is one round of reading other agents' heartbeats.
type walk struct {
	archive     *manifest.Archive
	now         time.Time
	rulesDigest string
	// ring is the live brokers but the agent's own, in order.
	ring []int32

	beats map[int32]*Beat
	found findings
}

func (w *walk) from(ctx context.Context, own int32) error {
	start, _ := slices.BinarySearch(w.ring, own)
	// Agents with no digest must not hide the two sides of a difference from each other.
	running, compared := 0, w.rulesDigest == ""
	for i := 0; i < min(len(w.ring), longestWalk) && (running < watchedAgents || !compared); i++ {
		node := w.ring[(start+i)%len(w.ring)]
		beat, err := w.read(ctx, node)
		if err != nil {
			return err
		}
		state := beat.State(w.now)
		if !state.Running() {
			w.found[finding{node: node}] = state
			continue
		}
		running++
		if w.rulesDigest != "" && beat.RulesDigest != "" {
			compared = true
			if beat.RulesDigest != w.rulesDigest {
				w.found[finding{node: node, otherRules: true}] = state
			}
		}
	}
	return nil
}

func (w *walk) read(ctx context.Context, node int32) (*Beat, error) {
	if beat, known := w.beats[node]; known {
		return beat, nil
	}
	agent, err := read(ctx, w.archive, node)
	w.beats[node] = agent.Beat
	return agent.Beat, err
}

// logLasting logs each finding once, when it has lasted.
func (n *neighbours) logLasting(found findings) {
	maps.DeleteFunc(n.since, func(f finding, _ time.Time) bool { return found[f] == "" })
	maps.DeleteFunc(n.logged, func(f finding, _ bool) bool { return found[f] == "" })
	for f, state := range found {
		if n.since[f].IsZero() {
			n.since[f] = time.Now()
		}
		if n.logged[f] || time.Since(n.since[f]) < logAfter {
			continue
		}
		n.logged[f] = true
		line := n.log.Warn().Int32("broker", f.node)
		if f.otherRules {
			line.Msg("another broker's agent has other rules than this one; compare them with 'sediment agents'")
		} else {
			line.Str("agent", string(state)).Msg("another broker has no running agent, so what it leads is not archived")
		}
	}
}

func (n *neighbours) Describe(out chan<- *prometheus.Desc) {
	out <- n.withoutAgent
	out <- n.otherRules
}

// Collect gives each broker a series, so that an alert times each one's absence
// apart, and a rolling restart does not add up to one long absence.
func (n *neighbours) Collect(out chan<- prometheus.Metric) {
	otherRules := 0.0
	for f := range *n.current.Load() {
		if f.otherRules {
			otherRules++
		} else {
			out <- prometheus.MustNewConstMetric(n.withoutAgent, prometheus.GaugeValue, 1, strconv.Itoa(int(f.node)))
		}
	}
	out <- prometheus.MustNewConstMetric(n.otherRules, prometheus.GaugeValue, otherRules)
}
