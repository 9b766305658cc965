package retention

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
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

func (t Trim) decide(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest) (r removal, err error) {
	for _, d := range m.Diverged {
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
		r.floor, err = t.floorByTime(ctx, archived, m)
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
func (t Trim) floorByTime(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest) (floor int64, _ error) {
	for e, err := range archived.Entries(ctx, m, 0) {
		switch {
		case err != nil:
			return 0, err
		case e.Kind != manifest.Data:
			continue
		case t.isOlder(e):
			floor = e.End
			continue
		case e.MaxTimestamp < 0 || t.Records == nil:
			return floor, nil
		}
		end, newerFollows, err := t.Records.OlderPrefix(ctx, archived, e, m.Start(), t.Timestamp())
		switch {
		case err != nil:
			return 0, fmt.Errorf("find the time in offsets [%d, %d), which --before-offset would not read: %w", e.First, e.End, err)
		case newerFollows:
			return max(floor, end), nil
		case end > 0: // Only a marker, or a record that is trimmed already, is newer.
			floor = e.End
		}
	}
	return floor, nil
}

// Leaves returns where m would start after the trim, and the divergences that it would keep.
func (t Trim) Leaves(
	ctx context.Context, archived *manifest.Partition, m *manifest.Manifest,
) (start int64, diverged []manifest.Divergence, _ error) {
	r, err := t.decide(ctx, archived, m)
	return max(m.Start(), min(r.floor, m.End)), slices.DeleteFunc(slices.Clone(m.Diverged), r.drops), err
}

// Trim removes the start of a partition, whatever its policy, and raises its
// floor so that nothing uploads it again. Only a hold stops it.
func (c *Collector) Trim(ctx context.Context, topic manifest.Topic, index int32, trim Trim) error {
	archived := c.Archive.Partition(topic.Partition(index))
	m, err := load(ctx, archived)
	if err != nil || m == nil {
		return err
	}
	trimmed, err := c.remove(ctx, archived, m, &Deletion{Reason: Trimmed, Why: trim.String()}, func(m *manifest.Manifest) (removal, error) {
		if _, _, err := c.checkDeletable(ctx, topic); err != nil {
			return removal{}, err
		}
		return trim.decide(ctx, archived, m)
	})
	if err != nil || trimmed == m {
		return err
	}
	// A commit does not say whether its deletions worked. This finds what they left.
	return c.Sweep(ctx, topic, index)
}
