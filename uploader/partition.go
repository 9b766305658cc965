package uploader

import (
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/failure"
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/watcher"
)

// partitionState is what an agent has to do for a replica.
type partitionState int

const (
	// following needs nothing: another broker leads.
	following partitionState = iota
	// leading holds segments, uploads them, and applies retention.
	leading
	// excluded leads a topic that is not uploaded. It only applies retention.
	excluded
	// unconfirmed led at the last answer, and the broker cannot say now. It holds
	// segments, and uploads those that may be the last copy.
	unconfirmed
	// deposed no longer leads. It does as unconfirmed does, and fills the next
	// leader's gaps, until the archive has all that it saw committed.
	deposed
	// removed is deposed, and its directory has gone.
	removed
	// forgotten is no longer one of the worker's partitions.
	forgotten
)

// partitionEvent is what a poll or a listing can show.
type partitionEvent int

const (
	brokerLeads partitionEvent = iota
	brokerLeadsExcluded
	brokerFollows
	brokerSilent
	directoryRemoved
	directoryFound
	nothingLeftToDo
)

// transitions gives the state after an event. An event that is not listed changes nothing.
var transitions = map[partitionState]map[partitionEvent]partitionState{
	following: {
		brokerLeads: leading, brokerLeadsExcluded: excluded, directoryRemoved: forgotten,
	},
	leading: {
		brokerLeadsExcluded: excluded, brokerFollows: deposed, brokerSilent: unconfirmed,
		directoryRemoved: removed, nothingLeftToDo: following,
	},
	excluded: {
		brokerLeads: leading, brokerFollows: deposed, brokerSilent: unconfirmed,
		directoryRemoved: removed, nothingLeftToDo: following,
	},
	unconfirmed: {
		brokerLeads: leading, brokerLeadsExcluded: excluded, brokerFollows: deposed,
		directoryRemoved: removed, nothingLeftToDo: following,
	},
	deposed: {
		brokerLeads: leading, brokerLeadsExcluded: excluded, directoryRemoved: removed, nothingLeftToDo: following,
	},
	removed: {
		directoryFound: deposed, nothingLeftToDo: forgotten,
	},
}

func (s partitionState) after(event partitionEvent) partitionState {
	if next, found := transitions[s][event]; found {
		return next
	}
	return s
}

// leads reports whether the broker has just said that it leads.
func (s partitionState) leads() bool { return s == leading || s == excluded }

// formerLeader reports whether the broker is known to have stopped leading.
func (s partitionState) formerLeader() bool { return s == deposed || s == removed }

// hasLeaderState reports whether the broker leads, or has led and is not done.
func (s partitionState) hasLeaderState() bool { return s != following && s != forgotten }

type partitionKey struct {
	node int32
	id   layout.Partition
}

// partition is what a worker knows of one replica in its directory.
type partition struct {
	replica *logdir.Replica
	state   partitionState
	// leader is nil unless the state has one.
	leader *leaderState
	// job is the sync that is queued or running, or nil.
	job     *syncJob
	failure failure.State

	// idSettled means that its topic id need not be read again while its file stays.
	idSettled bool
	// rescanOnly means that nothing but a rescan has asked for the next poll.
	rescanOnly bool
	// queueOrder is its place in the scheduler's queue, which it keeps when a poll replaces its job.
	queueOrder time.Time
}

// apply makes a transition, and takes or gives up what the new state needs.
func (w *dirWorker) apply(p *partition, event partitionEvent) {
	before, a, id := p.state, w.agent, p.replica.ID
	p.state = before.after(event)
	switch {
	case p.state.hasLeaderState() && !before.hasLeaderState():
		p.leader = &leaderState{
			log: a.held.holder.Log(p.replica.StatedID), topic: a.topics.retain(id, a.brokers.Topic, &a.options.Log),
			firstReadable: -1, retention: retentionState{sweepAt: times.Jittered(a.options.SweepInterval)},
			merge: mergeState{notBefore: time.Now().Add(a.options.RetentionInterval)},
		}
		a.options.Log.Debug().Stringer("partition", id).Msg("leading")
	case !p.state.hasLeaderState() && before.hasLeaderState():
		p.leader.log.Close()
		a.topics.release(p.leader.topic)
		p.leader = nil
		a.merges.noteBehind(p, false)
		a.checkpoints.note(id, nil)
	case p.state.formerLeader() && !before.formerLeader():
		p.leader.startLinger(time.Now())
	}
	if p.state == forgotten {
		delete(w.partitions, partitionKey{p.replica.Dir.NodeID, id})
		delete(w.polls, p)
	}
}

// holdsDeleted reports whether only this process keeps some of the partition's records.
// Doubtful files count: only a sync can tell that they are not part of the log.
func (p *partition) holdsDeleted() bool {
	return p.leader != nil && slices.ContainsFunc(p.leader.log.Segments(), func(s watcher.Segment) bool { return s.Dropped })
}

// uploadDue reports whether a partition that has a leader's state has records to upload now.
func (p *partition) uploadDue(rule Rule, now time.Time) bool {
	segments := p.leader.log.Segments()
	return len(segments) > 0 && p.leader.bound(p.state, segments, rule, now) > p.leader.sync.doneOffset
}

// stuck reports whether the partition has kept failing, and waits for its next attempt.
// A merge takes nothing from it meanwhile, so one damaged segment need not stop all merging.
func (p *partition) stuck(now time.Time) bool {
	f := &p.failure
	return f.Err != nil && p.job == nil && now.Before(f.RetryAt) && now.Sub(f.Since) > failure.Tolerance
}

// fail notes that a partition has failed, and arranges to try again.
func (w *dirWorker) fail(p *partition, err error, now time.Time) {
	log := &w.agent.options.Log
	if p.failure.Fail(err, now) {
		log.Error().Stringer("partition", p.replica.ID).Err(err).Msg("cannot archive this partition; trying again")
	} else {
		log.Debug().Stringer("partition", p.replica.ID).Err(err).Msg("trying again")
	}
	if p.stuck(now) {
		w.agent.merges.noteBehind(p, false)
	}
	w.pollAt(p, p.failure.RetryAt)
}

func (w *dirWorker) succeed(p *partition) {
	if p.failure.Clear() {
		w.agent.options.Log.Info().Stringer("partition", p.replica.ID).Msg("archiving this partition again")
	}
}

// retire lets go of a partition that needs nothing from this agent, once it has no job.
func (w *dirWorker) retire(p *partition) {
	if p.job == nil {
		p.failure.Clear()
		p.queueOrder = time.Time{}
		w.apply(p, nothingLeftToDo)
	}
}
