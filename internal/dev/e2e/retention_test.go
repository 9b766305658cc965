package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// produceOldThenNew dates the first records two hours back. It returns the start
// of the first segment that has a new one.
func (p *partition) produceOldThenNew() (firstNew int64) {
	const old = 250
	p.age = 2 * time.Hour
	p.produce(old)
	p.age = 0
	p.produce(300)
	for _, s := range p.segments() {
		if s.base <= old {
			firstNew = s.base
		}
	}
	require.Positive(p.t, firstNew)
	return firstNew
}

// startAfterSizeLimit returns where the newest segments below end start, if they are to make up size.
func (p *partition) startAfterSizeLimit(size int, end int64) int64 {
	for _, s := range slices.Backward(p.segments()) {
		if s.base >= end {
			continue
		}
		if size -= len(readFile(p.t, s.path)); size <= 0 {
			require.Positive(p.t, s.base)
			return s.base
		}
	}
	p.t.Fatalf("%s is too small", p)
	return 0
}

func TestRetentionFollowsTheTopic(t *testing.T) {
	onS3AndAzure(t, func(t *testing.T, r *rig) {
		r.rules = []string{"retention: topic"}
		byTime, bySize, byHand := r.newPartition("time", nil), r.newPartition("size", nil), r.newTopic("records", 2, nil)
		agent := r.startRetentionAgent()
		firstNew := byTime.produceOldThenNew()
		for _, p := range append(byHand, bySize) {
			p.produce(550)
		}
		for _, p := range append(byHand, byTime, bySize) {
			p.waitRange(0, p.rolled())
		}

		byTime.configure("retention.ms", "3600000")
		bySize.configure("retention.bytes", "250000")
		inASegment := byHand[0].segments()[2].base + 7
		byHand[0].deleteRecords(inASegment)

		byTime.waitRange(firstNew, byTime.rolled())
		bySize.waitRange(bySize.startAfterSizeLimit(250_000, bySize.end), bySize.rolled())
		byHand[0].waitRange(inASegment, byHand[0].rolled())
		byHand[1].waitRange(0, byHand[1].rolled())
		r.waitOnlyNamed()
		require.Contains(t, agent.waitDeleted(byHand[0]), `"why":"retention topic"`)
		require.Contains(t, agent.waitDeleted(byHand[0]), fmt.Sprintf(`"first":0,"end":%d,"entries":2`, inASegment))
		require.Positive(t, agent.metric(`deleted_bytes_total{reason="retention"}`))

		// The last segment is rolled and deleted in one step, so it is archived only to go.
		byTime.expire()
		byTime.waitRange(byTime.end, byTime.end)
		r.waitOnlyNamed()
		require.Zero(t, agent.metric("gaps_total"))
	})
}

func TestArchiveOutlivesTheTopicAndExpiresByAge(t *testing.T) {
	onS3AndAzure(t, func(t *testing.T, r *rig) {
		r.rules = []string{"retention: 30d"}
		p := r.newPartition("orders", nil)
		agent := r.startRetentionAgent()
		p.waitEnd(0)
		firstNew := p.produceOldThenNew()
		p.expire()
		p.waitEnd(p.end)
		agent.stop()
		require.Contains(t, r.gc().ok(t), "Nothing to delete.")
		p.waitRange(0, p.end)

		r.rules = []string{"retention: 1h"}
		agent = r.startRetentionAgent()
		agent.waitLog("a shorter retention will delete this when its grace ends")
		p.waitRange(0, p.end)

		r.gc("--confirm").ok(t)
		p.waitRange(firstNew, p.end)
		r.waitOnlyNamed()
	})
}

func TestIdlePartitionExpiresByAge(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	p, compacted := r.newPartition("orders", nil), r.newPartition("profiles", nil)
	// A compacted topic refuses records without keys, and its cleaner drops them.
	compacted.produce(250)
	compacted.configure("min.compaction.lag.ms", "86400000")
	compacted.configure("cleanup.policy", "compact")
	waitFor(t, "the broker says so", func() bool {
		described, err := r.kafka.Admin.DescribeTopicConfigs(t.Context(), compacted.topic)
		require.NoError(t, err)
		return slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == "cleanup.policy" && c.MaybeValue() == "compact" })
	})
	agent := r.startRetentionAgent("--retention", "3s")
	compacted.waitEnd(compacted.rolled())
	began := time.Now().Truncate(time.Millisecond)
	p.produce(350)

	agent.waitDeleted(p)
	require.GreaterOrEqual(t, time.Since(began), 3*time.Second, "it went early")
	p.waitRange(p.rolled(), p.rolled())
	agent.stop()
	r.gc().ok(t)
	compacted.waitRange(0, compacted.rolled()) // its oldest records may be live

	require.Zero(t, p.logStart(), "Kafka still has it all")
	p.waitCheckpointed()
	r.startBackfill().wait().ok(t)
	p.waitRange(p.rolled(), p.end)
	r.waitOnlyNamed()
}

func TestArchiveExpiresBySize(t *testing.T) {
	onS3AndAzure(t, func(_ *testing.T, r *rig) {
		r.rules = []string{"retention: 30d, retention_bytes: 350000"}
		p := r.newPartition("orders", nil)
		r.startRetentionAgent()
		p.produce(700)
		p.waitRange(p.startAfterSizeLimit(350_000, p.rolled()), p.rolled())

		p.produce(200)
		p.expire()
		p.waitRange(p.startAfterSizeLimit(350_000, p.end), p.end)
		r.waitOnlyNamed()
	})
}

func TestGCFollowsTheTopicOnlyWithBrokers(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	r.rules = []string{"retention: topic"}
	p := r.newPartition("orders", nil)
	r.archiveAndStop(p)
	p.deleteRecords(120)

	require.Contains(t, r.read("gc").ok(t), "Without --brokers")
	require.Contains(t, r.gc("--dry-run").ok(t), "offsets [0, 120), 1 entry")
	p.waitRange(0, p.rolled())

	r.gc().ok(t)
	p.waitRange(120, p.rolled())
	r.waitOnlyNamed()
}
