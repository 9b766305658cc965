package uploader

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/state"
	"github.com/sediment-kafka/sediment/watcher"
)

const (
	// linger is how long a former leader waits for the next one to archive the rest, while the store
	// answers. That one may have dropped what this broker drops at its next check, five minutes on by default.
	linger = 6 * time.Minute
	// Meanwhile it reads the manifest, with pauses that double between these.
	minCheckPause, maxCheckPause = 2 * time.Second, 20 * time.Second
)

// leaderState is what is known of a partition since its broker began to lead it, over one or more epochs.
type leaderState struct {
	topic *ledTopic
	log   *watcher.Log
	// listed means that the last listing of the directory worked, and its files are held.
	listed bool

	position cluster.Position // the last that was seen as leader
	answered time.Time        // when that was
	// logStartOffset is how far Kafka is known to have deleted the log.
	logStartOffset int64
	// firstLogStart is the broker's log start when the agent first listed the log.
	firstLogStart int64
	// firstReadable is the first offset from there on that was on disk, or -1. A new archive starts there.
	firstReadable int64

	// Each sync takes these, and hands them back.
	sync      syncState
	retention retentionState
	archive   archiveSummary
	seal      sealState
	merge     mergeState
	// syncResets counts how often sync has stopped being true. A job from before must not hand it back.
	syncResets int
	// restored means that the checkpoint has been asked.
	restored bool

	tail activeTail
	lag  lag
	// A former leader lingers from a time, and next reads the manifest at another.
	lingerFrom, checkAt time.Time
}

// syncState is what one sync leaves for the next.
type syncState struct {
	// known means that the manifest was read as leader of this epoch.
	known bool
	// doneOffset is the offset below which nothing is left to do.
	doneOffset int64
	stable     int64
	// seen is the manifest that doneOffset rests on.
	seen manifestSummary
	// savedEnd is doneOffset as the checkpoint had it, until the manifest has been read.
	// It never says that anything is archived.
	savedEnd int64
	// verified is the end of the archive when it was last known to be a prefix of the leader's log.
	verified ingest.EpochOffset
	// rewoundSince is since when the cluster has been seen to be behind the archive.
	rewoundSince time.Time
	// damagedSince is since when damage has stopped the partition at doneOffset.
	damagedSince time.Time
	// tailUploaded is when the active segment's tail was last archived.
	tailUploaded time.Time
}

// observe takes in an answer that the broker leads. unbroken means that the answer before said so too.
func (l *leaderState) observe(position cluster.Position, unbroken bool) {
	switch {
	case position.LeaderEpoch != l.position.LeaderEpoch || position.HighWatermark < l.position.HighWatermark:
		// In between, the broker may have followed another leader, or been given an older disk.
		l.log.Doubt(l.position.HighWatermark)
		l.sync = syncState{}
		l.syncResets++
	case !unbroken:
		l.sync.verified = ingest.EpochOffset{}
		l.syncResets++
	}
	l.position, l.answered = position, time.Now()
}

// restore takes hints from the checkpoint. They are no more than that, since the
// store may be another copy of the archive by now, or an earlier state of it.
func (l *leaderState) restore(saved state.Progress) {
	l.sync.seen.revision = saved.Revision
	if saved.LeaderEpoch == l.position.LeaderEpoch && saved.End <= l.position.HighWatermark {
		l.sync.savedEnd, l.tail = saved.End, activeTail{since: times.Earlier(l.tail.since, saved.Waiting)}
	}
}

func (l *leaderState) progress() state.Progress {
	return state.Progress{
		LeaderEpoch: l.position.LeaderEpoch, End: l.sync.doneOffset, StableOffset: l.sync.stable, Waiting: l.tail.since.UTC(),
		Revision: l.sync.seen.revision, Start: l.archive.start, Whole: l.archive.loaded && l.archive.gapCount == 0,
	}
}

// idle reports whether an answer leaves no doubt that the last listing still has
// all that is committed: nothing has moved, and only the active segment is wanted.
func (l *leaderState) idle(position cluster.Position) bool {
	segments := l.log.Segments()
	return l.listed && position == l.position && len(segments) == 1 && !segments[0].Dropped
}

