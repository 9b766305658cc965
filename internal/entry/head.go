package entry

import (
	"cmp"
	"context"
	"math/rand/v2"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// ShareHead stores the indexes of an entry for the batches of an encrypted one that end at or before
// offset. The two share the .log, since a copy would need a key. It returns nil if there are no such batches.
func (w Writer) ShareHead(ctx context.Context, e manifest.Entry, offset int64) (*Written, error) {
	head, indexes, err := NewLog(w.Partition, e, nil).Head(ctx, offset, layout.Stem(e.First, w.Generation, rand.Uint64()))
	if head == nil {
		return nil, err
	}
	return head, indexes.Put(ctx, w.Partition)
}

// Head describes what [Writer.ShareHead] would store under a stem. It needs no key, and writes nothing.
func (l Log) Head(ctx context.Context, offset int64, stem string) (*Written, Indexes, error) {
	table, err := l.batchTable(ctx)
	if err != nil {
		return nil, nil, err
	}
	var transactions manifest.TransactionRecorder
	summary := table.Head(offset, &transactions)
	if summary.Size == 0 {
		return nil, nil, nil
	}
	head, indexes, err := describe(stem, summary, &transactions)
	if err != nil {
		return nil, nil, err
	}
	e := l.entry
	head.SetStored(e.Encoding, e.Stored)
	head.Stored.Stem = cmp.Or(e.Stored.Stem, e.Stem)
	return &head, indexes, nil
}
