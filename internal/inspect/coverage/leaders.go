package coverage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/cluster"
)

const leadersAtOnce = 16

func (c *collector) queryLeaders(ctx context.Context) error {
	byLeader := map[int32][]*partitionInfo{}
	for _, f := range c.partitions {
		if f.leader >= 0 {
			byLeader[f.leader] = append(byLeader[f.leader], f)
		}
	}
	var group errgroup.Group
	group.SetLimit(leadersAtOnce)
	for id, led := range byLeader {
		group.Go(func() error {
			err := queryLeader(ctx, c.Brokers.Node(c.metadata.ClusterID, id), led)
			for _, f := range led {
				f.unknown = cmp.Or(f.unknown, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func queryLeader(ctx context.Context, node *cluster.Node, led []*partitionInfo) error {
	ids, topics := make([]cluster.Partition, len(led)), map[string]bool{}
	for i, f := range led {
		ids[i], topics[f.Topic] = f.Partition, true
	}
	positions, err := node.Positions(ctx, ids)
	if err != nil {
		return err
	}
	configs, err := node.Retention(ctx, slices.Collect(maps.Keys(topics)))
	if err != nil {
		return err
	}
	var answered []*partitionInfo
	for _, f := range led {
		position := positions[f.Partition]
		if position.Err != nil {
			f.unknown = cmp.Or(f.unknown, fmt.Errorf("broker %d: %w; try again", f.leader, position.Err))
			continue
		}
		f.position, f.configs = &position, configs[f.Topic]
		if f.rule.Upload {
			answered = append(answered, f)
		}
	}
	return errors.Join(fetchEpochEnds(ctx, node, answered), fetchOldestTimes(ctx, node, answered),
		fetchStableOffsets(ctx, node, answered), fetchLocalStarts(ctx, node, answered))
}

func fetchLocalStarts(ctx context.Context, node *cluster.Node, led []*partitionInfo) error {
	epochs := map[cluster.Partition]int32{}
	for _, f := range led {
		if f.configs.Tiered {
			epochs[f.Partition] = f.position.LeaderEpoch
		}
	}
	if len(epochs) == 0 {
		return nil
	}
	starts, err := node.LocalStarts(ctx, epochs)
	for _, f := range led {
		f.localStart = starts[f.Partition]
	}
	return err
}

func fetchEpochEnds(ctx context.Context, node *cluster.Node, led []*partitionInfo) error {
	queries := map[cluster.Partition]cluster.EpochQuery{}
	for _, f := range led {
		if f.needsEpochCheck() {
			queries[f.Partition] = cluster.EpochQuery{Current: f.position.LeaderEpoch, Asked: f.archived.endEpoch}
		}
	}
	if len(queries) == 0 {
		return nil
	}
	replies, err := node.EpochEnds(ctx, queries)
	for _, f := range led {
		if reply, ok := replies[f.Partition]; ok {
			f.epochEnd = &reply
		}
	}
	return err
}

// fetchOldestTimes dates the first waiting record without reading it, which would take
// Read. Kafka deletes only from the front, and a segment only once its latest
// timestamp has expired, so any record at or before that one gives a safe date.
// The first request finds the record itself, unless timestamps tie or are out
// of order; the last finds the log's first.
func fetchOldestTimes(ctx context.Context, node *cluster.Node, led []*partitionInfo) error {
	for attempt := 0; ; attempt++ {
		from := map[cluster.Partition]int64{}
		for _, f := range led {
			if times := f.archived.searchTimes(); f.unarchived().Len() > 0 && f.oldest.IsZero() && attempt < len(times) {
				from[f.Partition] = times[attempt]
			}
		}
		if len(from) == 0 {
			return nil
		}
		found, err := node.OffsetsForTimes(ctx, from)
		if err != nil {
			return err
		}
		for _, f := range led {
			// Compaction can have removed the first offsets.
			first, ok := found[f.Partition]
			if ok && (first.Offset <= f.unarchived().First || from[f.Partition] == 0 && f.configs.Compacts) {
				f.oldest = time.UnixMilli(first.Timestamp)
			}
		}
	}
}
