package mirror

import (
	"cmp"
	"slices"

	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/manifest"
)

// This file decides what a copy's history is to be. It makes no request.

// isErased reports whether an erasure has begun or ended in the source since the copy's last commit.
func isErased(base, source *manifest.Manifest) bool {
	return source.LastErasure.After(base.LastErasure) || source.ErasedBelow > base.ErasedBelow
}

// isUnsearched reports whether an erasure has passed over whatever only the copy has.
func isUnsearched(base, source *manifest.Manifest) bool {
	return base.Copy.Unsearched || isErased(base, source)
}

// floorOf returns the source's floor. A purge has removed all that the copy has.
func floorOf(source, base *manifest.Manifest) int64 {
	if source.Tombstone {
		return max(source.Floor, base.End)
	}
	return source.Floor
}

// nextHeader returns the source's manifest with the copy's own floor, and with those of the copy's fields that never fall.
func nextHeader(base, source *manifest.Manifest, p policy) *manifest.Manifest {
	next := *source
	next.Copy, next.Format, next.Generation = &manifest.CopyMark{}, max(source.Format, base.Format), base.Generation
	next.ErasedBelow = max(source.ErasedBelow, base.ErasedBelow)
	if base.LastErasure.After(source.LastErasure) {
		next.LastErasure = base.LastErasure
	}
	next.Floor, next.Copy.Floors = nextFloor(base, floorOf(source, base), p)
	if next.Floor != source.Floor {
		next.BelowLogStart = manifest.Range{}
	}
	return &next
}

// setMarks comes last. hasOwn means that next names entries that the source does not.
func setMarks(next, base, source *manifest.Manifest, hasOwn bool) {
	next.Tombstone = source.Tombstone && !hasOwn && next.Floor == floorOf(source, base)
	next.Copy.Unsearched = isUnsearched(base, source) && hasOwn
	next.Copy.Unswept = base.Copy.Unswept || isErased(base, source) || base.Copy.Unsearched != next.Copy.Unsearched ||
		next.Tombstone != base.Tombstone
}

// nextFloor returns the copy's floor, and the source's floors that it has yet to take.
func nextFloor(base *manifest.Manifest, sourceFloor int64, p policy) (floor int64, waiting []manifest.DelayedFloor) {
	floor = base.Floor
	hasAside := slices.ContainsFunc(base.Copy.Extra, func(e manifest.ExtraDivergence) bool { return e.Until > 0 })
	// What the copy never had needs no delay, and a floor may hide the start of a new entry.
	if !base.HasAdopted() && !hasAside {
		floor = base.Start()
		if base.Totals().Entries == 0 {
			floor = sourceFloor
		}
	}
	steps := slices.Clone(base.Copy.Floors)
	steps = append(steps, manifest.DelayedFloor{Floor: sourceFloor, Seen: p.stamp()})
	for _, step := range steps {
		if p.isDue(step.Seen) {
			floor = max(floor, step.Floor)
		}
	}
	floor = min(floor, sourceFloor) // a cut or a repair can lower it
	reached := floor
	for _, step := range steps {
		step.Floor = min(step.Floor, sourceFloor)
		if step.Floor <= reached {
			continue
		}
		if n := len(waiting); n > 0 && waiting[n-1].Seen.Equal(step.Seen) {
			waiting = waiting[:n-1]
		}
		waiting, reached = append(waiting, step), step.Floor
	}
	return floor, waiting
}

// asideEntry has offsets below until that the history lacks, and others that it has from the source.
type asideEntry struct {
	manifest.Entry
	until int64
}

// sortOwn takes the data entries that only the copy has, and the offsets that the source's own answer for. It returns
// those that fit between the source's, and those that are needed and do not fit. The others were replaced or have expired.
func sortOwn(own []manifest.Entry, covered offsets.Set, floor int64) (kept []manifest.Entry, aside []asideEntry) {
	for _, e := range own {
		switch holes := covered.Holes(e.Range); {
		case len(holes) == 0 || holes[len(holes)-1].End <= floor:
		case holes[0] == e.Range:
			kept = append(kept, e)
		default:
			aside = append(aside, asideEntry{e, holes[len(holes)-1].End})
		}
	}
	return kept, aside
}

// wasCut reports whether a cut at offset has taken records of e out of the source's history, and into diverged.
func wasCut(e manifest.Entry, offset int64, diverged []manifest.Entry) bool {
	return slices.ContainsFunc(diverged, func(d manifest.Entry) bool {
		both := d.Intersect(manifest.Range{First: max(e.First, offset), End: e.End})
		if d.Kind != manifest.Data || both.Len() == 0 {
			return false
		}
		// The two may part after any batch, at an earlier cut. Either may also begin with offsets that have none.
		first := both.First
		for _, epochs := range [][]manifest.Epoch{d.Epochs, e.Epochs} {
			if len(epochs) > 0 {
				first = max(first, epochs[0].First)
			}
		}
		return first < both.End && d.EpochAt(first) == e.EpochAt(first)
	})
}

// item is an entry, or a page that the source and the copy already share.
type item struct {
	manifest.Range
	entry  manifest.Entry
	shared *manifest.Page
}

func itemsOf(entries []manifest.Entry) (items []item) {
	for _, e := range entries {
		items = append(items, item{Range: e.Range, entry: e})
	}
	return items
}

// weave puts items in order, and covers the rest of span with fillers: the gaps and empty
// ranges of the source, else those of the copy, each in order. Where neither has one, it adds a gap.
func weave(items []item, span manifest.Range, fillers ...[]manifest.Entry) []item {
	for _, entries := range append(fillers, []manifest.Entry{{Range: span, Kind: manifest.Gap}}) {
		covered := coverageOf(items)
		for _, filler := range entries {
			for _, hole := range covered.Holes(filler.Intersect(span)) {
				filler.Range = hole
				items = append(items, item{Range: hole, entry: filler})
			}
		}
	}
	slices.SortFunc(items, func(a, b item) int { return cmp.Compare(a.First, b.First) })
	return items
}

func coverageOf(items []item) offsets.Set {
	ranges := make([]manifest.Range, len(items))
	for i, it := range items {
		ranges[i] = it.Range
	}
	return offsets.NewSet(ranges)
}

// splitData returns the entries that have objects, and the others.
func splitData(entries []manifest.Entry) (data, others []manifest.Entry) {
	for _, e := range entries {
		if e.Kind == manifest.Data {
			data = append(data, e)
		} else {
			others = append(others, e)
		}
	}
	return data, others
}
