package archivebroker

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/cluster"
)

const (
	nodeID  = 0
	noEpoch = -1
)

func (c *conn) metadata(ctx context.Context, req *kmsg.MetadataRequest) (_ kmsg.Response, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	resp := kmsg.NewPtrMetadataResponse()
	resp.Brokers = []kmsg.MetadataResponseBroker{{NodeID: nodeID, Host: c.host, Port: c.port}}
	resp.ControllerID, resp.ClusterID = nodeID, new(cmp.Or(c.reader.Archive().ClusterID(), c.reader.Archive().ID()))
	if req.Topics != nil && (len(req.Topics) > 0 || req.Version > 0) {
		resp.Topics = c.describeSome(ctx, req.Topics)
		c.addEpochs(ctx, resp.Topics)
		return resp, nil
	}
	topics, err := c.reader.Topics(ctx)
	if err != nil { // there is no field for it, and an empty list would be believed
		c.report(err)
		return nil, fmt.Errorf("list the topics: %w", err)
	}
	for _, topic := range topics {
		resp.Topics = append(resp.Topics, describe(topic, c.report(topic.Err)))
	}
	c.addEpochs(ctx, resp.Topics)
	return resp, nil
}

func (b *Broker) addEpochs(ctx context.Context, described []kmsg.MetadataResponseTopic) {
	topics := make([]archive.Topic, len(described))
	for i, t := range described {
		if len(t.Partitions) > 0 {
			id := base64.RawURLEncoding.EncodeToString(t.TopicID[:])
			topics[i] = archive.Topic{Name: *t.Topic, ID: id, Partitions: int32(len(t.Partitions))}
		}
	}
	b.epochs.refresh(ctx, topics)
	for i, t := range described {
		for j, p := range t.Partitions {
			t.Partitions[j].LeaderEpoch = b.epochs.current(topics[i].Partition(p.Partition))
		}
	}
}

// describeSome answers for each topic once, or a short request could ask for a huge answer.
func (c *conn) describeSome(ctx context.Context, wanted []kmsg.MetadataRequestTopic) (topics []kmsg.MetadataResponseTopic) {
	var named []string
	for _, want := range wanted {
		named = append(named, *cmp.Or(want.Topic, new("")))
	}
	c.preload(ctx, named)
	names, ids := map[string]bool{}, map[[16]byte]bool{}
	byID := sync.OnceValues(func() (map[string]archive.Topic, error) { return c.topicsByID(ctx) })
	// The message for an unknown topic compares its name with all others, so only the first few get one.
	const maxUnknownReported = 5
	var unknown int
	for _, want := range wanted {
		switch name := *cmp.Or(want.Topic, new("")); {
		case want.TopicID != [16]byte{} && name == "":
			if !ids[want.TopicID] {
				ids[want.TopicID], topics = true, append(topics, c.describeByID(byID, want.TopicID))
			}
		case !names[name]:
			topic, err := c.topic(ctx, name)
			if errors.Is(err, archive.ErrUnknownTopic) && unknown < maxUnknownReported {
				unknown++
				c.options.OnError(err)
			}
			topic.Name = name
			names[name], topics = true, append(topics, describe(topic, c.report(err)))
		}
	}
	return topics
}

func (c *conn) topicsByID(ctx context.Context) (map[string]archive.Topic, error) {
	topics, err := c.reader.Topics(ctx)
	byID := make(map[string]archive.Topic, len(topics))
	for _, t := range topics {
		byID[t.ID] = t
	}
	return byID, err
}

func (c *conn) describeByID(byID func() (map[string]archive.Topic, error), id [16]byte) kmsg.MetadataResponseTopic {
	topics, err := byID()
	if topic, ok := topics[base64.RawURLEncoding.EncodeToString(id[:])]; ok {
		return describe(topic, 0)
	}
	unknown := describe(archive.Topic{}, cmp.Or(c.report(err), kerr.UnknownTopicID.Code))
	unknown.TopicID = id
	return unknown
}

func describe(topic archive.Topic, code int16) kmsg.MetadataResponseTopic {
	t := kmsg.NewMetadataResponseTopic()
	t.Topic, t.ErrorCode = &topic.Name, code
	t.IsInternal = cluster.IsCoordinatorTopic(topic.Name)
	if id, err := base64.RawURLEncoding.DecodeString(topic.ID); err == nil {
		copy(t.TopicID[:], id)
	}
	nodes := []int32{nodeID}
	for index := range topic.Partitions {
		t.Partitions = append(t.Partitions, kmsg.MetadataResponseTopicPartition{
			Partition: index, Leader: nodeID, Replicas: nodes, ISR: nodes,
		})
	}
	return t
}
