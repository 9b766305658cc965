package archive

import (
	"context"
	"iter"

	"github.com/sediment-kafka/sediment/internal/transaction"
	"github.com/sediment-kafka/sediment/manifest"
)

// Listing is what an archive holds of one partition.
type Listing struct {
	Topic     *manifest.Topic
	Partition *manifest.Partition
	// Manifest is nil if the partition was never archived.
	Manifest *manifest.Manifest
	Gaps     []manifest.Range
	// Open is the transaction at which readers of committed records stop, or nil.
	Open             *manifest.OpenTransaction
	MissingDeletions []manifest.Range
	// Entries and Diverged are read only on request, in place of those two.
	Entries, Diverged []manifest.Entry
	Err               error
}

// List yields a listing for each partition of topics, in order.
func List(ctx context.Context, a *manifest.Archive, topics []manifest.Topic, withEntries bool) iter.Seq[Listing] {
	list := func(ctx context.Context, topic *manifest.Topic, partition *manifest.Partition) Listing {
		l := Listing{Topic: topic, Partition: partition}
		l.Err = withManifest(ctx, partition, func(m *manifest.Manifest) (err error) {
			l.Manifest = m
			if l.Gaps, err = partition.Gaps(ctx, m, 0); err != nil {
				return err
			}
			if withEntries {
				l.Entries, l.Diverged, err = allEntries(ctx, partition, m)
				return err
			}
			if l.MissingDeletions, err = MissingDeletions(ctx, topic, partition, m); err != nil {
				return err
			}
			l.Open, err = new(transaction.Finder).Oldest(ctx, partition, m)
			return err
		})
		return l
	}
	return mapPartitions(ctx, a, topics, list)
}
