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
	// History has the start of the whole log. Its error leaves the rest of the listing true.
	History History
	// Adopted has an element for each of the history's parts.
	Adopted []AdoptedListing
	// Gaps and MissingDeletions are those of the whole log.
	Gaps []manifest.Range
	// Open is the transaction at which readers of committed records stop, or nil.
	Open             *manifest.OpenTransaction
	MissingDeletions []manifest.Range
	// Entries and Diverged are read only on request, in place of those two. They are the manifest's own.
	Entries, Diverged []manifest.Entry
	Err               error
}

// AdoptedListing is what a partition shows of one predecessor. It has entries on request, and otherwise their totals.
type AdoptedListing struct {
	Part
	Totals  manifest.Totals
	Entries []manifest.Entry
}

// Totals adds up the entries of the whole log.
func (l Listing) Totals() manifest.Totals {
	whole := manifest.Manifest{Pages: []manifest.Page{{Totals: l.Manifest.Totals()}}}
	for _, adopted := range l.Adopted {
		whole.Pages = append(whole.Pages, manifest.Page{Totals: adopted.Totals})
	}
	return whole.Totals()
}

// List yields a listing for each partition of topics, in order.
func List(ctx context.Context, a *manifest.Archive, topics []manifest.Topic, withEntries bool) iter.Seq[Listing] {
	list := func(ctx context.Context, topic *manifest.Topic, partition *manifest.Partition) Listing {
		l := Listing{Topic: topic, Partition: partition}
		l.Err = withManifest(ctx, partition, func(m *manifest.Manifest) error {
			l = Listing{Topic: topic, Partition: partition, Manifest: m}
			if err := l.readAdopted(ctx, withEntries); err != nil {
				return err
			}
			return l.readOwn(ctx, withEntries)
		})
		return l
	}
	return mapPartitions(ctx, a, topics, list)
}

func (l *Listing) readAdopted(ctx context.Context, withEntries bool) (err error) {
	if l.History, err = ReadHistory(ctx, l.Partition, l.Manifest); err != nil {
		return err
	}
	for _, part := range l.History.Parts {
		adopted := AdoptedListing{Part: part}
		if withEntries {
			adopted.Entries, err = part.ReadEntries(ctx)
		} else {
			adopted.Totals, err = part.ReadTotals(ctx)
		}
		if err != nil {
			return err
		}
		l.Adopted = append(l.Adopted, adopted)
	}
	l.Gaps, err = l.History.Gaps(ctx)
	return err
}

func (l *Listing) readOwn(ctx context.Context, withEntries bool) error {
	gaps, err := l.Partition.Gaps(ctx, l.Manifest, 0)
	if err != nil {
		return err
	}
	l.Gaps = append(l.Gaps, gaps...)
	if withEntries {
		l.Entries, l.Diverged, err = allEntries(ctx, l.Partition, l.Manifest)
		return err
	}
	if l.MissingDeletions, err = l.History.MissingDeletions(ctx, l.Topic, l.Partition, l.Manifest); err != nil {
		return err
	}
	l.Open, err = new(transaction.Finder).Oldest(ctx, l.Partition, l.Manifest)
	return err
}
