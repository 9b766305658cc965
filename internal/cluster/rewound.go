package cluster

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// AllBelowEpoch reports whether the whole cluster has p at a leader epoch below this
// one. One broker's answer would not do: one that is cut off goes on reporting
// the last epoch that it heard of. So each replica is asked, and then each
// broker that any answer names. Whoever led at that epoch cannot have forgotten it.
func (n *Node) AllBelowEpoch(ctx context.Context, p Partition, epoch int32) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	return allBehind(n.id, p, epoch, func(id int32) (*kmsg.MetadataResponse, error) {
		peer := n.client.Node(n.clusterID, id)
		answer, err := metadata(ctx, peer.broker(), []string{p.Topic})
		if err != nil {
			return nil, peer.requestError(err)
		}
		return answer, n.client.checkAuthoritative(answer, n.clusterID)
	})
}

func allBehind(first int32, p Partition, epoch int32, ask func(id int32) (*kmsg.MetadataResponse, error)) (bool, error) {
	asked := map[int32]bool{}
	for waiting := []int32{first}; len(waiting) > 0; waiting = waiting[1:] {
		id := waiting[0]
		if asked[id] {
			continue
		}
		asked[id] = true
		answer, err := ask(id)
		if err != nil {
			return false, err
		}
		partition, known := partitionIn(answer, p)
		if !known {
			return false, fmt.Errorf("%w: broker %d does not know %s-%d", ErrNotReady, id, p.Topic, p.Index)
		}
		if partition.LeaderEpoch >= epoch {
			return false, nil
		}
		waiting = append(waiting, partition.Replicas...)
		for _, broker := range answer.Brokers {
			waiting = append(waiting, broker.NodeID)
		}
	}
	return true, nil
}

func partitionIn(answer *kmsg.MetadataResponse, p Partition) (found kmsg.MetadataResponseTopicPartition, known bool) {
	for _, topic := range answer.Topics {
		for _, partition := range topic.Partitions {
			if formatTopicID(topic.TopicID) == p.TopicID && partition.Partition == p.Index {
				return partition, partition.LeaderEpoch >= 0
			}
		}
	}
	return found, false
}
