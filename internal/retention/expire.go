package retention

import (
	"context"
	"errors"
	"math"
	"slices"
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
	// StoppedBelow, if above 0, is a joint. The retention 'topic' removes nothing until a trim reaches it.
	StoppedBelow int64
}

func (o *Outlook) by(at, now time.Time) {
	if at.After(now) && (o.At.IsZero() || at.Before(o.At)) {
		o.At = at
	}
}

// expiry applies a topic's policies to one of its partitions.
type expiry struct {
	topic  manifest.Topic
	leader *cluster.Position
	now    time.Time
}

// Expire removes what the catalog's policy no longer keeps of a partition.
// leader is where the partition stands in Kafka, or nil if that is unknown.
func (c *Collector) Expire(ctx context.Context, topic manifest.Topic, index int32, leader *cluster.Position) (Outlook, error) {
	archived, x := c.Archive.Partition(topic.Partition(index)), expiry{topic, leader, c.localTime()}
	if !Expires(topic, topic.Policy) {
		return Outlook{LogStart: math.MaxInt64}, nil
	}
	m, err := load(ctx, archived)
	if err != nil || m == nil || m.Tombstone || m.Sealed {
		return Outlook{LogStart: math.MaxInt64, Growth: true}, err
	}
	var outlook Outlook
	decide := func(m *manifest.Manifest) (h history, r removal, err error) {
		if h, err = c.historyToExpire(ctx, archived, m); err == nil {
			r, outlook, err = x.decide(ctx, h)
		}
		return h, r, err
	}
	// The store's clock can only make less expire, so most calls end here.
	h, r, err := decide(m)
	switch {
	case err != nil:
	case r.isEmpty(h):
		err = c.expirePredecessors(ctx, topic, h, removal{}, alreadyHidden())
	default:
		like := Deletion{Reason: Expired}
		m, err = c.remove(ctx, topic, archived, m, &like, func(m *manifest.Manifest) (_ history, _ removal, err error) {
			if x.topic, x.now, err = c.checkDeletable(ctx, x.topic); err != nil {
				return nil, removal{}, err
			}
			like.Why = "retention " + DescribeRetention(x.topic.Policy)
			return decide(m)
		})
		if err == nil {
			h, r, err = decide(m)
		}
	}
	if errors.Is(err, ErrHeld) {
		return Outlook{At: c.localTime().Add(holdRecheck), LogStart: math.MaxInt64}, err
	} else if err != nil {
		return outlook, err
	}
	if !outlook.At.IsZero() {
		outlook.At = c.localTime().Add(outlook.At.Sub(x.now))
	}
	outlook.Start = h.start()
	if x.topic.Policy.Retention == manifest.FollowTopic && h.showsAdopted() {
		outlook.StoppedBelow = m.Adopted.Offset
	}
	outlook.Waiting, err = x.waiting(ctx, h, r)
	return outlook, err
}

// Expires reports whether a policy ever removes entries of a topic. A compacted
// topic's oldest records may be its live ones, so it takes a rule for that
// topic; and so does a topic that may be compacted for all that is known. The log
// start of an offloaded topic does not say what the user wants to keep. A sealed
// topic goes by its successor's policy.
func Expires(topic manifest.Topic, p manifest.Policy) bool {
	if adopted(topic) {
		return false
	}
	switch p.Retention {
	case manifest.FollowTopic:
		return !topic.Offloaded && (p.ExpireCompacted || !compactOnly(topic))
	case manifest.ByAge:
		return p.ExpireCompacted || !compactOnly(topic) && topic.CleanupPolicy != ""
	}
	return false
}

// decide returns what every policy that binds would remove.
func (x expiry) decide(ctx context.Context, h history) (removal, Outlook, error) {
	outlook := Outlook{LogStart: math.MaxInt64}
	all := removal{h[0].Manifest.End, h.diverged()}
	for _, policy := range x.topic.Policies(x.now) {
		r, err := x.under(ctx, h, policy, &outlook)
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

func (x expiry) under(ctx context.Context, h history, p manifest.Policy, outlook *Outlook) (removal, error) {
	if !Expires(x.topic, p) {
		return removal{}, nil
	}
	if p.Retention == manifest.FollowTopic {
		m := h[0].Manifest
		outlook.LogStart = m.Start()
		// A leader that is behind the archive's epoch speaks of another history.
		if x.leader == nil || x.leader.LeaderEpoch < max(m.LeaderEpoch, m.EndEpoch) {
			return removal{}, nil
		}
		floor := min(x.leader.LogStart, m.End)
		outlook.LogStart = max(m.Start(), floor)
		if h.showsAdopted() { // The brokers never had that, and a log can have no hole.
			return removal{}, nil
		}
		return removal{floor: floor}, nil
	}
	r, next, err := older(ctx, h, x.now.Add(-p.MaxAge.Duration()), p.MaxBytes)
	outlook.Growth = outlook.Growth || p.MaxBytes > 0 || next.IsZero()
	if !next.IsZero() {
		outlook.by(next.Add(p.MaxAge.Duration()+time.Millisecond), x.now)
	}
	return r, err
}

// waiting returns what the current policy would remove now, beyond allowed, if
// no earlier one still bound.
func (x expiry) waiting(ctx context.Context, h history, allowed removal) ([]Deletion, error) {
	due := shortenedAt(x.topic, x.now)
	if due.IsZero() {
		return nil, nil
	}
	r, err := x.under(ctx, h, x.topic.Policy, &Outlook{})
	if err != nil || r.floor <= allowed.floor && len(r.diverged) == len(allowed.diverged) {
		return nil, err
	}
	like := Deletion{Reason: Expired, Why: "retention " + DescribeRetention(x.topic.Policy), Due: due}
	waiting := h.hidden(r.floor, h.notCloned(), like)
	for _, part := range slices.Backward(h[:h.notCloned()]) {
		share := r.and(removal{part.Shown.End, part.Diverged})
		deletions, err := share.deletions(ctx, part.Partition, part.Manifest, like)
		if err != nil {
			return nil, err
		}
		for _, d := range deletions {
			d.Partition, d.From = h[0].Partition.Partition, part.Link.TopicRef
			waiting = append(waiting, d)
		}
	}
	return waiting, nil
}
