package uploader

import (
	"context"
	"errors"
	"math"
	"slices"
	"sort"
	"sync/atomic"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
)

const (
	// maxRounds is how many partitions are worked on at once.
	maxRounds = 16
	// A round makes way after turn if others wait, and after longestRound in
	// any case, so that the files that it has archived are let go.
	turn         = 2 * time.Second
	longestRound = 10 * time.Second
	// longestDeferral is how long a partition that is far from losing data lets
	// others go first. It is finite, so that none is starved.
	longestDeferral = time.Minute
	// safeMargin is the margin from which on all are equally far.
	safeMargin = 7 * 24 * time.Hour
)

// scheduler hands partitions to workers.
type scheduler struct {
	engine   *engine
	queue    []*partition // by turnAt
	running  int
	finished chan *round

	// Rounds read these.
	contended, stopping *atomic.Bool
}

func newScheduler(e *engine) scheduler {
	return scheduler{engine: e, finished: make(chan *round, maxRounds), contended: new(atomic.Bool), stopping: new(atomic.Bool)}
}

// deferral is how long a partition lets others go first. It grows with the
// logarithm of its margin, so that seconds, minutes and hours are all told apart.
func deferral(lossAt, now time.Time) time.Duration {
	if lossAt.IsZero() {
		return longestDeferral
	}
	margin := min(max(lossAt.Sub(now), 0), safeMargin)
	return time.Duration(float64(longestDeferral) * math.Log1p(margin.Seconds()) / math.Log1p(safeMargin.Seconds()))
}

// enqueue gives a partition a place in the queue, or a better one. A deferral
// only orders the queue: a free worker takes its head at once.
func (s *scheduler) enqueue(p *partition, now time.Time) {
	turnAt := now
	if !p.atRisk() {
		turnAt = now.Add(deferral(p.term.standing.lossAt, now))
	}
	if !p.turnAt.IsZero() {
		if !turnAt.Before(p.turnAt) {
			return
		}
		s.queue = slices.DeleteFunc(s.queue, func(other *partition) bool { return other == p })
	}
	p.turnAt = turnAt
	at := sort.Search(len(s.queue), func(i int) bool { return s.queue[i].turnAt.After(turnAt) })
	s.queue = slices.Insert(s.queue, at, p)
}

// dispatch starts rounds while there are workers for them.
func (l *loop) dispatch(ctx context.Context) {
	for l.running < maxRounds && len(l.queue) > 0 {
		p := l.queue[0]
		l.queue, p.turnAt = l.queue[1:], time.Time{}
		if p.term == nil || !p.term.listed || l.stopping.Load() && !p.atRisk() {
			continue
		}
		r := l.newRound(p, time.Now())
		ctx, abandon := context.WithCancel(ctx)
		p.busy, p.abandon = true, abandon
		l.running++
		go func() {
			defer abandon()
			r.err = contained(func() error { return r.run(ctx) })
			l.finished <- r
		}()
	}
	l.contended.Store(len(l.queue) > 0)
}

func (l *loop) newRound(p *partition, now time.Time) *round {
	t, rule, segments := p.term, l.rule(p.id.Topic), p.term.log.Segments()
	rule.Upload = rule.Upload && !t.off // turned on only after the next look
	topic := p.id.Topic
	return &round{
		Agent: l.Agent, engine: l.engine, catalog: l.catalog, keeper: l.janitor.keeper, stopping: l.stopping,
		node: l.nodes[p.dir.NodeID], owner: p,
		log: l.log.With().Stringer("partition", p.id).Logger(), replica: p.replica, rule: rule,
		position: t.position, leading: t.confirmed(), deposed: !t.leading(), segments: segments,
		firstLogStart: t.firstLogStart, origin: t.origin,
		bound: t.bound(segments, rule, now), memory: t.memory, upkeep: t.upkeep, outline: t.outline, cautious: p.trouble.err != nil,
		standing: t.standing,
		yield: func(next piece) bool {
			if !l.rule(topic).Upload {
				return true
			}
			if l.stopping.Load() {
				return !next.segment.Dropped
			}
			return time.Since(now) > longestRound || time.Since(now) > turn && l.contended.Load()
		},
	}
}

// finish takes in the result of a round.
func (l *loop) finish(r *round, now time.Time) {
	p, t := r.owner, r.owner.term
	p.busy = false
	l.running--
	l.stirred.Store(true)
	t.upkeep, t.outline, l.changed = r.upkeep, r.outline, true
	if t.position.LeaderEpoch == r.position.LeaderEpoch {
		t.memory = r.memory
		t.log.Release(t.done)
		if t.known {
			l.unsaved[p.id] = new(t.progress())
		}
	}
	if r.err != nil && !r.rule.Upload && !l.catalog.archived(p.id) {
		// It only failed to learn whether a topic that is left out was ever archived.
		p.trouble = trouble{retry: now.Add(longestRetry)}
		l.lookAt(p, p.trouble.retry)
		return
	}
	if r.err != nil {
		if !errors.Is(r.err, context.Canceled) {
			l.metrics.failures.Inc()
			l.fail(p, r.err, now)
		}
		l.lookAt(p, p.trouble.retry)
		return
	}
	l.recover(p)
	l.lookAt(p, now.Add(gather))
}

func (r *round) partition() cluster.Partition { return cluster.Partition(r.id) }
