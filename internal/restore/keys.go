package restore

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// headerReads is how many headers are fetched at once.
const headerReads = 32

// checkKeys refuses a restore that would stop midway for want of a key. Recipients
// change over a topic's life, so it tries the header of every encrypted entry.
func (j *job) checkKeys(ctx context.Context, t *Topic, indexes []int32) error {
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(headerReads)
	for _, index := range indexes {
		x, partition := t.plan.Partitions[index], j.archive.Partition(t.Source.Partition(index))
		_, entries, err := j.reader.Served(ctx, partition.Partition)
		if err != nil {
			checks.Go(func() error { return err }) // an earlier failure, which this may follow from, comes first
			break
		}
		for _, e := range entries {
			wanted := e.Shown.Intersect(x.Range)
			if e.Encrypted() && wanted.Len() > 0 && !within(x.Damaged, wanted.First) {
				checks.Go(func() error { return j.checkKey(ctx, partition, e) })
			}
		}
	}
	return checks.Wait()
}

// checkKey leaves a damaged or missing object to the copy, which can skip it.
func (j *job) checkKey(ctx context.Context, partition *manifest.Partition, e archive.Served) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := entry.NewLog(partition, e.Entry, j.Reader.Keyring).CheckKey(ctx)
	if err == nil || errors.Is(err, archive.ErrDamaged) || errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return fmt.Errorf("%s, offsets [%d, %d): %w", partition.Partition, e.Shown.First, e.End, err)
}

// unwritten returns the partitions whose records this run, or the one that it prepares, has to read.
func (t *Topic) unwritten(how method) (indexes []int32) {
	if how == byFiles && !t.Absent {
		for _, p := range t.Partitions {
			if !p.AlreadyRestored {
				indexes = append(indexes, p.Index)
			}
		}
	} else if !t.plan.Done && t.plan.Method == how {
		for index := range t.plan.Partitions {
			indexes = append(indexes, int32(index))
		}
	}
	return indexes
}
