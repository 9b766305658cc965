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
				counted := &rangeCounter{Store: r.store}
				var err error
				r.archive, err = manifest.Open(t.Context(), counted, "")
				require.NoError(t, err)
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
