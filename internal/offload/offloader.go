// Package offload has a partition's leader delete the segments that are past their
// local retention, once the archive is proved to have them. It does so by moving the
// log start with DeleteRecords, the only change that an agent makes to its cluster.
//
// Read batch.run first. docs/design.md says why its steps are safe.
package offload

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// batchSize is the most partitions in one request. A batch's proofs age while the others are made.
const batchSize = 500

// Partition is one that a broker leads, as its agent last saw it. These values only
// save requests and hold a log start back. They prove nothing.
type Partition struct {
	Replica  *logdir.Replica
	Position cluster.Position
	// ActiveBase is where the active segment starts.
	ActiveBase int64
	// Archived is how far the agent has brought the archive under this leader epoch.
	Archived int64
}

// Broker is a partition's leader. See [cluster.Node].
type Broker interface {
	Retention(ctx context.Context, topics []string) (map[string]cluster.Retention, error)
	MayDelete(ctx context.Context, topics []string) (map[string]bool, error)
	ListStableOffsets(
		ctx context.Context, epochs map[cluster.Partition]int32,
	) (map[cluster.Partition]cluster.StableOffsets, error)
	Leads(ctx context.Context, epochs map[cluster.Partition]int32) (map[cluster.Partition]bool, error)
	DeleteRecords(
		ctx context.Context, starts map[cluster.Partition]int64, sendBy time.Time,
	) (map[cluster.Partition]error, error)
}

