package archivebroker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/layout"
)

// The timestamps that stand for something else. The last three ask about Kafka's
// own tiered storage, and get the answers of a broker that does not use it.
const (
	latest                = -1
	earliest              = -2
	maxTimestamp          = -3
	earliestLocal         = -4
	latestTiered          = -5
	earliestPendingUpload = -6
)

const (
	readCommitted   = 1
	parallelLookups = 64
)

func (c *conn) listOffsets(ctx context.Context, req *kmsg.ListOffsetsRequest) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	resp := kmsg.NewPtrListOffsetsResponse()
	var lookups errgroup.Group
	lookups.SetLimit(parallelLookups)
	for _, topic := range req.Topics {
		answers := make([]kmsg.ListOffsetsResponseTopicPartition, len(topic.Partitions))
		resp.Topics = append(resp.Topics, kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: answers})
		for i, p := range topic.Partitions {
			lookups.Go(func() error {
				answers[i] = c.listOffset(ctx, topic.Topic, p, req.IsolationLevel == readCommitted)
				return nil
			})
		}
	}
	return resp, lookups.Wait()
}

func (b *Broker) listOffset(
	ctx context.Context, topic string, p kmsg.ListOffsetsRequestTopicPartition, committed bool,
) kmsg.ListOffsetsResponseTopicPartition {
	answer := kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition, Offset: -1, Timestamp: -1, LeaderEpoch: noEpoch}
	if p.Timestamp < earliestPendingUpload {
		answer.ErrorCode = kerr.UnsupportedVersion.Code
		return answer
	}
	partition, err := b.locate(ctx, topic, p.Partition)
	var found archive.Found
	if err == nil {
		found, err = b.lookUp(ctx, partition, p, committed)
	}
	answer.ErrorCode = b.report(err)
	if err == nil {
		answer.Offset, answer.Timestamp, answer.LeaderEpoch = found.Offset, found.Timestamp, b.epochAt(ctx, partition, found.Offset)
	}
	return answer
}

// epochAt gives none after a failure, which the fetch at that offset then meets.
func (b *Broker) epochAt(ctx context.Context, p layout.Partition, offset int64) int32 {
	epoch, err := b.reader.EpochAt(ctx, p, offset)
	if err != nil {
		return noEpoch
	}
	if _, err := b.epochs.load(ctx, p); err != nil {
		return noEpoch
	}
	b.epochs.raise(p, epoch)
	return epoch
}

func (b *Broker) lookUp(
	ctx context.Context, partition layout.Partition, p kmsg.ListOffsetsRequestTopicPartition, committed bool,
) (archive.Found, error) {
	switch {
	case p.Timestamp == latestTiered, p.Timestamp == earliestPendingUpload:
		return archive.Found{Offset: -1, Timestamp: -1}, nil
	case p.Timestamp == maxTimestamp:
		return b.reader.MaxTimestamp(ctx, partition, committed)
	case p.Timestamp >= 0:
		return b.reader.OffsetAt(ctx, partition, p.Timestamp, committed)
	}
	bounds, err := b.reader.Bounds(ctx, partition)
	if p.Timestamp == latest {
		return archive.Found{Offset: bounds.Limit(committed), Timestamp: -1}, err
	}
	return archive.Found{Offset: bounds.Start, Timestamp: -1}, err
}
