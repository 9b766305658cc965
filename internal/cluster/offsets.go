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
	// asConsumer is the replica id for which "latest" is the high watermark
	// and not the end of the log.
	asConsumer = -1
	// readCommitted is the isolation level at which "latest" is the last stable offset.
	readUncommitted, readCommitted = 0, 1
)

type listedOffset struct {
	offset int64
	err    error
}

// offsets asks for an offset of each partition, which the broker gives only if
// it leads at that very epoch. kadm cannot state the epoch.
func (n *Node) offsets(ctx context.Context, epochs map[Partition]int32, which int64) (map[Partition]listedOffset, error) {
	return n.offsetsAt(ctx, epochs, which, readUncommitted)
}

func (n *Node) offsetsAt(
	ctx context.Context, epochs map[Partition]int32, which int64, isolation int8,
) (map[Partition]listedOffset, error) {
	offsets := make(map[Partition]listedOffset, len(epochs))
	for p := range epochs {
		offsets[p] = listedOffset{err: ErrNotReady}
	}
	byName, request := named(epochs), kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID, request.IsolationLevel = asConsumer, isolation
	for topic, partitions := range byName {
		item := kmsg.ListOffsetsRequestTopic{Topic: topic}
		for index, p := range partitions {
			item.Partitions = append(item.Partitions, kmsg.ListOffsetsRequestTopicPartition{
				Partition: index, CurrentLeaderEpoch: epochs[p], Timestamp: which, MaxNumOffsets: 1,
			})
		}
		request.Topics = append(request.Topics, item)
	}
	response, err := request.RequestWith(ctx, n.broker())
	if err != nil {
		return nil, n.failed(err)
	}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			if err := partitionError(answer.ErrorCode); err != nil || answer.Offset >= 0 {
				offsets[byName[topic.Topic][answer.Partition]] = listedOffset{answer.Offset, err}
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
