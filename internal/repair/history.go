package repair

import (
	"cmp"
	"context"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
)

// slot is one entry of the repaired history. Only data has a source.
type slot struct {
	*piece
	// known means that the stored manifest has the same.
	known bool
}

// cutter reads a part of a piece, and describes it as an entry of its own.
type cutter interface {
	// cut returns a piece with no bytes if r has no whole batch. It reports whether
	// the offsets that are then left of r are known to have no batch.
	cut(ctx context.Context, p piece, r manifest.Range) (part piece, restIsEmpty bool, err error)
}

// tiler lays out a history, in order, so that it has each offset once.
type tiler struct {
	cutter cutter
	floor  int64
	// waiting are the candidates that start later, in order, and active those that may have the next offset.
	waiting, active []*candidate
	// gaps are known to have had records, or may have: no hole that meets one counts as compacted.
	gaps      []manifest.Range
	compacted bool

	history []slot
	// open has the producers whose transactions are open after the first replayed slots.
	open     []int64
	replayed int
}

// tile returns the history of bounds: the fixed entries, and between them what the candidates have.
func (t *tiler) tile(ctx context.Context, bounds manifest.Range, fixed []slot) ([]slot, error) {
	next := bounds.First
	for _, s := range fixed {
		if err := t.fill(ctx, manifest.Range{First: next, End: s.First}); err != nil {
			return nil, err
		}
		t.history, next = append(t.history, s), s.End
	}
	err := t.fill(ctx, manifest.Range{First: next, End: bounds.End})
	return t.history, err
}

func (t *tiler) fill(ctx context.Context, hole manifest.Range) error {
	for hole.First = max(hole.First, t.floor); hole.Len() > 0; hole.First = t.history[len(t.history)-1].End {
		placed, err := t.placeBest(ctx, hole)
		if err != nil {
			return err
		}
		if placed {
			continue
		}
		lacking := hole
		if len(t.waiting) > 0 {
			lacking.End = min(lacking.End, t.waiting[0].First)
		}
		meets := func(gap manifest.Range) bool { return gap.Intersect(lacking).Len() > 0 }
		// If a transaction's marker was in the hole, its records would take the outcome of the next one.
		if t.compacted && !slices.ContainsFunc(t.gaps, meets) && !t.inTransaction() {
			t.addHole(manifest.Entry{Range: lacking, Kind: manifest.Empty, Deletions: manifest.DeletionsMissing})
		} else {
			t.addHole(manifest.Entry{Range: lacking, Kind: manifest.Gap})
		}
	}
	return nil
}

// inTransaction reports whether any is open at the end of the history so far.
func (t *tiler) inTransaction() bool {
	for _, s := range t.history[t.replayed:] {
		t.open = slices.DeleteFunc(t.open, func(producer int64) bool {
			marks := func(m manifest.Marker) bool { return m.Producer == producer }
			return s.Kind == manifest.Gap || slices.Contains(s.Abandoned, producer) ||
				slices.ContainsFunc(s.transactions.FirstMarkers, marks)
		})
		for _, o := range s.transactions.Open {
			t.open = append(t.open, o.Producer)
		}
	}
	t.replayed = len(t.history)
	return len(t.open) > 0
}

func (t *tiler) addHole(hole manifest.Entry) {
	if n := len(t.history); n > 0 {
		if last := t.history[n-1]; last.Kind == hole.Kind && last.Deletions == hole.Deletions && !last.known {
			last.End = hole.End
			return
		}
	}
	t.history = append(t.history, slot{piece: &piece{Entry: hole}})
}

// placeBest starts a hole with the best candidate that has its first offset:
// one that compaction has not thinned, then one that needs no copy, then the longest.
func (t *tiler) placeBest(ctx context.Context, hole manifest.Range) (placed bool, _ error) {
	for len(t.waiting) > 0 && t.waiting[0].First <= hole.First {
		t.active, t.waiting = append(t.active, t.waiting[0]), t.waiting[1:]
	}
	t.active = slices.DeleteFunc(t.active, func(c *candidate) bool { return c.agreed <= hole.First })
	// Only the floor can hide the start of an entry.
	atFloor := len(t.history) == 0 && hole.First == t.floor
	fits := func(c *candidate) bool {
		return c.inPlace && c.agreed == c.End && c.End <= hole.End && (c.First == hole.First || atFloor)
	}
	slices.SortStableFunc(t.active, func(a, b *candidate) int {
		return cmp.Or(trueFirst(!a.sparse, !b.sparse), trueFirst(fits(a), fits(b)), cmp.Compare(b.agreed, a.agreed))
	})
	for _, c := range t.active {
		if fits(c) {
			t.history = append(t.history, slot{piece: c.piece})
			return true, nil
		}
		wanted := manifest.Range{First: hole.First, End: min(hole.End, c.agreed)}
		part, restIsEmpty, err := t.cutter.cut(ctx, *c.piece, wanted)
		if err != nil {
			return false, err
		}
		hasData := part.Log.Size > 0
		if hasData && (part.First > wanted.First || part.First < wanted.First && !atFloor) || !hasData && !restIsEmpty {
			continue // its batches end elsewhere, so it is of another log
		}
		if hasData {
			t.history, wanted.First = append(t.history, slot{piece: &part}), part.End
		}
		if restIsEmpty && wanted.Len() > 0 {
			t.addHole(manifest.Entry{Range: wanted, Kind: manifest.Empty})
		}
		return true, nil
	}
	return false, nil
}
