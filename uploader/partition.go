package uploader

import (
	"math"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/state"
	"github.com/sediment-kafka/sediment/watcher"
)

// linger is how long a former leader goes on holding segments. A deleted
// topic's directory goes a moment after its leadership does. And the next leader
// may have dropped what this broker drops at its next check, five minutes on by default.
const linger = 6 * time.Minute

type partitionKey struct {
	node int32
	id   layout.Partition
}

// partition is what the agent's loop knows of one replica on its brokers.
type partition struct {
	replica
	// present is false once the directory has gone.
	present bool
	// settled means that its topic id need not be read again while its file stays.
	settled bool
	// routine means that nothing but a rescan has asked for the next look.
	routine bool
	// term is set while the broker leads the partition, and for a while after.
	term *term

	turnAt  time.Time // its place in the queue; zero unless it waits for a worker
	busy    bool
	abandon func() // ends the round that it is busy with
	trouble trouble
}

func (p *partition) key() partitionKey { return partitionKey{p.dir.NodeID, p.id} }

// term is a time as leader, over one or more epochs.
type term struct {
	log      *watcher.Log
	position cluster.Position // the last that was seen as leader
	heard    time.Time        // when that was
	asked    time.Time        // when the tail was last looked at
	ended    time.Time        // zero while the broker leads
	// silent means that the broker cannot say now whether it still leads.
	silent bool
	// off means that the topic was not to be uploaded at the last look, so that log is empty.
	off bool
	// listed means that the last listing of the directory worked.
	listed bool
	// firstLogStart is the broker's log start when the agent first listed the log.
	firstLogStart int64
	// origin is the first offset from there on that was readable. A new archive answers from there.
	origin int64
	// front is how far Kafka is known to have deleted the log.
	front int64

	memory
	upkeep   upkeep
	standing standing
	outline  outline
	// waiting is since when the active segment has had records from offset waitingFrom on.
	waiting     time.Time
	waitingFrom int64
}

// memory is what a round leaves for the next.
type memory struct {
	// known means that the manifest was read under this epoch.
	known bool
	// done is the offset below which nothing is left to do.
	done   int64
	stable int64
	// seen is the manifest that done rests on.
	seen manifestSummary
	// savedEnd is done as the checkpoint had it, until the manifest has been read.
	// It never says that anything is archived.
	savedEnd int64
	// followed is the end of the archive when it was last known to be a prefix of the leader's log.
	followed landmark
	// behind is since when the cluster has been seen to be behind the archive.
	behind time.Time
	// damaged is since when damage has held the partition at done.
	damaged time.Time
	// tailed is when the active segment's tail was last archived.
	tailed time.Time
}

func (t *term) leading() bool { return t.ended.IsZero() }

// confirmed reports whether a round can act as the leader's.
func (t *term) confirmed() bool { return t.leading() && !t.silent }

// idle reports whether an answer leaves no doubt that the last listing still has
// all that is committed: nothing has moved, and only the active segment is wanted.
func (t *term) idle(position cluster.Position) bool {
	if t == nil || !t.confirmed() || !t.listed || position != t.position {
		return false
	}
	segments := t.log.Segments()
	return len(segments) == 1 && !segments[0].Dropped
}

// observe takes in an answer that the broker leads.
func (t *term) observe(position cluster.Position) {
	if position.LeaderEpoch != t.position.LeaderEpoch || position.HighWatermark < t.position.HighWatermark {
		// In between, the broker may have followed another leader, or been given an older disk.
		t.log.Doubt(t.position.HighWatermark)
		t.memory = memory{}
	} else if !t.confirmed() {
		t.followed = landmark{}
	}
	t.position, t.heard, t.ended, t.silent = position, time.Now(), time.Time{}, false
}

// noteWaiting keeps track of how long the active segment's records have waited.
// Those that are new since the last question may be as old as that.
func (t *term) noteWaiting(segments []watcher.Segment, now time.Time) {
	archived := max(t.done, t.savedEnd)
	from := max(archived, rolledBelow(segments, t.position.HighWatermark))
	switch {
	case t.position.HighWatermark <= from:
		t.waiting = time.Time{}
	case t.asked.IsZero() || from < t.waitingFrom:
		if t.asked.IsZero() && from > archived {
			t.waiting = time.Time{} // the checkpoint's was about a segment that has rolled since
		}
		modified := segments[len(segments)-1].Modified
		t.waiting = slices.MinFunc([]time.Time{now, modified, orElse(t.waiting, now)}, time.Time.Compare)
	case t.waiting.IsZero() || from > t.waitingFrom:
		t.waiting = t.asked
	}
	t.waitingFrom, t.asked = from, now
}

func orElse(t, fallback time.Time) time.Time {
	if t.IsZero() {
		return fallback
	}
	return t
}

// bound returns the offset up to which the partition should be archived now.
func (t *term) bound(segments []watcher.Segment, rule Rule, now time.Time) int64 {
	committed := t.position.HighWatermark
	if !t.confirmed() {
		return min(committed, t.unsharedEnd(segments))
	}
	rolled := rolledBelow(segments, committed)
	overdue := !t.waiting.IsZero() && !now.Before(t.waiting.Add(rule.MaxUploadInterval))
	// A reader of committed records could otherwise go on in neither tier.
	// A transaction that hangs keeps this true, hence the pause.
	stranded := t.known && rolled <= t.done && t.stable < t.position.LogStart && now.Sub(t.tailed) > time.Minute
	if overdue || stranded {
		return committed
	}
	return rolled
}

// unsharedEnd returns the offset below which the next leader may lack records.
// Each replica deletes whole segments of its own, so that one's log can start
// anywhere in the oldest segment that this one has left.
func (t *term) unsharedEnd(segments []watcher.Segment) int64 {
	switch live := firstLive(segments); {
	case live < 0:
		return math.MaxInt64
	case t.front > 0 && segments[live].Base <= t.front && segments[live].Next > 0:
		return segments[live].Next
	case live > 0:
		return segments[live].Base
	}
	return 0
}

// noteFront keeps track of how far Kafka has deleted, also once the broker no longer says.
func (t *term) noteFront(segments []watcher.Segment) {
	t.front = max(t.front, t.position.LogStart)
	if live := firstLive(segments); live > 0 {
		t.front = max(t.front, segments[live].Base)
	}
}

func firstLive(segments []watcher.Segment) int {
	return slices.IndexFunc(segments, func(s watcher.Segment) bool { return !s.Dropped })
}

func (t *term) progress() state.Progress {
	return state.Progress{
		LeaderEpoch: t.position.LeaderEpoch, End: t.done, StableOffset: t.stable, Waiting: t.waiting.UTC(),
		Revision: t.seen.revision, Start: t.outline.start, Whole: t.outline.drawn && t.outline.gapCount == 0,
	}
}

// atRisk reports whether only this process keeps some of the partition's records.
// Doubtful files count: only a round can tell that they are not part of the log.
func (p *partition) atRisk() bool {
	return p.term != nil && slices.ContainsFunc(p.term.log.Segments(), func(s watcher.Segment) bool { return s.Dropped })
}
