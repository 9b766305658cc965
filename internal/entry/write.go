package entry

import (
	"context"
	"fmt"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Written is an entry whose objects are in the store, and that no manifest names yet.
type Written struct {
	manifest.Entry
	Transactions manifest.Transactions
	// Markers counts the offsets that have a transaction's marker, and so no record.
	Markers int64
}

// Writer stores entries of one partition.
type Writer struct {
	Partition *manifest.Partition
	// Generation is that of the manifest to which the entries will be added.
	Generation int64
	// Quota, if set, limits the rate.
	Quota *quota.Quota
	// OnProgress, if set, is told of each further count of bytes that are read and sent.
	OnProgress func(bytes int64)
	// OnReadEnd, if set, is called once the batches have been read. The store may still be answering.
	OnReadEnd func()
}

// Write reads batches once, and stores them with their indexes. The entry has no times yet.
func (w Writer) Write(ctx context.Context, batches *Batches) (Written, error) {
	stem := layout.Stem(batches.First(), w.Generation, rand.Uint64())
	key := w.Partition.Key(stem + layout.LogSuffix)
	if err := w.Partition.Store().Put(ctx, key, newMeteredBody(ctx, w, batches.Scanner), batches.Limit()); err != nil {
		return Written{}, fmt.Errorf("upload %s: %w", key, err)
	}
	written, indexes, err := batches.Describe(stem)
	if err != nil {
		return Written{}, err
	}
	return written, indexes.Put(ctx, w.Partition)
}

// Indexes are the objects that are derived from a .log, by name: its two
// indexes and, if it has transactions, its .txn.
type Indexes map[string][]byte

// Put stores the objects, all at once.
func (x Indexes) Put(ctx context.Context, partition *manifest.Partition) error {
	uploads, ctx := errgroup.WithContext(ctx)
	left := len(x)
	for name, data := range x {
		put := func() error { return panics.Recover(func() error { return partition.PutObject(ctx, name, data) }) }
		left--
		if left == 0 { // The last needs no new goroutine, whose stack would have to grow to a request's depth.
			err := put()
			put = func() error { return err }
		}
		uploads.Go(put)
	}
	return uploads.Wait()
}
