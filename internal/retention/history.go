package retention

import (
	"context"
	"iter"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
)

// Part is what one manifest has of a partition's log: a predecessor's, or the partition's own, which has no Link.
type Part struct {
	manifest.Ancestor
	// Diverged are those of its divergences that go by the partition's policy.
	Diverged []manifest.Divergence
}

// history is a partition's log across its links. The partition's own part comes first, then the nearest predecessor's.
type history []Part

func ownHistory(archived *manifest.Partition, m *manifest.Manifest) history {
	own := manifest.Ancestor{Partition: archived, Manifest: m, Shown: manifest.Range{First: m.Start(), End: m.End}}
	return history{{own, m.Diverged}}
}

// loadHistory returns, with an error, the parts before the one that cannot be read.
func loadHistory(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest) (history, error) {
	ancestors, err := archived.AncestorsToExpire(ctx, m)
	h := ownHistory(archived, m)
	for _, a := range ancestors {
		part := Part{Ancestor: a}
		for _, d := range a.Manifest.Diverged {
			pastJoint := d.Offset >= a.Shown.End && a.Manifest.End > a.Shown.End
			if !a.Cloned && !pastJoint {
				part.Diverged = append(part.Diverged, d)
			}
		}
		h = append(h, part)
	}
	return h, err
}

// start returns the first offset that the partition's readers get.
func (h history) start() int64 {
	for _, part := range slices.Backward(h) {
		if part.Shown.Len() > 0 {
			return part.Shown.First
		}
	}
	return h[0].Shown.First
}

func (h history) showsAdopted() bool { return h.start() < h[0].Shown.First }

// notCloned returns how many parts lie before the first clone's link.
func (h history) notCloned() int {
	if i := slices.IndexFunc(h, func(p Part) bool { return p.Cloned }); i >= 0 {
		return i
	}
	return len(h)
}

func (h history) diverged() (all []manifest.Divergence) {
	for _, part := range h {
		all = append(all, part.Diverged...)
	}
	return all
}

// partEntry is an entry, and the part that has it.
type partEntry struct {
	manifest.Entry
	part *Part
}

// shownEnd is below the entry's end if a joint lies inside it.
func (e partEntry) shownEnd() int64 { return min(e.End, e.part.Shown.End) }

// entries yields, oldest first, the data entries of which any offset shows.
func (h history) entries(ctx context.Context) iter.Seq2[partEntry, error] {
	return func(yield func(partEntry, error) bool) {
		for i := range slices.Backward(h) {
			for e, err := range h[i].ShownEntries(ctx) {
				if err == nil && e.Kind != manifest.Data {
					continue
				}
				if !yield(partEntry{e, &h[i]}, err) || err != nil {
					return
				}
			}
		}
	}
}

// adoptedBytes adds up the predecessors' entries that show.
func (h history) adoptedBytes(ctx context.Context) (total int64, _ error) {
	for _, part := range h[1:] {
		totals, err := part.ShownTotals(ctx)
		if err != nil {
			return 0, err
		}
		total += totals.Bytes
	}
	return total, nil
}

// floors returns the floor that each part is due once the partition's own is at least floor.
func (h history) floors(floor int64) []int64 {
	floors := make([]int64, len(h))
	for i, part := range h {
		// What a predecessor has given up of its own predecessor's goes too.
		floor = max(min(floor, part.Shown.End), part.Manifest.RemovedBelow())
		floors[i] = floor
		floor = min(floor, part.Manifest.Adopted.Offset)
	}
	return floors
}

// affected returns how many parts, from the first, it takes to reach every predecessor that r would change.
func (h history) affected(r removal) int {
	floors, cuts := h.floors(r.floor), false
	for i := len(h) - 1; i > 0; i-- {
		m := h[i].Manifest
		cuts = cuts || floors[i] > m.Start()
		if !h[i].Cloned && (cuts && floors[i] > m.Floor || slices.ContainsFunc(h[i].Diverged, r.drops)) {
			return i + 1
		}
	}
	return 1
}
