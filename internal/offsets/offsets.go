// Package offsets has sets of a partition's offsets.
package offsets

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/sediment-kafka/sediment/manifest"
)

// Set is ranges in order, of which no two overlap or touch.
type Set []manifest.Range

// NewSet joins any ranges. It sorts the slice that it is given.
func NewSet(ranges []manifest.Range) (s Set) {
	slices.SortFunc(ranges, func(a, b manifest.Range) int { return cmp.Compare(a.First, b.First) })
	for _, r := range ranges {
		if n := len(s); n > 0 && r.First <= s[n-1].End {
			s[n-1].End = max(s[n-1].End, r.End)
		} else if r.Len() > 0 {
			s = append(s, r)
		}
	}
	return s
}

// Has reports whether the set has all of r.
func (s Set) Has(r manifest.Range) bool { return len(s.Holes(r)) == 0 }

// Holes returns the parts of r that the set lacks.
func (s Set) Holes(r manifest.Range) (holes []manifest.Range) {
	for _, had := range s[sort.Search(len(s), func(i int) bool { return s[i].End > r.First }):] {
		if had.First >= r.End {
			break
		}
		if had.First > r.First {
			holes = append(holes, manifest.Range{First: r.First, End: had.First})
		}
		r.First = had.End
	}
	if r.Len() > 0 {
		holes = append(holes, r)
	}
	return holes
}

// Format writes ranges as messages give them, such as "[0, 5), [7, 9)".
func Format(ranges ...manifest.Range) string {
	parts := make([]string, len(ranges))
	for i, r := range ranges {
		parts[i] = fmt.Sprintf("[%d, %d)", r.First, r.End)
	}
	return strings.Join(parts, ", ")
}
