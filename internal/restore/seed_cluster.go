package restore

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/watcher"
)

// These are the requests of a seeding. Each covers many topics.

const (
	// createdAtOnce keeps a request well below the 10,000 records that a controller takes in one step.
	createdAtOnce = 2000
	// A follower lists offsets only for the replica id that Kafka keeps for debugging.
	consumerReplicaID, debuggingReplicaID = -1, -2
)

type broker struct {
	Node       int32
	Host, Rack string
}

// clusterView is one answer to a Metadata request.
type clusterView struct {
	id      string
	brokers map[int32]broker
	// topics has those that exist, of the ones that were asked for.
	topics map[string]topicView
}

type topicView struct {
	id         string
	partitions map[int32]kmsg.MetadataResponseTopicPartition
}

// lookUpCluster bypasses kadm, which would answer from a cache.
func (c *client) lookUpCluster(ctx context.Context, topics []string) (view clusterView, _ error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation, request.Topics = false, []kmsg.MetadataRequestTopic{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	err := retry(ctx, func() error {
		response, err := request.RequestWith(ctx, c.kafka)
		if err == nil {
			view, err = newClusterView(response)
		}
		return err
	})
	if err != nil {
		return clusterView{}, fmt.Errorf("describe the target cluster: %w", err)
	}
	return view, nil
}

func newClusterView(response *kmsg.MetadataResponse) (clusterView, error) {
	view := clusterView{id: orEmpty(response.ClusterID), brokers: map[int32]broker{}, topics: map[string]topicView{}}
	for _, b := range response.Brokers {
		view.brokers[b.NodeID] = broker{b.NodeID, b.Host, orEmpty(b.Rack)}
	}
	if len(view.brokers) == 0 { // the broker is starting, and knows no topic either
		return view, kerr.BrokerNotAvailable
	}
	for _, t := range response.Topics {
		switch err := kerr.ErrorForCode(t.ErrorCode); {
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			continue
		case err != nil:
			return view, fmt.Errorf("topic %s: %w", orEmpty(t.Topic), err)
		}
		topic := topicView{base64.RawURLEncoding.EncodeToString(t.TopicID[:]), map[int32]kmsg.MetadataResponseTopicPartition{}}
		for _, p := range t.Partitions {
			topic.partitions[p.Partition] = p
		}
		view.topics[orEmpty(t.Topic)] = topic
	}
	return view, nil
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

// logDirs returns the paths of a broker's log directories that are online, as the broker spells them.
func (c *client) logDirs(ctx context.Context, node int32) (paths []string, _ error) {
	request := kmsg.NewPtrDescribeLogDirsRequest()
	request.Topics = []kmsg.DescribeLogDirsRequestTopic{}
	response, err := request.RequestWith(ctx, c.kafka.Broker(int(node)))
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err == nil && len(response.Dirs) == 0 {
		err = kerr.ClusterAuthorizationFailed // as older brokers say it
	}
	if err != nil {
		return nil, fmt.Errorf("ask broker %d for its log directories, which takes Describe on the cluster: %w", node, err)
	}
	for _, dir := range response.Dirs {
		if dir.ErrorCode == 0 {
			paths = append(paths, dir.Dir)
		}
	}
	return paths, nil
}

// pin tells a broker in which of its log directories to look for partitions that it does not have yet.
func (c *client) pin(ctx context.Context, node int32, dirs kadm.AlterReplicaLogDirsReq) error {
	answers, err := c.admin.AlterBrokerReplicaLogDirs(ctx, node, dirs)
	for _, answer := range answers.Sorted() {
		// The broker notes the wish, and then finds that it has no such replica.
		if err == nil && !errors.Is(answer.Err, kerr.ReplicaNotAvailable) && !errors.Is(answer.Err, kerr.UnknownTopicOrPartition) {
			err = answer.Err
			if errors.Is(err, kerr.InvalidTopicException) {
				return fmt.Errorf("a broker takes no wish for the log directory of %s, whose name is too long; "+
					"restore it with --rename, or into stopped brokers", answer.Topic)
			}
		}
	}
	if err != nil {
		return fmt.Errorf("choose the log directories of broker %d, which takes Alter on the cluster: %w", node, err)
	}
	return nil
}

// createClosed returns the refusals by topic. A topic that exists is not among them.
func (c *client) createClosed(ctx context.Context, topics []seedTopic) (refused map[string]error, _ error) {
	refused = map[string]error{}
	for len(topics) > 0 {
		request := kmsg.NewPtrCreateTopicsRequest()
		for partitions := 0; len(topics) > 0 && (partitions == 0 || partitions+len(topics[0].Replicas) <= createdAtOnce); {
			request.Topics = append(request.Topics, closedTopic(topics[0]))
			partitions, topics = partitions+len(topics[0].Replicas)+len(topics[0].Configs), topics[1:]
		}
		err := retry(ctx, func() error {
			response, err := request.RequestWith(ctx, c.kafka)
			if err != nil {
				return err
			}
			for _, t := range response.Topics {
				switch err := brokerError(t.ErrorCode, t.ErrorMessage); {
				case kerr.IsRetriable(err):
					return err
				case err != nil && !errors.Is(err, kerr.TopicAlreadyExists):
					refused[t.Topic] = err
				}
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("create the topics: %w", err)
		}
	}
	return refused, nil
}

func closedTopic(t seedTopic) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: t.Name, NumPartitions: -1, ReplicationFactor: -1}
	for index, replicas := range t.Replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(index), Replicas: replicas})
	}
	configs := map[string]string{}
	maps.Copy(configs, t.Configs)
	configs[maxMessageBytes] = closedMessageBytes
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: new(configs[key])})
	}
	return topic
}

