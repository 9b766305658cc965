package entry

import (
	"context"
	"fmt"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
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
	Encoding   Encoding
	// Encrypter is needed if the encoding has recipients.
	Encrypter *keys.Encrypter
	// Opener, if set, is made to open the last entry that was encrypted, and no other.
	Opener *keys.Keyring
	// Copy is as in [keys.Label].
	Copy bool
	// Quota, if set, limits the rate. It counts bytes as Kafka has them, and so bounds the disk and the CPU too.
	Quota *quota.Quota
	// OnProgress, if set, is told of each further count of bytes that are read and sent.
	OnProgress func(bytes int64)
	// OnReadEnd, if set, is called once the batches have been read. The store may still be answering.
	OnReadEnd func()
}

// Write reads batches once, and stores them with their indexes. The entry has no times yet.
func (w Writer) Write(ctx context.Context, batches *Batches) (Written, error) {
	stem := layout.Stem(batches.First(), w.Generation, rand.Uint64())
	body := newMeteredBody(ctx, w, batches.Scanner)
	log, err := w.encode(ctx, stem, batches, body.countSaved)
	if err != nil {
		return Written{}, err
	}
	key := w.Partition.Key(layout.LogName(stem, log.encoding))
	if err := w.Partition.Store().Put(ctx, key, body.of(log), log.limit); err != nil {
		return Written{}, fmt.Errorf("upload %s: %w", key, err)
	}
	written, indexes, err := batches.Describe(stem)
	if err != nil {
		return Written{}, err
	}
	written.SetStored(log.encoding, log.stored())
	return written, indexes.Put(ctx, w.Partition)
}

// Indexes are the objects that are derived from a .log, by name: its two
// indexes, its .txn if it has transactions, and its .batches if it is encrypted.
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
