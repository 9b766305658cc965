package repair

import (
	"cmp"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
)

// This file reads what the copy's manifest knows of a partition: its floor, its history and its cuts.

// inheritFloor takes in the floor that the archive had when the copy last saw it. It comes before any entry is looked at.
func (pl *planner) inheritFloor() {
	theirs, m := pl.repair.refill.stored.manifest, pl.stored.manifest
	if theirs == nil || m != nil && m.HasAdopted() {
		return
	}
	floor, isOurs := theirs.Floor, theirs.Copy != nil && !pl.repair.isCopying()
	for i := 0; isOurs && i < len(theirs.Copy.Floors); i++ {
		floor = max(floor, theirs.Copy.Floors[i].Floor)
	}
	// It hides nothing that readers may have now, nor anything that a later leader has written below it.
	epoch := pl.repair.refill.epochAt(floor)
	for name, found := range pl.scan.logs {
		isServed := pl.stored.named[name] != nil && !pl.stored.isDamaged(name)
		for _, r := range found.ranges {
			isLater := func(e manifest.Epoch) bool { return e.First < floor && e.Epoch > epoch }
			if isServed || m == nil && !isOurs || slices.ContainsFunc(r.Epochs, isLater) {
				floor = min(floor, r.First)
			}
		}
	}
	if len(pl.stored.lostPages) > 0 {
		floor = min(floor, pl.stored.lostPages[0].First)
	}
	for _, d := range pl.stored.diverged {
		if !d.Damaged { // a cut lowers the floor
			floor = min(floor, d.Offset)
		}
	}
	if floor <= pl.stored.floor() {
		return
	}
	pl.stored.inheritedFloor = floor
	pl.stored.history = slices.DeleteFunc(slices.Clone(pl.stored.history), func(e manifest.Entry) bool { return e.End <= floor })
	if m == nil || floor > m.Start() {
		pl.change(Refilled, "its floor is %d, as the copy remembers", floor)
	}
}

// epochAt returns the leader epoch of the copy's first record from an offset on, or else of its last.
func (f *refill) epochAt(offset int64) int32 {
	for _, s := range spansOf(f.stored.history) {
		if s.End > offset {
			return int32(s.rank)
		}
	}
	return f.stored.manifest.EndEpoch
}

// history returns, in order, the copy's entries that may be of the archive's history. It keeps some of them
// as diverged, because they overlap what the archive has left. Of those, only the offsets that it keeps them for count.
func (f *refill) history() []manifest.Entry {
	entries := slices.Clone(f.stored.history)
	for _, d := range f.stored.diverged {
		for _, e := range d.entries {
			if until := f.keptUntil(d); until > e.First {
				entries = append(entries, logRange{Entry: e}.before(until).Entry)
			}
		}
	}
	slices.SortStableFunc(entries, func(a, b manifest.Entry) int { return cmp.Compare(a.First, b.First) })
	return entries
}

// whole returns the entry that an element of [refill.history] is a part of.
func (f *refill) whole(part manifest.Entry) manifest.Entry {
	for _, e := range f.stored.named[part.LogName()] {
		if e.Stem == part.Stem {
			return *e
		}
	}
	return part
}

// keptUntil returns the offset below which the copy keeps a divergence of its own making for the archive's history, or 0.
func (f *refill) keptUntil(d storedDivergence) int64 {
	if mark := f.stored.manifest.Copy; mark != nil {
		if i := slices.IndexFunc(mark.Extra, func(e manifest.ExtraDivergence) bool { return e.Page == d.Pages[0].Name }); i >= 0 {
			return mark.Extra[i].Until
		}
	}
	return 0
}

// cuts returns the divergences that the copy has from the archive.
func (f *refill) cuts() []storedDivergence {
	return slices.DeleteFunc(slices.Clone(f.stored.diverged), func(d storedDivergence) bool { return f.keptUntil(d) > 0 })
}

// cutOf returns the [lowestCut] of the copy's divergence that has a .log object, or nil.
func (f *refill) cutOf(name string) *manifest.Divergence {
	if f == nil || f.stored.named[name] == nil {
		return nil
	}
	cuts := f.cuts()
	for i, d := range cuts {
		has := func(e manifest.Entry) bool { return e.Kind == manifest.Data && !isHead(e) && e.LogName() == name }
		if !d.Damaged && slices.ContainsFunc(d.entries, has) {
			return new(lowestCut(cuts[i:]))
		}
	}
	return nil
}
