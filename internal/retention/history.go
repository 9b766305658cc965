package retention

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Part is what one manifest has of a partition's log: the partition's own manifest, or a predecessor's.
type Part struct {
	*manifest.Partition
	Manifest *manifest.Manifest
	// Shown is those of the manifest's own offsets that the partition's readers get.
	Shown manifest.Range
	// Diverged are those of its divergences that go by the partition's policy.
	Diverged []manifest.Divergence

	// link leads to a predecessor, and limit is the lowest joint on the way.
	link  manifest.Link
	limit int64
	// cloned means that a link on the way is a clone's.
	cloned bool
}

// history is a partition's log across its links. The partition's own part comes first, then the nearest predecessor's.
// Unlike [manifest.Partition.Ancestors] it goes on where the floor hides everything, since that may be yet to delete.
type history []Part

// errPredecessorMissing comes with the parts before the missing one.
var errPredecessorMissing = errors.New("is missing")

func ownHistory(archived *manifest.Partition, m *manifest.Manifest) history {
	own := manifest.Range{First: m.Start(), End: m.End}
	return history{{Partition: archived, Manifest: m, Shown: own, Diverged: m.Diverged, limit: math.MaxInt64}}
}

func loadHistory(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest) (history, error) {
	h := ownHistory(archived, m)
	// A purge raises the floor, and gives up nothing of the predecessor's.
	for floor := m.Floor; !m.Tombstone && m.Adopted.Offset > 0; floor = max(floor, m.Floor) {
		last, link := h[len(h)-1], m.Adopted
		next := Part{
			Partition: last.Predecessor(link.Link), link: link.Link,
			limit: min(last.limit, link.Offset), cloned: last.cloned || link.Clone,
		}
		hidden := floor >= next.limit
		if hidden && next.cloned {
			break
		}
		if len(h) > manifest.MaxLinks {
			return nil, fmt.Errorf("%s is %w: its links form a circle", archived, manifest.ErrDamaged)
		}
		var err error
		m, err = next.Load(ctx)
		switch missing := errors.Is(err, store.ErrNotFound); {
		case missing && hidden:
			return h, nil
		case missing:
			return h, fmt.Errorf("the history adopted from %s is %w: %s %w; %w", link.TopicRef,
				manifest.ErrDamaged, next.Key(layout.ManifestName), errPredecessorMissing, manifest.ErrNeedsRepair)
		case err != nil:
			return nil, fmt.Errorf("the history adopted from %s: %w", link.TopicRef, err)
		}
		next.Manifest, next.Shown = m, manifest.Range{First: max(floor, m.Start()), End: min(next.limit, m.End)}
		for _, d := range m.Diverged {
			pastJoint := d.Offset >= next.limit && m.End > next.limit
			if !next.cloned && !pastJoint {
				next.Diverged = append(next.Diverged, d)
			}
		}
		h = append(h, next)
	}
	return h, nil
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
	if i := slices.IndexFunc(h, func(p Part) bool { return p.cloned }); i >= 0 {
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
				if !yield(partEntry{e, &h[i]}, err) || err != nil {
					return
				}
			}
		}
	}
}

// ShownEntries yields, in order, the data entries that have any of the Shown offsets.
func (p Part) ShownEntries(ctx context.Context) iter.Seq2[manifest.Entry, error] {
	return func(yield func(manifest.Entry, error) bool) {
		if p.Shown.Len() == 0 {
			return
		}
		for e, err := range p.Entries(ctx, p.Manifest, p.Shown.First) {
			if err == nil && e.First >= p.Shown.End {
				return
			}
			if (err != nil || e.Kind == manifest.Data) && !yield(e, err) {
				return
			}
		}
	}
}

// adoptedBytes adds up the predecessors' entries that show. It reads only the pages that show in part.
func (h history) adoptedBytes(ctx context.Context) (total int64, _ error) {
	for _, part := range h[1:] {
		entries := slices.Clip(part.Manifest.Entries)
		for _, page := range part.Manifest.Pages {
			switch shown := page.Intersect(part.Shown); {
			case shown == page.Range:
				total += page.Bytes
			case shown.Len() > 0:
				more, err := part.ReadPage(ctx, page)
				if err != nil {
					return 0, err
				}
				entries = append(entries, more...)
			}
		}
		for _, e := range entries {
			if e.Intersect(part.Shown).Len() > 0 {
				total += e.Log.Size
			}
		}
	}
	return total, nil
}

// floors returns the floor that each part is due once the partition's own is at least floor.
func (h history) floors(floor int64) []int64 {
	floors := make([]int64, len(h))
	for i, part := range h {
		// What a predecessor has given up of its own predecessor's goes too.
		floor = max(min(floor, part.limit, part.Manifest.End), part.Manifest.RemovedBelow())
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
		if !h[i].cloned && (cuts && floors[i] > m.Floor || slices.ContainsFunc(h[i].Diverged, r.drops)) {
			return i + 1
		}
	}
	return 1
}
