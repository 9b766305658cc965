package repair

import (
	"math"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
)

// A stale copy may have a log that the cluster has since left.
// These functions find where it parts from the archive's. They are pure.

func spansOf(entries []manifest.Entry) (spans []epochSpan) {
	for _, e := range entries {
		spans = append(spans, epochRestarts(nil).spans(e)...)
	}
	return spans
}

// agreedEnd returns an offset below which two logs are the same: one leader has written both up to there.
func agreedEnd(a, b []epochSpan) (end int64) {
	ends := map[int64]int64{}
	for _, s := range a {
		ends[s.rank] = max(ends[s.rank], s.End)
	}
	for _, s := range b {
		end = max(end, min(ends[s.rank], s.End))
	}
	return end
}

// lineage is how the copy's log relates to the one that the archive's manifest describes, lost entries included.
type lineage struct {
	// limit is the offset from which the copy's records are of another log, or may be.
	limit int64
	// newer means that the archive's manifest is from before an election that the copy has followed.
	newer bool
}

// compareLogs takes the copy's entries in order.
func compareLogs(own stored, copied []manifest.Entry, copiedCuts []storedDivergence) lineage {
	m := own.manifest
	if m == nil {
		return lineage{limit: math.MaxInt64}
	}
	ours, theirs := spansOf(own.history), spansOf(copied)
	if len(ours) == 0 && m.EndEpoch != manifest.NoEpoch && m.Floor == m.End { // all has expired
		ours = []epochSpan{{manifest.Range{First: m.End - 1, End: m.End}, int64(m.EndEpoch)}}
	}
	agreed := agreedEnd(ours, theirs)
	conflict, rank := firstConflict(ours, theirs, agreed)
	isAsNew := func(s epochSpan) bool { return s.End > agreed && s.rank >= rank }
	if conflict < math.MaxInt64 && !slices.ContainsFunc(ours, isAsNew) {
		isAhead := func(e manifest.Entry) bool { return e.End > conflict && generationOf(e.LogName()) > m.Generation }
		if slices.ContainsFunc(copied, isAhead) {
			return lineage{limit: math.MaxInt64, newer: true}
		}
	}
	limit := int64(math.MaxInt64)
	for _, d := range own.diverged {
		if d.Offset >= agreed && !d.Damaged && !hasFollowed(d, theirs, copiedCuts) {
			limit = min(limit, d.Offset)
		}
	}
	if conflict < limit { // No cut says where they part, which may be anywhere after the last offset that both have.
		limit = agreed
	}
	return lineage{limit: limit}
}

// firstConflict returns the first offset after agreed at which theirs cannot be of our log, and its epoch there.
func firstConflict(ours, theirs []epochSpan, agreed int64) (offset, rank int64) {
	var log epochHistory
	for _, s := range ours {
		if s.End >= agreed {
			log = log.with(s)
		}
	}
	for _, s := range theirs {
		if s.First = max(s.First, agreed); s.Len() == 0 {
			continue
		}
		if end := log.agreement(s); end < s.End {
			return end, s.rank
		}
	}
	return math.MaxInt64, 0
}

// hasFollowed reports whether the copy was made after a cut.
func hasFollowed(cut storedDivergence, theirs []epochSpan, copiedCuts []storedDivergence) bool {
	isSame := func(d storedDivergence) bool { return d.Offset == cut.Offset && d.Time.Equal(cut.Time) }
	if slices.ContainsFunc(copiedCuts, isSame) {
		return true
	}
	left := spansOf(cut.entries)
	i := slices.IndexFunc(theirs, func(s epochSpan) bool { return s.End > cut.Offset })
	return i >= 0 && len(left) > 0 && len(cut.lostPages) == 0 && theirs[i].rank > left[len(left)-1].rank
}
