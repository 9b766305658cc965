package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// A partition that a restore has linked is read as one log. Each offset belongs to
// one manifest: the partition's own, or a predecessor's. An answer never spans two.

// adoptedHistory is a [History], with a view of each of its parts.
type adoptedHistory struct {
	History
	predecessors []*view
}

// link is how a predecessor is reached. It is zero for a partition's own view.
type link struct {
	// depth is the number of links that lead to it.
	depth   int
	horizon int64
	self    *view
}

// producer returns the id under which one of the predecessor's producers is served.
func (l link) producer(id int64) int64 {
	for range l.depth {
		id = segment.RestoredProducer(id)
	}
	return id
}

// withAdopted follows the manifest's link.
func (v view) withAdopted(ctx context.Context, maxAge time.Duration) (view, error) {
	r := v.reader
	if maxAge > 0 { // what a predecessor shows does not grow, so a reader at the end need not ask for it as often
		maxAge = max(maxAge, historyRefreshes*r.options.Refresh)
	}
	history, err := readHistory(ctx, v.partition, v.manifest,
		func(p *manifest.Partition, ctx context.Context) (*manifest.Manifest, error) {
			return r.predecessor(ctx, p, maxAge)
		})
	if err != nil {
		return view{}, err
	}
	v.Start, v.adopted.History = history.Start, history
	for _, part := range history.Parts {
		shown := Bounds{part.Shown.First, part.Shown.End, part.Shown.End}
		p := &view{Bounds: shown, reader: r, partition: part.Partition, manifest: part.Manifest}
		p.link = link{part.depth, part.Link.Horizon, p}
		v.adopted.predecessors = append(v.adopted.predecessors, p)
	}
	return v, nil
}

// predecessor also keeps the answer that a manifest cannot be read, or each fetch above the joint would ask again.
func (r *Reader) predecessor(ctx context.Context, p *manifest.Partition, maxAge time.Duration) (*manifest.Manifest, error) {
	type answer struct {
		manifest *manifest.Manifest
		err      error
	}
	key := cache.Key{Name: "predecessor " + p.Key("")}
	kept, err := cache.Get(ctx, r.cache, key, maxAge, func(ctx context.Context) (answer, int64, error) {
		switch m, err := readRecord(ctx, r.downloads, p.Load); {
		case err == nil:
			return answer{manifest: m}, manifestSize(m), nil
		case breaksLink(err) || errors.Is(err, store.ErrNotFound):
			return answer{err: err}, 0, nil
		default:
			return answer{}, 0, err
		}
	})
	return kept.manifest, cmp.Or(err, kept.err)
}

// revision changes with each commit to any of the view's manifests.
func (v view) revision() int64 { return v.manifest.Revision + v.adopted.revisions }

// at returns the view whose own entries have an offset.
func (v view) at(offset int64) (view, error) {
	if offset < v.adopted.Readable {
		return view{}, v.adopted.Err
	}
	for _, p := range v.adopted.predecessors {
		if offset < p.End {
			return *p, nil
		}
	}
	return v, nil
}

// parts yields the views that have the offsets from one on, the oldest first.
func (v view) parts(from int64) iter.Seq2[view, error] {
	return func(yield func(view, error) bool) {
		if max(from, v.Start) < v.adopted.Readable {
			yield(view{}, v.adopted.Err)
			return
		}
		for _, p := range v.adopted.predecessors {
			if from < p.End && !yield(*p, nil) {
				return
			}
		}
		yield(v, nil)
	}
}

// untilHorizon yields the entries that end after offset, and whose markers count.
// A predecessor's may lie past the joint, where a restore has cut it at a time.
func (v view) untilHorizon(ctx context.Context, offset int64) iter.Seq2[Served, error] {
	return func(yield func(Served, error) bool) {
		for e, err := range v.servedFrom(ctx, offset) {
			if err == nil && v.link.depth > 0 && e.First >= v.link.horizon || !yield(e, err) {
				return
			}
		}
	}
}

// asAdopted returns a copy of a predecessor's run of batches, as a restore writes them. It ends at the joint.
func (v view) asAdopted(ctx context.Context, run segment.Batch, offset int64) (segment.Batch, error) {
	stored := run.Bytes
	run.Bytes, run.End = make([]byte, 0, len(stored)), min(run.End, v.End)
	for b := range segment.Split(stored, offset) {
		if b.End > v.End {
			var err error
			if b, err = v.clip(ctx, b); err != nil {
				return run, err
			}
		}
		start := len(run.Bytes)
		run.Bytes = append(run.Bytes, b.Bytes...)
		b.Bytes = run.Bytes[start:]
		for range v.link.depth {
			b.MarkRestored()
		}
	}
	return run, nil
}

// clip returns the part of a batch that lies before the joint.
func (v view) clip(ctx context.Context, b segment.Batch) (segment.Batch, error) {
	clipped, err := v.reader.decoder.Clip(ctx, b, b.First, v.End)
	switch {
	case errors.Is(err, segment.ErrMalformed):
		return b, fmt.Errorf("%s is %w: %w", v.partition, ErrDamaged, err)
	case err == nil && clipped.Bytes == nil:
		return segment.EmptyBatch(b.First, v.End), nil
	}
	return clipped, err
}
