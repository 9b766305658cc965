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
	"github.com/sediment-kafka/sediment/store"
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

func (f *fixture) session(r *Reader) *Session {
	s := r.NewSession()
	f.t.Cleanup(s.Close)
	return s
}

func (f *fixture) fetchWithin(r *Session, wait time.Duration, offset int64) (Fetched, error) {
	ctx, cancel := context.WithTimeout(f.t.Context(), wait)
	defer cancel()
	return r.Fetch(ctx, f.id, offset, 1<<20, true)
}

func TestColdReadOutlivesItsCallerAndHoldsUpNoOther(t *testing.T) {
	bubble(t, func(t *testing.T, cold *fixture) {
		warm := cold.addPartition(1)
		cold.add(0, bulky(0, 3, 5000))
		warm.add(0, st.Records(0, 3))
		r := cold.session(cold.reader(ReaderOptions{}))
		cold.slow(cold.key(cold.entries[0], layout.LogSuffix), time.Second)

		_, err := cold.fetchWithin(r, time.Millisecond, 0)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = warm.fetchWithin(r, time.Millisecond, 0)
		require.NoError(t, err)

		time.Sleep(2 * time.Second) // with nobody waiting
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
		r := first.reader(ReaderOptions{CacheBytes: 4 * smallBlocks})
		first.slow("", 300*time.Millisecond)
		var clients sync.WaitGroup
		for _, f := range partitions {
			clients.Go(func() {
				var offset int64
				s := r.NewSession()
				defer s.Close()
				for tries := 0; offset < 20 && tries < 1000; tries++ {
					if got, err := f.fetchWithin(s, 70*time.Millisecond, offset); err == nil {
						offset = got.Next
					}
				}
				assert.EqualValues(t, 20, offset)
			})
		}
		clients.Wait()
		r.Close()
		usage := r.cache.Usage()
		require.LessOrEqual(t, usage.Bytes, int64(4*smallBlocks))
		require.Zero(t, usage.Pinned)
	})
}

func TestReadersOfTheSameBytesShareOneRequest(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.add(0, bulky(0, 10, 5000))
		r := f.reader(ReaderOptions{})
		f.slow("", time.Second)
		var clients sync.WaitGroup
		for offset := range int64(10) {
			time.Sleep(time.Millisecond)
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

// countRanges counts for the readers that are made from now on.
func (f *fixture) countRanges() *rangeCounter {
	counted := &rangeCounter{Store: f.store}
	f.reopen(counted)
	return counted
}

func (f *fixture) reopen(through store.Store) {
	var err error
	f.archive, err = manifest.Claim{Cluster: "prod"}.Open(f.t.Context(), through)
	require.NoError(f.t, err)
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
				counted := f.countRanges()
				r := f.reader(ReaderOptions{CacheBytes: 2 * smallBlocks})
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
		r := f.session(f.reader(ReaderOptions{CacheBytes: 16 * smallBlocks, Refresh: time.Hour}))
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
	s := f.session(r)
	for offset := int64(0); offset < end; {
		var answer Fetched
		for range 2 {
			var err error
			answer, err = s.Fetch(t.Context(), f.id, offset, 1<<20, true)
			require.NoError(t, err)
			synctest.Wait()
		}
		offset = answer.Next
	}
}

func TestReadOnceFreesBlocksAndCostsNoRequest(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		const records = 200
		// With two records a batch, the index alone would send a fetch at a block's start into the block before.
		run := st.Run(0, records, 2)
		for i := range run {
			run[i].Value = make([]byte, minBlockSize/4)
		}
		f.add(0, run)
		read := func(once bool) (requests int, held int64) {
			r := f.reader(ReaderOptions{CacheBytes: smallBlocks, Refresh: time.Hour, ReadOnce: once})
			f.store.ResetCounts()
			readTwice(t, f, r, records)
			return f.store.Count(memstoretest.GetRange), r.cache.Usage().Bytes
		}
		usualRequests, usuallyHeld := read(false)
		requests, held := read(true)
		require.Equal(t, usualRequests, requests)
		require.Less(t, held, usuallyHeld/4)
	})
}

func TestAShortObjectIsReadUpToItsEndThoughALargeBlockFails(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		e := f.add(0, bulky(0, 100, minBlockSize))
		key := f.key(e, layout.LogSuffix)
		f.store.Write(key, f.store.Read(key)[:e.Log.Size-1])
		r := f.reader(ReaderOptions{})
		f.slow("", time.Second)
		offsets, err := f.read(r, 0, 1<<20, true)
		require.ErrorIs(t, err, ErrDamaged)
		require.Equal(t, between(0, 99), offsets)
	})
}

func TestReadAheadDoesNotPushItselfOutOfTheCache(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.add(0, bulky(0, 20, smallBlocks/5))
		r := f.session(f.reader(ReaderOptions{CacheBytes: smallBlocks, Refresh: time.Hour}))
		for offset := range int64(20) {
			_, err := r.Fetch(t.Context(), f.id, offset, 0, true)
			require.NoError(t, err)
			synctest.Wait() // a slow client
		}
		require.Equal(t, 21, f.store.Count(memstoretest.GetRange), "20 blocks and an index")
	})
}

func TestClientThatKeepsSeekingQueuesBoundedWork(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		const blocks = 2 * cache.MaxLoads
		f.add(0, bulky(0, blocks, minBlockSize))
		r := f.reader(ReaderOptions{CacheBytes: smallBlocks, Refresh: time.Hour})
		s := f.session(r)
		f.slow(layout.LogSuffix, time.Second)
		for offset := range int64(blocks) {
			_, err := f.fetchWithin(s, time.Microsecond, offset)
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		synctest.Wait()
		require.Less(t, r.cache.Usage().Bytes, int64(4*minBlockSize), "each seek cancels the download before")
		_, err := s.Fetch(t.Context(), f.id, 0, 0, true)
		require.NoError(t, err)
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
