package repair

import (
	"cmp"
	"context"
	"slices"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/manifest"
)

// buildHistory chooses the log, and builds the history from what agrees with it.
func (pl *planner) buildHistory(ctx context.Context) (err error) {
	byOffset := func(a, b *candidate) int { return cmp.Compare(a.First, b.First) }
	slices.SortStableFunc(pl.candidates, byOffset)
	if err := pl.findReplaced(ctx); err != nil {
		return err
	}
	witnesses := slices.Concat(pl.lost, pl.candidates)
	slices.SortStableFunc(witnesses, byOffset)
	for _, offset := range chooseLog(witnesses) {
		if !pl.stored.has(offset) {
			pl.note(Doubtful, "leader epochs start again at offset %d; later records are taken to follow those before", offset)
		}
	}
	if pl.repair.refill != nil {
		if err := pl.checkCopied(ctx); err != nil {
			return err
		}
	}
	pl.repair.floor = pl.stored.floor()
	builder := historyBuilder{rangeReader: pl.repair, floor: pl.stored.floor(), gaps: pl.gaps, compacted: pl.repair.compacted}
	bounds, fixed := pl.retainedEntries()
	widen := func(r manifest.Range) {
		if bounds == nil {
			bounds = &r
		}
		bounds.First, bounds.End = min(bounds.First, r.First), max(bounds.End, r.End)
	}
	sawElection := false
	for _, c := range pl.candidates {
		builder.compacted = builder.compacted || c.sparse && !c.mayBeErased
		if s, isOrphan := pl.orphans[c.object.Name]; isOrphan && c.agreesUntil < c.End && !c.fillOnly && !c.borrowed {
			s.divergesAt, sawElection = &c.agreesUntil, true
		}
		if c.agreesUntil <= max(c.First, builder.floor) || c.named && c.agreesUntil == c.End {
			continue
		}
		if c.found.refusal == nil {
			builder.waiting = append(builder.waiting, c)
		}
		if !c.fillOnly {
			widen(manifest.Range{First: c.First, End: c.agreesUntil})
		}
	}
	for _, lost := range pl.missingLogs {
		// After an election, it may as well have been of the log that the cluster left.
		if lost.End > max(lost.First, builder.floor) && !sawElection && len(pl.stored.diverged) == 0 {
			widen(lost.Range)
			builder.gaps = append(builder.gaps, lost.Range)
		}
	}
	if bounds = pl.linkedBounds(bounds); bounds == nil {
		return nil
	}
	if joint := pl.adopted.Offset; joint > 0 {
		builder.gaps = append(builder.gaps, manifest.Range{First: joint, End: joint + 1})
	}
	builder.compacted = builder.compacted && !pl.repair.HolesAsGaps
	fixed = slices.DeleteFunc(fixed, func(s historyEntry) bool {
		fills := func(c *candidate) bool {
			return !c.fillOnly && s.Intersect(manifest.Range{First: c.First, End: c.agreesUntil}).Len() > 0
		}
		return audit.IsDoubtful(s.Entry) && (pl.repair.HolesAsGaps || slices.ContainsFunc(builder.waiting, fills))
	})
	pl.history, err = builder.build(ctx, *bounds, fixed)
	return err
}

// retainedEntries returns the stored entries that stay, and the offsets that the stored manifest still answers for.
func (pl *planner) retainedEntries() (bounds *manifest.Range, fixed []historyEntry) {
	m := pl.stored.manifest
	if m == nil {
		return nil, nil
	}
	bounds = &manifest.Range{First: m.Start(), End: m.End}
	for _, c := range pl.candidates {
		if c.named && c.agreesUntil < c.End {
			bounds.End = min(bounds.End, c.agreesUntil)
		} else if c.named {
			fixed = append(fixed, historyEntry{c.logRange, true})
		}
	}
	for _, e := range pl.stored.history {
		if e.Kind == manifest.Empty && e.End <= bounds.End {
			fixed = append(fixed, historyEntry{&logRange{Entry: e}, true})
		}
	}
	slices.SortFunc(fixed, func(a, b historyEntry) int { return cmp.Compare(a.First, b.First) })
	return bounds, fixed
}

// historyEntry is one entry of the repaired history. Only data has a source.
type historyEntry struct {
	*logRange
	// known means that the stored manifest has the same.
	known bool
}

// rangeReader reads a part of a range, and describes it as an entry of its own.
type rangeReader interface {
	// readRange returns a range with no bytes if r has no whole batch. It reports whether
	// the offsets that are then left of r are known to have no batch.
	readRange(ctx context.Context, p logRange, r manifest.Range) (part logRange, restIsEmpty bool, err error)
}

// historyBuilder lays out a history, in order, so that it has each offset once.
type historyBuilder struct {
	rangeReader rangeReader
	floor       int64
	// waiting are the candidates that start later, in order, and active those that may have the next offset.
	waiting, active []*candidate
	// gaps are known to have had records, or may have: no hole that meets one counts as compacted.
	gaps      []manifest.Range
	compacted bool

	history []historyEntry
	// open has the producers whose transactions are open after the first replayed entries.
	open     []int64
	replayed int
}

