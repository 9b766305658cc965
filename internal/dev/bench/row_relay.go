//go:build linux

package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const (
	floodPartitions = 4
	floodRecords    = 400_000
	floodMiB        = float64(floodRecords*valueBytes) / mib
	// floodPasses makes the fetching last about as long as the producing.
	floodPasses = 2
)

// throughput is in MiB of values a second.
type throughput struct{ produce, fetch float64 }

func (r *rig) relayRow(ctx context.Context) ([]line, error) {
	c, err := r.startKafka(ctx)
	if err != nil {
		return nil, err
	}
	relay, address, err := r.startRelay(ctx, c)
	if err != nil {
		return nil, err
	}
	direct := func() (throughput, error) { return r.flood(ctx, c, c.Brokers[0].Address) }
	relayed := func() (throughput, error) { return r.flood(relay.running, c, address) }
	if _, err := direct(); err != nil { // The JVM compiles meanwhile.
		return nil, err
	}
	turns := 3 * r.repeats // Each is short, and they differ by more than the relay costs.
	runs, err := interleave(turns, relayed, direct)
	if err != nil {
		return nil, err
	}
	if err := checkRelayed(relay, turns*floodPasses*floodRecords*valueBytes); err != nil {
		return nil, err
	}
	spent, err := relay.cpuSoFar()
	fetch := each(runs, func(t []throughput) float64 { return median(each(t, func(t throughput) float64 { return t.fetch })) })
	produce := each(runs, func(t []throughput) float64 { return median(each(t, func(t throughput) float64 { return t.produce })) })
	return []line{
		compare("live fetches through the relay", mibPerSecond, fetch[0], "direct", fetch[1]).atLeast(0.85),
		compare("produces", mibPerSecond, produce[0], "direct", produce[1]).atLeast(0.85),
		{what: "the relay's CPU", ours: cpuPerGiB.of(spent.Seconds() * 1024 / (floodMiB * (1 + floodPasses) * float64(turns)))},
	}, err
}

// startRelay serves the cluster with an archive that is empty, and returns the address for clients.
func (r *rig) startRelay(ctx context.Context, c *testenv.Cluster) (*process, string, error) {
	at := r.newPlace(r.minio)
	if _, err := r.run(ctx, r.dir, nil, r.binary, "backfill", "--log-dir", c.Brokers[0].LogDirs[0], "--store", at.url()); err != nil {
		return nil, "", err
	}
	relay, err := r.start(ctx, r.dir, nil, r.binary, "serve", "--brokers", c.Brokers[0].Address, "--store", at.url(),
		"--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	if err != nil {
		return nil, "", err
	}
	address, err := relay.announced("Kafka clients")
	return relay, address, err
}

// checkRelayed fails if the clients found a way round the relay.
func checkRelayed(relay *process, bytes int) error {
	address, err := relay.announced("/metrics")
	if err != nil {
		return err
	}
	samples, err := scrape(relay.running, "http://"+address+"/metrics")
	if got := samples["sediment_serve_relayed_bytes_total"]; err == nil && got < float64(bytes) {
		return fmt.Errorf("the relay counted %.0f bytes of the %d that were fetched", got, bytes)
	}
	return err
}

// flood fills a new topic as fast as it can, and reads it back.
func (r *rig) flood(ctx context.Context, c *testenv.Cluster, address string) (t throughput, _ error) {
	defer r.undoTo(len(r.undo))
	name, err := r.newTopic(ctx, c, floodPartitions, 1024)
	if err != nil {
		return t, err
	}
	began := time.Now()
	if err := r.produceAll(ctx, address, name); err != nil {
		return t, err
	}
	t.produce, began = floodMiB/time.Since(began).Seconds(), time.Now()
	for range floodPasses {
		if err := r.fetchAll(ctx, address, name); err != nil {
			return t, err
		}
	}
	t.fetch = floodPasses * floodMiB / time.Since(began).Seconds()
	return t, nil
}

func (r *rig) produceAll(ctx context.Context, address, topic string) error {
	client, err := r.newClient(address)
	if err != nil {
		return err
	}
	var failure atomic.Pointer[error]
	note := func(_ *kgo.Record, err error) {
		if err != nil {
			failure.Store(new(err))
		}
	}
	value := newValue()
	for i := range int32(floodRecords) {
		client.Produce(ctx, &kgo.Record{Topic: topic, Partition: i % floodPartitions, Value: value}, note)
	}
	if err := client.Flush(ctx); err != nil || failure.Load() == nil {
		return err
	}
	return *failure.Load()
}

func (r *rig) fetchAll(ctx context.Context, address, topic string) error {
	client, err := r.newClient(address, kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NewOffset().At(0)))
	if err != nil {
		return err
	}
	for records := 0; records < floodRecords; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("fetch after %d records: %w", records, err)
		}
		records += fetches.NumRecords()
	}
	return nil
}
