package manifest

import (
	"fmt"
	"slices"
)

// These functions are the rules for a run of entries. They are pure, and leave
// their arguments as they were.

func spanOf(entries []Entry) Range { return Range{entries[0].First, entries[len(entries)-1].End} }

// between returns the offsets that separate two ranges. Its Len is 0 if they touch.
func between(a, b Range) Range { return Range{min(a.End, b.End), max(a.First, b.First)} }

// insertEntry puts e before, after or into a gap of entries, which it must touch.
func insertEntry(entries []Entry, e Entry) ([]Entry, error) {
	var before, after []Entry
	for _, old := range entries {
		if old.Intersect(e.Range).Len() > 0 && old.Kind != Gap {
			return nil, fmt.Errorf("%w: offsets [%d, %d) overlap the entry [%d, %d)",
				ErrStale, e.First, e.End, old.First, old.End)
		}
		if head := old; head.First < e.First {
			head.End = min(head.End, e.First)
			before = append(before, head)
		}
		if tail := old; tail.End > e.End {
			tail.First = max(tail.First, e.End)
			after = append(after, tail)
		}
	}
	return coalesce(slices.Concat(before, []Entry{e}, after)), nil
}

// amend puts e in place of the entry with the same offsets.
func amend(entries []Entry, e Entry) []Entry {
	entries = slices.Clone(entries)
	entries[slices.IndexFunc(entries, func(old Entry) bool { return old.Range == e.Range })] = e
	return entries
}

// coalesce joins neighbouring gaps, and neighbouring empty ranges.
func coalesce(entries []Entry) []Entry {
	var out []Entry
	for _, e := range entries {
		if n := len(out); n > 0 && e.Kind != Data && e.Kind == out[n-1].Kind && len(e.Abandoned) == 0 &&
			e.Deletions == out[n-1].Deletions {
			out[n-1].End, out[n-1].Unstable = e.End, e.Unstable
			continue
		}
		out = append(out, e)
	}
	return out
}

// splitAtOffset divides entries at offset. Objects cannot be divided, so a data
// entry that offset falls inside is cut whole.
func splitAtOffset(entries []Entry, offset int64) (kept, removed []Entry) {
	for _, e := range entries {
		switch {
		case e.End <= offset:
			kept = append(kept, e)
		case e.First < offset && e.Kind != Data:
			if e.Unstable > 0 {
				e.Unstable -= e.End - offset
			}
			e.End = offset
			kept = append(kept, e)
		default:
			removed = append(removed, e)
		}
	}
	return kept, removed
}

// expire divides entries at floor. A data entry that floor falls inside is
// kept whole, and the floor hides its start.
func expire(entries []Entry, floor int64) (expired, kept []Entry) {
	for _, e := range entries {
		if e.End <= floor {
			expired = append(expired, e)
			continue
		}
		if e.Kind != Data {
			e.First = max(e.First, floor)
		}
		kept = append(kept, e)
	}
	return expired, kept
}
