package access

import (
	"maps"
	"slices"
	"time"
)

const (
	// emptyGrace is how long a cluster must list nothing before its record does too.
	emptyGrace = 24 * time.Hour
	// deletionWindow is how soon after its ACLs a topic must go for them to count as deleted with it.
	deletionWindow = 10 * time.Minute
	// keepRemoved is how long a deleted topic's ACLs can be restored.
	keepRemoved = 30 * 24 * time.Hour
)

// accept reports whether a list of this length may replace the saved one.
// A list that is suddenly empty is more likely a mistake than the truth.
func (h *header) accept(saved, listed int, now time.Time) bool {
	if saved > 0 && listed == 0 {
		if h.EmptySince.IsZero() {
			h.EmptySince = now
		}
		if now.Sub(h.EmptySince) < emptyGrace {
			return false
		}
	}
	h.EmptySince = time.Time{}
	return true
}

func (r quotaRecord) merge(listed []quota, now time.Time) quotaRecord {
	if r.accept(len(r.Quotas), len(listed), now) {
		r.Quotas = listed
	}
	return r
}

func equalQuotas(a, b []quota) bool {
	return slices.EqualFunc(a, b, func(a, b quota) bool { return a.key() == b.key() && maps.Equal(a.Values, b.Values) })
}

// merge replaces the list, and remembers the topics' own ACLs that have left it.
func (r aclRecord) merge(listed []acl, now time.Time) aclRecord {
	if !r.accept(len(r.ACLs), len(listed), now) {
		return r
	}
	before, after := setOf(r.ACLs), setOf(listed)
	for _, removed := range r.Removed {
		before[removed.acl] = true
	}
	// A name that gets new ACLs has a new owner or purpose, to which the old ones do not belong.
	reused := map[string]bool{}
	for _, a := range listed {
		if a.namesTopic() && !before[a] {
			reused[a.Name] = true
		}
	}
	r.Removed = slices.DeleteFunc(slices.Clone(r.Removed), func(removed removedACL) bool {
		return after[removed.acl] || reused[removed.Name]
	})
	for _, a := range r.ACLs {
		if a.namesTopic() && !after[a] && !reused[a.Name] {
			r.Removed = append(r.Removed, removedACL{acl: a, At: now})
		}
	}
	r.ACLs = listed
	return r
}

// undecided returns the topics whose removed ACLs may yet turn out to have gone with them.
func (r aclRecord) undecided() (topics []string) {
	for _, removed := range r.Removed {
		if !removed.TopicDeleted {
			topics = append(topics, removed.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(topics)))
}

// settle keeps the removed ACLs of the topics that are gone, and forgets those that were revoked or are too old.
func (r aclRecord) settle(gone map[string]bool, hold bool, now time.Time) aclRecord {
	var kept []removedACL
	for _, removed := range r.Removed {
		age := now.Sub(removed.At)
		if !removed.TopicDeleted && age > deletionWindow || age > keepRemoved && !hold {
			continue
		}
		removed.TopicDeleted = removed.TopicDeleted || gone[removed.Name]
		kept = append(kept, removed)
	}
	r.Removed = kept
	return r
}
