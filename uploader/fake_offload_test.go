package uploader

import (
	"context"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
)

// fakeDeletes counts what offloading asks of a fakeBroker. The broker's lock guards it.
type fakeDeletes struct{ questions, requests int }

func (b *fakeBroker) Retention(_ context.Context, topics []string) (map[string]cluster.Retention, error) {
	configs := map[string]cluster.Retention{}
	for _, topic := range topics {
		configs[topic] = cluster.Retention{Deletes: true}
	}
	b.change(func() { b.deletes.questions++ })
	return configs, nil
}

func (*fakeBroker) MayDelete(context.Context, []string) (map[string]bool, error) { return nil, nil }

func (b *fakeBroker) ListStableOffsets(_ context.Context, epochs map[cluster.Partition]int32) (map[cluster.Partition]cluster.StableOffsets, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	answers := map[cluster.Partition]cluster.StableOffsets{}
	for p, at := range b.positions {
		if epoch, asked := epochs[p]; asked && epoch == at.LeaderEpoch {
			answers[p] = cluster.StableOffsets{Stable: at.HighWatermark, LogStart: at.LogStart, HighWatermark: at.HighWatermark}
		}
	}
	return answers, b.down
}

func (b *fakeBroker) Leads(ctx context.Context, epochs map[cluster.Partition]int32) (map[cluster.Partition]bool, error) {
	leads := map[cluster.Partition]bool{}
	for p, epoch := range epochs {
		leads[p] = b.Confirm(ctx, p, epoch) == nil
	}
	return leads, nil
}

func (b *fakeBroker) DeleteRecords(_ context.Context, starts map[cluster.Partition]int64, _ time.Time) (map[cluster.Partition]error, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deletes.requests++
	results := map[cluster.Partition]error{}
	for p, start := range starts {
		position := b.positions[p]
		position.LogStart = start
		b.positions[p], results[p] = position, nil
	}
	return results, nil
}
