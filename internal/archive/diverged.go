package archive

import (
	"cmp"
	"context"
	"slices"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// branch is a stretch of a log that the cluster has abandoned: one cut, or
// several in a row that each took back what the one before had left at the end.
type branch struct {
	manifest.Range
	// cuts are in order of offset.
	cuts []manifest.Divergence
}

// branchesOf joins a partition's cuts, which are oldest first.
func branchesOf(cuts []manifest.Divergence) (branches []branch) {
	for _, cut := range cuts {
		if cut.Damaged {
			continue
		}
		span := cut.Range()
		span.First = max(span.First, cut.Pages[0].First) // it fell in a gap or an empty range
		if n := len(branches); n > 0 && span.End == branches[n-1].First {
			branches[n-1].First = span.First
			branches[n-1].cuts = slices.Insert(branches[n-1].cuts, 0, cut)
			continue
		}
		branches = append(branches, branch{span, []manifest.Divergence{cut}})
	}
	return branches
}

// layersOf deals the branches out so that each layer has an offset once, and so
// can be read as a log. The oldest go first, so a later cut moves none.
func layersOf(cuts []manifest.Divergence) (layers [][]branch) {
	for _, b := range branchesOf(cuts) {
		i := slices.IndexFunc(layers, func(layer []branch) bool {
			return !slices.ContainsFunc(layer, func(other branch) bool { return other.Intersect(b.Range).Len() > 0 })
		})
		if i < 0 {
			i, layers = len(layers), append(layers, nil)
		}
		layers[i] = append(layers[i], b)
	}
	return layers
}

// divergedLayer returns a manifest whose history is layer n of m's diverged
// entries, and that layer's branches. Its pages can overlap, and leave holes.
func divergedLayer(m *manifest.Manifest, n int) (*manifest.Manifest, []branch) {
	shown := &manifest.Manifest{Revision: m.Revision, Tombstone: m.Tombstone, EndEpoch: manifest.NoEpoch, Diverged: m.Diverged}
	layers := layersOf(m.Diverged)
	if n < 1 || n > len(layers) {
		return shown, nil
	}
	layer := slices.SortedFunc(slices.Values(layers[n-1]), func(a, b branch) int { return cmp.Compare(a.First, b.First) })
	for _, b := range layer {
		for _, cut := range b.cuts {
			shown.Pages = append(shown.Pages, cut.Pages...)
		}
	}
	shown.Floor, shown.End = layer[0].First, layer[len(layer)-1].End
	return shown, layer
}

// DivergedLayers returns the highest [ReaderOptions.Diverged] at which the
// partition has entries, or 0 if it has no diverged ones.
func (r *Reader) DivergedLayers(ctx context.Context, p layout.Partition) (int, error) {
	v, err := r.view(ctx, p, r.options.Refresh)
	if err != nil {
		return 0, err
	}
	return len(layersOf(v.manifest.Diverged)), nil
}

// startOf returns the offset below which the entries that end at end are
// hidden. A cut takes a whole entry, of which the start did not diverge.
func (v view) startOf(end int64) int64 {
	for _, b := range v.branches {
		for _, cut := range b.cuts {
			if cut.Offset < end && end <= cut.Range().End {
				return cut.Offset
			}
		}
	}
	return v.Start
}

// abandonedAt reports whether a branch ends at offset. The transactions that
// are open there never got an outcome.
func (v view) abandonedAt(offset int64) bool {
	return slices.ContainsFunc(v.branches, func(b branch) bool { return b.End == offset })
}
