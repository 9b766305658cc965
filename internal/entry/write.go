package entry

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Batches is a run of a log's batches, which are checked as they are read.
type Batches struct {
	*segment.Scanner
	transactions manifest.TransactionRecorder
}

// Scan returns the batches of file that have the offsets r.
func Scan(file segment.File, r manifest.Range) (*Batches, error) {
	b := &Batches{}
	var err error
	b.Scanner, err = file.Scan(r.First, r.End, &b.transactions)
	return b, err
}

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
	summary, _ := batches.Result()
	transactions := batches.transactions.Transactions()
	described, indexes, err := Describe(stem, summary, transactions)
	if err != nil {
		return Written{}, err
	}
	return Written{described, transactions, batches.transactions.Markers()}, indexes.Put(ctx, w.Partition)
}
