package archivebroker

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archivebroker/group"
)

func (c *conn) offsetCommit(ctx context.Context, req *kmsg.OffsetCommitRequest) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var names []string
	for _, topic := range req.Topics {
		names = append(names, topic.Topic)
	}
	c.preload(ctx, names)
	resp, positions := kmsg.NewPtrOffsetCommitResponse(), map[group.Partition]group.Position{}
	for _, topic := range req.Topics {
		t := kmsg.OffsetCommitResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			code := c.addPosition(ctx, positions, topic.Topic, p)
			t.Partitions = append(t.Partitions,
				kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
		}
		resp.Topics = append(resp.Topics, t)
	}
	code := c.groups.Commit(req, positions)
	for _, t := range resp.Topics {
		for i, p := range t.Partitions {
			t.Partitions[i].ErrorCode = cmp.Or(p.ErrorCode, code)
		}
	}
	return resp, nil
}

func (c *conn) addPosition(
	ctx context.Context, positions map[group.Partition]group.Position, topic string, p kmsg.OffsetCommitRequestTopicPartition,
) int16 {
	metadata := *cmp.Or(p.Metadata, new(""))
	if len(metadata) > group.MaxMetadata {
		return kerr.OffsetMetadataTooLarge.Code
	}
	partition, err := c.locate(ctx, topic, p.Partition)
	if err == nil {
		positions[group.Partition(partition)] = group.Position{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: metadata}
		c.epochs.raise(partition, p.LeaderEpoch)
	}
	return c.reportToGroup(err)
}

// reportToGroup is report for requests to a coordinator, where clients retry other codes.
func (c *conn) reportToGroup(err error) int16 {
	if code := c.report(err); code != kerr.KafkaStorageError.Code {
		return code
	}
	return kerr.CoordinatorLoadInProgress.Code
}
