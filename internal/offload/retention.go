package offload

import (
	"errors"
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Retention is what stays on the brokers once it is archived. The zero Retention keeps everything.
type Retention struct {
	// Age, if above 0, is as Kafka's local.retention.ms.
	Age time.Duration
	// Bytes, if above 0, is as Kafka's local.retention.bytes.
	Bytes int64
	// Compacted applies the limits even if the topic's cleanup.policy is compact,delete.
	Compacted bool
}

// Why a topic is left on the brokers although it has a [Retention].
var (
	ErrCompactOnly = errors.New("its cleanup.policy is compact, and Kafka deletes no records from such a topic")
	ErrTiered      = errors.New("it uses Kafka's own tiered storage, from which offloading would delete too")
	ErrCompacted   = errors.New("it is compacted, so the relay leaves its reads to the brokers; " +
		"to offload it, set read: true in its rule")
	errNoTopicID = errors.New("it has no topic id, so the agent could not tell it from a new topic of the same name")
	errInternal  = errors.New("it is one of Kafka's internal topics")
)

// IsSet reports whether there is a limit.
func (r Retention) IsSet() bool { return r.Age > 0 || r.Bytes > 0 }

// CheckTopic returns why the limits do not apply to a topic, or nil. Configs that are unknown give no reason.
func (r Retention) CheckTopic(name, id string, configs cluster.Retention) error {
	switch {
	case id == layout.ZeroTopicID:
		return errNoTopicID
	case cluster.IsInternalTopic(name):
		return errInternal
	case configs.Err != nil:
	case !configs.Deletes:
		return ErrCompactOnly
	case configs.Tiered:
		return ErrTiered
	case configs.Compacts && !r.Compacted:
		return ErrCompacted
	}
	return nil
}

// CheckPolicy returns an error unless an archive with this policy keeps more than the brokers would.
func (r Retention) CheckPolicy(p manifest.Policy) error {
	notLonger := r.Age >= p.MaxAge.Duration() || p.MaxBytes > 0 && r.Bytes >= p.MaxBytes
	if p.Retention == manifest.FollowTopic || p.Retention == manifest.ByAge && notLonger {
		return fmt.Errorf("the catalog has the archive's retention as %s, which keeps no more than the local retention; "+
			"give all agents the same settings, and reload one that leads the topic", retention.DescribeRetention(p))
	}
	return nil
}

// Segment is one file of a partition's log.
type Segment struct {
	// Range has no end if the segment is the active one.
	manifest.Range
	Size int64
	// Newest returns the time from which the segment's age counts.
	Newest func() time.Time
}

// Due returns the oldest segments of a log, as far as Kafka's own retention would
// delete them under these limits. The last segment is the active one, which
// DeleteRecords never removes. next is when age makes another due, or zero.
func (r Retention) Due(log []Segment, now time.Time) (due []Segment, next time.Time) {
	left := sizeOf(log)
	for i, s := range log[:max(len(log)-1, 0)] {
		left -= s.Size
		if r.Bytes <= 0 || left < r.Bytes {
			if r.Age <= 0 {
				break
			}
			if expires := s.Newest().Add(r.Age); !now.After(expires) {
				return due, expires
			}
		}
		due = log[:i+1]
	}
	return due, time.Time{}
}

// Expired returns the oldest segments of a log, as far as an archive with this policy would not keep them.
func Expired(p manifest.Policy, log []Segment, now time.Time) []Segment {
	if p.Retention != manifest.ByAge {
		return nil
	}
	expired, _ := Retention{Age: p.MaxAge.Duration(), Bytes: p.MaxBytes}.Due(log, now)
	return expired
}

func sizeOf(segments []Segment) (bytes int64) {
	for _, s := range segments {
		bytes += s.Size
	}
	return bytes
}
