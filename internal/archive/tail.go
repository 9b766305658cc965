package archive

import (
	"context"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// TailStart returns where the recent records before offset end begin. They are those of the last span
// of time before the partition's last upload, or before until if that is earlier and not zero.
//
// It searches from the end, so it reads nothing of the history before them, and one
// old record from a clock that ran ahead does not lengthen the tail. It stops at a gap.
func (r *Reader) TailStart(
	ctx context.Context, p layout.Partition, end int64, until time.Time, span time.Duration,
) (int64, error) {
	v, err := r.view(ctx, p, r.options.Refresh)
	if err != nil {
		return 0, err
	}
	start, err := withView(ctx, v, func(v view) (int64, error) {
		search := tailSearch{start: end, until: until, span: span}
		for _, part := range slices.Backward(append(slices.Clone(v.adopted.predecessors), &v)) {
			if more, err := search.extend(ctx, *part); err != nil || !more {
				return search.finish(ctx, err)
			}
		}
		return search.finish(ctx, v.adopted.Err) // the tail may reach into what cannot be read
	})
	return start, r.evictIfDamaged(err)
}

type tailSearch struct {
	start int64
	until time.Time
	span  time.Duration
	// oldest is the oldest entry so far that has a recent record, and view is where it was found.
	oldest manifest.Entry
	view   view
}

func (s *tailSearch) since() int64 { return max(s.until.Add(-s.span).UnixMilli(), 0) }

// extend reports whether the tail takes in all that the view shows of its own entries.
func (s *tailSearch) extend(ctx context.Context, v view) (more bool, _ error) {
	for e, err := range v.backward(ctx) {
		switch {
		case err != nil:
			return false, err
		case e.First >= min(s.start, v.End), e.Kind == manifest.Empty:
			continue
		case e.End <= v.Start, e.Kind == manifest.Gap:
			return false, nil
		}
		if s.oldest.Stem == "" && (s.until.IsZero() || e.Uploaded.Before(s.until)) {
			s.until = e.Uploaded
		}
		if e.Written().UnixMilli() < s.since() {
			return false, nil
		}
		s.oldest, s.view = e, v
	}
	return true, nil
}

// finish looks for the first recent record in the oldest entry.
func (s *tailSearch) finish(ctx context.Context, err error) (int64, error) {
	e := s.oldest
	switch {
	case err != nil || e.Stem == "":
		return s.start, err
	case e.MaxTimestamp < 0 || e.FirstTimestamp >= s.since():
		return min(max(e.First, s.view.Start), s.start), nil
	}
	found, err := s.view.offsetIn(ctx, e, s.since())
	if found == notFound() {
		found.Offset = min(e.End, s.view.End)
	}
	return min(found.Offset, s.start), err
}
