package deleted

import (
	"context"
	"encoding/base64"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/layout"
)

const (
	// retryFor is how long an election may hold up a fetch.
	retryFor = 30 * time.Second
	// These are the protocol's.
	readCommitted, earliestOffset, consumerReplicaID = 1, -2, -1
)

var (
	errNoAnswer   = errors.New("the broker's answer lacks the partition")
	errOtherTopic = errors.New("the cluster does not have this incarnation of the topic; leave out --brokers")
)

// livePartition fetches from a partition's leader. A consumer would not tell which answer reached the end.
type livePartition struct {
	client *kgo.Client
	id     layout.Partition
	// offset is the next to fetch, or earliestOffset. A fetch moves it on if the log start has passed it.
	offset, logStart int64

	leader  kmsg.Requestor // nil at first, and after a failure
	topicID [16]byte
}

// askLeader tries again where an election, or a log start that has moved, explains a failure.
func (l *livePartition) askLeader(ctx context.Context, ask func() error) error {
	_, err := backoff.Retry(ctx, func() (_ struct{}, err error) {
		if l.leader == nil {
			err = l.findLeader(ctx)
		}
		if err == nil {
			err = ask()
		}
		if err != nil {
			l.leader = nil
		}
		switch code, refused := errors.AsType[*kerr.Error](err); {
		case errors.Is(err, kerr.OffsetOutOfRange):
			l.offset = earliestOffset
		case refused && !code.Retriable, errors.Is(err, errOtherTopic):
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(retryFor))
	return err
}

func (l *livePartition) fetch(ctx context.Context) (fetched *fetchedPartition, _ error) {
	err := l.askLeader(ctx, func() (err error) {
		if l.offset == earliestOffset {
			if err := l.moveToLogStart(ctx); err != nil {
				return err
			}
		}
		fetched, err = l.request(ctx)
		return err
	})
	return fetched, err
}

// epochEnd returns where the first leader epoch after this one starts, or the log's end. It is -1 for an epoch above the leader's.
func (l *livePartition) epochEnd(ctx context.Context, epoch int32) (end int64, _ error) {
	partition := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
	partition.Partition, partition.LeaderEpoch = l.id.Index, epoch
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID, request.Topics = consumerReplicaID, []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: l.id.Topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{partition},
	}}
	err := l.askLeader(ctx, func() error {
		response, err := request.RequestWith(ctx, l.leader)
		if err != nil {
			return err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return errNoAnswer
		}
		answer := response.Topics[0].Partitions[0]
		end = answer.EndOffset
		return kerr.ErrorForCode(answer.ErrorCode)
	})
	return end, err
}

func (l *livePartition) findLeader(ctx context.Context) error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &l.id.Topic}}
	response, err := request.RequestWith(ctx, l.client)
	if err != nil {
		return err
	}
	if len(response.Topics) != 1 {
		return errNoAnswer
	}
	topic := response.Topics[0]
	err = kerr.ErrorForCode(topic.ErrorCode)
	id := base64.RawURLEncoding.EncodeToString(topic.TopicID[:])
	if errors.Is(err, kerr.UnknownTopicOrPartition) || err == nil && id != l.id.TopicID {
		return errOtherTopic
	}
	if err != nil {
		return err
	}
	for _, partition := range topic.Partitions {
		if partition.Partition == l.id.Index && partition.Leader >= 0 {
			l.leader, l.topicID = l.client.Broker(int(partition.Leader)), topic.TopicID
			return nil
		}
	}
	return kerr.LeaderNotAvailable
}

func (l *livePartition) moveToLogStart(ctx context.Context) error {
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Partition, partition.Timestamp = l.id.Index, earliestOffset
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{
		Topic: l.id.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition},
	}}
	response, err := request.RequestWith(ctx, l.leader)
	if err != nil {
		return err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return errNoAnswer
	}
	answer := response.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return err
	}
	l.offset, l.logStart = answer.Offset, max(l.logStart, answer.Offset)
	return nil
}

func (l *livePartition) request(ctx context.Context) (*fetchedPartition, error) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = l.id.Index, l.offset, fetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.MaxBytes, request.IsolationLevel = fetchBytes, readCommitted
	request.Topics = []kmsg.FetchRequestTopic{{
		Topic: l.id.Topic, TopicID: l.topicID, Partitions: []kmsg.FetchRequestTopicPartition{partition},
	}}
	response, err := request.RequestWith(ctx, l.leader)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, errNoAnswer
	}
	answer := &response.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}
