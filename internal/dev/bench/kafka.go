//go:build linux

package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// startKafka starts one broker, until the row ends.
func (r *harness) startKafka(ctx context.Context) (*testenv.Cluster, error) {
	return r.startBrokers(ctx, 1)
}

func (r *harness) startBrokers(ctx context.Context, brokers int) (*testenv.Cluster, error) {
	dir, err := r.newDir("kafka")
	if err != nil {
		return nil, err
	}
	c, err := testenv.StartKafka(ctx, dir, testenv.KafkaOptions{Brokers: brokers, Properties: map[string]string{
		// Kafka's defaults, in place of the hasty periods that tests have.
		"log.retention.check.interval.ms":               "300000",
		"log.cleaner.backoff.ms":                        "15000",
		"log.flush.start.offset.checkpoint.interval.ms": "60000",
		"replica.high.watermark.checkpoint.interval.ms": "5000",
		"broker.session.timeout.ms":                     "60000",
	}})
	if err != nil {
		return nil, err
	}
	r.onCleanup(c.Close)
	return c, nil
}

// newTopic creates a topic with a new name, which is deleted when the scope ends.
func (r *harness) newTopic(ctx context.Context, c *testenv.Cluster, partitions int32, segmentMiB int) (string, error) {
	name := r.newName("topic")
	r.onCleanup(func() { _, _ = c.Admin.DeleteTopic(ctx, name) }) // It only frees the page cache sooner.
	return name, c.CreateTopic(ctx, name, partitions, map[string]string{"segment.bytes": fmt.Sprint(segmentMiB * mib)})
}

// newClient has franz-go's defaults, but does not compress or choose partitions.
func (r *harness) newClient(address string, more ...kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(append(more, kgo.SeedBrokers(address),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	if err == nil {
		r.onCleanup(client.Close)
	}
	return client, err
}

// steadyRate is in records a second, which makes 10 MB/s.
const steadyRate = 10_000

// produceSteadily sends to partition 0 for d, on schedule whether answers come
// or not. It returns the milliseconds that each record took to be acknowledged.
func produceSteadily(ctx context.Context, client *kgo.Client, topic string, d time.Duration) ([]float64, error) {
	value := newValue(valueBytes)
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: value}).FirstErr(); err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var answers sync.WaitGroup
	took := make([]float64, int(d.Seconds()*steadyRate))
	began := time.Now()
	for i := 0; i < len(took) && ctx.Err() == nil; i++ {
		if early := time.Duration(i)*time.Second/steadyRate - time.Since(began); early > 0 {
			time.Sleep(max(early, time.Millisecond))
		}
		sent := time.Now()
		answers.Add(1)
		client.Produce(ctx, &kgo.Record{Topic: topic, Value: value}, func(_ *kgo.Record, err error) {
			defer answers.Done()
			took[i] = time.Since(sent).Seconds() * 1000
			if err != nil {
				fail(err)
			}
		})
	}
	answers.Wait()
	return took, context.Cause(ctx)
}
