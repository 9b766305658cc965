package manifest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/inventory"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// No writer creates a new record over existing data. Each record is written before
// anything that it describes, so these checks first find such an object, and then
// read the record again: if it is still absent, it is lost.

// CheckAbsence tells a partition that was never archived from one that has lost
// its manifest, for which the error is [ErrNeedsRepair]. Call it when Load finds none.
func (p *Partition) CheckAbsence(ctx context.Context) error {
	for object, err := range p.store.List(ctx, p.dir) {
		if err != nil {
			return fmt.Errorf("list %s: %w", p.dir, err)
		}
		if _, ours := layout.Generation(strings.TrimPrefix(object.Key, p.dir)); ours {
			return checkNotLost(ctx, p.store, p.cluster, p.Key(layout.ManifestName), "partition", object.Key)
		}
	}
	return nil
}

// CheckTopicAbsence tells a topic that is new to the archive from one that has
// lost its record, for which the error is [ErrNeedsRepair]. Call it before
// creating the record t. It takes a request for each entropy prefix of t's partitions.
func (a *Archive) CheckTopicAbsence(ctx context.Context, t Topic) error {
	prefixes := map[string]bool{}
	for index := int32(0); index < t.Partitions && len(prefixes) < 1<<a.record.EntropyBits; index++ {
		prefixes[path.Dir(path.Clean(a.Partition(t.Partition(index)).dir))+"/"] = true
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(catalogReaders)
	for prefix := range prefixes {
		group.Go(func() error {
			if err := a.listings.Acquire(ctx, 1); err != nil {
				return err
			}
			defer a.listings.Release(1)
			evidence, err := inventory.Peek(ctx, a.store, a.cluster, prefix)
			if err != nil || evidence == "" {
				return err
			}
			return checkNotLost(ctx, a.store, a.cluster, layout.TopicKey(a.cluster, t.Name, t.ID), "topic", evidence)
		})
	}
	return group.Wait()
}

// checkNoLostArchive returns [ErrNeedsRepair] if the store has topics or objects
// of an archive, and not its record. With no name it looks for any such archive.
func checkNoLostArchive(ctx context.Context, s store.Store, cluster string) error {
	archives, err := inventory.Archives(ctx, s, cluster)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(archives)) {
		if archives[name].HasRecord {
			continue
		}
		if err := checkNotLost(ctx, s, name, layout.ArchiveKey(name), "archive", archives[name].Evidence); err != nil {
			return err
		}
	}
	return nil
}

// checkNotLost reads a record again, after evidence showed that it once existed.
func checkNotLost(ctx context.Context, s store.Store, cluster, key, owner, evidence string) error {
	switch _, _, err := s.Get(ctx, key); {
	case errors.Is(err, store.ErrNotFound):
		return fmt.Errorf("%s is missing, and the %s has other objects, so it is %w (%s is still there); %w",
			key, owner, ErrDamaged, evidence, NeedsRepair(cluster))
	case err != nil:
		return fmt.Errorf("read %s: %w", key, err)
	}
	return nil
}
