package archivebroker

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

var errStore = errors.New("the store is down")

func TestFetchReturnsTheBrokersBytesInEveryVersion(t *testing.T) {
	// Every codec, null keys and headers, as a real broker wrote them.
	first, err := os.ReadFile(filepath.Join(testenv.RecordedLogDir(t), "orders-0", "00000000000000000000.log"))
	require.NoError(t, err)
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Raw(first))
		c, req := r.connect(), fetchOf(0)
		for req.Version = 4; req.Version <= 12; req.Version++ {
			p := c.fetch(req)[0]
			require.Equal(t, first, p.RecordBatches)
			require.EqualValues(t, 150, p.HighWatermark)
		}
	})
}

func TestFetchReturnsOneBatchOverItsLimits(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, sized(0, 3<<20), sized(1, 10))
		req := fetchOf(0)
		req.MaxBytes, req.Topics[0].Partitions[0].PartitionMaxBytes = 0, 0
		require.Equal(t, sized(0, 3<<20).Bytes(), r.connect().fetch(req)[0].RecordBatches)
	})
}

func TestCommittedFetchStopsAtTheStableOffsetAndListsAborts(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Txn(7, 0, 5))
		r.add(0, 5, segmenttest.Marker(7, 5, segmenttest.Abort), segmenttest.Txn(8, 6, 9))
		c, req := r.connect(), fetchOf(0)
		req.IsolationLevel = readCommitted
		p := c.fetch(req)[0]
		require.Equal(t, []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 7}}, p.AbortedTransactions)
		require.Equal(t, []int64{0, 6, 9}, []int64{p.LogStartOffset, p.LastStableOffset, p.HighWatermark})

		req.Topics[0].Partitions[0].FetchOffset = 6
		require.Equal(t, []byte{}, c.fetch(req)[0].RecordBatches)
		require.NotEmpty(t, c.fetch(fetchOf(6))[0].RecordBatches)
	})
}

func TestFetchWaitsForTheArchiveToGrow(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Records(0, 10))
		c, req, began := r.connect(), fetchOf(10), time.Now()
		require.Empty(t, c.fetch(req)[0].RecordBatches)
		require.Equal(t, 500*time.Millisecond, time.Since(began))

		req.MaxWaitMillis = 50_000
		c.send(req)
		time.Sleep(5 * time.Second)
		r.add(0, 10, segmenttest.Records(10, 20))
		resp := c.receive(req.ResponseKind()).(*kmsg.FetchResponse)
		require.Equal(t, segmenttest.Records(10, 20).Bytes(), resp.Topics[0].Partitions[0].RecordBatches)
		require.Less(t, time.Since(began), 7*time.Second)
	})
}

func TestFetchWaitsForMinBytesOnlyAtTheEnd(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Records(0, 10))
		r.add(0, 10, segmenttest.Records(10, 20))
		c := r.connect()
		for offset, wait := range map[int64]time.Duration{0: 0, 10: 500 * time.Millisecond} {
			req, began := fetchOf(offset), time.Now()
			req.MinBytes = 1 << 20
			require.NotEmpty(t, c.fetch(req)[0].RecordBatches)
			require.Equal(t, wait, time.Since(began))
		}
	})
}

func TestFetchErrors(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 10, segmenttest.Records(10, 20))
		damaged := r.add(0, 30, segmenttest.Records(30, 40))
		r.store.Write(damaged, segmenttest.Flip(segmenttest.Records(30, 40)))
		r.slow(r.add(0, 40, segmenttest.Records(40, 50)), 0, errStore)
		c := r.connect()
		expect := func(req *kmsg.FetchRequest, want *kerr.Error, wait time.Duration) {
			t.Helper()
			began := time.Now()
			p := c.fetch(req)[len(req.Topics[0].Partitions)-1]
			require.Equal(t, want, kerr.TypedErrorForCode(p.ErrorCode))
			require.Empty(t, p.RecordBatches)
			require.Equal(t, wait, time.Since(began))
		}
		expect(fetchOf(9), kerr.OffsetOutOfRange, 0)
		expect(fetchOf(51), kerr.OffsetOutOfRange, 0)
		expect(fetchOf(50, 0), kerr.UnknownTopicOrPartition, 0)
		require.NoError(t, r.reported())

		expect(fetchOf(20), kerr.PolicyViolation, 500*time.Millisecond)
		expect(fetchOf(30), kerr.PolicyViolation, 500*time.Millisecond)
		expect(fetchOf(40), kerr.KafkaStorageError, 500*time.Millisecond)
		hasty := fetchOf(40)
		hasty.Version, hasty.MaxWaitMillis = 5, 0
		expect(hasty, kerr.NotLeaderForPartition, minWait)
		for _, cause := range []error{archive.ErrGap, archive.ErrDamaged, errStore} {
			require.ErrorIs(t, r.reported(), cause)
		}
	})
}

func TestIncrementalFetchIsToldThereIsNoSession(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		req := fetchOf(0)
		req.SessionID, req.SessionEpoch = 5, 1
		require.Equal(t, kerr.FetchSessionIDNotFound.Code, r.connect().ask(req).(*kmsg.FetchResponse).ErrorCode)
	})
}
