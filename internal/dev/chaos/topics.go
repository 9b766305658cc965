package chaos

import (
	"context"
	"fmt"
	"strconv"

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
)

// clusterOptions give each partition two of the three brokers, so that replicas can move.
var clusterOptions = testenv.KafkaOptions{Brokers: 3, LogDirs: 2, Properties: map[string]string{
	"default.replication.factor": "2",
	"replica.fetch.backoff.ms":   "200",
	// An idle JVM costs less with these above what other tests have.
	"replica.high.watermark.checkpoint.interval.ms": "2000",
	"log.cleaner.backoff.ms":                        "2000",
}}

// topics are the names of one trial's.
type topics struct{ plain, transactional, compacted string }

func newTopics(prefix string) topics {
	return topics{prefix + "plain", prefix + "transactional", prefix + "compacted"}
}

func (t topics) names() []string { return []string{t.plain, t.transactional, t.compacted} }

func partitionsOf(topics ...string) (all []partition) {
	for _, topic := range topics {
		for index := range int32(partitionsPerTopic) {
			all = append(all, partition{topic, index})
		}
	}
	return all
}

func (t topics) partitions() []partition { return partitionsOf(t.names()...) }

func (t topics) create(ctx context.Context, kafka *testenv.Cluster) error {
	for _, name := range t.names() {
		configs := map[string]string{"segment.bytes": strconv.Itoa(segmentBytes), "retention.bytes": strconv.Itoa(retentionBytes)}
		if name == t.compacted {
			configs["cleanup.policy"], configs["min.cleanable.dirty.ratio"] = "compact", "0.1"
		}
		if err := kafka.CreateTopic(ctx, name, partitionsPerTopic, configs); err != nil {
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
