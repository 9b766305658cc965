package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Node asks one broker about the partitions that it leads.
type Node struct {
	client    *Client
	clusterID string
	id        int32

	confirmations batcher[int32, listedOffset]
	epochEnds     batcher[EpochQuery, epochResult]
	stabilities   batcher[int32, StableOffsets]
	coordinations batcher[int64, CoordinatorState]
}

// Node returns the broker that has this id in the cluster with that id.
func (c *Client) Node(clusterID string, id int32) *Node {
	n := &Node{client: c, clusterID: clusterID, id: id}
	n.epochEnds.ask = n.fetchEpochEnds
	n.stabilities.ask = n.ListStableOffsets
	n.coordinations.ask = func(ctx context.Context, producers map[Partition]int64) (map[Partition]CoordinatorState, error) {
		return c.CoordinatorStates(ctx, producers), nil
	}
	n.confirmations.ask = func(ctx context.Context, epochs map[Partition]int32) (map[Partition]listedOffset, error) {
		return n.offsets(ctx, epochs, earliest, readUncommitted)
	}
	return n
}

// Position is where a partition stands on its leader.
type Position struct {
	LeaderEpoch   int32
	LogStart      int64
	HighWatermark int64
	// Partitions is how many the topic has.
	Partitions int32
	// Err is [ErrNotLeader], [ErrNotReady], or why the broker would not say.
	Err error
}

// Positions returns a position for each partition, in four requests.
func (n *Node) Positions(ctx context.Context, partitions []Partition) (map[Partition]Position, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	positions, err := n.leadership(ctx, partitions)
	if err != nil {
		return nil, err
	}
	epochs := make(map[Partition]int32, len(positions))
	for p, position := range positions {
		if position.Err == nil {
			epochs[p] = position.LeaderEpoch
		}
	}
	if len(epochs) == 0 {
		return positions, nil
	}
	led, err := n.positionsAt(ctx, epochs)
	if err != nil {
		return nil, err
	}
	maps.Copy(positions, led)
	return positions, nil
}

// positionsAt reads the log starts and then the high watermarks of partitions that
// the node leads at these epochs, and then checks that it still leads them.
func (n *Node) positionsAt(ctx context.Context, epochs map[Partition]int32) (map[Partition]Position, error) {
	starts, err := n.offsets(ctx, epochs, earliest, readUncommitted)
	if err != nil {
		return nil, err
	}
	ends, err := n.offsets(ctx, epochs, latest, readUncommitted)
	if err != nil {
		return nil, err
	}
	// Offsets go by name, and a re-created topic starts again at epoch 0.
	positions, err := n.leadership(ctx, slices.Collect(maps.Keys(epochs)))
	if err != nil {
		return nil, err
	}
	for p, epoch := range epochs {
		position := positions[p]
		position.LogStart, position.HighWatermark = starts[p].offset, ends[p].offset
		err := errors.Join(starts[p].err, ends[p].err)
		if position.Err == nil && (err != nil || position.LeaderEpoch != epoch) {
			position.Err = asNotReady(err)
		}
		positions[p] = position
	}
	return positions, nil
}

// asNotReady is the error of a partition that the metadata gives to this
// node. A broker learns that it leads a moment before it can act on it.
func asNotReady(err error) error {
	if err == nil || errors.Is(err, ErrNotLeader) {
		return ErrNotReady
	}
	return err
}

func (n *Node) broker() kmsg.Requestor { return n.client.kafka.Broker(int(n.id)) }

func (n *Node) requestError(err error) error {
	return fmt.Errorf("ask broker %d of the cluster at %s: %w", n.id, n.client.seeds, err)
}

// leadership says, by topic id, which partitions the node leads.
func (n *Node) leadership(ctx context.Context, partitions []Partition) (map[Partition]Position, error) {
	positions, names := make(map[Partition]Position, len(partitions)), map[string]bool{}
	for _, p := range partitions {
		positions[p], names[p.Topic] = Position{Err: ErrNotLeader}, true
	}
	response, err := metadata(ctx, n.broker(), slices.Collect(maps.Keys(names)))
	if err != nil {
		return nil, n.requestError(err)
	}
	if response.ClusterID != nil {
		if err := n.client.checkID(*response.ClusterID, n.clusterID); err != nil {
			return nil, err
		}
	}
	for _, topic := range response.Topics {
		if topic.Topic == nil {
			continue
		}
		if err := kerr.ErrorForCode(topic.ErrorCode); errors.Is(err, kerr.TopicAuthorizationFailed) {
			for _, p := range partitions {
				if p.Topic == *topic.Topic {
					positions[p] = Position{Err: fmt.Errorf("the agent needs Describe on topic %s: %w", p.Topic, err)}
				}
			}
		}
		id := formatTopicID(topic.TopicID)
		for _, partition := range topic.Partitions {
			p := Partition{*topic.Topic, id, partition.Partition}
			if _, asked := positions[p]; asked && partition.Leader == n.id {
				positions[p] = Position{LeaderEpoch: partition.LeaderEpoch, Partitions: int32(len(topic.Partitions))}
			}
		}
	}
	return positions, nil
}
