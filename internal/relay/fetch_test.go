package relay

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestEachModeTakesItsTier(t *testing.T) {
	var refused []byte
	// The archive has [10, 70), and the broker [50, 100).
	offsets := []int64{0, 20, 60, 80, 101}
	for mode, want := range map[Mode][][]byte{
		KafkaPreferred:   {refused, archived(20), live(60), live(80), refused},
		ArchivePreferred: {refused, archived(20), archived(60), live(80), refused},
		ArchiveOnly:      {refused, archived(20), archived(60), {}, {}},
		KafkaOnly:        {refused, refused, live(60), live(80), refused},
	} {
		inModes(t, func(t *testing.T, r *fixture) {
			r.addRange(10, 70)
			for _, version := range []int16{4, 12, 18} {
				for i, offset := range offsets {
					req := r.fetchOf(offset)
					req.Version = version
					p := r.fetchAll(req)[0]
					require.Equal(t, want[i], p.RecordBatches, "version %d at %d", version, offset)
					require.Equal(t, want[i] == nil, p.ErrorCode == kerr.OffsetOutOfRange.Code, "version %d at %d", version, offset)
				}
			}
			require.Equal(t, map[Mode]int{KafkaPreferred: 6, ArchivePreferred: 3, KafkaOnly: 6}[mode], r.broker.sent)
		}, mode)
	}
}

func TestBoundsAreTheArchivesStartAndTheBrokersEnd(t *testing.T) {
	bounds := func(p kmsg.FetchResponseTopicPartition) [3]int64 {
		return [3]int64{p.LogStartOffset, p.LastStableOffset, p.HighWatermark}
	}
	inModes(t, func(t *testing.T, r *fixture) {
		r.addRange(10, 70)
		r.broker.follower = true
		require.Equal(t, [3]int64{10, 100, 100}, bounds(r.fetch(20)))
	}, KafkaPreferred, ArchivePreferred)
	bubble(t, ArchiveOnly, func(t *testing.T, r *fixture) {
		r.addRange(10, 70)
		require.Equal(t, [3]int64{10, 70, 70}, bounds(r.fetch(20)))
		require.Equal(t, [3]int64{10, 80, 80}, bounds(r.fetch(80)))
	})
}

func TestAFollowerReportsItsWatermarksAndNotItsLogEnd(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		r.addRange(0, 70)
		r.broker.follower, r.broker.stable, r.broker.uncommitted = true, 90, 20
		p := r.fetch(0)
		require.Equal(t, archived(0), p.RecordBatches)
		require.Equal(t, []int64{90, 100}, []int64{p.LastStableOffset, p.HighWatermark})
		require.Zero(t, r.broker.sent)
	}, KafkaPreferred, ArchivePreferred)
}

func TestOnlyTheBrokerGrantsARead(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		r.addRange(0, 70)
		require.NotEmpty(t, r.fetch(0).RecordBatches)
		r.broker.denied = true
		p := r.fetch(0)
		require.Equal(t, kerr.TopicAuthorizationFailed.Code, p.ErrorCode)
		require.Empty(t, p.RecordBatches)
		require.EqualValues(t, -1, r.list(earliest).Offset)
	}, KafkaPreferred, ArchivePreferred, ArchiveOnly)
}

func TestARecreatedTopicNeverGetsItsPredecessor(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		r.addRange(0, 70)
		require.NotEmpty(t, r.fetch(0).RecordBatches)
		r.broker.topicID = segmenttest.OtherTopicID
		require.Empty(t, r.fetch(0).RecordBatches)
		require.EqualValues(t, 50, r.list(earliest).Offset)
	}, KafkaPreferred, ArchivePreferred, ArchiveOnly)
}

func TestTheClusterIDChoosesTheArchive(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		r.addRange(0, 70)
		_, err := manifest.Claim{ClusterID: "another"}.Open(t.Context(), r.store)
		require.NoError(t, err)
		require.Equal(t, archived(0), r.fetch(0).RecordBatches)
		r.broker.clusterID = "another"
		require.Equal(t, kerr.PolicyViolation.Code, r.fetch(0).ErrorCode)
		require.ErrorIs(t, r.reported(), manifest.ErrOtherCluster)
	})
}

