package uploader

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

const (
	// shortestTrend keeps one burst from passing for a partition's rate of growth.
	shortestTrend = 10 * time.Second
	// farOff is further than any retention that matters, and fits a Duration.
	farOff = 100 * 365 * 24 * time.Hour
)

// standing is what a partition has committed and not archived.
type standing struct {
	offsets manifest.Range
	// bytes counts a segment that is partly archived in proportion to its offsets.
	bytes int64
	// since is when the oldest of it was written, at the latest.
	since time.Time
	// lossAt is when Kafka may first delete some of it, or zero if nothing says.
	lossAt time.Time
	// limits are those that lossAt went by.
	limits limits

	// began is when the term did.
	began     time.Time
	uncleaned uncleaned
}

func (s *standing) lagSeconds(now time.Time) float64 {
	return max(now.Sub(orElse(s.since, now)).Seconds(), 0)
}

// runningMarginSeconds goes only by the limits whose time is running.
func (s *standing) runningMarginSeconds(now time.Time) float64 {
	if s.lossAt.IsZero() {
		return math.Inf(1)
	}
	return max(s.lossAt.Sub(now).Seconds(), 0)
}

func (s *standing) marginSeconds(now time.Time) float64 {
	margin := s.runningMarginSeconds(now)
	// The active segment can roll at any moment, and only then does this time begin to run.
	if s.offsets.Len() > 0 && s.limits.tombstones >= 0 {
		margin = min(margin, s.limits.tombstones.Seconds())
	}
	return margin
}

// limits are a topic's own retention. A negative one is no limit.
type limits struct {
	age   time.Duration
	bytes int64
	// tombstones is the delete.retention.ms of a compacted topic.
	tombstones time.Duration
}

func limitsOf(topic *cluster.Topic) limits {
	l := limits{-1, -1, -1}
	if topic == nil {
		return l
	}
	if strings.Contains(topic.CleanupPolicy, "compact") && topic.DeleteRetention < farOff {
		l.tombstones = topic.DeleteRetention
	}
	if !strings.Contains(topic.CleanupPolicy, "delete") {
		return l
	}
	if l.bytes = topic.RetentionBytes; topic.RetentionMs <= farOff.Milliseconds() {
		l.age = time.Duration(topic.RetentionMs) * time.Millisecond
	}
	return l
}

// deleteRetention asks afresh. Without an answer it goes by Kafka's default.
func (r *registry) deleteRetention(ctx context.Context, p layout.Partition) time.Duration {
	if described := r.configs(ctx, p); described != nil {
		return described.DeleteRetention
	}
	return new(manifest.Topic).DeleteRetention()
}

// limits returns a topic's own retention, as the brokers last described it.
func (r *registry) limits(p *partition) limits {
	topic := r.lookUp(p.id)
	r.mu.Lock()
	defer r.mu.Unlock()
	return limitsOf(topic.described)
}

// assess brings the term's standing up to date. It reads nothing for an idle partition.
func (t *term) assess(segments []watcher.Segment, l limits, now time.Time) {
	offsets := manifest.Range{First: max(t.done, t.origin), End: t.position.HighWatermark}
	t.standing.began = orElse(t.standing.began, now)
	if n := len(segments); n > 0 && !segments[n-1].Dropped && segments[n-1].Base <= offsets.First {
		t.standing.uncleaned = uncleaned{now, offsets.First} // the cleaner leaves the active segment alone
	}
	before := t.standing
	next := standing{offsets: offsets, limits: l, began: before.began, uncleaned: before.uncleaned}
	if len(segments) == 1 && !segments[0].Dropped && next.offsets == before.offsets && l == before.limits {
		return
	}
	for len(segments) > 0 && extent(segments, 0).Intersect(next.offsets).Len() == 0 {
		segments = segments[1:]
	}
	if len(segments) > 0 {
		segments = slices.Clone(segments)
		segments[len(segments)-1] = segments[len(segments)-1].Current()
		first := segments[0]
		next.bytes, next.lossAt = bytesIn(segments, next.offsets), l.lossAt(segments, first.Newest(), now)
		if next.since = first.Modified; first.Next == 0 {
			next.since = earlier(next.since, orElse(t.waiting, now))
		}
		if next.offsets.First == before.offsets.First {
			next.since = earlier(next.since, orElse(before.since, now))
		}
		if l.tombstones >= 0 && first.Next != 0 {
			tombstoneLoss := t.firstCleanable(next.offsets.First, next.since).Add(l.tombstones)
			next.lossAt = earlier(orElse(next.lossAt, tombstoneLoss), tombstoneLoss)
		}
	}
	t.standing = next
}

// firstCleanable returns the time from which delete.retention.ms counts, at the
// earliest, for a tombstone in a rolled segment from that offset on. One that the
// cleaner met before the first upload is not needed, since its key was gone by then.
func (t *term) firstCleanable(offset int64, written time.Time) time.Time {
	if active := t.standing.uncleaned; offset >= active.from {
		written = later(written, active.at)
	}
	return later(written, t.outline.firstUpload)
}

func bytesIn(segments []watcher.Segment, offsets manifest.Range) (bytes int64) {
	for i, s := range segments {
		whole := extent(segments, i).Intersect(manifest.Range{End: offsets.End})
		if part := whole.Intersect(offsets); part.Len() > 0 {
			bytes += int64(float64(s.Size) * (float64(part.Len()) / float64(whole.Len())))
		}
	}
	return bytes
}

// lossAt returns when Kafka may delete the first of segments, whose newest
// record has that timestamp. By size it does so once the later ones reach the
// limit, which is foreseen from how fast they have grown.
func (l limits) lossAt(segments []watcher.Segment, newest, now time.Time) time.Time {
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
