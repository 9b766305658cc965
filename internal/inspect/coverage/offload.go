package coverage

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/failure"
	"github.com/sediment-kafka/sediment/internal/offload"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Offload is an estimate of what a partition's local retention would remove from the brokers now.
type Offload struct {
	// LogStart is the new log start. It is the present one if nothing would go.
	LogStart int64
	// Bytes would leave each of the Replicas.
	Bytes    int64
	Replicas int
	// Blocked, unless it is "", is why more is due and would stay.
	Blocked offload.Cause
	// Groups are the consumer groups whose committed offsets lie below LogStart, in order.
	Groups []string
}

// whyNotOffloaded returns why an agent would leave the topic on the brokers despite its local retention.
func (f *partitionInfo) whyNotOffloaded() error {
	if !f.rule.Local.IsSet() {
		return nil
	}
	configs := f.configs
	if f.position == nil {
		configs.Err = cluster.ErrNotLeader // no broker was asked for them
	}
	return f.rule.Local.CheckTopic(f.Topic, f.TopicID, configs)
}

// isOffloaded reports whether the agents' settings offload the topic, so that no cut is in question.
func (f *partitionInfo) isOffloaded() bool { return f.rule.Offloads && f.whyNotOffloaded() == nil }

// estimateOffloading reads the manifests again. Only now are the log starts known, and
// a large cluster's entries would not all have fitted in memory.
func (c *collector) estimateOffloading(ctx context.Context) error {
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(manifestReaders)
	for _, f := range c.partitions {
		answered := f.position != nil && f.unknown == nil && f.configs.Err == nil
		if !f.rule.Local.IsSet() || !answered || f.whyNotOffloaded() != nil || ctx.Err() != nil {
			continue
		}
		if f.archived == nil {
			f.offload = &Offload{LogStart: f.position.LogStart, Replicas: f.replicas}
			if f.unarchived().Len() > 0 {
				f.offload.Blocked = offload.NotArchived
			}
			continue
		}
		readers.Go(func() error {
			e := evaluation{partitionInfo: f, Options: c.Options, now: c.now}
			if e.estimateFrom(ctx, c.archive.Partition(layout.Partition(f.Partition))) == nil {
				return nil
			}
			f.offload = &Offload{LogStart: f.position.LogStart, Replicas: f.replicas, Blocked: offload.StoreFailed}
			// As in readArchive, only a store that has gone ends the check.
			_, err := c.archive.Record(ctx)
			return err
		})
	}
	return readers.Wait()
}

func (e evaluation) estimateFrom(ctx context.Context, partition *manifest.Partition) error {
	return failure.RetryMissing(func() error {
		m, err := partition.Load(ctx)
		if err != nil {
			return err
		}
		if e.tail, err = adoptedFrom(ctx, partition, m, e.position.LogStart); err != nil {
			return err
		}
		e.offload, err = e.estimate(ctx, partition, m)
		return err
	})
}

// pageReader is a [manifest.Partition].
type pageReader interface {
	ReadPage(ctx context.Context, page manifest.Page) ([]manifest.Entry, error)
}

// estimate takes the entries for the broker's segments. It reads only the pages in which
// the present or the new log start may lie, and counts the others by their totals.
func (e evaluation) estimate(ctx context.Context, pages pageReader, m *manifest.Manifest) (*Offload, error) {
	w := e.newWalk(m)
	// Of records that the archive has dropped, or never had, neither size nor age is known.
	before := manifest.Range{First: w.LogStart, End: m.Start()}
	if len(e.tail) > 0 {
		before.End = e.tail[0].First
	}
	if before.Len() > 0 {
		size := e.sizeOf(before)
		w.left += size
		if !w.take(segmentOf(before, size, time.Time{})) {
			return &w.Offload, nil
		}
	}
	if !w.takeEntries(e.tail) {
		return &w.Offload, nil
	}
	for _, page := range m.Pages {
		whole := segmentOf(page.Range, page.Bytes, time.UnixMilli(page.MaxTimestamp))
		isInside := page.First >= w.LogStart && page.End <= w.limit && page.MaxTimestamp >= 0
		if page.End <= w.LogStart || isInside && w.isDue(whole) {
			w.take(whole)
			continue
		}
		entries, err := pages.ReadPage(ctx, page)
		if err != nil || !w.takeEntries(entries) {
			return &w.Offload, err
		}
	}
	age, dated := e.age()
	tailIsDue := e.rule.Local.Age > 0 && age > e.rule.Local.Age || e.rule.Local.Bytes > 0 && w.tail > e.rule.Local.Bytes
	// Records that have waited no longer than usual are taken to be in the active segment.
	if w.takeEntries(m.Entries) && dated && age > e.maxUploadDelay() && tailIsDue {
		w.Blocked = offload.NotArchived
	}
	return &w.Offload, nil
}

