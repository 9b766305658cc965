package restore

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/store"
)

// headerReads is how many headers of a partition are fetched at once.
const headerReads = 8

// checkKeys refuses a restore that would stop midway for want of a key. Recipients
// change over a topic's life, so it tries the header of every encrypted entry.
func (j *job) checkKeys(ctx context.Context, t *Topic, indexes []int32) error {
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(workers)
	for _, index := range indexes {
		checks.Go(func() error {
			x := t.plan.Partitions[index]
			_, entries, err := j.reader.ServedFrom(ctx, t.Source.Partition(index), x.First, 0)
			if err != nil {
				return err
			}
			return j.checkEntryKeys(ctx, x, entries)
		})
	}
	return checks.Wait()
}

func (j *job) checkEntryKeys(ctx context.Context, x partitionPlan, entries []archive.Served) error {
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(headerReads)
	for _, e := range entries {
		wanted := e.Shown.Intersect(x.Range)
		if e.Encrypted() && wanted.Len() > 0 && !within(x.Damaged, wanted.First) {
			checks.Go(func() error { return j.checkKey(ctx, e) })
		}
	}
	return checks.Wait()
}

// checkKey leaves a damaged or missing object to the copy, which can skip it.
func (j *job) checkKey(ctx context.Context, e archive.Served) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := entry.NewLog(e.Partition, e.Entry, j.Reader.Keyring).CheckKey(ctx)
	if err == nil || errors.Is(err, archive.ErrDamaged) || errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return fmt.Errorf("%s, offsets [%d, %d): %w", e.Partition, e.Shown.First, e.Shown.End, err)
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
