package archive

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// historyRefreshes is how many refresh intervals a manifest is kept for a reader
// that is short of its end. Such a reader only needs to learn of trims, truncations and erasures.
const historyRefreshes = 10

// ErrNotBuffered is how a fetch fails whose context has already ended, if nothing was fetched for that offset.
// Asking again in that way is futile: only a fetch that may wait takes a turn to download.
var ErrNotBuffered = fmt.Errorf("the records are not in the cache: %w", context.Canceled)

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
	// Lost are those of Aborted that have no marker in the archive, and that Kafka may have committed.
	Lost []Aborted
}

type request struct {
	partition layout.Partition
	offset    int64
	maxBytes  int
	committed bool
	// withEmpty asks for every stored batch, even if the answer then has no record.
	withEmpty bool
}

// skipsEmpty reports whether an answer from e starts past any empty batches. An erasure can leave
// any number, and librdkafka takes each response that has only those for a sign that a record is
// too large: it doubles its fetch size, and fails once that has reached 1 GiB.
func (q request) skipsEmpty(e manifest.Entry) bool { return e.Erased > 0 && !q.withEmpty }

// Fetch returns the batches from offset on: at least one, however large, and
// more while they fit in maxBytes. The first can start before or after offset.
// Where compaction, an erasure or a skipped gap leaves no later batch, it is an empty one
// that spans those offsets.
//
// From [Bounds.Limit] up to the end there are no batches and no error, and Fetch
// does not wait for any. With [ErrOutOfRange], the bounds are set.
func (s *Session) Fetch(
	ctx context.Context, p layout.Partition, offset int64, maxBytes int, committed bool,
) (Fetched, error) {
	return s.serve(ctx, request{partition: p, offset: offset, maxBytes: maxBytes, committed: committed})
}

func (s *Session) serve(ctx context.Context, q request) (Fetched, error) {
	began := time.Now()
	f, err := s.fetch(ctx, q)
	// The records may have been erased during a long wait. If not, their block is pinned by now.
	if len(f.Batches) > 0 && time.Since(began) >= historyRefreshes*s.reader.options.Refresh {
		f, err = s.fetch(ctx, q)
	}
	if err != nil && !errors.Is(err, ctx.Err()) {
		s.Release(q.partition)
	}
	return f, s.reader.evictIfDamaged(err)
}

func (s *Session) fetch(ctx context.Context, q request) (Fetched, error) {
	r, p := s.reader, q.partition
	v, err := r.view(ctx, p, historyRefreshes*r.options.Refresh)
	switch {
	case err != nil:
	case q.offset < v.Start || q.offset > v.End:
		// A client resets on this answer, so it must not come from an old manifest.
		v, err = r.view(ctx, p, 0)
	case q.offset >= v.Limit(q.committed):
		v, err = r.view(ctx, p, s.endRefresh())
	}
	if err != nil {
		return Fetched{}, err
	}
	return withView(ctx, v, func(v view) (Fetched, error) {
		f, err := s.fetchFrom(ctx, v, q)
		f.Bounds = v.Bounds
		return f, err
	})
}

// fetchFrom answers from one entry. A transaction loses its outcome only between
// entries, and clients forget the aborted list between responses, so that hides
// it without hiding its producer's later commits.
func (s *Session) fetchFrom(ctx context.Context, v view, q request) (Fetched, error) {
	limit := v.Limit(q.committed)
	switch {
	case q.offset < v.Start || q.offset > v.End:
		return Fetched{}, fmt.Errorf("%w: the archive has offsets [%d, %d) of %s, and not %d",
			ErrOutOfRange, v.Start, v.End, v.partition, q.offset)
	case q.offset >= limit:
		s.reachEnd(q)
		return Fetched{Next: q.offset}, nil
	}
	v, err := v.at(q.offset)
	if err != nil {
		return Fetched{}, err
	}
	limit = v.Limit(q.committed)
	known, buffered := s.lookAhead(q)
	if !buffered && ctx.Err() != nil {
		return Fetched{}, ErrNotBuffered
	}
	for e, err := range v.entriesAfterKnown(ctx, known, q.offset) {
		if err != nil {
			return Fetched{}, err
		}
		if e.First >= limit {
			break
		}
		if e.Kind == manifest.Gap && !v.reader.options.SkipGaps {
			return Fetched{}, gapError(v.partition, manifest.Range{First: e.First, End: min(e.End, v.End)})
		}
		if e.Kind != manifest.Data || q.skipsEmpty(e) && e.Records == 0 && e.Txn.Size == 0 {
			continue
		}
		if f, err := s.fetchEntry(ctx, v, e, q); err != nil || len(f.Batches) > 0 {
			return f, err
		}
	}
	empty := segment.EmptyBatch(q.offset, limit)
	return Fetched{Batches: empty.Bytes, Next: empty.End}, nil
}

func (s *Session) fetchEntry(ctx context.Context, v view, e manifest.Entry, q request) (Fetched, error) {
	q.offset = max(q.offset, v.startOf(e.End))
	run, err := s.nextRun(ctx, v, e, q)
	if err != nil {
		return Fetched{}, err
	}
	if v.link.depth > 0 {
		if run.Batch, err = v.asAdopted(ctx, run.Batch, q.offset); err != nil {
			return Fetched{}, err
		}
	}
	f := Fetched{Batches: run.Bytes, Next: run.End}
	if q.committed && run.Transactional {
		if f.Aborted, f.Lost, err = v.aborted(ctx, e, manifest.Range{First: q.offset, End: run.End}); err != nil {
			return Fetched{}, err
		}
	}
	return f, nil
}

// nextRun returns what the first block that has anything for a request has for it.
func (s *Session) nextRun(ctx context.Context, v view, e manifest.Entry, q request) (run, error) {
	for sizeLimit := int64(maxBlockSize); ; {
		b, err := s.currentBlock(ctx, v, e, q, sizeLimit)
		if b == nil {
			return run{}, err
		}
		s.readAhead(q)
		found, err := b.run(ctx, q, v)
		tooShort := b.Failed() && errors.Is(err, ErrDamaged) && !errors.Is(err, errWholeChecksum)
		switch half := min(sizeLimit, b.Size) / 2; {
		case tooShort && half >= minBlockSize/2:
			sizeLimit = half // the start of such an object can still be read, in smaller blocks
			continue
		case err != nil:
			return run{}, err
		}
		s.answer(q, b, found)
		if len(found.Bytes) > 0 || found.stopped || b.isLast() {
			return found, nil
		}
	}
}

// run is neighbouring batches, taken as one.
type run struct {
	segment.Batch
	// stopped means that a limit ended it, and not the end of its block.
	stopped bool
}

// run gathers what the block has for a request. An answer ends with its block,
// so it needs no copy, and never waits for a second download.
func (b block) run(ctx context.Context, q request, v view) (r run, _ error) {
	limit, endsAtJoint := v.Limit(q.committed), v.link.depth > 0
	for batch, err := range b.batches(ctx, q.offset) {
		size := len(r.Bytes) + len(batch.Bytes)
		switch {
		case err != nil && r.Bytes == nil:
			return r, err
		case err != nil, batch.First >= limit, batch.End > limit && !endsAtJoint, r.Bytes != nil && size > q.maxBytes:
			r.stopped = true // the next fetch starts at any damage, and reports it
		case r.Bytes == nil && batch.IsEmpty() && q.skipsEmpty(b.log.entry):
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
