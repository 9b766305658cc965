package archive

import (
	"context"
	"errors"
	"fmt"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// historyRefreshes is how many refresh intervals a manifest is kept for a reader
// that is short of its end. Such a reader only needs to learn of trims and truncations.
const historyRefreshes = 10

// Fetched is the answer to a fetch.
type Fetched struct {
	Bounds
	// Batches is whole, checked batches. It is shared: do not change it.
	Batches []byte
	// Next is the offset after the last batch, or with none the one asked for.
	Next int64
	// Aborted is set for a committed fetch, and is in order of First. It is right
	// for these batches alone, so never join two answers into one response.
	Aborted []Aborted

	block cache.Key
}

type request struct {
	offset    int64
	maxBytes  int
	committed bool
}

// Fetch returns the batches from offset on: at least one, however large, and
// more while they fit in maxBytes. The first can start before or after offset.
// Where compaction or a skipped gap leaves no later batch, it is an empty one
// that spans those offsets.
//
// From [Bounds.Limit] up to the end there are no batches and no error, and Fetch
// does not wait for any. With [ErrOutOfRange], the bounds are set.
func (r *Reader) Fetch(ctx context.Context, p layout.Partition, offset int64, maxBytes int, committed bool) (Fetched, error) {
	q := request{offset, maxBytes, committed}
	f, err := r.fetch(ctx, p, q)
	switch {
	case err == nil && f.Next > offset:
		r.readAhead(p, offset, f, committed)
	case err != nil && errors.Is(err, ctx.Err()):
		// The cache finishes the request that was awaited; this makes those after it.
		r.cache.Go(cache.Key{Name: "fetch " + p.TopicID + p.String(), From: offset}, func(ctx context.Context) {
			_, _ = r.fetch(ctx, p, q) // the next call meets any failure itself
		})
	}
	return f, r.evictIfDamaged(err)
}

func (r *Reader) fetch(ctx context.Context, p layout.Partition, q request) (Fetched, error) {
	v, err := r.view(ctx, p, historyRefreshes*r.options.Refresh)
	switch {
	case err != nil:
	case q.offset < v.Start || q.offset > v.End:
		// A client resets on this answer, so it must not come from an old manifest.
		v, err = r.view(ctx, p, 0)
	case q.offset >= v.Limit(q.committed):
		v, err = r.view(ctx, p, r.options.Refresh)
	}
	if err != nil {
		return Fetched{}, err
	}
	return withView(ctx, v, func(v view) (Fetched, error) {
		f, err := v.fetch(ctx, q)
		f.Bounds = v.Bounds
		return f, err
	})
}

// fetch answers from one entry. A transaction loses its outcome only between
// entries, and clients forget the aborted list between responses, so that hides
// it without hiding its producer's later commits.
func (v view) fetch(ctx context.Context, q request) (Fetched, error) {
	limit := v.Limit(q.committed)
	switch {
	case q.offset < v.Start || q.offset > v.End:
		return Fetched{}, fmt.Errorf("%w: the archive has offsets [%d, %d) of %s, and not %d",
			ErrOutOfRange, v.Start, v.End, v.partition, q.offset)
	case q.offset >= limit:
		return Fetched{Next: q.offset}, nil
	}
	for e, err := range v.entries(ctx, q.offset) {
		if err != nil {
			return Fetched{}, err
		}
		if e.First >= limit {
			break
		}
		if e.Kind == manifest.Gap && !v.reader.options.SkipGaps {
			return Fetched{}, gapError(v.partition, e.Range)
		}
		if e.Kind != manifest.Data {
			continue
		}
		if f, err := v.fetchEntry(ctx, e, q); err != nil || len(f.Batches) > 0 {
			return f, err
		}
	}
	empty := segment.EmptyBatch(q.offset, limit)
	return Fetched{Batches: empty.Bytes, Next: empty.End}, nil
}

func (v view) fetchEntry(ctx context.Context, e manifest.Entry, q request) (Fetched, error) {
	log, err := v.openLog(ctx, e)
	if err != nil {
		return Fetched{}, err
	}
	q.offset = max(q.offset, v.startOf(e.End))
	for b := range log.blocks(q.offset) {
		run, err := b.run(ctx, q, v.Limit(q.committed))
		if err != nil {
			return Fetched{}, err
		}
		if len(run.Bytes) == 0 && !run.stopped {
			continue
		}
		f := Fetched{Batches: run.Bytes, Next: run.End, block: b.key()}
		if q.committed && run.Transactional {
			if f.Aborted, err = v.aborted(ctx, e, manifest.Range{First: q.offset, End: run.End}); err != nil {
				return Fetched{}, err
			}
		}
		return f, nil
	}
	return Fetched{}, nil
}

// run is neighbouring batches, taken as one.
type run struct {
	segment.Batch
	// stopped means that a limit ended it, and not the end of its block.
	stopped bool
}

// run gathers what the block has for a request. An answer ends with its block,
// so it needs no copy, and never waits for a second download.
func (b block) run(ctx context.Context, q request, limit int64) (r run, _ error) {
	for batch, err := range b.batches(ctx, q.offset) {
		size := len(r.Bytes) + len(batch.Bytes)
		switch {
		case err != nil && r.Bytes == nil:
			return r, err
		case err != nil, batch.End > limit, r.Bytes != nil && size > q.maxBytes:
			r.stopped = true // the next fetch starts at any damage, and reports it
		case r.Bytes == nil:
			r.Batch = batch
		default:
			r.Bytes, r.End, r.Transactional = r.Bytes[:size], batch.End, r.Transactional || batch.Transactional
		}
		if r.stopped {
			break
		}
	}
	r.Bytes = r.Bytes[:len(r.Bytes):len(r.Bytes)] // an append must not write into the cache
	return r, nil
}
