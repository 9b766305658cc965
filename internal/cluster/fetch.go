package cluster

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	// ErrReplaced means that the topic's name now belongs to another incarnation.
	ErrReplaced = errors.New("the topic has been deleted and created again")
	// ErrOutOfRange means that the log does not have the offset, or no longer.
	ErrOutOfRange = kerr.OffsetOutOfRange
	// ErrForbidden means that the caller lacks a permission on the topic.
	ErrForbidden = kerr.TopicAuthorizationFailed
)

// Leader returns the id of the broker that leads a partition. Without one, the error is [ErrNotReady].
func (c *Client) Leader(ctx context.Context, p Partition) (int32, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := metadata(ctx, c.kafka, []string{p.Topic})
	if err != nil {
		return 0, c.unreachable(err)
	}
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return 0, fmt.Errorf("describe topic %s: %w", p.Topic, err)
		}
		if formatTopicID(topic.TopicID) != p.TopicID {
			return 0, ErrReplaced
		}
		for _, partition := range topic.Partitions {
			if partition.Partition == p.Index && partition.Leader >= 0 {
				return partition.Leader, nil
			}
		}
	}
	return 0, fmt.Errorf("%w: the partition has no leader", ErrNotReady)
}

// FetchQuery asks a partition's leader for its batches from an offset on.
type FetchQuery struct {
	Partition
	LeaderEpoch int32
	Offset      int64
	// MaxBytes does not keep the broker from sending a first batch that is larger.
	MaxBytes int32
	MaxWait  time.Duration
}

// FetchAnswer is what a broker has sent.
type FetchAnswer struct {
	// Batches are as in the log, and may end in part of one. That there are none proves nothing.
	Batches       []byte
	HighWatermark int64
	// Throttle is how long a quota of the broker's asks the caller to wait.
	Throttle time.Duration
}

// firstFetchByID is the first version of Fetch that names a topic by its id.
const firstFetchByID = 13

// fetchByName is for a topic that has no id.
type fetchByName struct{ *kmsg.FetchRequest }

func (fetchByName) MaxVersion() int16 { return firstFetchByID - 1 }

// Fetch reads as a consumer of uncommitted records does, and so only below the high watermark. It needs Read
// on the topic. A request has one partition, since Kafka 3 reads the remote storage for only one.
// A client's fetches from one broker are answered one at a time.
func (n *Node) Fetch(ctx context.Context, q FetchQuery) (FetchAnswer, error) {
	request, err := fetchRequest(q)
	if err != nil {
		return FetchAnswer{}, err
	}
	// There is no time-out of our own: the client has one, which allows for the pauses of a quota.
	raw, err := n.broker().Request(ctx, request)
	if err != nil {
		return FetchAnswer{}, n.requestError(err)
	}
	response, _ := raw.(*kmsg.FetchResponse)
	answer := FetchAnswer{Throttle: time.Duration(response.ThrottleMillis) * time.Millisecond}
	code := response.ErrorCode
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if p.Partition == q.Index {
				answer.Batches, answer.HighWatermark, code = p.RecordBatches, p.HighWatermark, cmp.Or(code, p.ErrorCode)
			}
		}
	}
	err = partitionError(code)
	switch {
	case code == kerr.UnknownTopicID.Code, code == kerr.InconsistentTopicID.Code:
		err = fmt.Errorf("%w: %w", ErrNotLeader, err)
	case err == nil && response.Version < firstFetchByID:
		err = n.checkIncarnation(ctx, q.Partition)
	}
	if err != nil {
		return FetchAnswer{}, err
	}
	return answer, nil
}

// checkIncarnation follows an answer that went by name. A re-created topic starts again at epoch 0.
func (n *Node) checkIncarnation(ctx context.Context, p Partition) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	after, err := n.leadership(ctx, []Partition{p})
	return cmp.Or(err, after[p].Err)
}

func fetchRequest(q FetchQuery) (kmsg.Request, error) {
	topic := kmsg.NewFetchRequestTopic()
	id, err := base64.RawURLEncoding.DecodeString(q.TopicID)
	if err != nil || len(id) != len(topic.TopicID) {
		return nil, fmt.Errorf("%q is not a topic id", q.TopicID)
	}
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.CurrentLeaderEpoch = q.Index, q.LeaderEpoch
	partition.FetchOffset, partition.PartitionMaxBytes = q.Offset, q.MaxBytes
	topic.Topic, topic.TopicID, topic.Partitions = q.Topic, [16]byte(id), append(topic.Partitions, partition)

	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.IsolationLevel = asConsumer, readUncommitted
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = 1, q.MaxBytes, int32(q.MaxWait.Milliseconds())
	request.SessionEpoch = -1 // a session would take the place of a consumer's in the broker's cache
	request.Topics = append(request.Topics, topic)
	if topic.TopicID == [16]byte{} {
		return fetchByName{request}, nil
	}
	return request, nil
}
