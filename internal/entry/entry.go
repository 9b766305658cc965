// Package entry makes an entry and its smaller objects from a scan of its
// batches, and reads its .log back.
package entry

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Indexes are the objects that are derived from a .log, by name: its two
// indexes and, if it has transactions, its .txn.
type Indexes map[string][]byte

// Describe returns the entry for a .log that was scanned whole, without its times, and the objects to go with it.
func Describe(stem string, s segment.Summary, t manifest.Transactions) (manifest.Entry, Indexes, error) {
	txn, err := t.Encode()
	if err != nil {
		return manifest.Entry{}, nil, err
	}
	e := manifest.Entry{
		Range: manifest.Range{First: s.First, End: s.End}, Kind: manifest.Data, Stem: stem,
		Log:   manifest.Object{Size: s.Size, CRC32C: s.CRC32C},
		Index: manifest.Describe(s.Index), TimeIndex: manifest.Describe(s.TimeIndex), Txn: manifest.Describe(txn),
		Records: s.Records, FirstTimestamp: s.FirstTime, MaxTimestamp: s.MaxTime,
	}
	for _, epoch := range s.Epochs {
		e.Epochs = append(e.Epochs, manifest.Epoch(epoch))
	}
	indexes := Indexes{stem + layout.IndexSuffix: s.Index, stem + layout.TimeIndexSuffix: s.TimeIndex}
	if txn != nil {
		indexes[stem+layout.TxnSuffix] = txn
	}
	return e, indexes, nil
}

// Put stores the objects, all at once.
func (x Indexes) Put(ctx context.Context, partition *manifest.Partition) error {
	uploads, ctx := errgroup.WithContext(ctx)
	for name, data := range x {
		uploads.Go(func() error { return panics.Recover(func() error { return partition.PutObject(ctx, name, data) }) })
	}
	return uploads.Wait()
}
