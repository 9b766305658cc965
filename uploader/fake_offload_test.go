package uploader

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
)

// fakeDeletes is the part of a fakeBroker that offloading uses. The broker's lock guards it.
type fakeDeletes struct {
	denied bool
	// stable, if set, is the last stable offset.
	stable *int64
	// requests has what each DeleteRecords asked for, and described counts the requests for configs.
	requests  []map[cluster.Partition]int64
	described int
	// beforeRequest runs where a freeze would do most harm: after the last check.
	beforeRequest func()
	answer        error
}

func (b *fakeBroker) Retention(_ context.Context, topics []string) (map[string]cluster.Retention, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deletes.described++
	configs := map[string]cluster.Retention{}
	for _, topic := range topics {
		configs[topic] = cluster.Retention{Deletes: strings.Contains(b.policy, "delete"), Compacts: strings.Contains(b.policy, "compact")}
	}
	return configs, b.down
}

func (b *fakeBroker) MayDelete(_ context.Context, topics []string) (map[string]bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	answers := map[string]bool{}
	for _, topic := range topics {
		answers[topic] = !b.deletes.denied
	}
	return answers, b.down
}

func (b *fakeBroker) ListStableOffsets(_ context.Context, epochs map[cluster.Partition]int32) (map[cluster.Partition]cluster.StableOffsets, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	answers := map[cluster.Partition]cluster.StableOffsets{}
	for p, epoch := range epochs {
		if position, leads := b.positions[p]; leads && position.LeaderEpoch == epoch && b.down == nil {
			offsets := cluster.StableOffsets{Stable: position.HighWatermark, LogStart: position.LogStart, HighWatermark: position.HighWatermark}
			if b.deletes.stable != nil {
				offsets.Stable = *b.deletes.stable
			}
			answers[p] = offsets
		}
	}
	return answers, b.down
}

// DeleteRecords goes by name, and takes no epoch, as Kafka's does.
func (b *fakeBroker) DeleteRecords(_ context.Context, starts map[cluster.Partition]int64, sendBy time.Time) (map[cluster.Partition]error, error) {
	var before func()
	if b.change(func() { before = b.deletes.beforeRequest }); before != nil {
		before()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Now().After(sendBy) {
		return nil, cluster.ErrTooLate
	}
	b.deletes.requests = append(b.deletes.requests, maps.Clone(starts))
	if b.deletes.answer != nil {
		return nil, b.deletes.answer
	}
	byName := map[cluster.Partition]int64{}
	for p, start := range starts {
		byName[cluster.Partition{Topic: p.Topic, Index: p.Index}] = start
	}
	for p, position := range b.positions {
		position.LogStart = max(position.LogStart, byName[cluster.Partition{Topic: p.Topic, Index: p.Index}])
		b.positions[p] = position
	}
	return nil, nil
}