// Options describe an offloader.
type Options struct {
	// Interval is the time between two rounds.
	Interval time.Duration
	// Led returns the partitions to offload.
	Led       func() []Partition
	Retention func(topic string) Retention
	Broker    func(node int32) Broker
	Log       zerolog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Offloader moves the log starts of the partitions that some brokers lead.
type Offloader struct {
	options Options
	metrics *metrics
	// Only Run's goroutine uses these.
	states map[layout.Partition]*partitionState
	logged notices

	blocked atomic.Pointer[map[layout.Partition]Blockage]
}

// New returns an offloader that has not started.
func New(o Options) *Offloader {
	offloader := &Offloader{options: o}
	offloader.blocked.Store(new(map[layout.Partition]Blockage))
	offloader.metrics = newMetrics(o.Metrics, offloader.Blocked)
	return offloader
}

// Blocked returns, as of the last round, the partitions with segments that are due and
// must stay. Do not change the result. It is safe for concurrent use.
func (o *Offloader) Blocked() map[layout.Partition]Blockage { return *o.blocked.Load() }

// Run makes a round at each interval, until ctx ends.
func (o *Offloader) Run(ctx context.Context, archive *manifest.Archive) {
	for ticks := time.Tick(o.options.Interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if err := panics.Recover(func() error { o.round(ctx, archive); return nil }); err != nil {
			o.options.Log.Error().Err(err).Msg("offloading failed; trying again")
		}
	}
}

func (o *Offloader) round(ctx context.Context, archive *manifest.Archive) {
	for node, moves := range o.candidates(time.Now()) {
		for chunk := range slices.Chunk(moves, batchSize) {
			b := batch{archive, o.options.Broker(node), o.options.Retention, o.metrics, chunk}
			b.run(ctx)
			for _, m := range chunk {
				o.finish(m, time.Now())
			}
		}
	}
	if ctx.Err() == nil {
		o.publish(time.Now())
	}
}

// candidates returns, by broker, the partitions in which something can have fallen due.
// It forgets those that are no longer led.
func (o *Offloader) candidates(now time.Time) map[int32][]*move {
	states, byNode := map[layout.Partition]*partitionState{}, map[int32][]*move{}
	for _, p := range o.options.Led() {
		id, node := p.Replica.ID, p.Replica.Dir.NodeID
		retention := o.options.Retention(id.Topic)
		// Two directories can both seem to lead for a moment.
		if !retention.IsSet() || states[id] != nil {
			continue
		}
		state := o.states[id]
		if state == nil || state.epoch != p.Position.LeaderEpoch {
			state = &partitionState{epoch: p.Position.LeaderEpoch}
		}
		states[id] = state
		p.Position.LogStart = max(p.Position.LogStart, state.movedTo)
		if state.needsCheck(p, retention, now) {
			byNode[node] = append(byNode[node], &move{Partition: p, retention: retention})
		}
	}
	o.states = states
	for moves := range maps.Values(byNode) {
		// A topic's partitions then share a batch, and its reads of the catalog.
		slices.SortFunc(moves, compareMoves)
	}
	return byNode
}

// finish logs and counts a move, and keeps what the next round needs.
func (o *Offloader) finish(m *move, now time.Time) {
	if m.requested > 0 {
		line := o.options.Log.Info()
		message := "moved the log start"
		if len(m.allowed) == 0 {
			line = o.options.Log.Warn().AnErr(zerolog.ErrorFieldName, m.stop.err)
			message = "the broker did not confirm a move of the log start; trying again"
		}
		line.Func(m.describe).Msg(message)
	}
	o.metrics.offloaded.Add(float64(sizeOf(m.allowed)))
	o.states[m.Replica.ID].note(m, now)
}

func (o *Offloader) publish(now time.Time) {
	all, blocked := map[layout.Partition]Blockage{}, map[layout.Partition]Blockage{}
	for id, state := range o.states {
		if state.blockage.Cause != "" {
			all[id] = state.blockage
		}
		if state.blockage.Bytes > 0 {
			blocked[id] = state.blockage
		}
	}
	o.blocked.Store(&blocked)
	o.logged = o.logged.logNew(o.options.Log, all, now)
}

// partitionState is what one round leaves for the next, while a leader epoch lasts.
type partitionState struct {
	epoch int32
	// movedTo is the log start that the last move set. The agent sees it at its next poll.
	movedTo int64
	// checked is what the last round went by, and nextDue when age makes another segment due.
	checked  checkInput
	nextDue  time.Time
	blockage Blockage
	// unfinished means that the last round has left segments that are due, or could not tell.
	unfinished bool
}

// checkInput is all but the time that decides which segments are due.
type checkInput struct {
	retention                           Retention
	logStart, activeBase, highWatermark int64
}

func inputOf(p Partition, retention Retention) checkInput {
	input := checkInput{retention: retention, logStart: p.Position.LogStart, activeBase: p.ActiveBase}
	if retention.Bytes > 0 && p.ActiveBase > p.Position.LogStart {
		input.highWatermark = p.Position.HighWatermark
	}
	return input
}

// needsCheck is false for an idle partition, which so costs no request and no listing.
func (s *partitionState) needsCheck(p Partition, retention Retention, now time.Time) bool {
	return s.unfinished || s.checked != inputOf(p, retention) || !s.nextDue.IsZero() && now.After(s.nextDue)
}

func (s *partitionState) note(m *move, now time.Time) {
	p, left := m.Partition, m.due[len(m.allowed):]
	if len(m.allowed) > 0 {
		s.movedTo, p.Position.LogStart, s.blockage = m.target(), m.target(), Blockage{}
	}
	if errors.Is(m.stop.err, errLogStartFell) {
		s.movedTo = 0
	}
	s.checked, s.nextDue = inputOf(p, m.retention), m.nextDue
	unlisted := len(m.files) == 0 && p.ActiveBase > p.Position.LogStart
	s.unfinished = len(left) > 0 || unlisted || m.stop.cause == BrokerFailed
	since := s.blockage.Since
	s.blockage = Blockage{}
	if m.stop.cause != "" {
		s.blockage = Blockage{Cause: m.stop.cause, Reason: m.stop.err.Error(), Bytes: sizeOf(left)}
	}
	if s.blockage.Bytes > 0 {
		s.blockage.Since = cmp.Or(since, now)
	}
}
