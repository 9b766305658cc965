package repack

import (
	"slices"
	"sort"

	"github.com/sediment-kafka/sediment/manifest"
)

// offsetSet is ranges that are in order, and do not touch.
type offsetSet []manifest.Range

func (s offsetSet) overlaps(r manifest.Range) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i].End > r.First })
	return i < len(s) && s[i].First < r.End
}

func (s offsetSet) with(r manifest.Range) offsetSet {
	first := sort.Search(len(s), func(i int) bool { return s[i].End >= r.First })
	end := sort.Search(len(s), func(i int) bool { return s[i].First > r.End })
	if first < end {
		r = manifest.Range{First: min(r.First, s[first].First), End: max(r.End, s[end-1].End)}
	}
	return slices.Replace(s, first, end, r)
}
