package uploader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/watcher"
)

// shortestLook bounds how often time alone makes the agent look at a partition.
const shortestLook = 200 * time.Millisecond

// look asks the brokers about partitions, and then lists their directories. In
// that order, the files have all that lies below the watermarks.
func (l *loop) look(ctx context.Context, due []*partition) {
	asked := time.Now()
	answers := l.ask(ctx, due)
	if ctx.Err() != nil {
		return
	}
	for _, p := range due {
		position, answered := answers[p.dir.NodeID][cluster.Partition(p.id)]
		switch rule := l.rule(p.id.Topic); {
		case !rule.Upload:
			l.updateOff(p, position, answered, rule)
		case !answered && l.vacate(p, asked):
			if !p.present {
				l.retire(p)
			}
		case !p.present:
			l.update(p, cluster.Position{Err: cluster.ErrNotLeader}, rule, asked)
		case !answered:
			l.updateSilent(p, rule)
			l.lookAt(p, l.troubles[brokerSubject(p.dir.NodeID)].retry)
		default:
			l.update(p, position, rule, asked)
		}
	}
}

// ask questions the brokers all at once, so that one that hangs costs its time-out only once.
func (l *loop) ask(ctx context.Context, due []*partition) map[int32]map[cluster.Partition]cluster.Position {
	type question struct {
		partitions []cluster.Partition
		positions  map[cluster.Partition]cluster.Position
		err        error
	}
	questions := map[int32]*question{}
	for _, p := range due {
		if id := p.dir.NodeID; p.present {
			if questions[id] == nil {
				questions[id] = &question{}
			}
			questions[id].partitions = append(questions[id].partitions, cluster.Partition(p.id))
		}
	}
	var asking sync.WaitGroup
	for id, q := range questions {
		if l.nodes[id] == nil {
			l.nodes[id] = l.brokers.node(l.clusterID, id)
		}
		broker := l.nodes[id]
		asking.Go(func() { q.positions, q.err = broker.Positions(ctx, q.partitions) })
	}
	asking.Wait()
	answers := map[int32]map[cluster.Partition]cluster.Position{}
	for id, q := range questions {
		if answers[id] = q.positions; ctx.Err() == nil {
			l.note(brokerSubject(id), q.err, time.Now())
		}
	}
	return answers
}

// updateSilent is update without an answer. The agent goes on holding
// segments, and archives those that Kafka has deleted as a former leader would.
func (l *loop) updateSilent(p *partition, rule Rule) {
	if t, now := p.term, time.Now(); l.refresh(p) {
		segments := t.log.Segments()
		t.assess(segments, l.catalog.limits(p), now)
		if t.silent = true; t.bound(segments, rule, now) > t.done {
			l.plan(p, true, now)
		}
	}
}

// updateOff is update for a topic that is not uploaded. Its leader holds no
// files, and still applies retention to whatever is archived.
func (l *loop) updateOff(p *partition, position cluster.Position, answered bool, rule Rule) {
	switch {
	case !answered || position.Err != nil:
		l.retire(p)
		return
	case p.term == nil:
		l.begin(p, position)
	default:
		p.term.observe(position)
	}
	p.term.log.Close()
	p.term.listed, p.term.off, p.term.origin = true, true, -1
	l.plan(p, l.upkeepDue(p, rule, time.Now()), time.Now())
}

// update takes in a broker's answer, and queues a round if one is due.
func (l *loop) update(p *partition, position cluster.Position, rule Rule, asked time.Time) {
	now, idle := time.Now(), p.routine && position.Err == nil && p.term.idle(position)
	switch {
	case position.Err == nil && p.term == nil:
		l.begin(p, position)
	case position.Err == nil:
		p.term.observe(position)
	case !errors.Is(position.Err, cluster.ErrNotLeader):
		l.updateSilent(p, rule)
		l.fail(p, position.Err, now)
		return
	case p.term == nil:
		l.retire(p)
		return
	default:
		p.term.ended = orElse(p.term.ended, now)
	}
	if !idle && !l.refresh(p) {
		return
	}
	t, segments := p.term, p.term.log.Segments()
	if t.leading() {
		if len(segments) == 0 || segments[len(segments)-1].Dropped {
			l.fail(p, fmt.Errorf("the active segment of %s is %w", p.disk.Path, watcher.ErrGone), now)
			return
		}
		l.watchTail(p, segments, rule, asked)
	}
	t.assess(segments, l.catalog.limits(p), now)
	due := l.due(p, segments, rule, now)
	l.plan(p, due, now)
	if !due && !t.leading() && (now.Sub(t.ended) > linger || firstLive(segments) < 0) {
		l.retire(p)
	}
}

