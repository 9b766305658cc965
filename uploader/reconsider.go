package uploader

import (
	"time"

	"github.com/sediment-kafka/sediment/manifest"
)

// manifestSummary is what an agent remembers of the last manifest that it read or wrote.
type manifestSummary struct {
	revision, generation int64
	start, end           int64
	totals               manifest.Totals
	divergences          int
}

func summarize(m *manifest.Manifest) manifestSummary {
	return manifestSummary{m.Revision, m.Generation, m.Start(), m.End, m.Totals(), len(m.Diverged)}
}

// mayHaveLost reports whether m may lack offsets that the summarized manifest
// had, other than those below its floor. A wrong yes costs one more round.
func (s manifestSummary) mayHaveLost(m *manifest.Manifest) bool {
	next := summarize(m)
	switch {
	case next.revision < s.revision, next.end < s.end, next.start > max(s.start, m.Floor), next.totals.Gaps > s.totals.Gaps:
		return true
	case next.generation != s.generation, next.revision == s.revision:
		// A gap that has grown does not show in their count. A sweep changes neither of these.
		return next.end != s.end || next.totals != s.totals
	}
	return false
}

// wentBack reports whether m is an older version of the summarized manifest, or
// comes from one. A sweep may have raised its revision again, but only a cut
// takes records from the end, and that leaves a divergence.
func (s manifestSummary) wentBack(m *manifest.Manifest) bool {
	lostEnd := m.End < s.end && m.Totals().Entries < s.totals.Entries && len(m.Diverged) <= s.divergences
	return m.Revision < s.revision || lostEnd
}

// reconsider takes in a manifest that has just been read. If that may have less
// than the agent believed, it forgets how far the partition was done, and
// reports true. The next round then has all the segments, and uploads what is missing.
func (r *round) reconsider(m *manifest.Manifest) (forgot bool) {
	before := r.seen
	r.seen = summarize(m)
	if before.wentBack(m) {
		r.log.Warn().Int64("revision", m.Revision).Int64("earlier_revision", before.revision).Int64("end", m.End).
			Msg("the manifest has gone back to an earlier revision; uploading what it lacks and the broker still has")
		r.upkeep.sweepAt = time.Now() // it finds what the manifest has ceased to name
		if before.generation > 0 {    // and not only the checkpoint remembers the later one
			r.upkeep.putBack = time.Now()
		}
	}
	if r.done == 0 || m.End >= r.done && !before.mayHaveLost(m) {
		return false
	}
	r.known, r.done, r.followed, r.outline = false, 0, landmark{}, outline{}
	return true
}

// unchangedSinceCheckpoint reports whether this leader left the archive as m has
// it before the agent's restart, and there is nothing to add. The comparison of
// their last batches can then wait for the next upload.
func (r *round) unchangedSinceCheckpoint(m *manifest.Manifest) bool {
	epoch := r.position.LeaderEpoch
	return !r.known && r.savedEnd > 0 && m.End == r.savedEnd && m.LeaderEpoch == epoch && m.EndEpoch <= epoch &&
		r.bound <= m.End && m.Start() <= max(r.firstLogStart, m.Floor) && m.Totals().Gaps == 0
}
