package repack

import (
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
)

// planner chooses the runs to merge, oldest first, and each as long as it can be. It is pure.
type planner struct {
	limits
	now time.Time
	// usable says whether the caller may, and can, read and replace a data entry.
	usable func(manifest.Entry) bool
	// missing has the offsets whose deletions may be missing. A run lies wholly inside or outside of them.
	missing offsetSet
}

// plan is one commit's worth of merges.
type plan struct {
	runs []run
	// resume is the offset at which the next plan starts, once these runs are merged.
	resume int64
	Outlook
}

// Outlook says when more of a partition could be due for merging, so that it costs no request until then.
type Outlook struct {
	// More means at once. Otherwise it is at the time At, unless that is zero,
	// or once the partition has gained so many Entries, whichever comes first.
	More    bool
	At      time.Time
	Entries int
}

// plan takes the entries that end after offset from. If they are not all that
// the partition has, they must be more than a run can have.
func (p planner) plan(entries []manifest.Entry, from int64, all bool) plan {
	result := plan{resume: from, Outlook: Outlook{More: !all, Entries: 2}}
	var parts int
	var bytes int64
	for len(entries) > 0 {
		if parts >= p.parts || bytes >= maxRunBytes {
			result.More = true
			break
		}
		if first := entries[0]; !p.mergeable(first) {
			// An empty range stays in view, since its verdict depends on the entry after it.
			if first.Kind != manifest.Empty || !all {
				result.resume = first.End
			}
			entries = entries[1:]
			continue
		}
		r, closed := p.longestRun(entries)
		if !closed {
			if all {
				p.planOpen(r, &result)
			}
			break
		}
		if r.entries > 1 {
			result.runs, parts, bytes = append(result.runs, r), parts+len(r.parts), bytes+r.bytes
		}
		entries, result.resume = entries[len(r.parts):], r.offsets().End
	}
	return result
}

func (p planner) mergeable(e manifest.Entry) bool {
	return e.Kind == manifest.Data && e.Log.Size < maxPartBytes && e.Merges < maxMerges && p.usable(e)
}

// longestRun starts at the first entry. closed means that one of the others does not fit.
func (p planner) longestRun(entries []manifest.Entry) (r run, closed bool) {
	r = newRun(entries[0])
	missing := p.missing.overlaps(entries[0].Range)
	for i := 1; i < len(entries); i++ {
		e := entries[i]
		fits := i < p.parts && p.missing.overlaps(e.Range) == missing && (e.Kind == manifest.Empty || p.mergeable(e))
		// That verdict counts for nothing in a log's first entry, but would for a merged one.
		fits = fits && (missing || entries[0].Deletions != manifest.DeletionsMissing || e.Deletions == manifest.DeletionsMissing)
		if fits && e.Kind == manifest.Data {
			r, fits = r.extend(entries[:i+1], p.limits)
		}
		if !fits {
			return r, true
		}
	}
	return r, false
}

// planOpen is for the last run, which later entries could join. Until it is
// old, only its new entries are merged, so that no byte is rewritten for each upload.
func (p planner) planOpen(r run, result *plan) {
	closes := r.parts[0].Uploaded.Add(p.span)
	if !p.now.Before(closes) {
		if r.entries > 1 {
			result.runs = append(result.runs, r)
		}
		result.Entries = 1
		return
	}
	start := len(r.parts)
	for i, e := range slices.Backward(r.parts) {
		if e.Merges > 0 {
			break
		}
		if e.Kind == manifest.Data {
			start = i
		}
	}
	var unmerged run
	if start < len(r.parts) {
		unmerged, _ = p.longestRun(r.parts[start:])
	}
	left := r.entries
	result.Entries = p.minOpen - unmerged.entries
	if unmerged.entries >= p.minOpen {
		result.runs, left = append(result.runs, unmerged), r.entries-unmerged.entries+1
	}
	switch {
	case left == 1:
		result.Entries = 1
	case result.Entries <= 0:
		result.At, result.Entries = closes, p.minOpen
	default:
		result.At = closes
	}
}