func TestTopicsThatAreLeftToTheBroker(t *testing.T) {
	for _, c := range []struct {
		topic, policy string
		rule          *bool
		read          bool
	}{
		{"orders", "delete", nil, true},
		{"orders", "delete", new(false), false},
		{"orders", "compact,delete", nil, false},
		{"orders", "compact", new(true), true},
		{"app-changelog", "delete", nil, false},
		{"app-repartition", "delete", nil, false},
		{"app-repartition", "delete", new(true), true},
	} {
		inModes(t, func(t *testing.T, r *fixture) {
			r.broker.topic, r.options.Read = c.topic, func(string) *bool { return c.rule }
			r.addRange(0, 100)
			_, err := r.archive.UpdateTopic(t.Context(), c.topic, r.broker.topicID, func(t *manifest.Topic) error { t.CleanupPolicy = c.policy; return nil })
			require.NoError(t, err)
			require.Equal(t, c.read, r.list(earliest).Offset == 0, c)
			require.Equal(t, c.read, r.fetch(0).ErrorCode != kerr.OffsetOutOfRange.Code, c)
			require.NotEmpty(t, r.fetch(60).RecordBatches, c)
		}, KafkaPreferred, ArchiveOnly)
	}
}

func TestFetchSessionsAreRefused(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		req := r.fetchOf(60)
		req.SessionEpoch = 0
		r.fetchAll(req)
		require.EqualValues(t, -1, r.broker.asked(kmsg.Fetch)[0].(*kmsg.FetchRequest).SessionEpoch)
		req.SessionID, req.SessionEpoch = 7, 1
		require.Equal(t, kerr.FetchSessionIDNotFound.Code, r.ask(req).(*kmsg.FetchResponse).ErrorCode)
	})
}

func TestASlowStoreHoldsUpNoLivePartition(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		r.addRange(0, 70)
		r.store.Before(func(context.Context, memstoretest.Op, string) error { time.Sleep(time.Second); return nil })
		began := time.Now()
		both := r.fetchAll(r.fetchOf(0, 60))
		requireEmpty(t, both[0])
		require.Equal(t, live(60), both[1].RecordBatches)
		require.Zero(t, time.Since(began))

		requireEmpty(t, r.fetch(0))
		require.Equal(t, maxEmptyDelay, time.Since(began), "an empty response is held, or its client would spin")
		for len(r.fetch(0).RecordBatches) == 0 {
			require.Less(t, time.Since(began), time.Minute)
		}
		time.Sleep(time.Minute) // for the reads ahead
	})
}

func TestPartitionsTakeTurnsInASmallResponse(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		r.addRange(0, 70)
		r.add(1, 0, segmenttest.Run(0, 70, 10))
		req := r.fetchOf(0, 0)
		req.MaxBytes = 1
		var turns [2]int
		for range 10 {
			synctest.Wait() // for the cold reads
			for i, p := range r.fetchAll(req) {
				turns[i] += len(p.RecordBatches) / len(archived(0))
			}
		}
		require.Equal(t, 10, turns[0]+turns[1])
		require.GreaterOrEqual(t, min(turns[0], turns[1]), 3)
	})
}

func TestTheTiersTakeTurnsInASmallResponse(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		r.addRange(0, 70)
		r.add(1, 0, segmenttest.Run(0, 70, 10))
		req := r.fetchOf(0, 80)
		req.MaxBytes = 1
		var turns [2]int
		for range 20 {
			synctest.Wait() // for the cold reads
			for i, p := range r.fetchAll(req) {
				turns[i] += min(len(p.RecordBatches), 1)
			}
		}
		require.Equal(t, 20, turns[0]+turns[1], "one batch in each response")
		require.GreaterOrEqual(t, min(turns[0], turns[1]), 6)
	}, KafkaPreferred, ArchivePreferred)
}

func TestTheBrokerDropsAnOffsetBetweenTwoQuestions(t *testing.T) {
	bubble(t, ArchivePreferred, func(t *testing.T, r *fixture) {
		r.addRange(0, 50)
		require.Equal(t, live(50), r.fetch(50).RecordBatches)
		r.broker.start = 60
		requireEmpty(t, r.fetch(50))
	})
}

func TestTheEarliestOffsetOfAnEmptiedArchiveCanBeFetched(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		r.addRange(0, 70)
		p := r.archive.Partition(layout.Partition{Topic: r.broker.topic, TopicID: r.broker.topicID})
		m, err := p.Load(t.Context())
		require.NoError(t, err)
		_, err = p.Update(t.Context(), m, func(e *manifest.Edit) error { _, err := e.Expire(t.Context(), 70); return err })
		require.NoError(t, err)
		require.Zero(t, r.fetch(r.list(earliest).Offset).ErrorCode)
	}, KafkaPreferred, ArchivePreferred, ArchiveOnly)
}
