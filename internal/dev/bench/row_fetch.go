//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// fetchRow has --from-brokers and a plain consumer read one topic, which is in the page cache, from one broker.
//
// The consumer is franz-go with its defaults and no group. It checks and decodes each batch, and drops the
// records. The backfill has its defaults but no rate limit, and its time includes starting, and storing and
// committing everything. Each reads once before the runs that count, which take turns.
//
// The target is on the store in a directory, since MinIO would take the cores that the two are compared on.
// MinIO's figure stands beside it. A target of 0 is none: with tiny partitions, the store's requests take the time.
func fetchRow(partitions int32, mibEach int, target float64) func(*harness, context.Context) ([]report, error) {
	return withoutBaseline(func(r *harness, ctx context.Context) (report, error) {
		c, err := r.startKafka(ctx)
		if err != nil {
			return nil, err
		}
		source := fetchedTopic{broker: c.Brokers[0].Address, records: int(partitions) * (mibEach * mib / valueBytes)}
		if source.name, err = r.newTopic(ctx, c, partitions, 1024); err != nil {
			return nil, err
		}
		if err := r.fillTopic(ctx, c, source, partitions); err != nil {
			return nil, err
		}
		toDirectory := func() (cost, error) {
			defer r.cleanUpTo(len(r.cleanups))
			dir, err := r.newDir("archive")
			if err != nil {
				return cost{}, err
			}
			return r.backfillFromBrokers(ctx, source, dir)
		}
		toMinIO := func() (cost, error) {
			defer r.cleanUpTo(len(r.cleanups))
			return r.backfillFromBrokers(ctx, source, r.newDestination(r.minio).url())
		}
		consume := func() (cost, error) { return r.consumePlainly(ctx, source) }
		if _, err := interleave(1, toDirectory, consume); err != nil { // The JVM compiles meanwhile.
			return nil, err
		}
		runs, err := interleave(r.repeats, toDirectory, toMinIO, consume)
		if err != nil {
			return nil, err
		}
		speed := each(runs, medianSpeed)
		what := fmt.Sprintf("speed of `--from-brokers`, %d × %d MiB, into a directory", partitions, mibEach)
		first := compare(what, mibPerSecond, speed[0], "a consumer", speed[2])
		if target > 0 {
			first.line = first.atLeast(target)
		}
		return report{
			first.line,
			compare("speed into MinIO", mibPerSecond, speed[1], "a consumer", speed[2]).line,
			figure("CPU into MinIO", cpuPerGiB, medianCPU(runs[1])),
			peakLineWithin(fetchMemory, "peak resident", runs[1]...),
		}, nil
	})
}

// fetchMemory allows for the default max_memory twice, and for garbage.
const fetchMemory = 320 * mib

type fetchedTopic struct {
	broker, name string
	records      int
}

func (t fetchedTopic) bytes() int64 { return int64(t.records) * valueBytes }

func (r *harness) fillTopic(ctx context.Context, c *testenv.Cluster, t fetchedTopic, partitions int32) error {
	client, err := r.newClient(c.Brokers[0].Address)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	value := newValue(valueBytes)
	for i := range t.records {
		record := &kgo.Record{Topic: t.name, Partition: int32(i / (t.records / int(partitions))), Value: value}
		client.Produce(ctx, record, func(_ *kgo.Record, err error) {
			if err != nil {
				fail(err)
			}
		})
	}
	_ = client.Flush(ctx) // It fails only with ctx.
	return context.Cause(ctx)
}

// backfillFromBrokers checks that every record was committed.
func (r *harness) backfillFromBrokers(ctx context.Context, t fetchedTopic, store string) (cost, error) {
	var output strings.Builder
	c, err := r.run(ctx, r.dir, &output, r.binary, "backfill", "--from-brokers", "--brokers", t.broker,
		"--topic", t.name, "--store", store, "--upload-rate", "unlimited")
	c.bytes = t.bytes()
	want := fmt.Sprintf("Copied %d records", t.records)
	if err == nil && !strings.Contains(strings.ReplaceAll(output.String(), ",", ""), want) {
		err = fmt.Errorf("the backfill of %d records printed: %s", t.records, &output)
	}
	return c, err
}

func (r *harness) consumePlainly(ctx context.Context, t fetchedTopic) (cost, error) {
	defer r.cleanUpTo(len(r.cleanups))
	began := time.Now()
	client, err := r.newClient(t.broker, kgo.ConsumeTopics(t.name))
	for left := t.records; err == nil && left > 0; {
		fetches := client.PollFetches(ctx)
		left, err = left-fetches.NumRecords(), fetches.Err()
	}
	return cost{wall: time.Since(began), bytes: t.bytes()}, err
}
