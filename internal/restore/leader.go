package restore

import (
	"context"
	"errors"
	"fmt"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	latest   = -1
	earliest = -2
	noLeader = -1
)

var errNoAnswer = errors.New("the broker's answer leaves the partition out")

// partitionClient sends requests to the leader of one partition of the target.
type partitionClient struct {
	client *client
	topic  *target
	index  int32
	node   int32
}

func (c *client) partition(topic *target, index int32) *partitionClient {
	node, known := topic.leaders[index]
	if !known {
		node = noLeader
	}
	return &partitionClient{c, topic, index, node}
}

// retry calls try with the leader, which it looks up again after a failure.
func (l *partitionClient) retry(ctx context.Context, try func(kmsg.Requestor) error) error {
	return retry(ctx, func() error {
		if l.node == noLeader {
			now, err := l.client.lookUpTopic(ctx, l.topic.name)
			if err != nil {
				return err
			}
			if now.id != l.topic.id {
				return backoff.Permanent(errors.New("the topic was deleted and created again during the restore"))
			}
			l.node = l.client.partition(now, l.index).node
			if l.node == noLeader {
				return kerr.LeaderNotAvailable
			}
		}
		err := try(l.client.kafka.Broker(int(l.node)))
		if err != nil {
			l.node = noLeader
		}
		return err
	})
}

func (l *partitionClient) offset(ctx context.Context, which int64) (offset int64, _ error) {
	err := l.retry(ctx, func(broker kmsg.Requestor) (err error) {
		offset, err = l.listOffset(ctx, broker, which)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("list the offsets of %s-%d: %w", l.topic.name, l.index, err)
	}
	return offset, nil
}

func (l *partitionClient) listOffset(ctx context.Context, broker kmsg.Requestor, which int64) (int64, error) {
	p := kmsg.NewListOffsetsRequestTopicPartition()
	p.Partition, p.Timestamp = l.index, which
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{
		Topic:      l.topic.name,
		Partitions: []kmsg.ListOffsetsRequestTopicPartition{p},
	}}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, errNoAnswer
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}

// headerAt returns the batch that has an offset.
func (l *partitionClient) headerAt(
	ctx context.Context, broker kmsg.Requestor, offset int64,
) (header kmsg.RecordBatch, _ error) {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = l.index, offset, 1 // the first batch comes whole
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{
		Topic: l.topic.name, TopicID: l.topic.id,
		Partitions: []kmsg.FetchRequestTopicPartition{p},
	}}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return header, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return header, errNoAnswer
	}
	answer := response.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return header, err
	}
	err = header.ReadFrom(answer.RecordBatches)
	return header, err
}

// send returns the offset that the batch got, once all replicas in sync have it.
func (l *partitionClient) send(ctx context.Context, broker kmsg.Requestor, data []byte) (int64, error) {
	const allReplicas, timeoutMillis = -1, 30_000
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis = allReplicas, timeoutMillis
	request.Topics = []kmsg.ProduceRequestTopic{{
		Topic: l.topic.name, TopicID: l.topic.id,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: l.index, Records: data}},
	}}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, errNoAnswer
	}
	answer := response.Topics[0].Partitions[0]
	return answer.BaseOffset, brokerError(answer.ErrorCode, answer.ErrorMessage)
}
