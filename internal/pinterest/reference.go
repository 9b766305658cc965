package pinterest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sort"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Live is a partition's log on its leader.
type Live struct {
	// Range is from the log start to the high watermark.
	manifest.Range
	Epoch     int32
	Compacted bool
	// Segments end at the high watermark.
	Segments ingest.Segments
}

func (l *Live) headers(from int64) iter.Seq2[segment.Header, error] {
	var spans []span
	for _, s := range l.Segments {
		spans = append(spans, span{Range: s.Range, headers: func(from int64) iter.Seq2[segment.Header, error] {
			return walk(s.File, from)
		}})
	}
	return join(spans)(from)
}

// join returns the batches of spans that are in order.
func join(spans []span) headers {
	return func(from int64) iter.Seq2[segment.Header, error] {
		return func(yield func(segment.Header, error) bool) {
			for _, s := range spans {
				if s.End <= from {
					continue
				}
				for header, err := range s.headers(max(from, s.First)) {
					if !yield(header, err) || err != nil {
						return
					}
				}
			}
		}
	}
}

// reference is a log that the bucket's segments must agree with. The zero one has no records.
type reference struct {
	// spans have its records, in order.
	spans []span
	// gaps, like all offsets outside of it, are what an import may still add.
	gaps []manifest.Range
	manifest.Range
	// floor can be lowered to removedBelow, by --include-deleted.
	floor, removedBelow int64
}

func liveReference(live *Live) (reference, error) {
	if live == nil || live.Len() == 0 {
		return reference{}, nil
	}
	first, err := headers(live.headers).at(live.First)
	if err != nil || first.Size == 0 {
		return reference{}, err
	}
	return reference{spans: []span{{
		Range: live.Range, name: "the live log", headers: live.headers,
		firstEpoch: first.Epoch, lastEpoch: segment.None, oldest: segment.None, newest: first.MaxTime,
	}}}, nil
}

// archiveReference reads a partition's manifest. archived may be nil, and need not exist.
func archiveReference(ctx context.Context, archived *manifest.Partition) (r reference, _ error) {
	if archived == nil {
		return r, nil
	}
	m, err := archived.Load(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	r.Range, r.floor, r.removedBelow = manifest.Range{First: m.Start(), End: m.End}, m.Floor, m.RemovedBelow()
	for e, err := range archived.Entries(ctx, m, 0) {
		switch {
		case err != nil:
			return r, staleIfGone(err)
		case e.Kind == manifest.Gap:
			r.gaps = append(r.gaps, e.Range)
		case e.Kind == manifest.Data:
			r.spans = append(r.spans, entrySpan(ctx, archived, e))
		}
	}
	return r, nil
}

// staleIfGone is for the archive's objects, which a merge or an expiry may have removed since the manifest was read.
func staleIfGone(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("%w: %w", manifest.ErrStale, err)
	}
	return err
}

func entrySpan(ctx context.Context, archived *manifest.Partition, e manifest.Entry) span {
	s := span{
		Range: e.Range, name: "the archive", firstEpoch: segment.None, lastEpoch: segment.None,
		oldest: e.FirstTimestamp, newest: e.MaxTimestamp,
	}
	if n := len(e.Epochs); n > 0 {
		s.firstEpoch, s.lastEpoch = e.Epochs[0].Epoch, e.Epochs[n-1].Epoch
	}
	s.headers = func(from int64) iter.Seq2[segment.Header, error] {
		return func(yield func(segment.Header, error) bool) {
			batches, done, err := entry.NewLog(archived, e, nil).Headers(ctx, from) // that needs no key
			defer done()
			if err == nil {
				err = yieldAll(batches, yield)
			}
			if err != nil {
				yield(segment.Header{}, fmt.Errorf("compare with the archive: %w", staleIfGone(err)))
			}
		}
	}
	return s
}

// around returns the spans that end before some offsets, those that have any, and those that follow.
func (r reference) around(offsets manifest.Range) (before, overlapping, after []span) {
	first := sort.Search(len(r.spans), func(i int) bool { return r.spans[i].End > offsets.First })
	end := sort.Search(len(r.spans), func(i int) bool { return r.spans[i].First >= offsets.End })
	return r.spans[:first], r.spans[first:end], r.spans[end:]
}

// compare compares a segment with the reference, and returns the latter's name.
func (r reference) compare(s span) (c comparison, name string, err error) {
	_, spans, _ := r.around(s.Range)
	if len(spans) == 0 {
		return c, "", nil
	}
	c, err = compareLogs(s.headers, join(spans), s.Intersect(manifest.Range{First: spans[0].First, End: spans[len(spans)-1].End}))
	return c, spans[0].name, err
}

// lacks reports whether an import could add an offset to the archive.
func (r reference) lacks(offset int64) bool {
	i := sort.Search(len(r.gaps), func(i int) bool { return r.gaps[i].End > offset })
	return offset >= r.floor && (offset < r.First || offset >= r.End || i < len(r.gaps) && r.gaps[i].First <= offset)
}
