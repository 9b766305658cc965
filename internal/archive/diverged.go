package archive

import (
	"cmp"
	"context"
	"slices"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// branch is a stretch of a log that the cluster has abandoned: one truncation, or
// several in a row that each took back what the one before had left at the end.
type branch struct {
	manifest.Range
	// truncations are in order of offset.
	truncations []manifest.Divergence
}

// branchesOf joins a partition's truncations, which are oldest first.
func branchesOf(truncations []manifest.Divergence) (branches []branch) {
	for _, truncation := range truncations {
		if truncation.Damaged {
			continue
		}
		span := truncation.Range()
		span.First = max(span.First, truncation.Pages[0].First) // it fell in a gap or an empty range
		if n := len(branches); n > 0 && span.End == branches[n-1].First {
			branches[n-1].First = span.First
			branches[n-1].truncations = slices.Insert(branches[n-1].truncations, 0, truncation)
			continue
		}
		branches = append(branches, branch{span, []manifest.Divergence{truncation}})
	}
	return branches
}

// layersOf sorts the branches so that each layer has an offset once, and so
// can be read as a log. The oldest go first, so a later truncation moves none.
func layersOf(truncations []manifest.Divergence) (layers [][]branch) {
	for _, b := range branchesOf(truncations) {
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
		for _, truncation := range b.truncations {
			shown.Pages = append(shown.Pages, truncation.Pages...)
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
// hidden. A truncation takes a whole entry, of which the start did not diverge.
func (v view) startOf(end int64) int64 {
	for _, b := range v.branches {
		for _, truncation := range b.truncations {
			if truncation.Offset < end && end <= truncation.Range().End {
				return truncation.Offset
			}
		}
	}
	return v.Start
}

// branchEndsAt reports whether a branch ends at offset. The transactions that
// are open there never got an outcome.
func (v view) branchEndsAt(offset int64) bool {
	return slices.ContainsFunc(v.branches, func(b branch) bool { return b.End == offset })
}
