package relay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestWhatTheBrokerHasNeedsNoStore(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		r.touched.Store(0)
		require.Equal(t, live(60), r.fetch(60).RecordBatches)
		require.Equal(t, kerr.OffsetOutOfRange.Code, r.fetch(101).ErrorCode)
		require.EqualValues(t, 100, r.list(latest).Offset)
		require.Zero(t, r.touched.Load())
	})
}

func TestAnOutageResetsNobody(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		r.addRange(0, 70)
		r.down.Store(true)
		require.Equal(t, kerr.KafkaStorageError.Code, r.fetch(0).ErrorCode)
		require.Equal(t, kerr.KafkaStorageError.Code, r.list(earliest).ErrorCode)
		require.Equal(t, kerr.KafkaStorageError.Code, r.list(timeOf(60)).ErrorCode)
		require.ErrorIs(t, r.reported(), errOutage)
		require.Equal(t, live(60), r.fetch(60).RecordBatches)
		touched := r.touched.Load()
		require.Equal(t, live(61), r.fetch(61).RecordBatches)
		require.Equal(t, touched, r.touched.Load())

		r.down.Store(false)
		require.Equal(t, archived(0), r.fetch(0).RecordBatches)
	}, KafkaPreferred, ArchivePreferred)
}

func TestDamageIsReportedAfterTheWait(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		r.store.Write(r.addRange(0, 10), segmenttest.Flip(segmenttest.Records(0, 10)))
		began := time.Now()
		require.Equal(t, kerr.PolicyViolation.Code, r.fetch(0).ErrorCode)
		require.Equal(t, 500*time.Millisecond, time.Since(began))
		require.ErrorIs(t, r.reported(), archive.ErrDamaged)
	})
}

func TestAHoleIsAwaitedAndThenAGap(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		r.addRange(0, 20)
		requireEmpty(t, r.fetch(20))
		require.Equal(t, kerr.KafkaStorageError.Code, r.list(timeOf(30)).ErrorCode)
		require.ErrorIs(t, r.reported(), ErrWaiting)

		time.Sleep(4 * time.Minute)
		r.addRange(20, 30)
		require.Equal(t, archived(20), r.fetch(20).RecordBatches)
		requireEmpty(t, r.fetch(30))
		time.Sleep(4 * time.Minute)
		requireEmpty(t, r.fetch(30)) // the archive's growth began a new wait
		time.Sleep(time.Minute)
		require.Equal(t, kerr.PolicyViolation.Code, r.fetch(30).ErrorCode)
		require.Equal(t, kerr.PolicyViolation.Code, r.list(timeOf(40)).ErrorCode)
		require.ErrorIs(t, r.reported(), archive.ErrGap)
		require.EqualValues(t, 60, r.list(timeOf(60)).Offset)
	}, KafkaPreferred, ArchivePreferred)
}

func TestASkippedHoleLeadsToTheBroker(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		r.source.ReaderOptions.SkipGaps = true
		r.addRange(0, 20)
		requireEmpty(t, r.fetch(20))
		time.Sleep(5 * time.Minute)
		require.Equal(t, live(50), r.fetch(20).RecordBatches)
		require.EqualValues(t, 50, r.list(timeOf(30)).Offset)
		r.broker.start = 100
		time.Sleep(boundsMaxAge)
		require.Equal(t, segment.EmptyBatch(20, 100).Bytes, r.fetch(20).RecordBatches)
	}, KafkaPreferred, ArchivePreferred)
}

func TestATopicThatWasNeverArchivedIsTheBrokers(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		require.Equal(t, kerr.OffsetOutOfRange.Code, r.fetch(0).ErrorCode)
		require.EqualValues(t, 50, r.list(earliest).Offset)
		require.EqualValues(t, 50, r.list(timeOf(0)).Offset)
	}, KafkaPreferred, ArchivePreferred)
}

func TestAnOpenTransactionGoesToTheBrokerOrWaits(t *testing.T) {
	bubble(t, ArchivePreferred, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Txn(7, 0, 49), segmenttest.Marker(7, 49, segmenttest.Abort), segmenttest.Txn(8, 50, 60))
		committed := func(offset int64) kmsg.FetchResponseTopicPartition {
			req := r.fetchOf(offset)
			req.IsolationLevel = readCommitted
			return r.fetchAll(req)[0]
		}
		require.Equal(t, []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 7}}, committed(0).AbortedTransactions)
		require.Equal(t, live(50), committed(50).RecordBatches)
		r.broker.start = 60
		time.Sleep(boundsMaxAge)
		requireEmpty(t, committed(50))
		require.ErrorIs(t, r.reported(), ErrWaiting)
		require.Equal(t, segmenttest.Txn(8, 50, 60).Bytes(), r.fetch(50).RecordBatches)
	})
}

