package archive

import (
	"context"
	"iter"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Served is an entry as a [Reader] serves it.
type Served struct {
	manifest.Entry
	// Shown is its offsets, less those below the floor or below a truncation.
	Shown manifest.Range
	// Last means that a diverged log ends with it, so no later marker is of that log.
	Last bool
}

// Served returns a partition's bounds and entries as they are now.
func (r *Reader) Served(ctx context.Context, p layout.Partition) (_ Bounds, entries []Served, _ error) {
	v, err := r.view(ctx, p, 0)
	if err != nil {
		return Bounds{}, nil, err
	}
	entries, err = withView(ctx, v, func(later view) (entries []Served, _ error) {
		v = later
		for e, err := range v.servedFrom(ctx, v.Start) {
			if err != nil {
				return nil, err
			}
			entries = append(entries, e)
		}
		return entries, nil
	})
	return v.Bounds, entries, err
}

func (v view) served(e manifest.Entry) Served {
	return Served{e, manifest.Range{First: max(e.First, v.startOf(e.End)), End: e.End}, v.branchEndsAt(e.End)}
}

// servedFrom yields, in order, the entries that end after offset.
func (v view) servedFrom(ctx context.Context, offset int64) iter.Seq2[Served, error] {
	return func(yield func(Served, error) bool) {
		for e, err := range v.entries(ctx, offset) {
			if !yield(v.served(e), err) {
				return
			}
		}
	}
}
