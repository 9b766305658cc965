package archivebroker

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/coldread"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func TestColdReadOutlivesItsFetchAndHoldsUpNoOther(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		batch := segmenttest.Records(0, 10)
		r.slow(r.add(0, 0, batch), 3*time.Second, nil)
		r.add(1, 0, batch)
		c, began := r.connect(), time.Now()
		got := c.fetch(fetchOf(0, 0))
		require.Zero(t, time.Since(began))
		require.Equal(t, batch.Bytes(), got[1].RecordBatches)
		require.Zero(t, got[0].ErrorCode)
		require.EqualValues(t, -1, got[0].HighWatermark, "0 would tell the client that it has read everything")

		synctest.Wait()
		r.store.ResetCounts()
		for range 10 {
			if got = c.fetch(fetchOf(0, 10)); len(got[0].RecordBatches) > 0 {
				break
			}
		}
		require.Equal(t, batch.Bytes(), got[0].RecordBatches)
		require.Equal(t, 3*time.Second, time.Since(began))
		require.Zero(t, r.store.Count(memstoretest.GetRange), "the first read should have served")
	})
}

func TestFailureIsToldBesideABusyPartition(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.slow(r.add(0, 0, segmenttest.Records(0, 10)), time.Second, errStore)
		r.add(1, 0, segmenttest.Records(0, 10))
		c := r.connect()
		require.Zero(t, c.fetch(fetchOf(0, 0))[0].ErrorCode)
		time.Sleep(2 * time.Second) // it fails while no fetch waits
		require.Equal(t, kerr.KafkaStorageError.Code, c.fetch(fetchOf(0, 0))[0].ErrorCode)
	})
}

func TestStaleOutOfRangeIsNotServed(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Records(0, 10))
		r.slow("manifest.json", time.Second, nil)
		c := r.connect()
		require.Zero(t, c.fetch(fetchOf(15))[0].ErrorCode)
		time.Sleep(time.Minute)
		r.store.Before(nil)
		r.add(0, 10, segmenttest.Records(10, 20))
		require.NotEmpty(t, c.fetch(fetchOf(15))[0].RecordBatches)
	})
}

func TestManyColdPartitionsAllAdvanceWithinTheLimit(t *testing.T) {
	const partitions, limit = 3 * coldread.MaxReads, 25_000
	for name, cacheBytes := range map[string]int64{"ample cache": 0, "cache too small for all": 256 << 10} {
		t.Run(name, func(t *testing.T) {
			bubble(t, Options{}, func(t *testing.T, r *fixture) {
				r.start(Options{}, archive.ReaderOptions{CacheBytes: cacheBytes})
				for index := range int32(partitions) {
					var batches []segmenttest.Piece
					for offset := range int64(20) {
						batches = append(batches, sized(offset, 10_000))
					}
					r.add(index, 0, batches...)
				}
				r.slow(".log", 700*time.Millisecond, nil)
				c, req, served := r.connect(), fetchOf(make([]int64, partitions)...), make([]bool, partitions)
				req.MaxBytes = limit
				for range 15 * partitions {
					size := 0
					for index, p := range c.fetch(req) {
						require.Zero(t, p.ErrorCode)
						size += len(p.RecordBatches)
						if len(p.RecordBatches) > 0 {
							served[index] = true
							req.Topics[0].Partitions[index].FetchOffset++
						}
					}
					require.LessOrEqual(t, size, limit)
					time.Sleep(20 * time.Millisecond)
				}
				require.Equal(t, -1, slices.Index(served, false), "a partition starved")
			})
		})
	}
}

func TestPartitionNamedTwiceIsReadOnce(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Records(0, 10))
		c, req := r.connect(), fetchOf(0, 0)
		req.Topics[0].Partitions[1].Partition = 0
		c.fetch(req)
		synctest.Wait()
		got := c.fetch(req)
		require.NotEmpty(t, got[0].RecordBatches)
		require.Empty(t, got[1].RecordBatches)
	})
}

func TestSeekingAwayFreesColdReads(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.slow(r.add(0, 0, segmenttest.Records(0, 100)), time.Minute, errStore)
		c := r.connect()
		for offset := range int64(coldread.MaxReads + 1) {
			require.Zero(t, c.fetch(fetchOf(offset))[0].ErrorCode)
		}
		time.Sleep(2 * time.Minute)
		require.Equal(t, kerr.KafkaStorageError.Code, c.fetch(fetchOf(coldread.MaxReads))[0].ErrorCode)
	})
}

func TestOffsetBelowTheStartIsToldBesideABusyPartition(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 100, segmenttest.Records(100, 110))
		r.add(1, 0, segmenttest.Records(0, 10))
		r.slow("/0/manifest.json", time.Second, nil)
		c := r.connect()
		require.Zero(t, c.fetch(fetchOf(0, 0))[0].ErrorCode)
		time.Sleep(3 * time.Second) // it is answered while no fetch waits
		require.Equal(t, kerr.OffsetOutOfRange.Code, c.fetch(fetchOf(0, 0))[0].ErrorCode)
	})
}

func TestColdReadKeepsNoBlockAlive(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.slow(r.add(0, 0, segmenttest.Records(0, 10)), time.Second, nil)
		w, c := readKey{topicPartition: topicPartition{"orders", 0}}, &conn{Broker: r.Broker, session: r.reader.NewSession()}
		defer c.session.Close()
		cached := c.read(t.Context(), w, 1)
		held := cached.Clone()
		require.Equal(t, cached.Batches, held.Batches)
		require.NotSame(t, &cached.Batches[0], &held.Batches[0], "a part of a block holds all of it, after the cache has let go")
	})
}
