package archive

import (
	"context"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// bubble runs a test on synctest's clock, which moves only when all else waits.
func bubble(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t)) })
}

// slow delays the requests whose keys have a part.
func (f *fixture) slow(part string, delay time.Duration) {
	f.store.Before(func(ctx context.Context, _ memstoretest.Op, key string) error {
		if !strings.Contains(key, part) {
			return nil
		}
		select {
		case <-time.After(delay):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (f *fixture) fetchWithin(r *Reader, wait time.Duration, offset int64) (Fetched, error) {
	ctx, cancel := context.WithTimeout(f.t.Context(), wait)
	defer cancel()
	return r.Fetch(ctx, f.id, offset, 1<<20, true)
}

func TestColdReadOutlivesItsCallerAndHoldsUpNoOther(t *testing.T) {
	bubble(t, func(t *testing.T, cold *fixture) {
		warm := cold.addPartition(1)
		cold.add(0, bulky(0, 3, 5000))
		warm.add(0, st.Records(0, 3))
		r := cold.reader(ReaderOptions{})
		cold.slow(cold.partition.Key(""), time.Second)

		_, err := cold.fetchWithin(r, time.Millisecond, 0)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = warm.fetchWithin(r, time.Millisecond, 0)
		require.NoError(t, err)

		time.Sleep(4 * time.Second) // manifest, index and log, with nobody waiting
		cold.store.ResetCounts()
		got, err := cold.fetchWithin(r, 0, 0)
		require.NoError(t, err)
		require.EqualValues(t, 3, got.Next)
		require.Zero(t, cold.store.Count())
	})
}

func TestManyColdPartitionsAllAdvanceThroughASmallCache(t *testing.T) {
	bubble(t, func(t *testing.T, first *fixture) {
		var partitions []*fixture
		for i := range int32(100) {
			partitions = append(partitions, first.addPartition(i))
			partitions[i].add(0, bulky(0, 20, 5000))
		}
		r := first.reader(ReaderOptions{CacheBytes: smallBlocks / 2})
		first.slow("", 300*time.Millisecond)
		var clients sync.WaitGroup
		for _, f := range partitions {
			clients.Go(func() {
				var offset int64
				for tries := 0; offset < 20 && tries < 1000; tries++ {
					if got, err := f.fetchWithin(r, 70*time.Millisecond, offset); err == nil {
						offset = got.Next
					}
				}
				assert.EqualValues(t, 20, offset)
			})
		}
		clients.Wait()
		r.Close()
		held, loads, _ := r.cache.Usage()
		require.LessOrEqual(t, held, int64(smallBlocks/2))
		require.Zero(t, loads)
	})
}

func TestReadersOfTheSameBytesShareOneRequest(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.add(0, bulky(0, 10, 5000))
		r := f.reader(ReaderOptions{})
		f.slow("", time.Second)
		var clients sync.WaitGroup
		for offset := range int64(10) {
			clients.Go(func() {
				_, err := r.Fetch(t.Context(), f.id, offset, 1<<20, true)
				assert.NoError(t, err)
			})
		}
		clients.Wait()
		require.Equal(t, 3, f.store.Count(), "the manifest, the index and the log")
	})
}

// rangeCounter adds up the bytes that are asked for in ranges.
type rangeCounter struct {
	*memstoretest.Store
	bytes atomic.Int64
}

func (c *rangeCounter) GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	c.bytes.Add(length)
	return c.Store.GetRange(ctx, key, offset, length)
}

func TestReadAheadIsParallelAndReadsNothingTwice(t *testing.T) {
	for name, perEntry := range map[string]int64{"in one entry": 64, "across entries": 1} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, f *fixture) {
				var size int64
				for first := int64(0); first < 64; first += perEntry {
					e := f.add(first, bulky(first, first+perEntry, minBlockSize))
					size += e.Log.Size + e.Index.Size
				}
				counted := &rangeCounter{Store: f.store}
				var err error
				f.archive, err = manifest.Claim{Cluster: "prod"}.Open(t.Context(), counted)
				require.NoError(t, err)
				r := f.reader(ReaderOptions{CacheBytes: smallBlocks})
				f.slow("", time.Second)
				start := time.Now()
				require.Equal(t, between(0, 64), f.readAll(r, 0, true))
				require.Less(t, time.Since(start), 24*time.Second, "64 blocks in turn take 64 round trips")
				require.InDelta(t, size, counted.bytes.Load(), minBlockSize/2, "but for the headers that blocks share")
			})
		})
	}
}

func TestAFastClientIsReadAheadInFewLargeRequests(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		const blocks = 400
		e := f.add(0, bulky(0, blocks, minBlockSize))
		r := f.reader(ReaderOptions{CacheBytes: smallBlocks, Refresh: time.Hour})
		f.slow("", time.Second)
		start := time.Now()
		var got []byte
		for offset := int64(0); offset < blocks; {
			answer, err := r.Fetch(t.Context(), f.id, offset, 1<<20, true)
			require.NoError(t, err)
			got, offset = append(got, answer.Batches...), answer.Next
			synctest.Wait()
		}
		require.Equal(t, e.Log, manifest.Describe(got))
		require.Less(t, f.store.Count(memstoretest.GetRange), blocks/4)
		require.Less(t, time.Since(start), blocks/16*time.Second)
	})
}

