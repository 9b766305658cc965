package repair

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/sediment-kafka/sediment/manifest"
)

// After an unclean election, a partition's objects are of more than one log.
// These functions choose the one that the cluster went on with. They are pure.

// candidate is a range that may go into the history.
type candidate struct {
	*logRange
	// named means that the stored manifest has it in its history.
	named bool
	// preferred means that it goes before all that are not: it is named, or is newer than the manifest.
	preferred bool
	// fillOnly means that it may fill a hole, and does not widen the history.
	fillOnly bool
	// copied is the whole entry of a borrowed range.
	copied manifest.Entry
	// replacedBy, if set, was made to take its place.
	replacedBy *candidate
	// agreesUntil is where it stops agreeing with the chosen log, or its End.
	agreesUntil int64
}

// epochSpan is the offsets that a range has of one leader epoch.
type epochSpan struct {
	manifest.Range
	// rank orders epochs, also across the points where they start again from 0.
	rank int64
}

// epochRestarts are the offsets, in order, at which leader epochs start again.
type epochRestarts []int64

func (r epochRestarts) spans(e manifest.Entry) (spans []epochSpan) {
	for i, epoch := range e.Epochs {
		end := e.End
		if i+1 < len(e.Epochs) {
			end = e.Epochs[i+1].First
		}
		restart := sort.Search(len(r), func(i int) bool { return r[i] > epoch.First })
		spans = append(spans, epochSpan{manifest.Range{First: epoch.First, End: end}, int64(restart)<<32 + int64(epoch.Epoch)})
	}
	return spans
}

// findRestarts returns where epochs fall for another reason than an election:
// the cluster's metadata was rebuilt over its logs. They then fall inside an
// object, or in the stored history, or from one object to the next where
// nothing older fits and no cut came between.
func findRestarts(candidates []*candidate) (found epochRestarts) {
	endingAt := map[int64][]*candidate{}
	for _, c := range candidates {
		endingAt[c.End] = append(endingAt[c.End], c)
	}
	namedEpoch := manifest.NoEpoch
	for _, c := range candidates {
		for i, epoch := range c.Epochs {
			if i > 0 && epoch.Epoch < c.Epochs[i-1].Epoch || i == 0 && c.named && epoch.Epoch < namedEpoch {
				found = append(found, epoch.First)
			}
		}
		if c.named && len(c.Epochs) > 0 {
			namedEpoch = c.LastEpoch()
		}
		canPrecede := func(before *candidate) bool {
			return before.LastEpoch() <= c.Epochs[0].Epoch || before.object.Generation > c.object.Generation
		}
		if len(c.Epochs) > 0 && len(endingAt[c.First]) > 0 && !slices.ContainsFunc(endingAt[c.First], canPrecede) {
			found = append(found, c.Epochs[0].First)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// epochHistory is the offsets of each epoch of one log, in order.
type epochHistory []epochSpan

// agreement returns the offset from which a span cannot be of this log. In one
// log, each epoch ends before any higher one begins.
func (l epochHistory) agreement(s epochSpan) int64 {
	i, known := l.find(s.rank)
	if i > 0 && l[i-1].End > s.First {
		return s.First
	}
	if known {
		i++
	}
	if i < len(l) {
		return max(min(s.End, l[i].First), s.First)
	}
	return s.End
}

func (l epochHistory) find(rank int64) (int, bool) {
	return slices.BinarySearchFunc(l, rank, func(s epochSpan, rank int64) int { return cmp.Compare(s.rank, rank) })
}

func (l epochHistory) with(s epochSpan) epochHistory {
	i, known := l.find(s.rank)
	if !known {
		return slices.Insert(l, i, s)
	}
	l[i].First, l[i].End = min(l[i].First, s.First), max(l[i].End, s.End)
	return l
}

// chooseLog sets each candidate's agreesUntil. Of two that disagree, the preferred one
// wins, and then the one that reaches the higher epoch. The candidates are in
// order of offset. It returns where the epochs start again.
func chooseLog(candidates []*candidate) epochRestarts {
	found := findRestarts(candidates)
	highest := func(c *candidate) int64 {
		if spans := found.spans(c.Entry); len(spans) > 0 {
			return spans[len(spans)-1].rank
		}
		return math.MinInt64
	}
	byPrecedence := slices.Clone(candidates)
	slices.SortStableFunc(byPrecedence, func(a, b *candidate) int {
		return cmp.Or(trueFirst(a.preferred, b.preferred), cmp.Compare(highest(b), highest(a)))
	})
	var log epochHistory
	for _, c := range byPrecedence {
		c.agreesUntil = c.End
		for i, s := range found.spans(c.Entry) {
			end := log.agreement(s)
			if end > s.First {
				log = log.with(epochSpan{manifest.Range{First: s.First, End: end}, s.rank})
			}
			if end == s.First && i == 0 {
				c.agreesUntil = c.First
				break
			}
			if end < s.End {
				c.agreesUntil = end
				break
			}
		}
	}
	return found
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