// closedTopics returns those of the topics that no producer can write to.
func (c *client) closedTopics(ctx context.Context, names []string) (map[string]bool, error) {
	found := map[string]bool{}
	for name, described := range c.topicConfigs(ctx, names...) {
		if described.err != nil {
			return nil, fmt.Errorf("describe the configs of topic %s: %w", name, described.err)
		}
		found[name] = described.effective[maxMessageBytes] == closedMessageBytes
	}
	return found, nil
}

// deleteTopic goes by the id, so that it cannot reach a later topic of the name.
func (c *client) deleteTopic(ctx context.Context, name, id string) error {
	var topic kmsg.DeleteTopicsRequestTopic
	if _, err := base64.RawURLEncoding.Decode(topic.TopicID[:], []byte(id)); err != nil {
		return fmt.Errorf("the id of topic %s: %w", name, err)
	}
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.Topics = []kmsg.DeleteTopicsRequestTopic{topic}
	err := retry(ctx, func() error {
		response, err := request.RequestWith(ctx, c.kafka)
		for i := 0; err == nil && i < len(response.Topics); i++ {
			err = brokerError(response.Topics[i].ErrorCode, response.Topics[i].ErrorMessage)
		}
		if errors.Is(err, kerr.UnknownTopicID) {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("delete topic %s, which is closed to producers: %w", name, err)
	}
	return nil
}

// listOffsets leaves out the partitions that the broker cannot answer for yet.
func (c *client) listOffsets(
	ctx context.Context, node, replicaID int32, which int64, partitions map[string][]int32,
) map[watcher.Name]int64 {
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID = replicaID
	for name, indexes := range partitions {
		topic := kmsg.ListOffsetsRequestTopic{Topic: name}
		for _, index := range indexes {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = index, which
			topic.Partitions = append(topic.Partitions, p)
		}
		request.Topics = append(request.Topics, topic)
	}
	offsets := map[watcher.Name]int64{}
	response, err := request.RequestWith(ctx, c.kafka.Broker(int(node)))
	for i := 0; err == nil && i < len(response.Topics); i++ {
		for _, p := range response.Topics[i].Partitions {
			if p.ErrorCode == 0 && p.Offset >= 0 {
				offsets[watcher.Name{Topic: response.Topics[i].Topic, Index: p.Partition}] = p.Offset
			}
		}
	}
	return offsets
}
