package archivebroker

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// offsetForLeaderEpoch tells a client where the epoch of its last batch ends. If it
// has read past that, the records were replaced. It answers for each partition once.
func (c *conn) offsetForLeaderEpoch(ctx context.Context, req *kmsg.OffsetForLeaderEpochRequest) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	resp, seen := kmsg.NewPtrOffsetForLeaderEpochResponse(), map[topicPartition]bool{}
	var lookups errgroup.Group
	lookups.SetLimit(parallelLookups)
	for _, topic := range req.Topics {
		var asked []kmsg.OffsetForLeaderEpochRequestTopicPartition
		for _, p := range topic.Partitions {
			if key := (topicPartition{topic.Topic, p.Partition}); !seen[key] {
				seen[key], asked = true, append(asked, p)
			}
		}
		answers := make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(asked))
		resp.Topics = append(resp.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic, Partitions: answers})
		for i, p := range asked {
			lookups.Go(func() error {
				answers[i] = c.epochEnd(ctx, topic.Topic, p)
				return nil
			})
		}
	}
	return resp, lookups.Wait()
}

// epochEnd stops before a gap, so that a client that goes back does not pass it unawares.
func (b *Broker) epochEnd(
	ctx context.Context, topic string, p kmsg.OffsetForLeaderEpochRequestTopicPartition,
) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	answer := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: p.Partition, LeaderEpoch: noEpoch, EndOffset: -1}
	partition, err := b.locate(ctx, topic, p.Partition)
	if err != nil || p.LeaderEpoch < 0 {
		answer.ErrorCode = b.report(err)
		return answer
	}
	end, err := b.reader.EpochEnd(ctx, partition, p.LeaderEpoch)
	answer.ErrorCode = b.report(cmp.Or(err, b.epochs.check(ctx, partition, p.CurrentLeaderEpoch)))
	if answer.ErrorCode == 0 {
		answer.LeaderEpoch, answer.EndOffset = end.Epoch, end.BeforeGaps
	}
	return answer
}
