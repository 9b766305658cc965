package chaos

import "slices"

// erasure is an operator's own record of one "sediment erase".
type erasure struct {
	Topic string
	// Values are keys, or with ByID the values of the header that has a record's id.
	Values []string
	ByID   bool
	// Finished means that the command reported success.
	Finished bool
	// Before and After are listings around the command, so its bounds lie between the two.
	Before, After extents
}

func (e erasure) valueOf(r record) string {
	if e.ByID {
		return r.ID
	}
	return r.Key
}

func (e erasure) matches(r record) bool {
	return r.Topic == e.Topic && slices.Contains(e.Values, e.valueOf(r))
}

// fate is what the erasures mean for a record.
type fate int

const (
	mustStay fate = iota
	mayBeErased
	mustBeErased
)

// fates are by the records' ids.
type fates map[string]fate

// fatesOf takes the offsets that unclean elections have taken, in order.
func fatesOf(ledger []sent, erasures []erasure, truncations map[partition][][2]int64) fates {
	all := fates{}
	for _, e := range erasures {
		for _, s := range ledger {
			switch p := s.partition; {
			case s.Offset == unacknowledged || !e.matches(s.record):
			case e.Finished && e.Before[p].reaches(s, truncations[p]):
				all[s.ID] = mustBeErased
			case e.After[p].reaches(s, truncations[p]):
				all[s.ID] = max(all[s.ID], mayBeErased)
			}
		}
	}
	return all
}

// reaches reports whether the archive had come to a record. An unclean election gives some offsets two records.
func (e extent) reaches(s sent, truncations [][2]int64) bool {
	end, followed := e.End, len(e.Diverged)
	if s.Outcome == truncated && followed > 0 {
		end = max(end, e.Diverged[followed-1][1])
	}
	if s.Outcome != truncated && followed < len(truncations) {
		end = min(end, truncations[followed][0])
	}
	return s.Offset < end
}
