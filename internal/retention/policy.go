package retention

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sediment-kafka/sediment/manifest"
)

// These functions read a topic's record. They are pure.

// adopted reports whether a topic's own policy no longer applies. A successor counts even with no
// seal: a restore that is cancelled can take that back just before another names the successor.
func adopted(topic manifest.Topic) bool { return topic.Sealed || hasSuccessor(topic) }

func hasSuccessor(topic manifest.Topic) bool { return topic.Successor != manifest.TopicRef{} }

func compactOnly(topic manifest.Topic) bool {
	return strings.Contains(topic.CleanupPolicy, "compact") && !strings.Contains(topic.CleanupPolicy, "delete")
}

// keepsLess reports whether p could remove an entry that earlier would keep.
func keepsLess(topic manifest.Topic, p, earlier manifest.Policy) bool {
	switch {
	case !Expires(topic, p):
		return false
	case !Expires(topic, earlier) || p.Retention != earlier.Retention:
		return true
	}
	return p.MaxAge < earlier.MaxAge || p.MaxBytes > 0 && (earlier.MaxBytes == 0 || p.MaxBytes < earlier.MaxBytes)
}

// shortenedAt returns when a shorter retention takes full effect, or zero if none waits.
func shortenedAt(topic manifest.Topic, now time.Time) (at time.Time) {
	for _, earlier := range topic.Earlier {
		if earlier.Until.After(now) && earlier.Until.After(at) && keepsLess(topic, topic.Policy, earlier.Policy) {
			at = earlier.Until
		}
	}
	return at
}

// StoppedByOffloading reports whether the retention 'topic' waits for an operator, because the topic was offloaded.
func StoppedByOffloading(topic manifest.Topic) bool {
	return topic.Offloaded && topic.Policy.Retention == manifest.FollowTopic && topic.State == manifest.Live &&
		!adopted(topic)
}

func awaitsPurge(topic manifest.Topic) bool {
	return topic.State == manifest.Deleted && topic.Policy.Purge && !adopted(topic)
}

// purgeAt returns when all the graces of a topic that awaits purge have ended.
func purgeAt(topic manifest.Topic) time.Time {
	at := topic.DeletedAt.Add(topic.Policy.Grace.Duration())
	for _, earlier := range topic.Earlier {
		allows := earlier.Until
		if byGrace := topic.DeletedAt.Add(earlier.Grace.Duration()); earlier.Purge && byGrace.Before(allows) {
			allows = byGrace
		}
		if allows.After(at) {
			at = allows
		}
	}
	return at
}

// Braked reports whether so many topics await purge that a mistake is likelier
// than an intent. topics must be the whole catalog.
func Braked(topics []manifest.Topic) bool {
	var awaiting, live int
	for _, topic := range topics {
		switch {
		case awaitsPurge(topic) && !topic.PurgeConfirmed:
			awaiting++
		case topic.State == manifest.Live && !adopted(topic):
			live++
		}
	}
	return awaiting > 3 && 4*awaiting > awaiting+live
}

// SetCleanupPolicy notes a topic's cleanup.policy. If that makes its retention
// apply, it keeps less, and so waits for the grace as a new policy would.
func SetCleanupPolicy(topic *manifest.Topic, cleanupPolicy string, now time.Time) {
	policy := topic.Policy
	expired := Expires(*topic, policy)
	if topic.CleanupPolicy = cleanupPolicy; !expired && Expires(*topic, policy) {
		topic.SetPolicy(manifest.Policy{Retention: manifest.Forever, Purge: policy.Purge, Grace: policy.Grace}, now)
		topic.SetPolicy(policy, now)
	}
}

// InheritPolicy gives a successor that has no policy yet its predecessor's, and what still binds with that.
// The successor's first own policy then waits if it keeps less, and only then.
func InheritPolicy(successor *manifest.Topic, predecessor manifest.Topic) {
	predecessor.Sealed, predecessor.Successor = false, manifest.TopicRef{}
	inherit := func(p manifest.Policy) manifest.Policy {
		if p.Retention == manifest.ByAge && !Expires(predecessor, p) {
			return manifest.Policy{Retention: manifest.Forever, Purge: p.Purge, Grace: p.Grace}
		}
		return p
	}
	successor.Policy = inherit(predecessor.Policy)
	for _, earlier := range predecessor.Earlier {
		earlier.Policy = inherit(earlier.Policy)
		successor.Earlier = append(successor.Earlier, earlier)
	}
}

// KeepingMore returns old, changed only where p keeps more. It is how a policy
// reaches a topic that no agent leads. Whoever tidies a deleted topic's rule out
// of the settings does not mean to lose its archive.
func KeepingMore(old, p manifest.Policy) manifest.Policy {
	old.Purge, old.Grace = old.Purge && p.Purge, max(old.Grace, p.Grace)
	switch {
	case p.Retention == manifest.Forever:
		old.Retention, old.MaxAge, old.MaxBytes = manifest.Forever, 0, 0
	case p.Retention == manifest.ByAge && old.Retention == manifest.ByAge:
		if old.MaxAge = max(old.MaxAge, p.MaxAge); p.MaxBytes == 0 || old.MaxBytes > 0 && p.MaxBytes > old.MaxBytes {
			old.MaxBytes = p.MaxBytes
		}
	}
	return old
}

// Pending is a deletion that a topic's record announces.
type Pending struct {
	Reason Reason
	// Due is when its grace ends.
	Due time.Time
	// NeedsConfirmation means that the brake on mass deletion holds it too.
	NeedsConfirmation bool
}

// PendingFor returns the deletions that wait for a topic.
func PendingFor(topic manifest.Topic, braked bool, now time.Time) (pending []Pending) {
	if at := shortenedAt(topic, now); !at.IsZero() && topic.State != manifest.Purged {
		pending = append(pending, Pending{Reason: Expired, Due: at})
	}
	if awaitsPurge(topic) {
		pending = append(pending, Pending{Purged, purgeAt(topic), braked && !topic.PurgeConfirmed})
	}
	return pending
}

// DescribeRetention spells a policy's retention as the settings do.
func DescribeRetention(p manifest.Policy) string {
	switch {
	case p.Retention == "":
		return "none"
	case p.Retention != manifest.ByAge:
		return string(p.Retention)
	case p.MaxBytes > 0:
		return DescribeDuration(p.MaxAge.Duration()) + " or " + humanize.IBytes(uint64(p.MaxBytes))
	}
	return DescribeDuration(p.MaxAge.Duration())
}

// DescribeDuration spells a duration in the largest unit that divides it.
// Minutes are left out, as a retention refuses them.
func DescribeDuration(d time.Duration) string {
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Second, "s"}} {
		if d%unit.length == 0 && (d > 0 || unit.length == time.Second) {
			return fmt.Sprintf("%d%s", d/unit.length, unit.name)
		}
	}
	return fmt.Sprintf("%dms", d.Milliseconds())
}
