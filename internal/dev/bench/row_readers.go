//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	readerPartitions, readersEach, readerMiB = 25, 8, 16
	// longestWait is how long a reader may go without records. Kafka's clients give a request 30 seconds.
	longestWait = 5 * time.Second
)

// clients read from a server at an address, and return when they have all that they wanted.
type clients func(ctx context.Context, address string) error

// throughServe starts the brokerless server, and returns its cost while the clients read all of an archive.
func (r *harness) throughServe(ctx context.Context, a farArchive, read clients) (c cost, _ error) {
	stateDir, err := r.newDir("state")
	if err != nil {
		return c, err
	}
	p, err := r.start(ctx, r.dir, nil, r.binary, "serve", "--store", a.url(), "--state-dir", stateDir,
		"--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	if err != nil {
		return c, err
	}
	address, err := p.loggedAddress("Kafka clients")
	if err != nil {
		return c, err
	}
	began := time.Now()
	if err := read(p.running, address); err != nil {
		return c, err
	}
	c.wall, c.peak, c.bytes = time.Since(began), p.peakSoFar(), a.logBytes
	c.cpu, err = p.cpuSoFar()
	r.trace("serve: %.2f s, CPU %.2f s", c.wall.Seconds(), c.cpu.Seconds())
	return c, err
}

// readersRow has many clients each read a range of its own, and leave. What was read ahead for them is waste.
func (r *harness) readersRow(ctx context.Context) (report, error) {
	a, err := r.newFarArchive(ctx, segments(readerPartitions, 1, readersEach*readerMiB))
	if err != nil {
		return nil, err
	}
	const readers = readerPartitions * readersEach
	took, waited := make([]float64, readers), make([]float64, readers)
	perPartition := a.records / readerPartitions
	readAll := func(ctx context.Context, address string) error {
		reading, ctx := errgroup.WithContext(ctx)
		for i := range int64(readers) {
			first, end := i%readersEach*perPartition/readersEach, (i%readersEach+1)*perPartition/readersEach
			reading.Go(func() (err error) {
				began := time.Now()
				waited[i], err = fetchRange(ctx, address, int32(i/readersEach), first, end)
				took[i] = time.Since(began).Seconds()
				return err
			})
		}
		return reading.Wait()
	}
	run, err := r.counted(a, func() (cost, error) { return r.throughServe(ctx, a, readAll) })()
	runs, longest := []readCost{run}, slices.Max(waited)
	return report{
		downloadedLine(fmt.Sprintf("%d clients of `serve`, %d MiB each", readers, readerMiB), runs),
		figure("any client's longest wait for records", seconds, longest).
			withTarget(fmt.Sprintf("≤ %.0f s", longestWait.Seconds()), longest <= longestWait.Seconds()),
		compare("the slowest client's time", seconds, slices.Max(took), "the median", median(took)).line,
		figure("speed", mibPerSecond, run.speed()),
		readerPeakLine(serveCache, runs),
	}, err
}

// fetchRange returns the most seconds that it waited for records, the first included.
func fetchRange(ctx context.Context, address string, partition int32, next, end int64) (longest float64, _ error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(address),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(next)}}))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	for next < end {
		began := time.Now()
		fetches := client.PollFetches(ctx)
		longest = max(longest, time.Since(began).Seconds())
		if err := fetches.Err(); err != nil {
			return longest, err
		}
		for record := range fetches.RecordsAll() {
			if record.Offset != next {
				return longest, fmt.Errorf("partition %d gave offset %d, not %d", partition, record.Offset, next)
			}
			next++
		}
	}
	return longest, nil
}
