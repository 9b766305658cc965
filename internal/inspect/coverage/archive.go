package coverage

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	manifestReaders = 32
	// reloads is how often a manifest is read again because a commit replaced one of its pages.
	reloads = 3
)

func (s *survey) readArchive(ctx context.Context) error {
	if s.archive == nil {
		return nil
	}
	topics, unread, err := s.archive.Topics(ctx, s.Match)
	if err != nil {
		return err
	}
	if len(unread) > 0 {
		s.doubt("The catalog cannot all be read (%d failed): %v", len(unread), unread[0])
	}
	policies := map[layout.Partition]manifest.Policy{}
	for _, topic := range topics {
		if topic.State == manifest.Live {
			policies[topic.Partition(0)], s.catalogued = topic.Policy, append(s.catalogued, topic)
		}
	}
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(manifestReaders)
	for _, f := range s.partitions {
		policy, known := policies[layout.Partition{Topic: f.Topic, TopicID: f.TopicID}]
		if f.policy = policy; !known || ctx.Err() != nil {
			continue
		}
		readers.Go(func() error {
			f.archived, f.unknown = load(ctx, s.archive.Partition(layout.Partition(f.Partition)))
			if f.unknown == nil {
				return nil
			}
			// One bad manifest leaves the others to judge, but a store that has gone would take hours to.
			_, err := s.archive.Record(ctx)
			return err
		})
	}
	return readers.Wait()
}

func load(ctx context.Context, place *manifest.Partition) (*archived, error) {
	for attempt := 0; ; attempt++ {
		m, err := place.Load(ctx)
		switch {
		case errors.Is(err, store.ErrNotFound):
			return nil, nil
		case err != nil:
			return nil, err
		case m.Tombstone:
			return nil, fmt.Errorf("%s: %w", place.Key(layout.ManifestName), manifest.ErrTombstone)
		}
		gaps, err := place.Gaps(ctx, m, m.Floor)
		if err == nil {
			return summarize(m, gaps), nil
		}
		if !errors.Is(err, store.ErrNotFound) || attempt == reloads {
			return nil, err
		}
	}
}
