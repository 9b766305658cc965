package coverage

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/failure"
	"github.com/sediment-kafka/sediment/internal/transaction"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const manifestReaders = 32

func (c *collector) readArchive(ctx context.Context) error {
	if c.archive == nil {
		return nil
	}
	topics, unread, err := c.archive.Topics(ctx, c.Match)
	if err != nil {
		return err
	}
	if len(unread) > 0 {
		c.addDoubt("The catalog cannot all be read (%d failed): %v", len(unread), unread[0])
	}
	record, err := c.archive.Record(ctx)
	if err != nil {
		return err
	}
	listed := c.listed()
	for _, name := range record.Succeeds().Restoring {
		if c.Match(name, listed[name].ID) {
			c.addDoubt("A restore has not finished, as with topic %s. If it has stopped, run the same sediment restore again.", name)
			break
		}
	}
	live := map[layout.Partition]*manifest.Topic{}
	for _, topic := range topics {
		if topic.State == manifest.Live {
			live[topic.Partition(0)], c.liveTopics = &topic, append(c.liveTopics, topic)
		}
	}
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(manifestReaders)
	for _, f := range c.partitions {
		topic := live[layout.Partition{Topic: f.Topic, TopicID: f.TopicID}]
		if topic == nil || ctx.Err() != nil {
			continue
		}
		f.policy, f.held, f.markedOffloaded = topic.Policy, topic.Hold || record.Hold, topic.Offloaded
		readers.Go(func() error {
			f.archived, f.unknown = load(ctx, topic, c.archive.Partition(layout.Partition(f.Partition)))
			if f.unknown == nil {
				return nil
			}
			// One bad manifest leaves the others to judge, but a store that has gone would take hours to.
			_, err := c.archive.Record(ctx)
			return err
		})
	}
	return readers.Wait()
}

// load returns nil for a partition that was never archived.
func load(ctx context.Context, topic *manifest.Topic, partition *manifest.Partition) (summary *archiveSummary, _ error) {
	err := failure.RetryMissing(func() error {
		m, err := partition.Load(ctx)
		if errors.Is(err, store.ErrNotFound) {
			return partition.CheckAbsence(ctx)
		}
		if err == nil {
			summary, err = readSummary(ctx, topic, partition, m)
		}
		return err
	})
	return summary, err
}

// readSummary adds to a manifest's summary what only its other objects can tell.
func readSummary(
	ctx context.Context, topic *manifest.Topic, partition *manifest.Partition, m *manifest.Manifest,
) (*archiveSummary, error) {
	if m.Tombstone {
		return nil, fmt.Errorf("%s: %w", partition.Key(layout.ManifestName), manifest.ErrTombstone)
	}
	gaps, err := partition.Gaps(ctx, m, m.Floor)
	if err != nil {
		return nil, err
	}
	a := summarize(m, gaps)
	history, err := archive.ReadHistory(ctx, partition, m)
	if err := cmp.Or(err, history.Err); err != nil {
		return nil, err
	}
	if err := a.addHistory(ctx, m, history); err != nil {
		return nil, err
	}
	if a.missingDeletions, err = history.MissingDeletions(ctx, topic, partition, m); err != nil {
		return nil, err
	}
	if a.open, err = new(transaction.Finder).Oldest(ctx, partition, m); err != nil {
		return nil, err
	}
	return a, nil
}
