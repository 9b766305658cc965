package relay

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/wire"
	"github.com/sediment-kafka/sediment/layout"
)

// errNotLeader means that the broker would not answer about a partition. The client
// is told to look for the leader, and meets any permanent error itself.
var errNotLeader = errors.New("the broker no longer answers for the partition")

const lastFetchByName = 12

// send puts a request to the broker in the client's name.
func send[R kmsg.Response](ctx context.Context, c *conn, req kmsg.Request) (none R, _ error) {
	m, err := c.startRoundTrip(ctx, c.encode(req))
	if err != nil {
		return none, err
	}
	h := wire.Header{Key: kmsg.Key(req.Key()), Version: req.GetVersion(), Correlation: c.current.Correlation}
	resp, err := parseWhole(h, m)
	if err != nil {
		return none, err
	}
	return resp.(R), nil
}

func (c *conn) encode(req kmsg.Request) *message {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.current.ClientID))
	return &message{frame: formatter.AppendRequest(nil, req, c.current.Correlation)}
}

// query sends a question of the relay's own, in the newest version that both sides speak.
func query[R kmsg.Response](ctx context.Context, c *conn, req kmsg.Request) (none R, _ error) {
	if c.versions == nil {
		resp, err := send[*kmsg.ApiVersionsResponse](ctx, c, kmsg.NewPtrApiVersionsRequest())
		if err != nil {
			return none, err
		}
		c.versions = map[kmsg.Key]int16{}
		for _, api := range resp.ApiKeys {
			c.versions[kmsg.Key(api.ApiKey)] = api.MaxVersion
		}
	}
	newest, ok := c.versions[kmsg.Key(req.Key())]
	if !ok {
		return none, fmt.Errorf("the broker does not speak %s", kmsg.NameForKey(req.Key()))
	}
	if req.Key() == kmsg.Fetch.Int16() {
		newest = min(newest, lastFetchByName)
	}
	req.SetVersion(min(newest, req.MaxVersion()))
	return send[R](ctx, c, req)
}

// partitionRef is a partition as a request names it: by its topic's name or id, never both.
type partitionRef struct {
	topic string
	id    [16]byte
	index int32
}

// partitionState is a partition of the current request, and what the broker says of it.
type partitionState struct {
	ref partitionRef
	// clusterID, partition and leaderEpoch are set by resolveTopics.
	clusterID   string
	partition   layout.Partition
	leaderEpoch int32
	// bounds is set by fetchBounds.
	bounds brokerBounds
	// err ends the work on this partition.
	err error
}

// resolveTopics asks what the partitions' names mean. It does so afresh, after the
// broker's answer, so that a re-created topic never gets its predecessor's records.
func (c *conn) resolveTopics(ctx context.Context, states []*partitionState) error {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation = false
	waiting, asked := map[partitionRef]*partitionState{}, map[partitionRef]bool{}
	for _, s := range states {
		waiting[s.ref], s.err = s, errNotLeader
		if topic := (partitionRef{topic: s.ref.topic, id: s.ref.id}); !asked[topic] {
			asked[topic] = true
			req.Topics = append(req.Topics, topic.metadataTopic())
		}
	}
	resp, err := query[*kmsg.MetadataResponse](ctx, c, req)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		if t.ErrorCode != 0 || t.Topic == nil {
			continue
		}
		id := base64.RawURLEncoding.EncodeToString(t.TopicID[:])
		for _, p := range t.Partitions {
			for _, a := range []partitionRef{{topic: *t.Topic, index: p.Partition}, {id: t.TopicID, index: p.Partition}} {
				if s := waiting[a]; s != nil {
					s.partition = layout.Partition{Topic: *t.Topic, TopicID: id, Index: p.Partition}
					s.clusterID, s.leaderEpoch, s.err = clusterOf(resp), p.LeaderEpoch, nil
				}
			}
		}
	}
	return nil
}

func (a partitionRef) metadataTopic() kmsg.MetadataRequestTopic {
	if a.topic == "" {
		return kmsg.MetadataRequestTopic{TopicID: a.id}
	}
	return kmsg.MetadataRequestTopic{Topic: &a.topic}
}

func clusterOf(resp *kmsg.MetadataResponse) string {
	if resp.ClusterID == nil {
		return ""
	}
	return *resp.ClusterID
}

// byTopic groups partitions, since a broker refuses some requests that name a topic twice.
func byTopic(states []*partitionState) map[string]map[int32]*partitionState {
	topics := map[string]map[int32]*partitionState{}
	for _, s := range states {
		if topics[s.partition.Topic] == nil {
			topics[s.partition.Topic] = map[int32]*partitionState{}
		}
		topics[s.partition.Topic][s.partition.Index] = s
	}
	return topics
}

// statesWhere returns the states of the items that have not failed, and that pass a test.
func statesWhere[T interface{ state() *partitionState }](items []T, test func(T) bool) (states []*partitionState) {
	for _, item := range items {
		if item.state().err == nil && test(item) {
			states = append(states, item.state())
		}
	}
	return states
}

func (s *partitionState) state() *partitionState { return s }

func all[T any](T) bool { return true }
