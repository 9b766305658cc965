package cluster

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// followersWait is how long a leader waits for its followers to take a new log start, before it answers anyway.
const followersWait = 5 * time.Second

// ErrTooLate means that a request was not made, because the checks that it rests on had become too old.
var ErrTooLate = errors.New("the request could not be sent in time")

// MayDelete says for each topic whether the caller has Delete on it, which covers both
// its records and the topic itself. It leaves out the topics that the broker does not
// describe. Asking deletes nothing, and the broker logs no denial.
func (n *Node) MayDelete(ctx context.Context, topics []string) (map[string]bool, error) {
	answers := map[string]bool{}
	for chunk := range slices.Chunk(topics, topicsPerRequest) {
		request := metadataRequest(chunk)
		request.IncludeTopicAuthorizedOperations = true
		asking, cancel := context.WithTimeout(ctx, requestTimeout)
		response, err := request.RequestWith(asking, n.broker())
		cancel()
		if err != nil {
			return nil, n.requestError(err)
		}
		for _, topic := range response.Topics {
			if topic.Topic != nil && topic.ErrorCode == 0 && topic.AuthorizedOperations != math.MinInt32 {
				answers[*topic.Topic] = topic.AuthorizedOperations&(1<<kmsg.ACLOperationDelete) != 0
			}
		}
	}
	return answers, nil
}

// Leads says, in one request, which of the partitions the node leads under these topic ids and at these epochs.
func (n *Node) Leads(ctx context.Context, epochs map[Partition]int32) (map[Partition]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	positions, err := n.leadership(ctx, slices.Collect(maps.Keys(epochs)))
	leads := map[Partition]bool{}
	for p, position := range positions {
		leads[p] = position.Err == nil && position.LeaderEpoch == epochs[p]
	}
	return leads, err
}

// DeleteRecords moves the partitions' log starts up to these offsets, in one request, and
// returns an error or nil for each. Kafka takes no topic id and no epoch for it. So the
// caller checks those first, and the request is neither sent after sendBy nor repeated.
//
// After any error but [ErrTooLate], a log start may have moved all the same.
func (n *Node) DeleteRecords(
	ctx context.Context, starts map[Partition]int64, sendBy time.Time,
) (map[Partition]error, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout+followersWait)
	defer cancel()
	byName, request := groupByTopic(starts), kmsg.NewPtrDeleteRecordsRequest()
	request.TimeoutMillis = int32(followersWait.Milliseconds())
	results := make(map[Partition]error, len(starts))
	for p := range starts {
		results[p] = ErrTooLate
	}
	for topic, partitions := range byName {
		item := kmsg.DeleteRecordsRequestTopic{Topic: topic}
		for index, p := range partitions {
			if starts[p] < 0 {
				return nil, errors.New("a negative log start would mean the high watermark")
			}
			item.Partitions = append(item.Partitions,
				kmsg.DeleteRecordsRequestTopicPartition{Partition: index, Offset: starts[p]})
		}
		request.Topics = append(request.Topics, item)
	}
	answer, err := n.broker().Request(ctx, expiringDeleteRecords{request, sendBy})
	if err != nil {
		return nil, n.requestError(err)
	}
	for _, topic := range answer.(*kmsg.DeleteRecordsResponse).Topics {
		for _, partition := range topic.Partitions {
			// A time-out means that the leader has moved its log start, and a follower is yet to.
			err := partitionError(partition.ErrorCode)
			if errors.Is(err, kerr.RequestTimedOut) {
				err = nil
			}
			results[byName[topic.Topic][partition.Partition]] = err
		}
	}
	return results, nil
}

// expiringDeleteRecords names no partition once it is late. The client encodes a request
// just before it writes it, after connecting and signing in. A context would not do: in a
// process that was frozen, the write can come before the timer that ends the context.
type expiringDeleteRecords struct {
	*kmsg.DeleteRecordsRequest
	sendBy time.Time
}

func (r expiringDeleteRecords) AppendTo(dst []byte) []byte {
	request, now := *r.DeleteRecordsRequest, time.Now()
	// Only the wall clock runs while a machine is suspended.
	if now.After(r.sendBy) || now.Round(0).After(r.sendBy) {
		request.Topics = nil
	}
	return request.AppendTo(dst)
}
