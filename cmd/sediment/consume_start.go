package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps by which ListOffsets asks for a partition's bounds.
const (
	latestOffset   = -1
	earliestOffset = -2
)

// cursor is where the reading of one partition stands.
type cursor struct {
	partition   int32
	offset, end int64
	// accepted means that a fetch has found the offset in range, which one that the user chose may not be.
	accepted bool
	// failures counts the store's, since the last answer.
	failures int
	// unplaced means that nothing was archived yet, so offset 0 is only a guess at the start.
	unplaced bool
	stall    stall
}

func (c *consumption) unfinished() (partitions []int32) {
	for partition, at := range c.cursors {
		if at.offset < at.end || !at.accepted {
			partitions = append(partitions, partition)
		}
	}
	slices.Sort(partitions)
	return partitions
}

// discover gives a cursor to each wanted partition that has had none.
func (c *consumption) discover(ctx context.Context) error {
	if err := c.findLeaders(ctx); err != nil {
		return err
	}
	fresh := slices.DeleteFunc(slices.Sorted(maps.Keys(c.leaders)), func(p int32) bool { return c.cursors[p] != nil || !c.wants(p) })
	ends, err := c.listOffsets(ctx, fresh, latestOffset)
	if err != nil {
		return err
	}
	starts, err := c.starts(ctx, fresh)
	if err != nil {
		return err
	}
	for _, p := range fresh {
		at := &cursor{partition: p, offset: starts[p], end: ends[p]}
		if at.offset < 0 { // no record is that late
			at.offset = at.end
		}
		at.unplaced = at.offset == 0 && at.end == 0 && (c.offset == notGiven || p >= c.original)
		if c.follow {
			at.end = math.MaxInt64
		}
		c.cursors[p] = at
	}
	return nil
}

func (c *consumption) wants(partition int32) bool {
	if c.member != nil {
		return c.member.owned[partition]
	}
	return c.partition == notGiven || c.partition == partition
}

// starts returns where to begin each partition. A negative offset means its end.
func (c *consumption) starts(ctx context.Context, partitions []int32) (map[int32]int64, error) {
	starts, err := c.groupOffsets(ctx, partitions)
	if err != nil {
		return nil, err
	}
	lookups := map[int64][]int32{}
	for _, p := range partitions {
		switch _, resumed := starts[p]; {
		case resumed:
		case p >= c.original: // all that a partition added later holds is new
			lookups[earliestOffset] = append(lookups[earliestOffset], p)
		case c.mustResume:
			return nil, fmt.Errorf("group %s has no offset for %s; use --reset earliest or latest", c.group, c.name(p))
		case c.timestamp != notGiven:
			lookups[c.timestamp] = append(lookups[c.timestamp], p)
		case c.offset != notGiven || c.reset == resetLatest:
			starts[p] = c.offset
		default:
			lookups[earliestOffset] = append(lookups[earliestOffset], p)
		}
	}
	for timestamp, some := range lookups {
		found, err := c.listOffsets(ctx, some, timestamp)
		if err != nil {
			return nil, err
		}
		maps.Copy(starts, found)
	}
	return starts, nil
}

func (c *consumption) listOffsets(ctx context.Context, partitions []int32, timestamp int64) (map[int32]int64, error) {
	type listed = kmsg.ListOffsetsResponseTopicPartition
	answers, err := askLeaders(&c.route, partitions, func(leader *kgo.Broker, its []int32) (map[int32]listed, error) {
		resp, err := c.listRequest(its, timestamp).RequestWith(ctx, leader)
		if err != nil {
			return nil, err
		}
		answers := map[int32]listed{}
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				answers[p.Partition] = p
			}
		}
		return answers, nil
	})
	offsets := map[int32]int64{}
	for _, p := range partitions {
		offsets[p], err = answers[p].Offset, cmp.Or(err, c.explain(c.name(p), answers[p].ErrorCode))
	}
	return offsets, err
}

func (c *consumption) listRequest(partitions []int32, timestamp int64) *kmsg.ListOffsetsRequest {
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel, req.Topics = c.isolationLevel(), []kmsg.ListOffsetsRequestTopic{{Topic: c.topic}}
	for _, p := range partitions {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p, CurrentLeaderEpoch: -1, Timestamp: timestamp})
	}
	return req
}

// resetCursor applies --reset to a cursor that is out of range. It asks for the
// bounds, since a broker's refusal does not carry them.
func (c *consumption) resetCursor(ctx context.Context, at *cursor) error {
	starts, startErr := c.listOffsets(ctx, []int32{at.partition}, earliestOffset)
	ends, endErr := c.listOffsets(ctx, []int32{at.partition}, latestOffset)
	if err := cmp.Or(startErr, endErr); err != nil && c.follow {
		return c.outlast(err)
	} else if err != nil {
		return err
	}
	if at.unplaced && at.offset == 0 {
		at.offset, at.unplaced = starts[at.partition], false
		return nil
	}
	from := at.offset
	switch start, end := starts[at.partition], ends[at.partition]; c.reset {
	case resetNone:
		return fmt.Errorf("%s: offset %d is out of range, since the log has [%d, %d); choose another, or use --reset earliest or latest",
			c.name(at.partition), from, start, end)
	case resetEarliest:
		at.offset = start
	default:
		at.offset = end
	}
	c.log.Warn().Str("partition", c.name(at.partition)).Int64("from", from).Int64("to", at.offset).Msg("reset an offset that is out of range")
	return nil
}
