package relay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func (r *fixture) fetchCommitted(offset int64) kmsg.FetchResponseTopicPartition {
	req := r.fetchOf(offset)
	req.IsolationLevel, req.Topics[0].Partitions[0].PartitionMaxBytes = readCommitted, 1<<20
	return r.fetchAll(req)[0]
}

func TestADeposedLeaderDecidesNoTransaction(t *testing.T) {
	// The transaction has offsets 40 to 59, and the deposed leader ended it at 60.
	data, commit := st.Txn(7, 40, 60), st.Marker(7, 60, st.Commit)
	for name, c := range map[string]struct {
		entries  []st.Batches
		epochEnd int64
	}{
		"inside an entry":       {[]st.Batches{{data, commit}}, 60},
		"between entries":       {[]st.Batches{{data}, {commit}}, 60},
		"in a later entry":      {[]st.Batches{{data}, {st.Records(60, 65), st.Marker(7, 65, st.Abort)}}, 65},
		"past a plain entry":    {[]st.Batches{{data}, st.Run(60, 70, 5), {st.Marker(7, 70, st.Commit)}}, 65},
		"in an epoch of itself": {[]st.Batches{{data}, {commit.InEpoch(1)}}, 80},
	} {
		t.Run(name, func(t *testing.T) {
			inModes(t, func(t *testing.T, r *fixture) {
				r.add(0, 0, st.Records(0, 40))
				for _, entry := range c.entries {
					r.add(0, entry[0].First, entry)
				}
				r.broker.epoch, r.broker.epochEnd = 2, c.epochEnd
				require.Equal(t, st.Records(0, 40).Bytes(), r.fetchCommitted(0).RecordBatches)
				requireEmpty(t, r.fetchCommitted(40))
				require.Equal(t, data.Bytes(), r.fetch(40).RecordBatches)
				if r.options.Mode != ArchiveOnly {
					require.ErrorIs(t, r.reported(), ErrWaiting)
					require.Equal(t, live(55), r.fetchCommitted(55).RecordBatches)
				}
			}, KafkaPreferred, ArchivePreferred, ArchiveOnly)
		})
	}
}

func TestACommittedFetchEndsAtATransactionThatSpansADivergence(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		decided := st.Batches{st.Txn(6, 0, 9), st.Marker(6, 9, st.Commit)}
		r.add(0, 0, decided, st.Txn(7, 10, 60))
		r.add(0, 60, st.Marker(7, 60, st.Abort))
		r.broker.epoch, r.broker.epochEnd = 1, 60
		got := r.fetchCommitted(0)
		require.Equal(t, decided.Bytes(), got.RecordBatches)
		require.Empty(t, got.AbortedTransactions)
	})
}

func TestAnArchiveThatIsMarkedRewoundIsNotServed(t *testing.T) {
	bubble(t, ArchivePreferred, func(t *testing.T, r *fixture) {
		r.addRange(0, 90) // the cluster's epochs have caught up, so only the mark tells
		require.Equal(t, archived(60), r.fetch(60).RecordBatches)
		_, err := r.archive.Update(t.Context(), func(a *manifest.ArchiveRecord) error { a.Rewound = "epoch 0 after 3"; return nil })
		require.NoError(t, err)
		time.Sleep(10 * time.Second)

		require.Equal(t, live(60), r.fetch(60).RecordBatches)
		require.Equal(t, kerr.PolicyViolation.Code, r.fetch(0).ErrorCode)
		require.Equal(t, kerr.PolicyViolation.Code, r.list(earliest).ErrorCode)
		require.ErrorContains(t, r.reported(), "epoch 0 after 3")
		require.ErrorContains(t, r.relay.Check(t.Context(), ""), "--cluster")
	})
}

func (r *fixture) endOfEpoch(epoch, replica int32) int64 {
	req := &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: replica, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: "orders", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: r.broker.epoch, LeaderEpoch: epoch}},
	}}}
	answer := r.ask(req).(*kmsg.OffsetForLeaderEpochResponse).Topics[0].Partitions[0]
	require.Zero(r.t, answer.ErrorCode)
	return answer.EndOffset
}

func TestAConsumerLearnsOfATruncationBelowTheBrokersStart(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		r.broker.epoch, r.broker.epochEnd = 2, 50
		r.add(0, 0, st.Records(0, 20))
		require.EqualValues(t, 50, r.endOfEpoch(0, consumerReplicaID), "the archive's end is no truncation")

		r.add(0, 20, st.Records(20, 60).InEpoch(2))
		time.Sleep(time.Minute)
		require.EqualValues(t, 20, r.endOfEpoch(0, consumerReplicaID))
		require.EqualValues(t, 50, r.endOfEpoch(0, 3), "a follower gets the broker's answer")

		time.Sleep(time.Minute)
		r.down.Store(true)
		r.broker.epochEnd = 70
		require.EqualValues(t, 70, r.endOfEpoch(0, consumerReplicaID))
		require.NoError(t, r.reported(), "the broker knows that epoch, so the store is not asked")
		r.broker.epochEnd = 50
		require.EqualValues(t, 50, r.endOfEpoch(0, consumerReplicaID))
		require.ErrorIs(t, r.reported(), errOutage)
	}, KafkaPreferred, ArchivePreferred, ArchiveOnly)
}

func TestTheArchiveOnlyLowersAnEpochsEndThatTheBrokerHasGiven(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		r.broker.epoch, r.broker.epochEnd = 3, 50
		r.add(0, 0, st.Records(0, 20), st.Records(20, 55).InEpoch(1), st.Records(55, 60).InEpoch(3))
		require.EqualValues(t, 20, r.endOfEpoch(0, consumerReplicaID))
		require.EqualValues(t, 50, r.endOfEpoch(1, consumerReplicaID), "the archive has more of it than the leader")

		answered := []kmsg.OffsetForLeaderEpochResponseTopic{{
			Topic:      "orders",
			Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{ErrorCode: kerr.TopicAuthorizationFailed.Code}},
		}}
		asked := &kmsg.OffsetForLeaderEpochRequest{Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: "orders", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: 3}},
		}}}
		c := &conn{Relay: r.relay}
		require.Empty(t, c.findEpochLookups(asked, &kmsg.OffsetForLeaderEpochResponse{Topics: answered}))

		const unserved = "app-changelog"
		asked.Topics[0].Topic, answered[0].Topic, answered[0].Partitions[0].ErrorCode = unserved, unserved, 0
		require.Empty(t, c.findEpochLookups(asked, &kmsg.OffsetForLeaderEpochResponse{Topics: answered}))
	}, KafkaPreferred)
}
