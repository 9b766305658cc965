package archive

import (
	"context"
	"iter"
	"time"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Served is an entry as a [Reader] serves it.
type Served struct {
	manifest.Entry
	// Shown is its offsets, less those below the floor, below a truncation, or past a joint.
	Shown manifest.Range
	// Last means that a diverged log ends with it, so no later marker is of that log.
	Last bool
	// Partition has its objects. For adopted history, that is a predecessor.
	Partition *manifest.Partition

	// predecessor is set for adopted history.
	predecessor *view
	// counted is the offsets whose batches count for the outcome of a transaction.
	// That is all of the entry's, unless a merge has taken away the edge at which one should end.
	counted manifest.Range
	// revision is that of the view which listed it.
	revision int64
}

// Below returns e as it would be had it ended at a horizon: no later marker counts.
func (e Served) Below(horizon int64) Served {
	if e.Shown.End > horizon {
		e.Shown.End, e.counted.End, e.Last = horizon, horizon, false
	}
	return e
}

// from returns e as it would be had it begun at an offset that it shows.
func (e Served) from(offset int64) Served {
	e.Shown.First, e.counted.First, e.Abandoned = offset, offset, nil
	return e
}

// Served returns a partition's bounds and entries as they are now.
func (r *Reader) Served(ctx context.Context, p layout.Partition) (Bounds, []Served, error) {
	return r.ServedFrom(ctx, p, 0, 0)
}

// ServedFrom is [Reader.Served] for the entries that end after an offset, by a
// manifest that is less than maxAge old. It reads no earlier page.
func (r *Reader) ServedFrom(
	ctx context.Context, p layout.Partition, from int64, maxAge time.Duration,
) (_ Bounds, entries []Served, _ error) {
	v, err := r.view(ctx, p, maxAge)
	if err != nil {
		return Bounds{}, nil, err
	}
	entries, err = withView(ctx, v, func(later view) (entries []Served, _ error) {
		v = later
		for part, err := range v.parts(from) {
			if err != nil {
				return nil, err
			}
			for e, err := range part.servedFrom(ctx, max(part.Start, from)) {
				if err != nil {
					return nil, err
				}
				if e.First >= part.End {
					break
				}
				e.revision = v.revision()
				entries = append(entries, e)
			}
		}
		return entries, nil
	})
	return v.Bounds, entries, err
}

// ServedNow is [Reader.ServedFrom] by a manifest that was asked for after the call began.
// A missing object is damage only if that still names it.
func (r *Reader) ServedNow(ctx context.Context, p layout.Partition, from int64) (Bounds, []Served, error) {
	if _, err := r.view(ctx, p, 0); err != nil { // this may join an earlier request
		return Bounds{}, nil, err
	}
	return r.ServedFrom(ctx, p, from, 0)
}

func (v view) served(e manifest.Entry) Served {
	shown := e.Intersect(manifest.Range{First: v.startOf(e.End), End: v.End})
	s := Served{Entry: e, Shown: shown, Last: v.branchEndsAt(e.End), Partition: v.partition, counted: e.Range}
	if v.link.depth > 0 {
		s.predecessor, s.counted.End = v.link.self, min(e.End, v.link.horizon)
	}
	return s
}

// servedFrom yields, in order, the manifest's own entries that end after offset.
func (v view) servedFrom(ctx context.Context, offset int64) iter.Seq2[Served, error] {
	return func(yield func(Served, error) bool) {
		for e, err := range v.entries(ctx, offset) {
			if !yield(v.served(e), err) {
				return
			}
		}
	}
}
