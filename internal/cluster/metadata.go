package cluster

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Metadata is a cluster's live brokers, and the topics that the caller may describe.
type Metadata struct {
	ClusterID string
	Brokers   []int32
	Topics    []TopicMetadata
	// Incomplete, unless it is "", says what shows that the broker may not know all topics yet.
	Incomplete string
}

// TopicMetadata is a topic, and who leads its partitions.
type TopicMetadata struct {
	Name, ID string
	// Leaders has a negative node id for a partition that is offline.
	Leaders map[int32]int32
	// Replicas counts those of each partition.
	Replicas map[int32]int
	// Err is why the broker did not list the partitions.
	Err error
}

// Metadata lists the whole cluster in one request, and in one more if that listing may be incomplete.
func (c *Client) Metadata(ctx context.Context) (Metadata, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c.kafka)
	if err == nil && (response.ClusterID == nil || len(response.Brokers) == 0) {
		err = ErrNotReady
	}
	if err != nil {
		return Metadata{}, c.unreachable(err)
	}
	listing := Metadata{ClusterID: *response.ClusterID}
	if reason := whyIncomplete(response); reason != "" {
		if kraft, err := inKRaftMode(ctx, c.kafka); err != nil || !kraft {
			listing.Incomplete = reason
		}
	}
	for _, broker := range response.Brokers {
		listing.Brokers = append(listing.Brokers, broker.NodeID)
	}
	for _, listed := range response.Topics {
		if listed.Topic == nil {
			continue
		}
		topic := TopicMetadata{
			Name: *listed.Topic, ID: formatTopicID(listed.TopicID),
			Leaders: map[int32]int32{}, Replicas: map[int32]int{}, Err: kerr.ErrorForCode(listed.ErrorCode),
		}
		for _, partition := range listed.Partitions {
			topic.Leaders[partition.Partition] = partition.Leader
			topic.Replicas[partition.Partition] = len(partition.Replicas)
		}
		listing.Topics = append(listing.Topics, topic)
	}
	return listing, nil
}

// UnauthorizedTopics returns those of the names that the caller may not describe. Kafka
// refuses a name whether or not it is a topic's, and asking creates nothing.
func (c *Client) UnauthorizedTopics(ctx context.Context, names []string) (unauthorized []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	response, err := metadata(ctx, c.kafka, names)
	if err != nil {
		return nil, c.unreachable(err)
	}
	for _, topic := range response.Topics {
		if topic.Topic != nil && errors.Is(kerr.ErrorForCode(topic.ErrorCode), kerr.TopicAuthorizationFailed) {
			unauthorized = append(unauthorized, *topic.Topic)
		}
	}
	return unauthorized, nil
}

// PrefixesWithoutDelete returns, in order, those of the prefixes under which the caller would lack Delete on
// a new topic. Kafka says what is permitted on a name whether or not it is a topic's, and asking creates nothing.
func (n *Node) PrefixesWithoutDelete(ctx context.Context, prefixes []string) (uncovered []string, _ error) {
	if len(prefixes) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	names := make([]string, len(prefixes))
	for i, prefix := range prefixes {
		names[i] = prefix + PermissionProbe
	}
	request := metadataRequest(names)
	request.IncludeTopicAuthorizedOperations = true
	response, err := request.RequestWith(ctx, n.broker())
	if err != nil {
		return nil, n.requestError(err)
	}
	for _, topic := range response.Topics {
		// Delete implies Describe, so a name that may not be described has neither.
		hidden := errors.Is(kerr.ErrorForCode(topic.ErrorCode), kerr.TopicAuthorizationFailed)
		denied := topic.AuthorizedOperations != math.MinInt32 && topic.AuthorizedOperations&(1<<kmsg.ACLOperationDelete) == 0
		if topic.Topic != nil && (hidden || denied) {
			uncovered = append(uncovered, strings.TrimSuffix(*topic.Topic, PermissionProbe))
		}
	}
	slices.Sort(uncovered)
	return uncovered, nil
}

// Brokers returns the cluster's id and its live brokers. It needs no ACL.
func (c *Client) Brokers(ctx context.Context) (id string, _ []kmsg.MetadataResponseBroker, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resp, err := metadata(ctx, c.kafka, nil)
	if err != nil {
		return "", nil, c.unreachable(err)
	}
	if resp.ClusterID != nil {
		id = *resp.ClusterID
	}
	return id, resp.Brokers, nil
}
