//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const (
	relayPartitions = 4
	relayRecords    = 400_000
	relayMiB        = float64(relayRecords*valueBytes) / mib
	// fetchPasses makes the fetching last about as long as the producing.
	fetchPasses = 2
)

// throughput is in MiB of values a second.
type throughput struct {
	produce, fetch float64
	// relayCPU is what the relay, if there is one, has used since its start.
	relayCPU time.Duration
}

// relay is a running "sediment serve --brokers".
type relay struct {
	*process
	address string
	// fetched counts the bytes of values that clients have fetched from its address.
	fetched int
}

func (r *harness) relayRow(ctx context.Context) ([]report, error) {
	c, err := r.startKafka(ctx)
	if err != nil {
		return nil, err
	}
	relays, err := perBinary(r, func() (*relay, error) { return r.startRelay(ctx, c) })
	if err != nil {
		return nil, err
	}
	direct := func() (throughput, error) { return r.produceAndFetch(ctx, c, c.Brokers[0].Address) }
	relayed := func() (throughput, error) {
		via := relays[slices.Index(r.binaries, r.binary)]
		t, err := r.produceAndFetch(via.running, c, via.address)
		via.fetched += fetchPasses * relayRecords * valueBytes
		if err == nil {
			t.relayCPU, err = via.cpuSoFar()
		}
		if err == nil {
			err = via.checkRelayed()
		}
		return t, err
	}
	if _, err := direct(); err != nil { // The JVM compiles meanwhile.
		return nil, err
	}
	rounds := 3 * r.repeats // Each is short, and they differ by more than the relay costs.
	return compareTrials(r, rounds, []trial[throughput]{relayed}, []trial[throughput]{direct}, relayReport)
}

func relayReport(runs [][]throughput) report {
	medians := func(value func(throughput) float64) []float64 {
		return each(runs, func(t []throughput) float64 { return median(each(t, value)) })
	}
	fetch := medians(func(t throughput) float64 { return t.fetch })
	produce := medians(func(t throughput) float64 { return t.produce })
	rounds := len(runs[0])
	relayedGiB := relayMiB * (1 + fetchPasses) * float64(rounds) / 1024
	return report{
		compare("live fetches through the relay", mibPerSecond, fetch[0], "direct", fetch[1]).atLeast(0.85),
		compare("produces", mibPerSecond, produce[0], "direct", produce[1]).atLeast(0.85),
		figure("the relay's CPU", cpuPerGiB, runs[0][rounds-1].relayCPU.Seconds()/relayedGiB),
	}
}

// startRelay serves the cluster with an archive that is empty.
func (r *harness) startRelay(ctx context.Context, c *testenv.Cluster) (*relay, error) {
	at := r.newDestination(r.minio)
	_, err := r.run(ctx, r.dir, nil, r.binary, "backfill", "--log-dir", c.Brokers[0].LogDirs[0], "--store", at.url())
	if err != nil {
		return nil, err
	}
	p, err := r.start(ctx, r.dir, nil, r.binary, "serve", "--brokers", c.Brokers[0].Address, "--store", at.url(),
		"--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address, err := p.loggedAddress("Kafka clients")
	return &relay{process: p, address: address}, err
}

// checkRelayed fails if the clients found a way round the relay.
func (r *relay) checkRelayed() error {
	address, err := r.loggedAddress("/metrics")
	if err != nil {
		return err
	}
	samples, err := scrape(r.running, "http://"+address+"/metrics")
	if got := samples["sediment_serve_relayed_bytes_total"]; err == nil && got < float64(r.fetched) {
		return fmt.Errorf("the relay counted %.0f bytes of the %d that were fetched", got, r.fetched)
	}
	return err
}

// produceAndFetch fills a new topic as fast as it can, and reads it back.
func (r *harness) produceAndFetch(ctx context.Context, c *testenv.Cluster, address string) (t throughput, _ error) {
	defer r.cleanUpTo(len(r.cleanups))
	name, err := r.newTopic(ctx, c, relayPartitions, 1024)
	if err != nil {
		return t, err
	}
	began := time.Now()
	if err := r.produceAll(ctx, address, name); err != nil {
		return t, err
	}
	t.produce, began = relayMiB/time.Since(began).Seconds(), time.Now()
	for range fetchPasses {
		if err := r.fetchAll(ctx, address, name); err != nil {
			return t, err
		}
	}
	t.fetch = fetchPasses * relayMiB / time.Since(began).Seconds()
	return t, nil
}

func (r *harness) produceAll(ctx context.Context, address, topic string) error {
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
	value := newValue(valueBytes)
	for i := range int32(relayRecords) {
		client.Produce(ctx, &kgo.Record{Topic: topic, Partition: i % relayPartitions, Value: value}, note)
	}
	if err := client.Flush(ctx); err != nil || failure.Load() == nil {
		return err
	}
	return *failure.Load()
}

func (r *harness) fetchAll(ctx context.Context, address, topic string) error {
	client, err := r.newClient(address, kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NewOffset().At(0)))
	if err != nil {
		return err
	}
	for records := 0; records < relayRecords; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("fetch after %d records: %w", records, err)
		}
		records += fetches.NumRecords()
	}
	return nil
}
