package relay

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// epochLookup is a consumer's question of where a leader epoch ends, with the broker's answer.
type epochLookup struct {
	partitionState
	epoch  int32
	answer *kmsg.OffsetForLeaderEpochResponseTopicPartition
}

// offsetForLeaderEpoch lets a consumer detect a truncation that lies below the broker's
// log start. A broker forgets the epochs there, and says that they all end at its start.
func (c *conn) offsetForLeaderEpoch(ctx context.Context, req *kmsg.OffsetForLeaderEpochRequest) error {
	resp, err := send[*kmsg.OffsetForLeaderEpochResponse](ctx, c, req)
	if err != nil {
		return err
	}
	lookups := c.findEpochLookups(req, resp)
	if len(lookups) == 0 {
		return c.reply(resp)
	}
	if err := c.resolveTopics(ctx, statesWhere(lookups, all)); err != nil {
		return err
	}
	if err := c.fetchBounds(ctx, statesWhere(lookups, all)); err != nil {
		return err
	}
	reading, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var searches errgroup.Group
	searches.SetLimit(parallelLookups)
	for _, l := range lookups {
		if l.err == nil && l.answer.EndOffset <= l.bounds.start && l.bounds.start > 0 {
			searches.Go(func() error {
				// The broker's answer stands, or a consumer of live records would wait for the store.
				if err := c.lowerEpochEnd(reading, l); err != nil {
					c.report(fmt.Errorf("check %s for a truncation below the broker's log start: %w", l.partition, err))
				}
				return nil
			})
		}
	}
	_ = searches.Wait() // each has reported its own error
	return c.reply(resp)
}

// findEpochLookups takes only what the broker has answered, and so authorised, and only epochs that have ended.
func (c *conn) findEpochLookups(
	req *kmsg.OffsetForLeaderEpochRequest, resp *kmsg.OffsetForLeaderEpochResponse,
) (lookups []*epochLookup) {
	asked := map[partitionRef]int32{}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			if p.LeaderEpoch >= 0 && p.LeaderEpoch != p.CurrentLeaderEpoch && !c.options.excludes(t.Topic, false) {
				asked[partitionRef{topic: t.Topic, index: p.Partition}] = p.LeaderEpoch
			}
		}
	}
	for _, t := range resp.Topics {
		for i, p := range t.Partitions {
			ref := partitionRef{topic: t.Topic, index: p.Partition}
			if epoch, ok := asked[ref]; ok && p.ErrorCode == 0 && p.EndOffset >= 0 {
				lookups = append(lookups, &epochLookup{partitionState{ref: ref}, epoch, &t.Partitions[i]})
				delete(asked, ref)
			}
		}
	}
	return lookups
}

// lowerEpochEnd believes only an archived batch of a later epoch. The archive's end proves
// nothing, since the consumer may have read further on the broker.
func (r *Relay) lowerEpochEnd(ctx context.Context, l *epochLookup) error {
	reader, o := r.readExtent(ctx, readKey{clusterID: l.clusterID, partition: l.partition, leaderEpoch: l.leaderEpoch, offset: -1})
	if o.err != nil || !o.extent.Begun || o.extent.Epoch <= l.epoch {
		return o.err
	}
	end, err := reader.EpochEnd(ctx, l.partition, l.epoch)
	if err == nil && end.Offset < min(o.extent.End, l.answer.EndOffset) {
		l.answer.LeaderEpoch, l.answer.EndOffset = end.Epoch, end.Offset
	}
	return err
}
