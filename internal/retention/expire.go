package retention

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/manifest"
)

// holdRecheck is how soon a partition that is on hold is looked at again.
const holdRecheck = 10 * time.Minute

// Outlook says what could make more of a partition expire, so that an idle one
// costs no request until then.
type Outlook struct {
	// At is a time by this machine's clock, or zero for none.
	At time.Time
	// LogStart is an offset that the topic's log start would have to pass.
	LogStart int64
	// Growth means that a new entry could.
	Growth bool
	// Waiting is what a shortened retention will remove once its grace ends.
	Waiting []Deletion
	// Start is where the archive starts now, or 0 if nothing of it ever expires.
	Start int64
}

func (o *Outlook) by(at, now time.Time) {
	if at.After(now) && (o.At.IsZero() || at.Before(o.At)) {
		o.At = at
	}
}

// expiry applies a topic's policies to one of its partitions.
type expiry struct {
	archived *manifest.Partition
	topic    manifest.Topic
	leader   *cluster.Position
	now      time.Time
}

// Expire removes what the catalog's policy no longer keeps of a partition.
// leader is where the partition stands in Kafka, or nil if that is unknown.
func (c *Collector) Expire(ctx context.Context, topic manifest.Topic, index int32, leader *cluster.Position) (Outlook, error) {
	x := expiry{c.Archive.Partition(topic.Partition(index)), topic, leader, c.localTime()}
	if !Expires(topic, topic.Policy) {
		return Outlook{LogStart: math.MaxInt64}, nil
	}
	m, err := load(ctx, x.archived)
	if err != nil || m == nil || m.Tombstone {
		return Outlook{LogStart: math.MaxInt64, Growth: true}, err
	}
	// The store's clock can only make less expire, so most calls end here.
	r, outlook, err := x.decide(ctx, m)
	if err == nil && !r.isEmpty(m) {
		like := Deletion{Reason: Expired}
		m, err = c.remove(ctx, x.archived, m, &like, func(m *manifest.Manifest) (r removal, err error) {
			if x.topic, x.now, err = c.checkDeletable(ctx, x.topic); err == nil {
				like.Why = "retention " + DescribeRetention(x.topic.Policy)
				r, _, err = x.decide(ctx, m)
			}
			return r, err
		})
		if errors.Is(err, ErrHeld) {
			return Outlook{At: c.localTime().Add(holdRecheck), LogStart: math.MaxInt64}, err
		}
		if err == nil {
			r, outlook, err = x.decide(ctx, m)
		}
	}
	if err != nil {
		return outlook, err
	}
	if !outlook.At.IsZero() {
		outlook.At = c.localTime().Add(outlook.At.Sub(x.now))
	}
	outlook.Start = m.Start()
	outlook.Waiting, err = x.waiting(ctx, m, r)
	return outlook, err
}

// Expires reports whether a policy ever removes entries of a topic. A compacted
// topic's oldest records may be its live ones, so it takes a rule for that
// topic; and so does a topic that may be compacted for all that is known. The log
// start of an offloaded topic does not say what the user wants to keep.
func Expires(topic manifest.Topic, p manifest.Policy) bool {
	switch p.Retention {
	case manifest.FollowTopic:
		return !topic.Offloaded && (p.ExpireCompacted || !compactOnly(topic))
	case manifest.ByAge:
		return p.ExpireCompacted || !compactOnly(topic) && topic.CleanupPolicy != ""
	}
	return false
}

// decide returns what every policy that binds would remove.
func (x expiry) decide(ctx context.Context, m *manifest.Manifest) (removal, Outlook, error) {
	outlook := Outlook{LogStart: math.MaxInt64}
	all := removal{m.End, m.Diverged}
	for _, policy := range x.topic.Policies(x.now) {
		r, err := x.under(ctx, m, policy, &outlook)
		if err != nil {
			return removal{}, outlook, err
		}
		all = all.and(r)
	}
	for _, earlier := range x.topic.Earlier {
		outlook.by(earlier.Until, x.now)
	}
	return all, outlook, nil
}

func (x expiry) under(ctx context.Context, m *manifest.Manifest, p manifest.Policy, outlook *Outlook) (removal, error) {
	if !Expires(x.topic, p) {
		return removal{}, nil
	}
	if p.Retention == manifest.FollowTopic {
		outlook.LogStart = m.Start()
		// A leader that is behind the archive's epoch speaks of another history.
		if x.leader == nil || x.leader.LeaderEpoch < max(m.LeaderEpoch, m.EndEpoch) {
			return removal{}, nil
		}
		floor := min(x.leader.LogStart, m.End)
		outlook.LogStart = max(m.Start(), floor)
		return removal{floor: floor}, nil
	}
	r, next, err := older(ctx, x.archived, m, x.now.Add(-p.MaxAge.Duration()), p.MaxBytes)
	outlook.Growth = outlook.Growth || p.MaxBytes > 0 || next.IsZero()
	if !next.IsZero() {
		outlook.by(next.Add(p.MaxAge.Duration()+time.Millisecond), x.now)
	}
	return r, err
}

// waiting returns what the current policy would remove now, beyond allowed, if
// no earlier one still bound.
func (x expiry) waiting(ctx context.Context, m *manifest.Manifest, allowed removal) ([]Deletion, error) {
	due := shortenedAt(x.topic, x.now)
	if due.IsZero() {
		return nil, nil
	}
	r, err := x.under(ctx, m, x.topic.Policy, &Outlook{})
	if err != nil || r.floor <= allowed.floor && len(r.diverged) == len(allowed.diverged) {
		return nil, err
	}
	return r.deletions(ctx, x.archived, m, Deletion{Reason: Expired, Why: "retention " + DescribeRetention(x.topic.Policy), Due: due})
}
