package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// These share a cluster of their own, and the last two stop one of its brokers.
func TestTwoBrokers(t *testing.T) {
	kafka := testenv.NewKafka(t, testenv.KafkaOptions{Brokers: 2, Properties: map[string]string{"auto.create.topics.enable": "true"}})
	t.Run("questions create no topic", func(t *testing.T) { on(t, kafka).testNoAutoCreation() })
	t.Run("an epoch fences", func(t *testing.T) { on(t, kafka).testFencing() })
	t.Run("epochs end", func(t *testing.T) { on(t, kafka).testEpochEnd() })
	t.Run("every replica must be behind", func(t *testing.T) { on(t, kafka).testBehind() })
	t.Run("the log's end is not committed", func(t *testing.T) { on(t, kafka).testUncommitted() })
	t.Run("a stopped broker is not asked", func(t *testing.T) { on(t, kafka).testOneStopped() })
}

// lead makes a broker the leader, and returns its epoch.
func (f fixture) lead(p cluster.Partition, leader int32) (epoch int32) {
	ctx := f.t.Context()
	var order kadm.AlterPartitionAssignmentsReq
	order.Assign(p.Topic, p.Index, []int32{leader, 3 - leader})
	assigned, err := f.kafka.Admin.AlterPartitionAssignments(ctx, order)
	require.NoError(f.t, err)
	require.NoError(f.t, assigned.Error())
	eventually(f.t, func(t *assert.CollectT) {
		require.NoError(t, f.kafka.Elect(ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{p.Topic: {p.Index: {}}}))
		// Each broker hears of it in its own time.
		for id, want := range map[int32]error{leader: nil, 3 - leader: cluster.ErrNotLeader} {
			positions, err := f.node(id).Positions(ctx, []cluster.Partition{p})
			require.NoError(t, err)
			require.ErrorIs(t, positions[p].Err, want)
			epoch = max(epoch, positions[p].LeaderEpoch)
		}
	})
	return epoch
}

func (f fixture) testNoAutoCreation() {
	t, ctx := f.t, f.t.Context()
	p := cluster.Partition{Topic: newName()}
	require.ErrorIs(t, f.position(1, p).Err, cluster.ErrNotLeader)
	require.ErrorIs(t, f.node(1).Confirm(ctx, p, 0), cluster.ErrNotLeader)
	_, _, err := f.node(1).EpochEnd(ctx, p, 0, 0)
	require.ErrorIs(t, err, cluster.ErrNotLeader)
	_, err = f.client.Topic(ctx, p.Topic)
	require.ErrorIs(t, err, cluster.ErrNoTopic)

	// Creation takes a moment. A later request that does allow it shows when that has passed.
	control := newName()
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation, request.Topics = true, []kmsg.MetadataRequestTopic{{Topic: &control}}
	_, err = request.RequestWith(ctx, f.kafka.Client.Broker(1))
	require.NoError(t, err)
	eventually(t, func(t *assert.CollectT) { require.NotEmpty(t, f.kafka.Broker(1).PartitionDir(control, 0)) })
	require.Empty(t, f.kafka.Broker(1).PartitionDir(p.Topic, 0))
}

func (f fixture) testFencing() {
	t, ctx := f.t, f.t.Context()
	p := f.create(newName(), 1, nil)
	first := f.lead(p, 1)
	require.NoError(t, f.node(1).Confirm(ctx, p, first))
	require.ErrorIs(t, f.node(2).Confirm(ctx, p, first), cluster.ErrNotLeader, "a follower")

	second := f.lead(p, 2)
	require.Greater(t, second, first)
	eventually(t, func(t *assert.CollectT) { require.ErrorIs(t, f.node(1).Confirm(ctx, p, first), cluster.ErrNotLeader) })

	// It leads again, and its log may have been truncated in between.
	third := f.lead(p, 1)
	require.NoError(t, f.node(1).Confirm(ctx, p, third))
	require.ErrorIs(t, f.node(1).Confirm(ctx, p, first), cluster.ErrNotLeader)
	_, _, err := f.node(1).EpochEnd(ctx, p, first, first)
	require.ErrorIs(t, err, cluster.ErrNotLeader)
}

func (f fixture) testEpochEnd() {
	t := f.t
	p := f.create(newName(), 1, nil)
	first := f.lead(p, 1)
	f.produce(p, 10)
	silent := f.lead(p, 2)
	third := f.lead(p, 1)
	f.produce(p, 5)
	current := f.lead(p, 2)
	f.produce(p, 1)

	type answer struct {
		epoch int32
		end   int64
	}
	for asked, want := range map[int32]answer{
		first:       {first, 10},
		silent:      {first, 10}, // an epoch without records leaves no trace
		third:       {third, 15},
		current:     {current, 16},
		current + 1: {-1, -1},
	} {
		epoch, end, err := f.node(2).EpochEnd(t.Context(), p, current, asked)
		require.NoError(t, err)
		require.Equal(t, want, answer{epoch, end}, "epoch %d", asked)
	}
}

func (f fixture) testBehind() {
	p := f.create(newName(), 1, nil)
	f.lead(p, 1)
	epoch := f.lead(p, 2)
	for asked, want := range map[int32]bool{epoch - 1: false, epoch: false, epoch + 1: true} {
		behind, err := f.node(1).AllBelowEpoch(f.t.Context(), p, asked)
		require.NoError(f.t, err)
		require.Equal(f.t, want, behind, "epoch %d, at %d", asked, epoch)
	}
}

func (f fixture) testUncommitted() {
	t := f.t
	p := f.create(newName(), 1, map[string]string{"min.insync.replicas": "2"})
	f.lead(p, 1)
	f.produce(p, 10)
	f.kafka.Broker(2).Stop()

	// The leader takes these, and cannot commit them alone.
	f.produceWith(f.kafka.NewClient(t, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite()), p, 5)
	position := f.position(1, p)
	require.NoError(t, position.Err)
	require.EqualValues(t, 10, position.HighWatermark)
	_, end, err := f.node(1).EpochEnd(t.Context(), p, position.LeaderEpoch, position.LeaderEpoch)
	require.NoError(t, err)
	require.EqualValues(t, 15, end)

	behind, err := f.node(1).AllBelowEpoch(t.Context(), p, position.LeaderEpoch+100)
	require.ErrorContains(t, err, "broker 2", "the replica that is down may have led")
	require.False(t, behind)

	_, err = f.node(2).Positions(t.Context(), []cluster.Partition{p})
	require.ErrorContains(t, err, "broker 2")
	require.Error(t, f.node(2).Confirm(t.Context(), p, position.LeaderEpoch))
}