// build returns the history of bounds: the fixed entries, and between them what the candidates have.
func (b *historyBuilder) build(ctx context.Context, bounds manifest.Range, fixed []historyEntry) ([]historyEntry, error) {
	next := bounds.First
	for _, s := range fixed {
		if err := b.fill(ctx, manifest.Range{First: next, End: s.First}); err != nil {
			return nil, err
		}
		b.history, next = append(b.history, s), s.End
	}
	err := b.fill(ctx, manifest.Range{First: next, End: bounds.End})
	return b.history, err
}

func (b *historyBuilder) fill(ctx context.Context, hole manifest.Range) error {
	for hole.First = max(hole.First, b.floor); hole.Len() > 0; hole.First = b.history[len(b.history)-1].End {
		placed, err := b.addBest(ctx, hole)
		if err != nil {
			return err
		}
		if placed {
			continue
		}
		lacking := hole
		if len(b.waiting) > 0 {
			lacking.End = min(lacking.End, b.waiting[0].First)
		}
		// If a transaction's marker was in the hole, its records would take the outcome of the next one.
		if b.compacted && !meetsAny(b.gaps, lacking) && !b.inTransaction() {
			b.addHole(manifest.Entry{Range: lacking, Kind: manifest.Empty, Deletions: manifest.DeletionsMissing})
		} else {
			b.addHole(manifest.Entry{Range: lacking, Kind: manifest.Gap})
		}
	}
	return nil
}

// inTransaction reports whether any is open at the end of the history so far.
func (b *historyBuilder) inTransaction() bool {
	for _, s := range b.history[b.replayed:] {
		b.open = slices.DeleteFunc(b.open, func(producer int64) bool {
			_, ended := s.EndsTransaction(producer, s.transactions)
			return ended
		})
		for _, o := range s.transactions.Open {
			b.open = append(b.open, o.Producer)
		}
	}
	b.replayed = len(b.history)
	return len(b.open) > 0
}

func (b *historyBuilder) addHole(hole manifest.Entry) {
	if n := len(b.history); n > 0 {
		if last := b.history[n-1]; last.Kind == hole.Kind && last.Deletions == hole.Deletions && !last.known {
			last.End = hole.End
			return
		}
	}
	b.history = append(b.history, historyEntry{logRange: &logRange{Entry: hole}})
}

// addBest starts a hole with the best candidate that has its first offset: one that was not
// replaced, then one that compaction has not thinned, then one that needs no copy, then the longest.
func (b *historyBuilder) addBest(ctx context.Context, hole manifest.Range) (placed bool, _ error) {
	for len(b.waiting) > 0 && b.waiting[0].First <= hole.First {
		b.active, b.waiting = append(b.active, b.waiting[0]), b.waiting[1:]
	}
	b.active = slices.DeleteFunc(b.active, func(c *candidate) bool { return c.agreesUntil <= hole.First })
	// Only the floor can hide the start of an entry.
	atFloor := len(b.history) == 0 && hole.First == b.floor
	fits := func(c *candidate) bool {
		return c.inPlace && c.agreesUntil == c.End && c.End <= hole.End && (c.First == hole.First || atFloor)
	}
	replaced := func(c *candidate) bool { return c.replacedBy != nil && fits(c.replacedBy) }
	slices.SortStableFunc(b.active, func(x, y *candidate) int {
		return cmp.Or(
			trueFirst(!replaced(x), !replaced(y)), trueFirst(!x.sparse, !y.sparse),
			trueFirst(fits(x) && !x.hasErased(), fits(y) && !y.hasErased()), cmp.Compare(y.agreesUntil, x.agreesUntil))
	})
	for _, c := range b.active {
		if fits(c) {
			b.history = append(b.history, historyEntry{logRange: c.logRange})
			return true, nil
		}
		wanted := manifest.Range{First: hole.First, End: min(hole.End, c.agreesUntil)}
		if c.Kind == manifest.Empty {
			empty := logRange{Entry: manifest.Entry{Range: wanted, Kind: c.Kind, Deletions: c.Deletions}, borrowed: true}
			b.history = append(b.history, historyEntry{logRange: &empty})
			return true, nil
		}
		part, restIsEmpty, err := b.rangeReader.readRange(ctx, *c.logRange, wanted)
		if err != nil {
			return false, err
		}
		hasData := part.Log.Size > 0
		if hasData && (part.First > wanted.First || part.First < wanted.First && !atFloor) || !hasData && !restIsEmpty {
			continue // its batches end elsewhere, so it is of another log
		}
		if hasData {
			b.history, wanted.First = append(b.history, historyEntry{logRange: &part}), part.End
		}
		if restIsEmpty && wanted.Len() > 0 {
			b.addHole(manifest.Entry{Range: wanted, Kind: manifest.Empty})
		}
		return true, nil
	}
	return false, nil
}
