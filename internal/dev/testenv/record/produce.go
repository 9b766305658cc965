package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// segmentBytes leaves room for three index entries at Kafka's 4 KiB spacing.
const segmentBytes = 16 << 10

func createTopic(ctx context.Context, c *testenv.Cluster, name string, partitions int32) error {
	return c.CreateTopic(ctx, name, partitions, map[string]string{
		"segment.bytes": strconv.Itoa(segmentBytes),
		// The records are dated in the past, which must neither roll nor expire segments.
		"segment.ms":   "3153600000000",
		"retention.ms": "-1",
	})
}

func newProducer(c *testenv.Cluster, options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(c.ClientOptions(append(options, kgo.ManualFlushing())...)...)
}

// newRecord makes a topic's nth record, the same on every run.
func newRecord(topic string, partition int32, n int) *kgo.Record {
	return &kgo.Record{
		Topic:     topic,
		Partition: partition,
		Timestamp: time.Date(2026, 1, 1, 0, 0, n, 0, time.UTC),
		Key:       fmt.Appendf(nil, "%s-%d", topic, n),
		Value: fmt.Appendf(nil, `{"n":%d,"partition":%d,"currency":"EUR","token":"%x"}`,
			n, partition, sha256.Sum256(fmt.Append(nil, topic, partition, n))),
	}
}

// sendBatch writes the records as one batch.
func sendBatch(ctx context.Context, client *kgo.Client, records []*kgo.Record) error {
	result := kgo.AbortingFirstErrPromise(client)
	for _, r := range records {
		client.Produce(ctx, r, result.Promise())
	}
	if err := client.Flush(ctx); err != nil {
		return fmt.Errorf("flush %s: %w", records[0].Topic, err)
	}
	if err := result.Err(); err != nil {
		return fmt.Errorf("produce to %s: %w", records[0].Topic, err)
	}
	return nil
}

func waitFor(ctx context.Context, what string, done func() bool) error {
	for !done() {
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", what, ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}
