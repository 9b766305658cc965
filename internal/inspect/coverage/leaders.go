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

func (s *survey) askLeaders(ctx context.Context) error {
	byLeader := map[int32][]*facts{}
	for _, f := range s.partitions {
		if f.leader >= 0 {
			byLeader[f.leader] = append(byLeader[f.leader], f)
		}
	}
	var askers errgroup.Group
	askers.SetLimit(leadersAtOnce)
	for id, led := range byLeader {
		askers.Go(func() error {
			err := askLeader(ctx, s.Brokers.Node(s.census.ClusterID, id), led)
			for _, f := range led {
				f.unknown = cmp.Or(f.unknown, err)
			}
			return nil
		})
	}
	return askers.Wait()
}

func askLeader(ctx context.Context, node *cluster.Node, led []*facts) error {
	ids, topics := make([]cluster.Partition, len(led)), map[string]bool{}
	for i, f := range led {
		ids[i], topics[f.Topic] = f.Partition, true
	}
	positions, err := node.Positions(ctx, ids)
	if err != nil {
		return err
	}
	keeping, err := node.Keeping(ctx, slices.Collect(maps.Keys(topics)))
	if err != nil {
		return err
	}
	var answered []*facts
	for _, f := range led {
		if position := positions[f.Partition]; position.Err != nil {
			f.unknown = cmp.Or(f.unknown, fmt.Errorf("broker %d: %w; try again", f.leader, position.Err))
		} else if f.position, f.keeping = &position, keeping[f.Topic]; f.rule.Upload {
			answered = append(answered, f)
		}
	}
	return errors.Join(askLineage(ctx, node, answered), askOldest(ctx, node, answered), askStability(ctx, node, answered))
}

func askLineage(ctx context.Context, node *cluster.Node, led []*facts) error {
	queries := map[cluster.Partition]cluster.EpochQuery{}
	for _, f := range led {
		if f.lineageInDoubt() {
			queries[f.Partition] = cluster.EpochQuery{Current: f.position.LeaderEpoch, Asked: f.archived.endEpoch}
		}
	}
	if len(queries) == 0 {
		return nil
	}
	replies, err := node.EpochEnds(ctx, queries)
	for _, f := range led {
		if reply, ok := replies[f.Partition]; ok {
			f.lineage = &reply
		}
	}
	return err
}

// askOldest dates the first waiting record without reading it, which would take
// Read. Kafka deletes only from the front, and a segment only once its latest
// timestamp has expired, so any record at or before that one gives a safe date.
// The first question finds the record itself, unless timestamps tie or are out
// of order; the last finds the log's first.
func askOldest(ctx context.Context, node *cluster.Node, led []*facts) error {
	for round := range 3 {
		from := map[cluster.Partition]int64{}
		for _, f := range led {
			if f.waiting().Len() == 0 || !f.oldest.IsZero() {
				continue
			}
			if from[f.Partition] = 0; f.archived != nil && round < 2 {
				from[f.Partition] = max(f.archived.newest+1-int64(round), 0)
			}
		}
		if len(from) == 0 {
			break
		}
		found, err := node.FirstStamped(ctx, from)
		if err != nil {
			return err
		}
		for _, f := range led {
			// Compaction can have removed the first offsets.
			first, ok := found[f.Partition]
			if ok && (first.Offset <= f.waiting().First || from[f.Partition] == 0 && f.keeping.Compacts) {
				f.oldest = time.UnixMilli(first.Timestamp)
			}
		}
	}
	return nil
}
