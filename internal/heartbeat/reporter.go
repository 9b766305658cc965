package heartbeat

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// checkPeriod is how soon a failed write is repeated, and a change of health or rules is told.
	checkPeriod = 10 * time.Second
	// These two are short, so that a request that hangs cannot make a live agent look silent.
	brokersTimeout = 5 * time.Second
	storeTimeout   = 15 * time.Second
	// stopTimeout is how long the last heartbeat may delay a shutdown.
	stopTimeout = 2 * time.Second
)

// Source is the agent that a [Reporter] speaks for.
type Source interface {
	// Nodes describes, by id, each node whose log directory the agent has.
	Nodes() map[int32]Node
	// LiveBrokers returns the ids of the cluster's live brokers.
	LiveBrokers(ctx context.Context) ([]int32, error)
}

// Node is a broker or a controller. A log directory with no partitions could be either's.
type Node struct {
	// Beat has the version, health, lag, margin and digest. The reporter fills in the rest.
	Beat          Beat
	HasPartitions bool
}

// Reporter writes an agent's heartbeats, and watches those of the agents next to it.
type Reporter struct {
	source     Source
	log        zerolog.Logger
	runID      string
	neighbours *neighbours

	// brokers has the source's nodes that are known to be brokers.
	brokers map[int32]brokerState
	// failing has the steps whose last attempt failed.
	failing map[string]bool
	clock   storeClock
	pruneAt time.Time
}

// NewReporter returns a reporter that has not started. metrics may be nil.
func NewReporter(source Source, log zerolog.Logger, metrics prometheus.Registerer) *Reporter {
	return &Reporter{
		source: source, log: log, runID: rand.Text(), neighbours: newNeighbours(log, metrics),
		brokers: map[int32]brokerState{}, failing: map[string]bool{},
	}
}

// Run reports at once and then at each [Interval], until ctx ends. Then it says that the agent has stopped.
func (r *Reporter) Run(ctx context.Context, archive *manifest.Archive) {
	defer r.stopAll(context.WithoutCancel(ctx), archive)
	r.pruneAt = time.Now().Add(prunePeriod)
	var told map[int32]summary
	var due time.Time
	for ticks := time.Tick(checkPeriod); ctx.Err() == nil; {
		began, current := time.Now(), summarize(r.source.Nodes())
		if began.After(due) || !maps.Equal(current, told) {
			told, due = current, time.Time{}
			if r.report(ctx, archive) {
				due = began.Add(Interval - checkPeriod/2) // between two ticks, so that jitter skips none
			}
		}
		select {
		case <-ctx.Done():
		case <-ticks:
		}
	}
}

// summary is what of a node is worth a heartbeat ahead of time when it changes.
type summary struct {
	healthy, hasPartitions bool
	rulesDigest            string
}

func summarize(nodes map[int32]Node) map[int32]summary {
	summaries := map[int32]summary{}
	for id, n := range nodes {
		summaries[id] = summary{n.Beat.Ready && len(n.Beat.Problems) == 0, n.HasPartitions, n.Beat.RulesDigest}
	}
	return summaries
}

// report makes one round, and returns whether every heartbeat was written.
func (r *Reporter) report(ctx context.Context, archive *manifest.Archive) bool {
	live, liveErr := r.liveBrokers(ctx)
	nodes := r.source.Nodes()
	for id, n := range nodes {
		if r.brokers[id] == notBroker && (n.HasPartitions || slices.Contains(live, id)) {
			r.brokers[id] = unannounced
		}
	}
	err := r.writeAll(ctx, archive, nodes)
	r.logFirstFailure(ctx, "write the agent's heartbeat", err)
	// Whatever keeps this agent's heartbeats out of the store may do the same to the others'.
	if err != nil || liveErr != nil || len(r.brokers) == 0 {
		r.neighbours.forget()
		return err == nil
	}

	storeCtx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	own := slices.Sorted(maps.Keys(r.brokers))
	err = r.neighbours.check(storeCtx, archive, r.clock.now(), live, own, nodes[own[0]].Beat.RulesDigest)
	r.logFirstFailure(ctx, "read other agents' heartbeats", err)
	if time.Now().After(r.pruneAt) {
		r.pruneAt = time.Now().Add(prunePeriod)
		r.logFirstFailure(ctx, "remove the heartbeats of former brokers", prune(storeCtx, archive, live, r.log))
	}
	return true
}

func (r *Reporter) liveBrokers(ctx context.Context) ([]int32, error) {
	ctx, cancel := context.WithTimeout(ctx, brokersTimeout)
	defer cancel()
	return r.source.LiveBrokers(ctx)
}

func (r *Reporter) logFirstFailure(ctx context.Context, step string, err error) {
	if err != nil && ctx.Err() == nil && !r.failing[step] {
		r.log.Warn().Err(err).Msgf("cannot %s; trying again", step)
	}
	r.failing[step] = err != nil
}
