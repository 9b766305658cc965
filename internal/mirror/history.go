package mirror

import (
	"cmp"
	"slices"
	"sort"

	"github.com/sediment-kafka/sediment/manifest"
)

// This file decides what a copy's history is to be. It makes no request.

// isErased reports whether an erasure has begun or ended in the source since the copy's last commit.
func isErased(base, source *manifest.Manifest) bool {
	return source.LastErasure.After(base.LastErasure) || source.ErasedBelow > base.ErasedBelow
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

// coverage is ranges in order, of which no two overlap or touch.
type coverage []manifest.Range

// newCoverage joins ranges that do not overlap.
func newCoverage(ranges []manifest.Range) (c coverage) {
	slices.SortFunc(ranges, func(a, b manifest.Range) int { return cmp.Compare(a.First, b.First) })
	for _, r := range ranges {
		if n := len(c); n > 0 && c[n-1].End == r.First {
			c[n-1].End = r.End
		} else if r.Len() > 0 {
			c = append(c, r)
		}
	}
	return c
}

// holes returns the parts of r that c lacks.
func (c coverage) holes(r manifest.Range) (holes []manifest.Range) {
	for _, covered := range c[sort.Search(len(c), func(i int) bool { return c[i].End > r.First }):] {
		if covered.First >= r.End {
			break
		}
		if covered.First > r.First {
			holes = append(holes, manifest.Range{First: r.First, End: covered.First})
		}
		r.First = covered.End
	}
	if r.Len() > 0 {
		holes = append(holes, r)
	}
	return holes
}

// asideEntry has offsets below until that the history lacks, and others that it has from the source.
type asideEntry struct {
	manifest.Entry
	until int64
}

// sortOwn takes the data entries that only the copy has, and the offsets that the source's own answer for. It returns
// those that fit between the source's, and those that are needed and do not fit. The others were replaced or have expired.
func sortOwn(own []manifest.Entry, covered coverage, floor int64) (kept []manifest.Entry, aside []asideEntry) {
	for _, e := range own {
		switch holes := covered.holes(e.Range); {
		case len(holes) == 0 || holes[len(holes)-1].End <= floor:
		case holes[0] == e.Range:
			kept = append(kept, e)
		default:
			aside = append(aside, asideEntry{e, holes[len(holes)-1].End})
		}
	}
	return kept, aside
}

// wasCut reports whether a cut has taken e's last record out of the source's history, and into diverged.
func wasCut(e manifest.Entry, offset int64, diverged []manifest.Entry) bool {
	return e.End > offset && slices.ContainsFunc(diverged, func(d manifest.Entry) bool {
		return d.Kind == manifest.Data && d.First < e.End && e.End <= d.End && epochAt(d, e.End-1) == epochAt(e, e.End-1)
	})
}

func epochAt(e manifest.Entry, offset int64) int32 {
	epoch := manifest.NoEpoch
	for _, start := range e.Epochs {
		if start.First <= offset {
			epoch = start.Epoch
		}
	}
	return epoch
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
			for _, hole := range covered.holes(filler.Intersect(span)) {
				filler.Range = hole
				items = append(items, item{Range: hole, entry: filler})
			}
		}
	}
	slices.SortFunc(items, func(a, b item) int { return cmp.Compare(a.First, b.First) })
	return items
}

func coverageOf(items []item) coverage {
	ranges := make([]manifest.Range, len(items))
	for i, it := range items {
		ranges[i] = it.Range
	}
	return newCoverage(ranges)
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