// plan queues a round if one is due, and the last failure is long enough ago.
func (l *loop) plan(p *partition, due bool, now time.Time) {
	switch {
	case p.busy:
	case !due:
		l.recover(p)
	case now.Before(p.trouble.retry):
		l.lookAt(p, p.trouble.retry)
	default:
		l.enqueue(p, now)
	}
}

func (l *loop) due(p *partition, segments []watcher.Segment, rule Rule, now time.Time) bool {
	t := p.term
	if len(segments) == 0 {
		return false
	}
	if t.confirmed() && t.outline.transaction.due(t.position, t.done, now) {
		return true
	}
	return t.bound(segments, rule, now) > t.done || t.leading() && (!t.known || l.upkeepDue(p, rule, now))
}

func (l *loop) upkeepDue(p *partition, rule Rule, now time.Time) bool {
	t := p.term
	return l.catalog.stale(p.id, rule, t.position.Partitions, now) || t.upkeep.sweepDue(now) || t.upkeep.expiryDue(rule.Policy, t.position.LogStart, now)
}

// begin starts a term. The checkpoint gives only hints, since the store may be
// another copy of the archive by now, or an earlier state of it.
func (l *loop) begin(p *partition, position cluster.Position) {
	p.term = &term{log: l.holder.Log(p.statedID), position: position, heard: time.Now(), origin: -1}
	p.term.upkeep.sweepAt = jittered(l.options.SweepInterval)
	if saved, ok := l.checkpoint.Saved[p.id]; ok {
		delete(l.checkpoint.Saved, p.id)
		p.term.seen.revision = saved.Revision
		if saved.LeaderEpoch == position.LeaderEpoch && saved.End <= position.HighWatermark {
			p.term.savedEnd, p.term.waiting = saved.End, saved.Waiting
		}
	}
	l.log.Debug().Stringer("partition", p.id).Int32("leader_epoch", position.LeaderEpoch).Msg("leading")
}

// refresh lists a partition that the agent holds, and reports whether that worked.
func (l *loop) refresh(p *partition) bool {
	t := p.term
	if t == nil {
		return false
	}
	t.off = false
	err := t.log.Refresh(p.disk, t.done)
	gone := errors.Is(err, watcher.ErrGone)
	if t.listed = err == nil || gone; !t.listed {
		l.fail(p, err, time.Now())
		return false
	}
	if p.atRisk() {
		l.stirred.Store(true)
	}
	if gone && p.present {
		l.discoverAt = time.Now()
	}
	segments := t.log.Segments()
	if t.noteFront(segments); t.origin < 0 {
		if i := slices.IndexFunc(segments, func(s watcher.Segment) bool { return !s.Doubtful }); i >= 0 {
			t.firstLogStart, t.origin = t.position.LogStart, max(segments[i].Base, t.position.LogStart)
		}
	}
	return true
}

// watchTail arranges the next look at what no file event will announce: a
// rolled segment becoming committed, and the active one falling due.
func (l *loop) watchTail(p *partition, segments []watcher.Segment, rule Rule, asked time.Time) {
	t := p.term
	before := t.progress()
	if t.noteWaiting(segments, asked); t.known && t.progress() != before {
		l.unsaved[p.id] = new(t.progress())
	}
	if active := segments[len(segments)-1]; active.Base > t.position.HighWatermark {
		l.lookAt(p, asked.Add(max(2*gather, asked.Sub(active.Modified)/2)))
	}
	// A tail that is due already has a round, or a retry, ahead of it.
	if next := orElse(t.waiting, asked).Add(rule.MaxUploadInterval); next.After(asked) && next.Before(l.rescanAt) {
		l.lookAt(p, slices.MaxFunc([]time.Time{next, asked.Add(shortestLook)}, time.Time.Compare))
	}
}

// retire lets go of a partition that needs nothing from this agent.
func (l *loop) retire(p *partition) {
	if p.busy {
		return
	}
	if p.term != nil {
		p.term.log.Close()
		p.term, l.unsaved[p.id] = nil, nil
	}
	p.trouble.clear()
	if !p.present {
		delete(l.partitions, p.key())
	}
}
