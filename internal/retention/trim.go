package retention

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Trim says what to remove on purpose. Set one of its first three fields.
type Trim struct {
	BeforeOffset int64
	// BeforeTime removes the records that precede the first one stamped at or after it.
	BeforeTime time.Time
	All        bool
	// OnlyDiverged leaves the partition's history alone.
	OnlyDiverged bool
	// Records finds BeforeTime inside an entry. Without it, only whole entries go.
	Records RecordReader
}

// RecordReader reads inside an entry. See archive.Reader.
type RecordReader interface {
	OlderPrefix(
		ctx context.Context, archived *manifest.Partition, e manifest.Entry, from, timestamp int64,
	) (end int64, newerFollows bool, err error)
}

// Timestamp returns the lowest Kafka timestamp that is not before BeforeTime.
func (t Trim) Timestamp() int64 { return max(0, t.BeforeTime.Add(time.Millisecond-1).UnixMilli()) }

func (t Trim) String() string {
	switch {
	case t.All:
		return "trim of everything"
	case !t.BeforeTime.IsZero():
		return "trim before " + t.BeforeTime.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("trim before offset %d", t.BeforeOffset)
}

func (t Trim) decide(ctx context.Context, h history) (r removal, err error) {
	for _, d := range h.diverged() {
		if t.covers(d) {
			r.diverged = append(r.diverged, d)
		}
	}
	switch {
	case t.OnlyDiverged:
	case t.All:
		r.floor = math.MaxInt64
	case t.BeforeTime.IsZero():
		r.floor = t.BeforeOffset
	default:
		r.floor, err = t.floorByTime(ctx, h)
	}
	return r, err
}

func (t Trim) covers(d manifest.Divergence) bool {
	if t.BeforeTime.IsZero() {
		return t.All || d.Range().End <= t.BeforeOffset
	}
	return t.isOlder(manifest.Entry{MaxTimestamp: d.Totals().MaxTimestamp, Uploaded: d.Time})
}

// isOlder says whether all of an entry precedes the time. Unlike retention it
// believes a timestamp that is later than the upload, as a reader who seeks by time does.
func (t Trim) isOlder(e manifest.Entry) bool {
	if e.MaxTimestamp < 0 {
		return dated(e).Before(t.BeforeTime)
	}
	return e.MaxTimestamp < t.Timestamp()
}

// floorByTime returns the offset after the last older record that no newer one
// precedes. A gap after that stays, since a backfill may find newer records for it.
func (t Trim) floorByTime(ctx context.Context, h history) (floor int64, _ error) {
	for e, err := range h.entries(ctx) {
		switch {
		case err != nil:
			return 0, err
		case t.isOlder(e.Entry):
			floor = e.shownEnd()
			continue
		case e.MaxTimestamp < 0 || t.Records == nil:
			return floor, nil
		}
		end, newerFollows, err := t.Records.OlderPrefix(ctx, e.part.Partition, e.Entry, e.part.Shown.First, t.Timestamp())
		switch {
		case err != nil:
			return 0, fmt.Errorf("find the time in offsets [%d, %d), which --before-offset would not read: %w", e.First, e.End, err)
		case newerFollows && end < e.shownEnd():
			return max(floor, end), nil
		case end > 0: // Only a marker, or a record that is trimmed already or past the joint, is newer.
			floor = e.shownEnd()
		}
	}
	return floor, nil
}

// Remaining returns, oldest first, the parts of a partition's log as they are after a trim. In a dry run it works that out.
func (c *Collector) Remaining(ctx context.Context, topic manifest.Topic, index int32, trim Trim) ([]Part, error) {
	archived := c.Archive.Partition(topic.Partition(index))
	m, err := c.loadToTrim(ctx, topic, archived)
	if err != nil || m == nil {
		return nil, err
	}
	h, err := loadHistory(ctx, archived, m)
	var r removal
	if err == nil && c.DryRun {
		r, err = trim.decide(ctx, h)
	}
	for i, part := range h {
		h[i].Shown.First = max(part.Shown.First, r.floor)
		h[i].Diverged = slices.DeleteFunc(slices.Clone(part.Diverged), r.drops)
	}
	slices.Reverse(h)
	return h, err
}

// Trim removes the start of a partition's log, whatever its policy and whether or not it is
// sealed, and raises its floor so that nothing uploads it again. Only a hold stops it.
func (c *Collector) Trim(ctx context.Context, topic manifest.Topic, index int32, trim Trim) error {
	archived := c.Archive.Partition(topic.Partition(index))
	m, err := c.loadToTrim(ctx, topic, archived)
	if err != nil || m == nil {
		return err
	}
	like := Deletion{Reason: Trimmed, Why: trim.String()}
	trimmed, err := c.remove(ctx, topic, archived, m, &like, func(m *manifest.Manifest) (history, removal, error) {
		if err := c.checkLogDeletable(ctx, topic); err != nil {
			return nil, removal{}, err
		}
		h, err := trim.loadHistory(ctx, archived, m)
		if err != nil {
			return nil, removal{}, err
		}
		r, err := trim.decide(ctx, h)
		return h, r, err
	})
	if err != nil || c.DryRun || trimmed == m && m.Adopted.Offset == 0 {
		return err
	}
	// A commit does not say whether its deletions worked. This finds what they left.
	return c.Sweep(ctx, topic, index)
}

// loadToTrim is load, and gives a partition that is linked and has had no writer yet its manifest.
func (c *Collector) loadToTrim(ctx context.Context, topic manifest.Topic, archived *manifest.Partition) (*manifest.Manifest, error) {
	m, err := load(ctx, archived)
	switch link := topic.Adopted(archived.Index); {
	case err != nil || m != nil || link.Offset == 0:
		return m, err
	case c.DryRun:
		return &manifest.Manifest{End: link.Offset, Adopted: link}, archived.CheckAbsence(ctx)
	default:
		return archived.CreateLinked(ctx, link)
	}
}

// loadHistory lets a trim up to a joint end a link to a predecessor of which nothing at all is left. Nothing else can.
func (t Trim) loadHistory(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest) (history, error) {
	h, err := loadHistory(ctx, archived, m)
	if !errors.Is(err, manifest.ErrNeedsRepair) || t.OnlyDiverged {
		return h, err
	}
	last := h[len(h)-1]
	link := last.Manifest.Adopted
	if !t.All && t.BeforeOffset < min(link.Offset, last.Shown.End) {
		return nil, err
	}
	predecessor := last.Predecessor(link.Link)
	if _, loadErr := predecessor.Load(ctx); !errors.Is(loadErr, store.ErrNotFound) {
		return nil, err
	}
	return h, predecessor.CheckAbsence(ctx)
}
