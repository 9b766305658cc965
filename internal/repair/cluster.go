package repair

import (
	"context"
	"fmt"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/layout"
)

// liveCluster asks the cluster what the objects cannot tell. The zero value has no brokers.
type liveCluster struct {
	client    *cluster.Client
	clusterID string
	// topics are those that the cluster has, by id.
	topics map[string]cluster.TopicMetadata
}

func readLiveCluster(ctx context.Context, client *cluster.Client) (liveCluster, error) {
	metadata, err := client.Metadata(ctx)
	if err != nil {
		return liveCluster{}, err
	}
	l := liveCluster{client, metadata.ClusterID, map[string]cluster.TopicMetadata{}}
	for _, topic := range metadata.Topics {
		if topic.ID != layout.ZeroTopicID {
			l.topics[topic.ID] = topic
		}
	}
	return l, nil
}

// describe returns the topic as the cluster has it, if it can.
func (l liveCluster) describe(ctx context.Context, name, id string) (cluster.Topic, bool) {
	if _, exists := l.topics[id]; !exists {
		return cluster.Topic{}, false
	}
	topic, err := l.client.Topic(ctx, name)
	return topic, err == nil && topic.ID == id
}

// whyUnconfirmed returns why it is not known that the leader has committed an epoch up to offset end, or "".
func (l liveCluster) whyUnconfirmed(ctx context.Context, p layout.Partition, epoch int32, end int64) string {
	if l.client == nil {
		return "no later leader epoch follows them, and without --brokers no leader was asked"
	}
	id, led := l.topics[p.TopicID].Leaders[p.Index]
	if !led || id < 0 {
		return "the cluster has no leader to ask"
	}
	asked, leader := cluster.Partition(p), l.client.Node(l.clusterID, id)
	positions, err := leader.Positions(ctx, []cluster.Partition{asked})
	position := positions[asked]
	if err == nil {
		err = position.Err
	}
	var theirEpoch int32
	var theirEnd int64
	if err == nil {
		theirEpoch, theirEnd, err = leader.EpochEnd(ctx, asked, position.LeaderEpoch, epoch)
	}
	switch {
	case err != nil:
		return fmt.Sprintf("the leader did not answer (%v)", err)
	case theirEpoch != epoch || min(theirEnd, position.HighWatermark) < end:
		return fmt.Sprintf("the leader does not confirm leader epoch %d up to offset %d", epoch, end)
	}
	return ""
}
