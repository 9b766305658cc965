package entry

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Stream is an entry as a segment, for one goroutine that reads forward. That takes one
// request, one for the index if it does not begin at the start, and those that open an encoded log.
type Stream struct {
	segment.File
	log    *OpenLog
	stored *storedFile
}

// Stream opens the log for reading forward. Call Close after use.
func (l Log) Stream(ctx context.Context) (*Stream, error) {
	o, err := l.Open(ctx)
	if err != nil {
		return nil, err
	}
	s := &Stream{log: o, stored: o.newStoredFile(ctx, l.Stored.Size)}
	s.stored.summing = l.Encoded()
	var data io.ReaderAt = s.stored
	if l.Encoded() {
		data = o.decode(s.stored)
	}
	s.File = segment.File{
		Data: &buffered{source: data, size: o.Size}, Size: o.Size, Base: l.entry.First,
		Index: Index(l.partition, l.entry).openWhole(ctx),
	}
	return s, nil
}

// Close ends the request.
func (s *Stream) Close() { s.stored.close() }

// Unnamed is what a listing shows of an entry that no manifest names.
type Unnamed struct {
	Stem, Encoding string
	// First is the offset in the stem.
	First int64
	// LogSize is the stored one. The other two are 0 if there is no such object.
	LogSize, IndexSize, BatchesSize int64
}

// Log returns the entry's batches. The size of an encoded log is known once it is open. keyring may be nil.
func (u Unnamed) Log(partition *manifest.Partition, keyring *keys.Keyring) Log {
	stored := manifest.Object{Size: u.LogSize}
	l := NewLog(partition, manifest.Entry{
		Range: manifest.Range{First: u.First}, Stem: u.Stem, Encoding: u.Encoding, Stored: manifest.Stored{Object: stored},
		Log: stored, Index: manifest.Object{Size: u.IndexSize}, Batches: manifest.Object{Size: u.BatchesSize},
	}, keyring)
	l.unnamed = true
	return l
}

// Label returns what an encrypted log says of itself. That takes one request, and no key.
func (l Log) Label(ctx context.Context) (keys.Label, error) {
	head, err := l.Stored.Read(ctx, 0, min(l.Stored.Size, keys.MaxHeaderSize))
	if err != nil {
		return keys.Label{}, err
	}
	header, err := l.parseHeader(head)
	return header.Label, err
}

// Headers returns the headers of the batches that end after offset from. They come from
// the table of an encrypted log that has one, and so need no key. Call done after use.
func (l Log) Headers(ctx context.Context, from int64) (_ segment.TransactionWalker, done func(), _ error) {
	if l.entry.Batches.Size > 0 {
		table, err := l.batchTable(ctx)
		return table.Walk(from), func() {}, err
	}
	s, err := l.Stream(ctx)
	if err != nil {
		return nil, func() {}, err
	}
	s.Limit = l.entry.End
	walker, err := s.Walk(from)
	return walker, s.Close, err
}

// Transactions returns the .txn object that an entry of only some of the log's offsets would have. It needs no key.
func (l Log) Transactions(ctx context.Context, within manifest.Range) (manifest.Transactions, error) {
	var recorder manifest.TransactionRecorder
	headers, done, err := l.Headers(ctx, within.First)
	defer done()
	if err == nil {
		err = headers.Tell(within.End, &recorder)
	}
	return recorder.Transactions(), l.blame(err)
}

func (l Log) batchTable(ctx context.Context) (segment.BatchTable, error) {
	object := NewObject(l.partition, l.entry.Stem+layout.BatchesSuffix, l.entry.Batches)
	data, err := object.ReadAll(ctx)
	if err != nil {
		return segment.BatchTable{}, err
	}
	table, err := segment.ParseBatchTable(data, l.entry.First)
	if err == nil && !l.unnamed && !object.Matches(data) {
		err = errMismatch
	}
	if err != nil {
		return segment.BatchTable{}, object.Damaged(err)
	}
	return table, nil
}

type readerAtFunc func(p []byte, position int64) (int, error)

func (f readerAtFunc) ReadAt(p []byte, position int64) (int, error) { return f(p, position) }

// openWhole returns the object as a file of which the first read fetches all.
func (o Object) openWhole(ctx context.Context) *io.SectionReader {
	load := sync.OnceValues(func() ([]byte, error) { return o.ReadAll(ctx) })
	return io.NewSectionReader(readerAtFunc(func(p []byte, position int64) (int, error) {
		data, err := load()
		if err != nil {
			return 0, err
		}
		return bytes.NewReader(data).ReadAt(p, position)
	}), 0, o.Size)
}