// readTwice asks for each answer a second time, as a client does whose response had no room for it.
func readTwice(t *testing.T, f *fixture, r *Reader, end int64) {
	t.Helper()
	for offset := int64(0); offset < end; {
		var answer Fetched
		for range 2 {
			var err error
			answer, err = r.Fetch(t.Context(), f.id, offset, 1<<20, true)
			require.NoError(t, err)
			synctest.Wait()
		}
		offset = answer.Next
	}
}

func TestReadOnceFreesBlocksAndCostsNoRequest(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		const records = 200
		// With two records a batch, a fetch at a block's start also looks into the block before.
		run := st.Run(0, records, 2)
		for i := range run {
			run[i].Value = make([]byte, minBlockSize/4)
		}
		f.add(0, run)
		read := func(once bool) (requests int, held int64) {
			r := f.reader(ReaderOptions{CacheBytes: smallBlocks, Refresh: time.Hour, ReadOnce: once})
			f.store.ResetCounts()
			readTwice(t, f, r, records)
			held, _, _ = r.cache.Usage()
			return f.store.Count(memstoretest.GetRange), held
		}
		usualRequests, usuallyHeld := read(false)
		requests, held := read(true)
		require.Equal(t, usualRequests, requests)
		require.Less(t, held, usuallyHeld/4)
	})
}

func TestReadOnceStillPushesOutWhatNobodyCameFor(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		const blocks = 200
		f.add(0, bulky(0, blocks, minBlockSize))
		r, left := f.reader(ReaderOptions{CacheBytes: smallBlocks, Refresh: time.Hour, ReadOnce: true}), cache.Key{Name: "left"}
		const size = smallBlocks/2 - 4*minBlockSize
		require.True(t, cache.Prefetch(r.cache, left, size, func(context.Context) ([]byte, int64, error) { return nil, size, nil }))
		readTwice(t, f, r, blocks)
		require.False(t, r.cache.Has(left))
	})
}

func TestAShortObjectIsReadUpToItsEndThoughASpanFails(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		e := f.add(0, bulky(0, 100, minBlockSize))
		key := f.key(e, layout.LogSuffix)
		f.store.Write(key, f.store.Read(key)[:e.Log.Size-1])
		r := f.reader(ReaderOptions{CacheBytes: smallBlocks})
		f.slow("", time.Second)
		offsets, err := f.read(r, 0, 1<<20, true)
		require.ErrorIs(t, err, ErrDamaged)
		require.Equal(t, between(0, 99), offsets)
	})
}

func TestReadAheadDoesNotPushItselfOutOfTheCache(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.add(0, bulky(0, 20, smallBlocks/5))
		r := f.reader(ReaderOptions{CacheBytes: smallBlocks, Refresh: time.Hour})
		for offset := range int64(20) {
			_, err := r.Fetch(t.Context(), f.id, offset, 0, true)
			require.NoError(t, err)
			synctest.Wait() // a slow client
		}
		require.Less(t, f.store.Count(memstoretest.GetRange), 30, "20 blocks and an index")
	})
}

func TestClientThatKeepsSeekingQueuesBoundedWork(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		const blocks = 2 * cache.MaxLoads
		f.add(0, bulky(0, blocks, minBlockSize))
		r := f.reader(ReaderOptions{CacheBytes: smallBlocks, Refresh: time.Hour})
		f.slow(layout.LogSuffix, time.Second)
		for offset := range int64(blocks) {
			_, err := f.fetchWithin(r, time.Microsecond, offset)
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		synctest.Wait()
		_, loads, jobs := r.cache.Usage()
		require.Equal(t, []int{cache.MaxLoads, cache.MaxLoads}, []int{loads, jobs})
		_, err := r.Fetch(t.Context(), f.id, blocks-1, 0, true)
		require.NoError(t, err, "a caller that waits gets its turn")
	})
}

func TestReadRateIsKept(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		e := f.add(0, bulky(0, 100, 10_000))
		r, start := f.reader(ReaderOptions{CacheBytes: smallBlocks, ReadRate: e.Log.Size / 100}), time.Now()
		require.Equal(t, between(0, 100), f.readAll(r, 0, true))
		require.InDelta(t, 100, time.Since(start).Seconds(), 2)
	})
}

func TestCloseEndsReads(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		r := f.reader(ReaderOptions{})
		f.slow("", time.Hour)
		time.AfterFunc(time.Second, r.Close)
		_, err := r.Bounds(t.Context(), f.id)
		require.ErrorIs(t, err, context.Canceled)
		_, err = r.Bounds(t.Context(), f.id)
		require.ErrorIs(t, err, cache.ErrClosed)
	})
}