// sizeOf goes by the archive's newest entries.
func (e evaluation) sizeOf(r manifest.Range) int64 {
	return int64(float64(r.Len()) * float64(e.archived.sampleBytes) / float64(max(e.archived.sampleOffsets, 1)))
}

func segmentOf(r manifest.Range, size int64, newest time.Time) offload.Segment {
	return offload.Segment{Range: r, Size: size, Newest: func() time.Time { return newest }}
}

// walk moves a log start over a partition's entries, oldest first.
type walk struct {
	Offload
	retention     offload.Retention
	now           time.Time
	highWatermark int64
	// left is the bytes that have not been passed yet, of which tail are not archived.
	left, tail int64
	// limit is the offset that the log start may not pass, because of cause.
	limit int64
	cause offload.Cause
}

// newWalk applies those of the agent's guards that need neither the broker's disk nor a listing.
func (e evaluation) newWalk(m *manifest.Manifest) *walk {
	logStart, end := e.position.LogStart, e.position.HighWatermark
	w := &walk{
		Offload: Offload{LogStart: logStart, Replicas: e.replicas}, retention: e.rule.Local, now: e.now, highWatermark: end,
		tail: e.sizeOf(manifest.Range{First: max(m.End, logStart), End: end}), limit: m.End, cause: offload.NotArchived,
	}
	w.left = (&manifest.Manifest{Entries: e.tail}).Totals().Bytes + m.Totals().Bytes + w.tail
	stopAt := func(offset int64, cause offload.Cause) {
		if offset < w.limit {
			w.limit, w.cause = offset, cause
		}
	}
	if e.rule.Local.CheckPolicy(e.policy) != nil || m.Sealed || logStart < e.archived.cloned.End {
		stopAt(logStart, offload.Policy)
	}
	if e.held && logStart < m.RemovedBelow() {
		stopAt(logStart, offload.Held)
	}
	// Under a retention by age, removed records may be past it, and nothing here tells. They are taken to be.
	if e.policy.Retention != manifest.ByAge && logStart < min(m.RemovedBelow(), firstStored(m)) {
		stopAt(logStart, offload.BelowFloor)
	}
	if e.checkDivergence().state == Diverged || e.checkRestore().state == Diverged {
		stopAt(logStart, offload.OtherLineage)
	}
	missing := e.missing()
	if i := slices.IndexFunc(missing, func(r manifest.Range) bool { return r.End > logStart }); i >= 0 {
		stopAt(missing[i].First, offload.Gap)
	}
	stopAt(m.StableOffset(), offload.OpenTransaction)
	return w
}

// firstStored returns where the oldest entry begins, which can be below the floor.
func firstStored(m *manifest.Manifest) int64 {
	switch {
	case len(m.Pages) > 0:
		return m.Pages[0].First
	case len(m.Entries) > 0:
		return m.Entries[0].First
	}
	return m.End
}

// isDue is false for the log's last records, which are in the active segment.
func (w *walk) isDue(next offload.Segment) bool {
	due, _ := w.retention.Due([]offload.Segment{next, {Size: w.left - next.Size}}, w.now)
	return len(due) > 0 && next.End < w.highWatermark
}

// take moves the log start past the next segment, and reports whether the walk goes on.
func (w *walk) take(next offload.Segment) bool {
	if next.End > w.LogStart {
		if !w.isDue(next) {
			return false
		}
		if next.End > w.limit {
			w.Blocked = w.cause
			return false
		}
		// The present log start can lie inside an entry.
		share := min(float64(next.End-w.LogStart)/float64(next.Len()), 1)
		w.LogStart, w.Bytes = next.End, w.Bytes+int64(share*float64(next.Size))
	}
	w.left -= next.Size
	return true
}

func (w *walk) takeEntries(entries []manifest.Entry) bool {
	for _, entry := range entries {
		// A gap or an empty entry has no time, and so counts as old.
		var newest time.Time
		if entry.Kind == manifest.Data {
			newest = entry.Written()
		}
		if !w.take(segmentOf(entry.Range, entry.Log.Size, newest)) {
			return false
		}
	}
	return true
}
