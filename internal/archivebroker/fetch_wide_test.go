package archivebroker

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// rangeCounter adds up the bytes of logs and indexes that are asked for.
type rangeCounter struct {
	store.Store
	bytes atomic.Int64
}

func (c *rangeCounter) GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	c.bytes.Add(length)
	return c.Store.GetRange(ctx, key, offset, length)
}

// countRanges counts for a broker that starts afterwards.
func (r *fixture) countRanges() *rangeCounter {
	counted := &rangeCounter{Store: r.store}
	var err error
	r.archive, err = manifest.Open(r.t.Context(), counted, "")
	require.NoError(r.t, err)
	return counted
}

func TestAWideTopicIsDownloadedOnceAndInLargeRequests(t *testing.T) {
	// The cache has room for a fortieth of the topic, and a fair share of it would be one batch for each partition.
	const partitions, batches, cacheBytes = 300, 40, 3 << 19
	var log segmenttest.Batches
	for i := range int64(batches) {
		log = append(log, segmenttest.Batch{First: 2 * i, End: 2*i + 2, Value: make([]byte, 2500)})
	}
	batchSize := len(log[0].Bytes())
	for name, client := range map[string]struct {
		// pause is for how many fetches it leaves out a partition that has had records.
		pause int
		delay time.Duration
	}{
		"a fast client":                      {},
		"a slow one":                         {delay: time.Second / 4},
		"one that pauses as Java's consumer": {pause: 3, delay: 10 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, Options{}, func(t *testing.T, r *fixture) {
				for index := range int32(partitions) {
					r.add(index, 0, log)
				}
				counted := r.countRanges()
				r.start(Options{}, archive.ReaderOptions{CacheBytes: cacheBytes})
				r.slow("", 30*time.Millisecond, nil)
				r.store.ResetCounts()

				c, all := r.connect(), fetchOf(make([]int64, partitions)...).Topics[0].Partitions
				delivered, pausedUntil := 0, make([]int, partitions)
				for round := 0; delivered < partitions*batches; round++ {
					require.Less(t, round, partitions*batches, "it has stopped")
					req := fetchOf()
					req.Topics[0].Partitions = slices.DeleteFunc(slices.Clone(all), func(p kmsg.FetchRequestTopicPartition) bool {
						return p.FetchOffset == 2*batches || round < pausedUntil[p.Partition]
					})
					for i := range req.Topics[0].Partitions {
						req.Topics[0].Partitions[i].PartitionMaxBytes = int32(5 * batchSize)
					}
					for _, p := range c.fetch(req) {
						require.Zero(t, p.ErrorCode)
						if n := len(p.RecordBatches) / batchSize; n > 0 {
							all[p.Partition].FetchOffset += int64(2 * n)
							delivered, pausedUntil[p.Partition] = delivered+n, round+1+client.pause
						}
					}
					time.Sleep(client.delay)
				}
				require.Less(t, float64(counted.bytes.Load()), 1.02*float64(delivered*batchSize))
				require.Less(t, r.store.Count(memstoretest.GetRange), partitions*batches/8, "indexes included")
			})
		})
	}
}

func TestAClientThatHangsUpMakesRoomAtOnce(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, sized(0, 50_000), sized(1, 50_000))
		r.start(Options{}, archive.ReaderOptions{CacheBytes: 100_000})
		first, second := r.connect(), r.connect()
		require.NotEmpty(t, first.fetch(fetchOf(0))[0].RecordBatches)
		require.Empty(t, second.fetch(fetchOf(1))[0].RecordBatches)
		require.NoError(t, first.Close())
		require.NotEmpty(t, second.fetch(fetchOf(1))[0].RecordBatches)
	})
}

// addWide gives each partition the same batches of one record, and returns the size of one.
func (r *fixture) addWide(partitions int32, batches int64) (batchSize int) {
	var log segmenttest.Batches
	for i := range batches {
		log = append(log, sized(i, 4200))
	}
	for index := range partitions {
		r.add(index, 0, log)
	}
	return len(log[0].Bytes())
}

func TestIdlePartitionsDoNotKeepABusyOneFromASlowStore(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		// The store can refresh only about half of the manifests before the first are too old again.
		const partitions, latency = 600, 2 * time.Second
		r.addWide(partitions, 1)
		r.start(Options{}, archive.ReaderOptions{})
		r.slow(layout.ManifestName, latency, nil)
		c, req := r.connect(), fetchOf(append(slices.Repeat([]int64{1}, partitions-1), 0)...)
		for began := time.Now(); len(c.fetch(req)[partitions-1].RecordBatches) == 0; {
			require.Less(t, time.Since(began), time.Minute)
		}
	})
}

func TestAClientThatSamplesEachPartitionLeavesOthersRoom(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		const partitions = 40
		r.addWide(partitions, 80)
		r.start(Options{}, archive.ReaderOptions{CacheBytes: 4 << 20})
		sampler, all := r.connect(), fetchOf(make([]int64, partitions)...).Topics[0].Partitions
		firstBatch := func(c *client, p kmsg.FetchRequestTopicPartition) []byte {
			req := fetchOf()
			p.PartitionMaxBytes = 1
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
			return c.fetch(req)[0].RecordBatches
		}
		for _, p := range all[1:] {
			require.NotEmpty(t, firstBatch(sampler, p), "partition %d", p.Partition)
		}
		require.NotEmpty(t, firstBatch(r.connect(), all[0]))
	})
}

func TestAVerySlowClientOfManyPartitionsDownloadsEachByteOnce(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		const partitions, batches = 60, 60
		batchSize := r.addWide(partitions, batches)
		counted := r.countRanges()
		r.start(Options{}, archive.ReaderOptions{CacheBytes: 8 << 20})
		c, req := r.connect(), fetchOf(make([]int64, partitions)...)
		req.MaxBytes = 64 << 10
		for delivered := 0; delivered < partitions*batches; time.Sleep(3 * time.Second) {
			for i, p := range c.fetch(req) {
				req.Topics[0].Partitions[i].FetchOffset += int64(len(p.RecordBatches) / batchSize)
				delivered += len(p.RecordBatches) / batchSize
			}
		}
		require.Less(t, float64(counted.bytes.Load()), 1.01*float64(partitions*batches*batchSize))
	})
}
