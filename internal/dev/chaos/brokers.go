package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
)

// placement is each partition's replicas, with the leader first.
type placement map[partition][]int32

// placement waits until each partition has a leader, and returns where they are.
func (s *scenario) placement(ctx context.Context) (now placement, _ error) {
	err := waitUntil(ctx, "each partition has a leader", func(ctx context.Context) error {
		metadata, err := s.kafka.Admin.Metadata(ctx, s.topics.names()...)
		if err != nil {
			return err
		}
		now = placement{}
		for _, p := range s.topics.partitions() {
			detail := metadata.Topics[p.Topic].Partitions[p.Index]
			if detail.Leader <= 0 {
				return fmt.Errorf("%s has none", p)
			}
			now[p] = append([]int32{detail.Leader}, without(detail.Replicas, detail.Leader)...)
		}
		return nil
	})
	return now, err
}

func without(ids []int32, unwanted ...int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(unwanted, id) })
}

// leadersAgent returns an agent whose broker leads a partition.
func (s *scenario) leadersAgent(ctx context.Context, rng random) (*agent, error) {
	now, err := s.placement(ctx)
	if err != nil {
		return nil, err
	}
	return s.agents[now[pick(rng, s.topics.busyPartitions())][0]-1], nil
}

// handedOver returns the partitions that a broker leads, each with its follower as leader.
func (now placement) handedOver(broker int32) placement {
	moved := placement{}
	for p, replicas := range now {
		if replicas[0] == broker {
			moved[p] = append(without(replicas, broker), broker)
		}
	}
	return moved
}

// place moves replicas and leaders, and waits for that.
func (s *scenario) place(ctx context.Context, want placement) error {
	return inParallel(slices.Collect(maps.Keys(want)), func(p partition) error {
		return s.kafka.Assign(ctx, p.Topic, p.Index, want[p]...)
	})
}

// waitInSync waits until the cluster, its own topics included, can lose another broker.
func (s *scenario) waitInSync(ctx context.Context) error {
	return waitUntil(ctx, "all replicas are in sync", func(ctx context.Context) error {
		metadata, err := s.kafka.Admin.Metadata(ctx)
		metadata.Topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("%s-%d has %v of %v", p.Topic, p.Partition, p.ISR, p.Replicas)
			}
		})
		return err
	})
}

// waitDeleted waits until Kafka has deleted offsets past the end of each partition in archive.
func (s *scenario) waitDeleted(ctx context.Context, partitions []partition, archive extents) error {
	return waitUntil(ctx, "Kafka has deleted segments", func(ctx context.Context) error {
		starts, err := s.kafka.Admin.ListStartOffsets(ctx, s.topics.names()...)
		for _, p := range partitions {
			if start, _ := starts.Lookup(p.Topic, p.Index); start.Offset <= archive[p].End {
				err = errors.Join(err, fmt.Errorf("%s starts at %d", p, start.Offset))
			}
		}
		return err
	})
}

// stableEnds returns the high watermarks, once every transaction has its markers.
func (s *scenario) stableEnds(ctx context.Context) (map[partition]int64, error) {
	ends := map[partition]int64{}
	return ends, waitUntil(ctx, "no transaction is open", func(ctx context.Context) error {
		stable, stableErr := s.kafka.Admin.ListCommittedOffsets(ctx, s.topics.names()...)
		high, err := s.kafka.Admin.ListEndOffsets(ctx, s.topics.names()...)
		err = errors.Join(err, stableErr, stable.Error(), high.Error())
		for _, p := range s.topics.partitions() {
			ends[p] = high[p.Topic][p.Index].Offset
			if offset := stable[p.Topic][p.Index].Offset; offset != ends[p] || offset < s.load.end(p) {
				err = errors.Join(err, fmt.Errorf("%s is stable up to %d of %d, and %d were acknowledged",
					p, offset, ends[p], s.load.end(p)))
			}
		}
		return err
	})
}
