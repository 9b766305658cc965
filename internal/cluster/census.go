package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Census is a cluster's live brokers, and the topics that the caller may describe.
type Census struct {
	ClusterID string
	Brokers   []int32
	Topics    []CensusTopic
	// Doubt, unless it is "", says what shows that the broker may not know all topics yet.
	Doubt string
}

// CensusTopic is a topic, and who leads its partitions.
type CensusTopic struct {
	Name, ID string
	// Leaders has a negative node id for a partition that is offline.
	Leaders map[int32]int32
	// Err is why the broker did not list the partitions.
	Err error
}

// Census lists the whole cluster in one request, and in one more if that listing leaves a doubt.
func (c *Client) Census(ctx context.Context) (Census, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*questionTimeout)
	defer cancel()
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c.kafka)
	if err == nil && (response.ClusterID == nil || len(response.Brokers) == 0) {
		err = ErrNotReady
	}
	if err != nil {
		return Census{}, fmt.Errorf("reach the brokers at %s: %w", c.seeds, err)
	}
	census := Census{ClusterID: *response.ClusterID}
	if doubt := doubtAbout(response); doubt != "" {
		if kraft, err := inKRaftMode(ctx, c.kafka); err != nil || !kraft {
			census.Doubt = doubt
		}
	}
	for _, broker := range response.Brokers {
		census.Brokers = append(census.Brokers, broker.NodeID)
	}
	for _, listed := range response.Topics {
		if listed.Topic == nil {
			continue
		}
		topic := CensusTopic{*listed.Topic, spell(listed.TopicID), map[int32]int32{}, kerr.ErrorForCode(listed.ErrorCode)}
		for _, partition := range listed.Partitions {
			topic.Leaders[partition.Partition] = partition.Leader
		}
		census.Topics = append(census.Topics, topic)
	}
	return census, nil
}

// Forbidden returns those of the names that the caller may not describe. Kafka
// refuses a name whether or not it is a topic's, and asking creates nothing.
func (c *Client) Forbidden(ctx context.Context, names []string) (forbidden []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 3*questionTimeout)
	defer cancel()
	response, err := metadata(ctx, c.kafka, names)
	if err != nil {
		return nil, fmt.Errorf("reach the brokers at %s: %w", c.seeds, err)
	}
	for _, topic := range response.Topics {
		if topic.Topic != nil && errors.Is(kerr.ErrorForCode(topic.ErrorCode), kerr.TopicAuthorizationFailed) {
			forbidden = append(forbidden, *topic.Topic)
		}
	}
	return forbidden, nil
}
