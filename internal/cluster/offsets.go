package cluster

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	latest   = -1
	earliest = -2
	anyEpoch = -1
	// asConsumer is the replica id for which "latest" is the high watermark
	// and not the end of the log.
	asConsumer = -1
	// readCommitted is the isolation level at which "latest" is the last stable offset.
	readUncommitted, readCommitted = 0, 1
)

type listedOffset struct {
	offset, timestamp int64
	err               error
}

// offsetQuery is for the first offset from a timestamp on, or for earliest or latest.
type offsetQuery struct {
	leaderEpoch int32
	timestamp   int64
}

// offsets asks for an offset of each partition, which the broker gives only if
// it leads at that very epoch. kadm cannot state the epoch.
func (n *Node) offsets(
	ctx context.Context, epochs map[Partition]int32, which int64, isolation int8,
) (map[Partition]listedOffset, error) {
	queries := make(map[Partition]offsetQuery, len(epochs))
	for p, epoch := range epochs {
		queries[p] = offsetQuery{epoch, which}
	}
	return n.listOffsets(ctx, queries, isolation)
}

// TimedOffset is a record's offset and timestamp.
type TimedOffset struct{ Offset, Timestamp int64 }

// OffsetsForTimes returns, in one request, each partition's first committed record
// whose timestamp is the given one or later. It leaves out the partitions that
// have none, and those for which the node does not answer. It needs only Describe.
func (n *Node) OffsetsForTimes(ctx context.Context, from map[Partition]int64) (map[Partition]TimedOffset, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	queries := make(map[Partition]offsetQuery, len(from))
	for p, timestamp := range from {
		queries[p] = offsetQuery{anyEpoch, max(timestamp, 0)} // negative ones have other meanings
	}
	listed, err := n.listOffsets(ctx, queries, readUncommitted)
	found := map[Partition]TimedOffset{}
	for p, answer := range listed {
		if answer.err == nil && answer.timestamp >= 0 {
			found[p] = TimedOffset{answer.offset, answer.timestamp}
		}
	}
	return found, err
}

// listOffsets gives [ErrNotReady] for a partition of which the broker has no offset.
func (n *Node) listOffsets(
	ctx context.Context, queries map[Partition]offsetQuery, isolation int8,
) (map[Partition]listedOffset, error) {
	offsets := make(map[Partition]listedOffset, len(queries))
	for p := range queries {
		offsets[p] = listedOffset{err: ErrNotReady}
	}
	byName, request := groupByTopic(queries), kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID, request.IsolationLevel = asConsumer, isolation
	for topic, partitions := range byName {
		item := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for index, p := range partitions {
			item.Partitions = append(item.Partitions, kmsg.ListOffsetsRequestTopicPartition{
				Partition: index, CurrentLeaderEpoch: queries[p].leaderEpoch, Timestamp: queries[p].timestamp, MaxNumOffsets: 1,
			})
		}
		request.Topics = append(request.Topics, item)
	}
	response, err := request.RequestWith(ctx, n.broker())
	if err != nil {
		return nil, n.requestError(err)
	}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			if err := partitionError(answer.ErrorCode); err != nil || answer.Offset >= 0 {
				offsets[byName[topic.Topic][answer.Partition]] = listedOffset{answer.Offset, answer.Timestamp, err}
			}
		}
	}
	return offsets, nil
}

func partitionError(code int16) error {
	switch code {
	case kerr.NotLeaderForPartition.Code, kerr.FencedLeaderEpoch.Code, kerr.UnknownTopicOrPartition.Code:
		return fmt.Errorf("%w: %w", ErrNotLeader, kerr.ErrorForCode(code))
	case kerr.OffsetNotAvailable.Code, kerr.UnknownLeaderEpoch.Code, kerr.LeaderNotAvailable.Code:
		return fmt.Errorf("%w: %w", ErrNotReady, kerr.ErrorForCode(code))
	}
	return kerr.ErrorForCode(code)
}