// noteListing keeps track of where the log starts, also once the broker no longer says.
func (l *leaderState) noteListing(segments []watcher.Segment) {
	l.logStartOffset = max(l.logStartOffset, l.position.LogStart)
	if live := firstLive(segments); live > 0 {
		l.logStartOffset = max(l.logStartOffset, segments[live].Base)
	}
	if i := slices.IndexFunc(segments, func(s watcher.Segment) bool { return !s.Doubtful }); i >= 0 && l.firstReadable < 0 {
		l.firstLogStart, l.firstReadable = l.position.LogStart, max(segments[i].Base, l.position.LogStart)
	}
}

// bound returns the offset up to which the partition should be archived now.
func (l *leaderState) bound(state partitionState, segments []watcher.Segment, rule Rule, now time.Time) int64 {
	committed := l.position.HighWatermark
	if !state.leads() {
		return min(committed, l.unsharedEnd(segments))
	}
	rolled := rolledBelow(segments, committed)
	overdue := !l.tail.since.IsZero() && !now.Before(l.tail.since.Add(rule.MaxUploadInterval))
	// A reader of committed records could otherwise go on in neither tier.
	// A transaction that hangs keeps this true, hence the pause.
	stranded := l.sync.known && rolled <= l.sync.doneOffset && l.sync.stable < l.position.LogStart &&
		now.Sub(l.sync.tailUploaded) > time.Minute
	if overdue || stranded {
		return committed
	}
	return rolled
}

// unsharedEnd returns the offset below which the next leader may lack records.
// Each replica deletes whole segments of its own, so that one's log can start
// anywhere in the oldest segment that this one has left.
func (l *leaderState) unsharedEnd(segments []watcher.Segment) int64 {
	switch live := firstLive(segments); {
	case live < 0:
		return math.MaxInt64
	case l.logStartOffset > 0 && segments[live].Base <= l.logStartOffset && segments[live].Next > 0:
		return segments[live].Next
	case live > 0:
		return segments[live].Base
	}
	return 0
}

func (l *leaderState) startLinger(now time.Time) {
	l.lingerFrom, l.checkAt = now, now.Add(minCheckPause)
}

// noteCheck takes in a former leader's sync. While the store fails, the next leader archives nothing.
func (l *leaderState) noteCheck(err error, now time.Time) {
	if err != nil {
		l.lingerFrom = now
	} else {
		l.checkAt = now.Add(min(max(now.Sub(l.lingerFrom), minCheckPause), maxCheckPause))
	}
}

// handedOver reports whether a former leader has nothing more that the archive could need.
func (l *leaderState) handedOver() bool { return l.sync.doneOffset >= l.position.HighWatermark }

// activeTail is the committed records that wait in the active segment.
type activeTail struct {
	// since is zero if there are none. They start at offset from.
	since time.Time
	from  int64
	// polled is when the broker was last asked about them.
	polled time.Time
}

// update takes in a poll. Records that are new since the one before may be as old as that.
func (t *activeTail) update(segments []watcher.Segment, archived, highWatermark int64, now time.Time) {
	from := max(archived, rolledBelow(segments, highWatermark))
	switch {
	case highWatermark <= from:
		t.since = time.Time{}
	case t.polled.IsZero() || from < t.from:
		if t.polled.IsZero() && from > archived {
			t.since = time.Time{} // the checkpoint's was about a segment that has rolled since
		}
		t.since = times.Earlier(times.Earlier(now, segments[len(segments)-1].Modified), t.since)
	case t.since.IsZero() || from > t.from:
		t.since = t.polled
	}
	t.from, t.polled = from, now
}

// dueAt returns when the tail has waited long enough, at the earliest.
func (t *activeTail) dueAt(rule Rule) time.Time {
	return cmp.Or(t.since, t.polled).Add(rule.MaxUploadInterval)
}

// rolledBelow returns where the last segment that is wholly below the high
// watermark ends, which is where the next one starts.
func rolledBelow(segments []watcher.Segment, highWatermark int64) (end int64) {
	for _, s := range segments {
		if s.Base <= highWatermark && !s.Doubtful {
			end = s.Base
		}
	}
	return end
}

func firstLive(segments []watcher.Segment) int {
	return slices.IndexFunc(segments, func(s watcher.Segment) bool { return !s.Dropped })
}
