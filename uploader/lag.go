package uploader

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

const (
	// shortestTrend keeps one burst from passing for a partition's rate of growth.
	shortestTrend = 10 * time.Second
	// farOff is further than any retention that matters, and fits a Duration.
	farOff = 100 * 365 * 24 * time.Hour
)

// lag is what a partition has committed and not archived.
type lag struct {
	offsets manifest.Range
	// bytes counts a segment that is partly archived in proportion to its offsets.
	bytes int64
	// since is when the oldest of it was written, at the latest.
	since time.Time
	// lossAt is when Kafka may first delete some of it, or zero if nothing says.
	lossAt time.Time
	// limits are those that lossAt went by.
	limits  kafkaRetention
	cleaner cleanerHistory
}

// cleanerHistory is what the agent has seen of a log that compaction may be changing.
type cleanerHistory struct {
	watchedSince time.Time
	uncleaned    ingest.Uncleaned
}

func (s *lag) seconds(now time.Time) float64 {
	return max(now.Sub(cmp.Or(s.since, now)).Seconds(), 0)
}

// runningMarginSeconds goes only by the limits whose time is running.
func (s *lag) runningMarginSeconds(now time.Time) float64 {
	if s.lossAt.IsZero() {
		return math.Inf(1)
	}
	return max(s.lossAt.Sub(now).Seconds(), 0)
}

func (s *lag) marginSeconds(now time.Time) float64 {
	margin := s.runningMarginSeconds(now)
	// The active segment can roll at any moment, and only then does this time begin to run.
	if s.offsets.Len() > 0 && s.limits.tombstones >= 0 {
		margin = min(margin, s.limits.tombstones.Seconds())
	}
	return margin
}

// kafkaRetention is a topic's own retention. A negative limit is none.
type kafkaRetention struct {
	age   time.Duration
	bytes int64
	// tombstones is the delete.retention.ms of a compacted topic.
	tombstones time.Duration
}

func kafkaRetentionOf(topic *cluster.Topic) kafkaRetention {
	l := kafkaRetention{-1, -1, -1}
	if topic == nil {
		return l
	}
	if strings.Contains(topic.CleanupPolicy, "compact") && topic.DeleteRetention < farOff {
		l.tombstones = topic.DeleteRetention
	}
	if !strings.Contains(topic.CleanupPolicy, "delete") {
		return l
	}
	l.bytes = topic.RetentionBytes
	if topic.RetentionMs <= farOff.Milliseconds() {
		l.age = time.Duration(topic.RetentionMs) * time.Millisecond
	}
	return l
}

// updateLag brings the lag up to date. It reads nothing for an idle partition.
func (l *leaderState) updateLag(segments []watcher.Segment, limits kafkaRetention, now time.Time) {
	offsets := manifest.Range{First: max(l.sync.doneOffset, l.firstReadable, l.archive.joint), End: l.position.HighWatermark}
	cleaner := &l.lag.cleaner
	cleaner.watchedSince = cmp.Or(cleaner.watchedSince, now)
	if n := len(segments); n > 0 && !segments[n-1].Dropped && segments[n-1].Base <= offsets.First {
		cleaner.uncleaned = ingest.Uncleaned{At: now, From: offsets.First} // the cleaner leaves the active segment alone
	}
	before := l.lag
	if len(segments) == 1 && !segments[0].Dropped && offsets == before.offsets && limits == before.limits {
		return
	}
	l.lag = lag{offsets: offsets, limits: limits, cleaner: before.cleaner}
	for len(segments) > 0 && logdir.Extent(segments, 0).Intersect(offsets).Len() == 0 {
		segments = segments[1:]
	}
	if len(segments) == 0 {
		return
	}
	segments = slices.Clone(segments)
	segments[len(segments)-1] = segments[len(segments)-1].Current()
	first, next := segments[0], &l.lag
	next.bytes, next.lossAt, next.since = bytesIn(segments, offsets), limits.lossAt(segments, first.Newest(), now), first.Modified
	if first.Next == 0 {
		next.since = times.Earlier(next.since, cmp.Or(l.tail.since, now))
	}
	if offsets.First == before.offsets.First {
		next.since = times.Earlier(next.since, cmp.Or(before.since, now))
	}
	if limits.tombstones >= 0 && first.Next != 0 {
		next.lossAt = times.Earlier(next.lossAt, l.firstCleanable().Add(limits.tombstones))
	}
}

// firstCleanable returns the time from which delete.retention.ms counts, at the
// earliest, for an unarchived tombstone in a rolled segment. One that the cleaner
// met before the first upload is not needed, since its key was gone by then.
func (l *leaderState) firstCleanable() time.Time {
	written := l.lag.since
	if active := l.lag.cleaner.uncleaned; l.lag.offsets.First >= active.From {
		written = times.Later(written, active.At)
	}
	return times.Later(written, l.archive.firstUpload)
}

func bytesIn(segments []watcher.Segment, offsets manifest.Range) (bytes int64) {
	for i, s := range segments {
		whole := logdir.Extent(segments, i).Intersect(manifest.Range{End: offsets.End})
		if part := whole.Intersect(offsets); part.Len() > 0 {
			bytes += int64(float64(s.Size) * (float64(part.Len()) / float64(whole.Len())))
		}
	}
	return bytes
}

// lossAt returns when Kafka may delete the first of segments, whose newest
// record has that timestamp. By size it does so once the later ones reach the
// limit, which is foreseen from how fast they have grown.
func (l kafkaRetention) lossAt(segments []watcher.Segment, newest, now time.Time) time.Time {
	if segments[0].Dropped {
		return now
	}
	margin := farOff
	if l.age >= 0 {
		margin = newest.Add(l.age).Sub(now)
	}
	var later int64
	for _, s := range segments[1:] {
		later += s.Size
	}
	if l.bytes >= 0 && later > 0 {
		trend := max(now.Sub(segments[0].Modified), shortestTrend)
		margin = time.Duration(min(float64(margin), float64(trend)*float64(max(l.bytes-later, 0))/float64(later)))
	}
	if margin >= farOff {
		return time.Time{}
	}
	return now.Add(max(margin, 0))
}
