package repack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// maxPartBytes is the size from which an entry is large enough as it is.
	maxPartBytes = 16 << 20
	maxRunBytes  = 128 << 20
	maxSpan      = 24 * time.Hour
	// maxTxnBytes bounds the .txn objects of a run. A merge holds their transactions in memory, several times over.
	maxTxnBytes = 2 << 20
	// maxMerges bounds how often merging rewrites a byte.
	maxMerges = 3
	// retentionShare is how many merged entries a retention covers at least, so that expiry stays timely.
	retentionShare = 10
	kafkaRetention = 7 * 24 * time.Hour
)

// limits bounds the entries that merging makes in one partition.
type limits struct {
	// span is the most time from an entry's oldest record to the date from which its age counts.
	span  time.Duration
	bytes int64
	// parts counts empty ranges too.
	parts int
	// batches is 0 for any number.
	batches int64
	// minOpen is the fewest new entries that are worth merging while more may join them.
	minOpen int
	// joint is where a successor's own records start, or 0.
	joint int64
}

// limitsOf is pure. topic is the one whose policy applies.
func limitsOf(topic manifest.Topic, encoding entry.Encoding, onDemand bool, now time.Time) limits {
	l := limits{span: maxSpan, bytes: maxRunBytes, batches: entry.MaxBatches(encoding), parts: 256, minOpen: 32}
	if onDemand { // No upload waits for a command, and nobody may come back for the rest.
		l.parts, l.minOpen = 2048, 2
	}
	// These only put expiry off: until a restore has ended, or a broker has described the topic.
	topic.Sealed, topic.Successor, topic.CleanupPolicy = false, manifest.TopicRef{}, cmp.Or(topic.CleanupPolicy, "delete")
	for _, policy := range topic.Policies(now) {
		if !retention.Expires(topic, policy) {
			continue
		}
		age, bytes := policy.MaxAge.Duration(), policy.MaxBytes
		if policy.Retention == manifest.FollowTopic {
			ms := configOf(topic, "retention.ms", kafkaRetention.Milliseconds())
			age = time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
			bytes = configOf(topic, "retention.bytes", -1)
		}
		if age >= 0 {
			l.span = min(l.span, age/retentionShare)
		}
		if bytes > 0 {
			l.bytes = min(l.bytes, bytes/retentionShare)
		}
	}
	return l
}

func configOf(topic manifest.Topic, name string, fallback int64) int64 {
	if value, err := strconv.ParseInt(topic.Configs[name], 10, 64); err == nil {
		return value
	}
	return fallback
}

// readLimits follows a sealed topic's successors, since the last one's policy applies to them all.
func (g *Merger) readLimits(ctx context.Context, topic manifest.Topic, now time.Time) (limits, error) {
	var joint int64
	for i := 0; topic.Successor != (manifest.TopicRef{}) && i < manifest.MaxLinks; i++ {
		ref := topic.Successor
		a, err := manifest.Open(ctx, g.Rewriter.Archive.Store(), ref.Cluster)
		if isRemoved(err) {
			break
		}
		if err == nil {
			topic, err = a.Topic(ctx, ref.Topic, ref.TopicID)
		}
		if err != nil {
			return limits{}, fmt.Errorf("read the retention of its successor %s: %w", ref, err)
		}
		if i == 0 {
			joint = topic.Adopted(g.Rewriter.Partition.Index).Offset
		}
	}
	l := limitsOf(topic, g.Encoding, g.OnDemand, now)
	l.joint = joint
	return l, nil
}

func isRemoved(err error) bool {
	return errors.Is(err, manifest.ErrNoArchive) && !errors.Is(err, manifest.ErrNeedsRepair)
}
