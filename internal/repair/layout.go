package repair

import (
	"cmp"
	"context"
	"slices"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/manifest"
)

// layOut chooses the log, and tiles the history from what agrees with it.
func (pl *planner) layOut(ctx context.Context) (err error) {
	slices.SortStableFunc(pl.candidates, func(a, b *candidate) int { return cmp.Compare(a.First, b.First) })
	for _, offset := range chooseLog(pl.candidates) {
		if !pl.stored.has(offset) {
			pl.note(Doubtful, "leader epochs start again at offset %d; later records are taken to follow those before", offset)
		}
	}
	t := tiler{cutter: pl.partition, floor: pl.stored.floor(), gaps: pl.gaps, compacted: pl.partition.compacted}
	bounds, fixed := pl.standing()
	widen := func(r manifest.Range) {
		if bounds == nil {
			bounds = &r
		}
		bounds.First, bounds.End = min(bounds.First, r.First), max(bounds.End, r.End)
	}
	elected := false
	for _, c := range pl.candidates {
		t.compacted = t.compacted || c.sparse
		if s, isStray := pl.strays[c.object.Name]; isStray && c.agreed < c.End && !c.spare {
			s.parted, elected = &c.agreed, true
		}
		if c.agreed <= max(c.First, t.floor) || c.named && c.agreed == c.End {
			continue
		}
		if t.waiting = append(t.waiting, c); !c.spare {
			widen(manifest.Range{First: c.First, End: c.agreed})
		}
	}
	for _, lost := range pl.traces {
		// After an election, it may as well have been of the log that the cluster left.
		if lost.End > max(lost.First, t.floor) && !elected && len(pl.stored.diverged) == 0 {
			widen(lost.Range)
			t.gaps = append(t.gaps, lost.Range)
		}
	}
	if bounds == nil {
		return nil
	}
	t.compacted = t.compacted && !pl.partition.HolesAsGaps
	fixed = slices.DeleteFunc(fixed, func(s slot) bool {
		fills := func(c *candidate) bool {
			return !c.spare && s.Intersect(manifest.Range{First: c.First, End: c.agreed}).Len() > 0
		}
		return audit.IsDoubtful(s.Entry) && (pl.partition.HolesAsGaps || slices.ContainsFunc(t.waiting, fills))
	})
	pl.history, err = t.tile(ctx, *bounds, fixed)
	return err
}

// standing returns the stored entries that stay, and the offsets that the stored manifest still answers for.
func (pl *planner) standing() (bounds *manifest.Range, fixed []slot) {
	m := pl.stored.manifest
	if m == nil {
		return nil, nil
	}
	bounds = &manifest.Range{First: m.Start(), End: m.End}
	for _, c := range pl.candidates {
		if c.named && c.agreed < c.End {
			bounds.End = min(bounds.End, c.agreed)
		} else if c.named {
			fixed = append(fixed, slot{c.piece, true})
		}
	}
	for _, e := range pl.stored.history {
		if e.Kind == manifest.Empty && e.End <= bounds.End {
			fixed = append(fixed, slot{&piece{Entry: e}, true})
		}
	}
	slices.SortFunc(fixed, func(a, b slot) int { return cmp.Compare(a.First, b.First) })
	return bounds, fixed
}

// has reports whether the stored history has data at an offset.
func (s stored) has(offset int64) bool {
	return slices.ContainsFunc(s.history, func(e manifest.Entry) bool {
		return e.Kind == manifest.Data && e.First <= offset && offset < e.End
	})
}
