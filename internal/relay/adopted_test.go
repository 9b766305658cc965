package relay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func everyMode() []Mode { return []Mode{KafkaPreferred, ArchivePreferred, ArchiveOnly} }

// loseCluster puts a new cluster, with no archive yet, in the broker's place. The lost one has archived
// [0, 70) in epoch 4, and a transaction at its end. The result links the two at offset 70.
func (r *fixture) loseCluster() archivetest.Restore {
	r.add(0, 0, st.Records(0, 10).InEpoch(4), st.Records(10, 60).InEpoch(4))
	r.add(0, 60, st.Txn(7, 60, 70).InEpoch(4))
	r.broker.clusterID, r.broker.topicID, r.broker.partitions = "restored", st.OtherTopicID, 1
	return archivetest.Restore{
		From: r.archive, Source: layout.Partition{Topic: "orders", TopicID: st.TopicID},
		Target: layout.Partition{Topic: "orders", TopicID: st.OtherTopicID},
	}
}

func (r *fixture) link(restore archivetest.Restore) {
	r.archive = archivetest.Open(r.t, r.store, r.broker.clusterID)
	restore.To = r.archive
	restore.Link(r.t)
}

func (r *fixture) setRestoring(topics ...string) {
	_, err := archivetest.Open(r.t, r.store, r.broker.clusterID).Update(r.t.Context(), func(record *manifest.ArchiveRecord) error {
		s := record.Succeeds()
		s.Restoring, record.Succession = topics, &s
		return nil
	})
	require.NoError(r.t, err)
}

// reconnect is what a client does once its broker has gone.
func (r *fixture) reconnect() {
	require.NoError(r.t, r.client.Close())
	require.NoError(r.t, <-r.ended)
	r.client = nil
}

func TestOneLogAcrossTheJoint(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		r.link(r.loseCluster())
		require.EqualValues(t, 0, r.list(earliest).Offset)
		require.EqualValues(t, 5, r.list(timeOf(5)).Offset)
		require.Equal(t, archived(0), r.fetch(0).RecordBatches, "in epoch 0, and not in the lost cluster's")
		if r.options.Mode != ArchiveOnly {
			require.Equal(t, live(70), r.fetch(70).RecordBatches)
		}

		// The agent archives the restore's marker and more, and the broker drops them.
		own := st.Records(71, 90)
		r.add(0, 70, st.Marker(segment.RestoredProducer(7), 70, st.Abort), own)
		r.broker.start = 90
		time.Sleep(time.Minute)
		got := r.fetchCommitted(60)
		require.Equal(t, st.Txn(segment.RestoredProducer(7), 60, 70).Bytes(), got.RecordBatches)
		require.Equal(t, []kmsg.FetchResponseTopicPartitionAbortedTransaction{
			{ProducerID: segment.RestoredProducer(7), FirstOffset: 60},
		}, got.AbortedTransactions)
		require.Equal(t, own.Bytes(), r.fetchCommitted(71).RecordBatches)
		require.NoError(t, r.reported())
	}, everyMode()...)
}

func TestTheBrokersChooseTheirOwnArchive(t *testing.T) {
	for _, name := range []string{"", st.ClusterID, "restored"} {
		for _, clone := range []bool{false, true} {
			bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
				restore := r.loseCluster()
				restore.Clone, r.source.Cluster = clone, name
				r.link(restore)
				staging := archivetest.Open(t, r.store, "staging")
				archivetest.Restore{From: r.archive, To: staging, Source: restore.Target, Target: restore.Source, Clone: true}.Link(t)
				require.Equal(t, archived(0), r.fetch(0).RecordBatches, name)
				require.NoError(t, r.relay.Check(t.Context(), "restored"))
			})
		}
	}
}

func TestARelayThatServedTheLostClusterPicksUpTheLink(t *testing.T) {
	for _, name := range []string{"", st.ClusterID} {
		inModes(t, func(t *testing.T, r *fixture) {
			r.source.Cluster = name
			r.list(earliest)
			r.reconnect()
			restore := r.loseCluster()
			require.ErrorIs(t, r.relay.Check(t.Context(), "restored"), manifest.ErrOtherCluster)
			r.link(restore)
			require.Equal(t, archived(0), r.fetch(0).RecordBatches)
			require.NoError(t, r.relay.Check(t.Context(), "restored"))
		}, everyMode()...)
	}
}

func TestAClientWaitsForTheLinkInsteadOfSkippingTheHistory(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		restore := r.loseCluster()
		r.setRestoring("orders")
		require.Equal(t, kerr.KafkaStorageError.Code, r.fetch(0).ErrorCode)
		require.Equal(t, kerr.KafkaStorageError.Code, r.list(earliest).ErrorCode)
		require.ErrorIs(t, r.reported(), manifest.ErrRestoring)

		// The relay hears of the restore's end while it still remembers that there was no manifest.
		time.Sleep(900 * time.Millisecond)
		reader, err := r.relay.source.reader(t.Context(), "restored")
		require.NoError(t, err)
		_, _, err = reader.Served(t.Context(), restore.Target)
		require.NoError(t, err)
		r.link(restore)
		r.setRestoring()
		time.Sleep(200 * time.Millisecond)
		require.Equal(t, archived(0), r.fetch(0).RecordBatches)
	}, everyMode()...)
}

func TestAReaderOfAdoptedHistoryIsToldOfNoTruncation(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		r.link(r.loseCluster())
		r.broker.epoch, r.broker.epochEnd, r.broker.start = 2, 80, 80
		require.EqualValues(t, 80, r.endOfEpoch(0, consumerReplicaID))

		// The leader's log parts from the archive's at the joint, just after a transaction that no marker ends.
		r.add(0, 70, st.Records(70, 75).InEpoch(1))
		r.broker.epochEnd = 70
		time.Sleep(time.Minute)
		require.EqualValues(t, 70, r.endOfEpoch(0, consumerReplicaID))
		require.NotEmpty(t, r.fetchCommitted(60).RecordBatches)
	}, everyMode()...)
}

func TestALostPredecessorIsAnErrorOnlyBelowTheJoint(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		restore := r.loseCluster()
		r.link(restore)
		r.addRange(70, 90)
		r.broker.start = 90
		r.store.Remove(restore.From.Partition(restore.Source).Key(layout.ManifestName))
		require.Equal(t, archived(70), r.fetch(70).RecordBatches)
		require.Equal(t, kerr.PolicyViolation.Code, r.fetch(0).ErrorCode, "out of range, the client would skip it")
		require.ErrorIs(t, r.reported(), manifest.ErrDamaged)
	}, everyMode()...)
}
