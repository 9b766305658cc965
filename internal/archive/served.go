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
				entries = append(entries, e)
			}
		}
		return entries, nil
	})
	return v.Bounds, entries, err
}

func (v view) served(e manifest.Entry) Served {
	shown := e.Intersect(manifest.Range{First: v.startOf(e.End), End: v.End})
	return Served{e, shown, v.branchEndsAt(e.End), v.partition, v.link.self}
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