func TestNothingIsServedPastAnUncleanElection(t *testing.T) {
	bubble(t, ArchivePreferred, func(t *testing.T, r *fixture) {
		r.addRange(0, 90)
		r.broker.epoch, r.broker.epochEnd = 1, 60
		req := r.fetchOf(50)
		req.Topics[0].Partitions[0].PartitionMaxBytes = 1 << 20
		require.Equal(t, archived(50), r.fetchAll(req)[0].RecordBatches)
		require.Equal(t, live(60), r.fetch(60).RecordBatches)
		require.Len(t, r.broker.asked(kmsg.OffsetForLeaderEpoch), 1)

		r.broker.epoch, r.broker.epochEnd = 2, 50
		require.Equal(t, live(50), r.fetch(50).RecordBatches)
		r.broker.epoch, r.broker.epochEnd = 3, -1
		require.Equal(t, archived(80), r.fetch(80).RecordBatches)
	})
}

func TestLookupsSpanBothTiers(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		r.addRange(10, 70)
		for timestamp, want := range map[int64]int64{earliest: 10, latest: 100, -4: 50, 0: 10, timeOf(25): 25, timeOf(65): 65, timeOf(85): 85} {
			require.Equal(t, want, r.list(timestamp).Offset, "at %d", timestamp)
		}
	}, KafkaPreferred, ArchivePreferred, ArchiveOnly)
	for mode, want := range map[Mode]int64{KafkaPreferred: 50, ArchiveOnly: 60} {
		bubble(t, mode, func(t *testing.T, r *fixture) {
			r.addRange(60, 70)
			require.Equal(t, want, r.list(earliest).Offset)
		})
	}
}

func TestAnOpenTransactionHidesLaterTimes(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		r.addRange(0, 70)
		r.broker.stable = 60
		for offset, want := range map[int64]int64{25: 25, 65: -1} {
			req := listOf("orders", timeOf(offset))
			req.IsolationLevel = readCommitted
			require.Equal(t, want, r.ask(req).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset)
		}
	})
}

func TestARewoundClusterIsNotMixedWithItsOldArchive(t *testing.T) {
	bubble(t, ArchivePreferred, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Run(0, 90, 10).InEpoch(3))
		require.Equal(t, live(60), r.fetch(60).RecordBatches)
		require.Equal(t, kerr.KafkaStorageError.Code, r.fetch(0).ErrorCode)
		require.ErrorContains(t, r.reported(), "earlier state")
	})
}

func TestNothingIsServedOfAnEpochThatTheLeaderNeverHad(t *testing.T) {
	bubble(t, ArchivePreferred, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Run(0, 60, 10), segmenttest.Run(60, 90, 10).InEpoch(1))
		// The leader's own epoch 0 went on to 80.
		r.broker.epoch, r.broker.epochEnd = 2, 80
		req := r.fetchOf(50)
		req.Topics[0].Partitions[0].PartitionMaxBytes = 1 << 20
		require.Equal(t, archived(50), r.fetchAll(req)[0].RecordBatches)
		require.Equal(t, live(60), r.fetch(60).RecordBatches)
		require.Equal(t, live(75), r.fetch(75).RecordBatches)
	})
}

func TestAnEpochThatWasCompactedAwayIsStillHistory(t *testing.T) {
	bubble(t, ArchivePreferred, func(t *testing.T, r *fixture) {
		r.options.Read = func(string) *bool { return new(true) }
		r.add(0, 0, segmenttest.Run(0, 60, 10), segmenttest.Run(60, 70, 10).InEpoch(1))
		_, err := r.archive.UpdateTopic(t.Context(), r.broker.topic, r.broker.topicID, func(t *manifest.Topic) error { t.CleanupPolicy = "compact"; return nil })
		require.NoError(t, err)
		r.broker.epoch, r.broker.epochEnd = 2, 70
		require.Equal(t, segmenttest.Run(60, 70, 10).InEpoch(1).Bytes(), r.fetch(60).RecordBatches)
	})
}
