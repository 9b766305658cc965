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

const (
	// OffsetFetch takes several groups from one version on, and drops topics' names after another.
	batchedOffsetFetch, lastNamedOffsetFetch = 8, 9
	groupsPerRequest                         = 500
)

// Commit is a consumer group's position in one partition.
type Commit struct {
	Partition int32
	Offset    int64
	Metadata  string
}

// Groups is what one broker says of the consumer groups that it coordinates.
type Groups struct {
	// Commits goes by group and topic. A group is there, even with no topic,
	// exactly if the broker answered as its coordinator.
	Commits map[string]map[string][]Commit
	// TopicIDs has the topics that exist and that the caller may describe.
	TopicIDs map[string]string
	// Denied means that ACLs may hide some groups.
	Denied bool
	// Partial means that the broker could not list all its groups, as while it loads their offsets.
	Partial bool
}

// Groups returns the committed offsets of the groups that the broker
// coordinates. It also asks about these groups and topics, which may be gone.
func (n *Node) Groups(ctx context.Context, groups, topics []string) (Groups, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	g := Groups{Commits: map[string]map[string][]Commit{}}
	listed, err := kmsg.NewPtrListGroupsRequest().RequestWith(ctx, n.broker())
	if err != nil {
		return g, n.requestError(err)
	}
	// A listing that fails in part, as while offsets load, still names sound groups.
	g.Partial = listed.ErrorCode != 0
	names := append([]string{PermissionProbe}, groups...)
	for _, group := range listed.Groups {
		names = append(names, group.Group)
	}
	for names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) > 0; {
		asked, err := n.fetchOffsets(ctx, names[:min(len(names), groupsPerRequest)], &g)
		if err != nil {
			return g, n.requestError(err)
		}
		names = names[asked:]
	}
	delete(g.Commits, PermissionProbe)
	topics = slices.Clone(topics)
	for _, commits := range g.Commits {
		topics = slices.AppendSeq(topics, maps.Keys(commits))
	}
	// Kafka drops a deleted topic's offsets after the topic, so ids that are read
	// last tell that from offsets that were deleted on their own.
	g.TopicIDs, err = n.topicIDs(ctx, slices.Compact(slices.Sorted(slices.Values(topics))))
	return g, err
}

type namedOffsetFetch struct{ *kmsg.OffsetFetchRequest }

func (namedOffsetFetch) MaxVersion() int16 { return lastNamedOffsetFetch }

// fetchOffsets returns how many of the groups it has asked about.
func (n *Node) fetchOffsets(ctx context.Context, groups []string, into *Groups) (asked int, _ error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = groups[0]
	for _, name := range groups {
		group := kmsg.NewOffsetFetchRequestGroup()
		group.Group = name
		request.Groups = append(request.Groups, group)
	}
	answer, err := n.broker().Request(ctx, namedOffsetFetch{request})
	if err != nil {
		return 0, err
	}
	response := answer.(*kmsg.OffsetFetchResponse)
	if response.Version < batchedOffsetFetch {
		into.add(onlyGroup(groups[0], response))
		return 1, nil
	}
	for _, group := range response.Groups {
		into.add(group)
	}
	return len(groups), nil
}

func onlyGroup(name string, response *kmsg.OffsetFetchResponse) kmsg.OffsetFetchResponseGroup {
	group := kmsg.OffsetFetchResponseGroup{Group: name, ErrorCode: response.ErrorCode}
	for _, topic := range response.Topics {
		t := kmsg.OffsetFetchResponseGroupTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			t.Partitions = append(t.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition(p))
		}
		group.Topics = append(group.Topics, t)
	}
	return group
}

func (g *Groups) add(group kmsg.OffsetFetchResponseGroup) {
	if err := kerr.ErrorForCode(group.ErrorCode); err != nil {
		g.Denied = g.Denied || errors.Is(err, kerr.GroupAuthorizationFailed)
		return
	}
	commits := map[string][]Commit{}
	for _, topic := range group.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 {
				return
			}
			commit := Commit{Partition: p.Partition, Offset: p.Offset}
			if p.Metadata != nil {
				commit.Metadata = *p.Metadata
			}
			if p.Offset >= 0 {
				commits[topic.Topic] = append(commits[topic.Topic], commit)
			}
		}
	}
	g.Commits[group.Group] = commits
}

func (n *Node) topicIDs(ctx context.Context, topics []string) (map[string]string, error) {
	response, err := metadata(ctx, n.broker(), topics)
	if err != nil {
		return nil, n.requestError(err)
	}
	if response.ClusterID == nil {
		return nil, fmt.Errorf("%w: it states no cluster id", ErrNotReady)
	}
	ids := map[string]string{}
	for _, topic := range response.Topics {
		if topic.ErrorCode == 0 && topic.Topic != nil {
			ids[*topic.Topic] = formatTopicID(topic.TopicID)
		}
	}
	return ids, n.client.checkID(*response.ClusterID, n.clusterID)
}
