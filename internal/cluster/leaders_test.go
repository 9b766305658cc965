package cluster_test

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// extents asks for positions, and returns each log start and high watermark.
func (f fixture) extents(t require.TestingT, partitions ...cluster.Partition) (map[cluster.Partition][2]int64, error) {
	positions, err := f.client.Positions(f.t.Context(), f.kafka.ID, partitions)
	extents := map[cluster.Partition][2]int64{}
	for p, position := range positions {
		require.NoError(t, position.Err)
		extents[p] = [2]int64{position.LogStart, position.HighWatermark}
	}
	return extents, err
}

func TestPositionsGoByIncarnation(t *testing.T) {
	f := shared(t)
	old := f.create(newName(), 1, nil)
	f.delete(old)
	p := f.create(old.Topic, 2, nil)
	f.produce(p, 10)
	var before kadm.Offsets
	before.AddOffset(p.Topic, 0, 4, -1)
	_, err := f.kafka.Admin.DeleteRecords(t.Context(), before)
	require.NoError(t, err)

	extents, err := f.extents(t, old, p, at(p, 2), cluster.Partition{Topic: p.Topic, TopicID: zeroID}, cluster.Partition{Topic: newName(), TopicID: zeroID})
	require.NoError(t, err)
	require.Equal(t, map[cluster.Partition][2]int64{p: {4, 10}}, extents)

	positions, err := f.client.Positions(t.Context(), "another-cluster-id-000", []cluster.Partition{p})
	require.ErrorIs(t, err, cluster.ErrOtherCluster)
	require.Empty(t, positions)
}

func TestOneOfTwoBrokersIsDown(t *testing.T) {
	t.Parallel()
	// The cluster counts a dead broker as live for as long as its session lasts.
	f := on(t, testenv.NewKafka(t, testenv.KafkaOptions{Brokers: 2, Properties: map[string]string{"broker.session.timeout.ms": "3600000"}}))
	first, second, deleted := f.create(newName(), 1, nil), f.create(newName(), 1, nil), f.create(newName(), 1, nil)
	f.lead(first, 1)
	f.lead(second, 2)
	f.produce(first, 3)
	f.produce(second, 5)
	f.delete(deleted)
	proved := existences{first.TopicID: cluster.TopicExists, deleted.TopicID: cluster.TopicDeleted}
	f.waitExistences(proved)
	extents, err := f.extents(t, first, second)
	require.NoError(t, err)
	require.Equal(t, map[cluster.Partition][2]int64{first: {0, 3}, second: {0, 5}}, extents)

	f.kafka.Broker(2).Kill()
	// The first question may go to either broker, and fail for that reason.
	eventually(t, func(c *assert.CollectT) {
		got, err := f.client.CheckTopicIDs(t.Context(), f.kafka.ID, []string{deleted.TopicID})
		assert.Empty(t, got, "a live broker has not answered")
		require.ErrorContains(c, err, "broker 2")
		extents, err := f.extents(c, first, second)
		require.ErrorContains(c, err, "broker 2")
		require.Equal(c, map[cluster.Partition][2]int64{first: {0, 3}}, extents)
	})

	if testenv.UnderZooKeeper() {
		return // There, nothing is proved until the broker is back.
	}
	unregister := kmsg.NewPtrUnregisterBrokerRequest()
	unregister.BrokerID = 2
	response, err := unregister.RequestWith(t.Context(), f.kafka.Client.Broker(1))
	require.NoError(t, err)
	require.NoError(t, kerr.ErrorForCode(response.ErrorCode))
	f.waitExistences(proved)
}

// A stopped broker is not live, so in KRaft mode the others' word is enough.
func (f fixture) testOneStopped() {
	f.kafka.Broker(2).Stop()
	const unknown = "bm8tc3VjaC10b3BpYy1pZA"
	if testenv.UnderZooKeeper() {
		eventually(f.t, func(t *assert.CollectT) {
			got, err := f.client.CheckTopicIDs(f.t.Context(), f.kafka.ID, []string{unknown})
			require.ErrorIs(t, err, cluster.ErrMetadataIncomplete)
			require.Equal(t, existences{unknown: cluster.ExistenceUnknown}, got)
			require.ErrorContains(t, err, "broker 2, which is down")
		})
	} else {
		f.waitExistences(existences{unknown: cluster.TopicDeleted})
	}
	listed, err := f.kafka.Admin.ListTopics(f.t.Context())
	require.NoError(f.t, err)
	require.NotEmpty(f.t, listed)
	for name, topic := range listed {
		id := base64.RawURLEncoding.EncodeToString(topic.ID[:])
		f.waitExistences(existences{id: cluster.TopicExists})
		eventually(f.t, func(t *assert.CollectT) {
			extents, err := f.extents(t, cluster.Partition{Topic: name, TopicID: id})
			require.NoError(t, err)
			require.Len(t, extents, 1)
		})
	}
}
