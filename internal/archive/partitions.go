package archive

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/sediment-kafka/sediment/internal/shard"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// parallelPartitions is how many partitions are read at once.
	parallelPartitions = 8
	// reloads is how often a manifest that changes under a reader is read again.
	reloads = 5
)

// mapPartitions yields, in order, what visit makes of each partition of topics.
func mapPartitions[T any](
	ctx context.Context, a *manifest.Archive, topics []manifest.Topic,
	visit func(context.Context, *manifest.Topic, *manifest.Partition) T,
) iter.Seq[T] {
	return mapShard(ctx, a, topics, shard.Shard{}, visit)
}

// mapShard is mapPartitions for the partitions of one shard.
func mapShard[T any](
	ctx context.Context, a *manifest.Archive, topics []manifest.Topic, part shard.Shard,
	visit func(context.Context, *manifest.Topic, *manifest.Partition) T,
) iter.Seq[T] {
	return func(yield func(T) bool) {
		var workers sync.WaitGroup
		defer workers.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var pending []chan T
		for i := range topics {
			for index := range topics[i].Partitions {
				if !part.Contains(topics[i].Name, index) {
					continue
				}
				result := make(chan T, 1)
				workers.Go(func() { result <- visit(ctx, &topics[i], a.Partition(topics[i].Partition(index))) })
				pending = append(pending, result)
				if len(pending) < parallelPartitions {
					continue
				}
				if !yield(<-pending[0]) {
					return
				}
				pending = pending[1:]
			}
		}
		for _, result := range pending {
			if !yield(<-result) {
				return
			}
		}
	}
}

// withManifest calls read with the partition's manifest, or not at all if it
// was never archived. read may run several times, as in [manifest.Partition.Reread].
func withManifest(ctx context.Context, partition *manifest.Partition, read func(*manifest.Manifest) error) error {
	m, err := partition.Load(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return partition.CheckAbsence(ctx)
	}
	if err == nil {
		_, err = partition.Reread(ctx, m, read)
	}
	return err
}

// allEntries returns the partition's history, and what truncations took out of it.
func allEntries(
	ctx context.Context, partition *manifest.Partition, m *manifest.Manifest,
) (history, diverged []manifest.Entry, _ error) {
	for e, err := range partition.Entries(ctx, m, 0) {
		if err != nil {
			return nil, nil, err
		}
		history = append(history, e)
	}
	for _, d := range m.Diverged {
		for _, page := range d.Pages {
			entries, err := partition.ReadPage(ctx, page)
			if err != nil {
				return nil, nil, err
			}
			diverged = append(diverged, entries...)
		}
	}
	return history, diverged, nil
}
