// Package entry is the only code that reads or writes the bytes of an entry. It
// writes an entry's objects from a stream of batches, opens them as plain files,
// and verifies them.
package entry

import (
	"errors"
	"io"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Batches is a run of a log's batches, which are checked as they are read.
type Batches struct {
	*segment.Scanner
	transactions manifest.TransactionRecorder
	file         segment.File
	// bound is an offset that none of them reaches.
	bound int64
	// LastEpoch, if set, is the leader epoch of the batch that ends at the bound. It saves a search.
	LastEpoch *int32
}

// Scan returns the batches of file that have the offsets r.
func Scan(file segment.File, r manifest.Range) (*Batches, error) {
	b := &Batches{file: file, bound: r.End}
	if file.Limit > 0 {
		b.bound = min(b.bound, file.Limit)
	}
	var err error
	b.Scanner, err = file.Scan(r.First, r.End, &b.transactions)
	return b, err
}

// last returns the end and the leader epoch of the last batch, or of a later one of the same log. That takes
// a small read. Where that fails the epoch is unknown, and the scan reports any fault that matters.
func (b *Batches) last() (end int64, epoch int32) {
	if b.LastEpoch != nil {
		return b.bound, *b.LastEpoch
	}
	if index := b.file.Index; (index == nil || index.Size() == 0) && b.file.Size > longestSkip {
		return b.bound, segment.None // the search would read the whole file a second time
	}
	found, err := b.file.Find(b.bound - 1)
	if err != nil {
		return b.bound, segment.None
	}
	return found.End, found.Epoch
}

// Discard reads the batches only to check and describe them. onRead is told of each count of bytes.
func (b *Batches) Discard(onRead func(bytes int64)) error {
	for buffer := make([]byte, min(b.Limit(), streamBuffer)); ; {
		n, err := b.Read(buffer)
		onRead(int64(n))
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// Describe returns the entry that the batches make once they have all been
// read, without its times, and the objects to go with its .log.
func (b *Batches) Describe(stem string) (Written, Indexes, error) {
	summary, _ := b.Result()
	return describe(stem, summary, &b.transactions)
}

func describe(stem string, s segment.Summary, recorded *manifest.TransactionRecorder) (Written, Indexes, error) {
	transactions := recorded.Transactions()
	txn, err := transactions.Encode()
	if err != nil {
		return Written{}, nil, err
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
	if s.Table != nil {
		e.Batches, indexes[stem+layout.BatchesSuffix] = manifest.Describe(s.Table), s.Table
	}
	return Written{e, transactions, recorded.Markers()}, indexes, nil
}
