package uploader

import (
	"context"
	"time"

	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/manifest"
)

// shownGaps is how many of a partition's gaps its status spells out.
const shownGaps = 16

// archiveSummary is what the status says of a partition's archive.
type archiveSummary struct {
	loaded     bool
	start, end int64
	gaps       [][2]int64
	gapOffsets int64
	// floor is the offset below which no backfill adds anything.
	floor int64
	// recheckAt is when to see whether a backfill has copied what the agent could not. It is zero until there is any.
	recheckAt time.Time
	usage     archiveUsage
	// gapCount is the manifest's own, by which a change shows without reading pages.
	gapCount int64
	// firstUpload is when the first entry was copied, or zero if that was in a page when it was first loaded.
	firstUpload time.Time
	transaction transactionWatch
	// joint is 0 unless the partition is linked. adopted is nil, or was read when the floor was adoptedFloor.
	joint        int64
	adopted      *retention.AdoptedSummary
	adoptedFloor int64
}

// update notes what m has. It reads the pages with gaps only when those may have
// changed, and keeps the old ones if it cannot: no upload depends on them.
func (s *archiveSummary) update(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest, force bool) {
	count := m.Totals().Gaps
	if force || !s.loaded || count != s.gapCount || len(s.gaps) > 0 && s.gaps[0][0] < m.Start() {
		gaps, err := archived.Gaps(ctx, m, 0)
		if err != nil {
			return
		}
		s.gaps, s.gapOffsets, s.gapCount = nil, 0, count
		for _, gap := range gaps {
			s.gapOffsets += gap.Len()
			s.gaps = append(s.gaps, [2]int64{gap.First, gap.End})
		}
	}
	if len(m.Pages) == 0 && len(m.Entries) > 0 {
		s.firstUpload = m.Entries[0].Uploaded
	}
	s.loaded, s.start, s.end, s.usage, s.joint = true, m.Start(), m.End, usageOf(m), m.Adopted.Offset
	s.floor = max(m.Floor, m.Adopted.Offset)
	if m.HasAdopted() {
		s.addAdopted(ctx, archived, m, force)
	}
}

// addAdopted makes the summary one of the whole log. What cannot be read is left out until the next sweep.
func (s *archiveSummary) addAdopted(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest, force bool) {
	s.firstUpload = time.Time{}
	if force || s.adopted == nil || s.adoptedFloor != m.Floor {
		adopted, err := retention.SummarizeAdopted(ctx, archived, m)
		if err != nil {
			adopted = retention.AdoptedSummary{Start: m.Start(), Oldest: -1, Newest: -1}
		}
		s.adopted, s.adoptedFloor = &adopted, m.Floor
	}
	s.start = s.adopted.Start
	s.usage.bytes, s.usage.newest = s.usage.bytes+s.adopted.Bytes, max(s.usage.newest, s.adopted.Newest)
	if s.adopted.Oldest >= 0 {
		s.usage.oldest, s.usage.oldestPage = s.adopted.Oldest, nil
	}
}

// manifestSummary is what an agent remembers of the last manifest that it read or wrote.
type manifestSummary struct {
	revision, generation int64
	start, end           int64
	totals               manifest.Totals
	divergences          int
}

func summarizeManifest(m *manifest.Manifest) manifestSummary {
	return manifestSummary{m.Revision, m.Generation, m.Start(), m.End, m.Totals(), len(m.Diverged)}
}

// mayHaveLost reports whether m may lack offsets that the summarized manifest
// had, other than those below its floor. A wrong yes costs one more sync.
func (s manifestSummary) mayHaveLost(m *manifest.Manifest) bool {
	next := summarizeManifest(m)
	switch {
	case next.revision < s.revision, next.end < s.end, next.start > max(s.start, m.Floor), next.totals.Gaps > s.totals.Gaps:
		return true
	case next.revision > s.revision && next.totals.Gaps == 0 && next.divergences <= s.divergences:
		return false // It has every offset, though a merge or an erasure may have changed its totals.
	case next.generation != s.generation, next.revision == s.revision:
		// A gap that has grown does not show in their count. A sweep changes neither of these.
		return next.end != s.end || next.totals != s.totals
	}
	return false
}

// wentBack reports whether m is an older version of the summarized manifest, or
// comes from one. A sweep may have raised its revision again, but only a truncation
// takes records from the end, and that leaves a divergence.
func (s manifestSummary) wentBack(m *manifest.Manifest) bool {
	lostEnd := m.End < s.end && m.Totals().Entries < s.totals.Entries && len(m.Diverged) <= s.divergences
	return m.Revision < s.revision || lostEnd
}
