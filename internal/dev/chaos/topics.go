package chaos

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const (
	partitionsPerTopic = 2
	valueBytes         = 400
	segmentBytes       = 8 << 10
	// window is how many offsets the producers may be ahead of the archive.
	// Sediment needs local retention to outlast an agent's absence. Counting that
	// in offsets keeps the condition true however slow the machine is.
	window = 60
	// retentionBytes holds the window and the records in flight, each in a batch of its own.
	retentionBytes = (window + 12) * (valueBytes + 110)
	// largeValueBytes is more than a part, so that each such record takes a multipart upload.
	largeValueBytes = 9 << 20
	largeBatchBytes = largeValueBytes + 1<<10
	// archiveRetention applies to the expiring topic only.
	archiveRetention = 20 * time.Second
)

// clusterOptions give each partition two of the three brokers, so that replicas can move.
var clusterOptions = testenv.KafkaOptions{Brokers: 3, LogDirs: 2, Properties: map[string]string{
	"default.replication.factor": "2",
	"replica.fetch.backoff.ms":   "200",
	// An idle JVM costs less with these above what other tests have.
	"replica.high.watermark.checkpoint.interval.ms": "2000",
	"log.cleaner.backoff.ms":                        "2000",
}}

// topics are the names of one scenario's.
type topics struct{ prefix, plain, transactional, compacted, compactedTransactional, expiring, large string }

func newTopics(prefix string) topics {
	return topics{
		prefix: prefix, plain: prefix + "plain", transactional: prefix + "transactional", compacted: prefix + "compacted",
		compactedTransactional: prefix + "compacted-transactional", expiring: prefix + "expiring", large: prefix + "large",
	}
}

func (t topics) names() []string {
	return []string{t.plain, t.transactional, t.compacted, t.compactedTransactional, t.expiring, t.large}
}

func (t topics) isCompacted(name string) bool {
	return name == t.compacted || name == t.compactedTransactional
}

func (t topics) isTransactional(name string) bool {
	return name == t.transactional || name == t.compactedTransactional
}

func partitionsOf(topics ...string) (all []partition) {
	for _, topic := range topics {
		for index := range int32(partitionsPerTopic) {
			all = append(all, partition{topic, index})
		}
	}
	return all
}

func (t topics) partitions() []partition { return partitionsOf(t.names()...) }

// busyPartitions are those that get several records a second.
func (t topics) busyPartitions() []partition {
	return slices.DeleteFunc(t.partitions(), func(p partition) bool { return p.Topic == t.large })
}

// offloaded are those whose log starts the agents move, in that mode. The other one is only compacted.
func (t topics) offloaded() []string {
	return []string{t.plain, t.transactional, t.compacted, t.expiring, t.large}
}

// mostKept returns the bytes that offloading may leave on a replica of an idle partition. The
// leader keeps one segment beyond the limit. A follower rolls elsewhere, so it may keep another.
func (t topics) mostKept(name string) int64 {
	switch name {
	case t.large:
		return 2 * largeBatchBytes
	case t.transactional:
		return localRetentionBytes + 2*segmentBytes
	}
	return 2 * segmentBytes
}

func (t topics) configs(name string, m mode) map[string]string {
	configs := t.windowedConfigs(name)
	if m == offloading {
		configs["retention.ms"], configs["retention.bytes"] = "-1", "-1"
		if name == t.compacted {
			configs["cleanup.policy"] = "compact,delete"
		}
	}
	return configs
}

func (t topics) windowedConfigs(name string) map[string]string {
	if name == t.large {
		size := strconv.Itoa(largeBatchBytes)
		return map[string]string{"segment.bytes": size, "max.message.bytes": size}
	}
	configs := map[string]string{
		"segment.bytes": strconv.Itoa(segmentBytes), "retention.bytes": strconv.Itoa(retentionBytes),
	}
	if t.isCompacted(name) {
		configs["cleanup.policy"], configs["min.cleanable.dirty.ratio"] = "compact", "0.1"
	}
	return configs
}

func (t topics) create(ctx context.Context, kafka *testenv.Cluster, m mode) error {
	for _, name := range t.names() {
		if err := kafka.CreateTopic(ctx, name, partitionsPerTopic, t.configs(name, m)); err != nil {
			return err
		}
	}
	return nil
}

func (t topics) delete(ctx context.Context, kafka *testenv.Cluster) error {
	deleted, err := kafka.Admin.DeleteTopics(ctx, t.names()...)
	if err == nil {
		err = deleted.Error()
	}
	if err != nil {
		return fmt.Errorf("delete the topics: %w", err)
	}
	return nil
}
