// Package archive reads an archive: it serves batches by offset and by time,
// describes what is there, and checks it.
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
	// surveyors is how many partitions are read at once.
	surveyors = 8
	// reloads is how often a manifest that changes under a reader is read again.
	reloads = 5
)

// survey yields, in order, what look makes of each partition of topics.
func survey[T any](ctx context.Context, a *manifest.Archive, topics []manifest.Topic, look func(context.Context, *manifest.Topic, *manifest.Partition) T) iter.Seq[T] {
	return surveyShard(ctx, a, topics, shard.Shard{}, look)
}

// surveyShard is survey for the partitions of one shard.
func surveyShard[T any](
	ctx context.Context, a *manifest.Archive, topics []manifest.Topic, part shard.Shard,
	look func(context.Context, *manifest.Topic, *manifest.Partition) T,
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
				workers.Go(func() { result <- look(ctx, &topics[i], a.Partition(topics[i].Partition(index))) })
				if pending = append(pending, result); len(pending) < surveyors {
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
// was never archived. A commit can remove what an earlier manifest named, so read runs
// again if it finds something gone and the manifest has changed.
func withManifest(ctx context.Context, place *manifest.Partition, read func(*manifest.Manifest) error) error {
	m, err := place.Load(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return place.CheckAbsence(ctx)
	}
	for attempt := 0; err == nil; attempt++ {
		readErr := read(m)
		if !errors.Is(readErr, store.ErrNotFound) || attempt == reloads {
			return readErr
		}
		seen := m.Revision
		if m, err = place.Load(ctx); err == nil && m.Revision == seen {
			return readErr
		}
	}
	return err
}

// allEntries returns the partition's history, and what cuts took out of it.
func allEntries(ctx context.Context, place *manifest.Partition, m *manifest.Manifest) (history, diverged []manifest.Entry, _ error) {
	for e, err := range place.Entries(ctx, m, 0) {
		if err != nil {
			return nil, nil, err
		}
		history = append(history, e)
	}
	for _, d := range m.Diverged {
		for _, page := range d.Pages {
			entries, err := place.ReadPage(ctx, page)
			if err != nil {
				return nil, nil, err
			}
			diverged = append(diverged, entries...)
		}
	}
	return history, diverged, nil
}
