package segment

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
)

// Filter chooses the records to take out of a log. It is safe for concurrent use.
type Filter interface {
	// Covers reports whether any record of a batch may have to go. Other batches are not decoded.
	Covers(b Batch) (bool, error)
	// Drops reports whether a record of a covered batch goes.
	Drops(b Batch, r *Record) bool
}

// Cleaner takes records out of a log, as Kafka's log cleaner does. Markers stay, and each batch
// keeps its offsets, leader epoch, producer fields and codec, even if no record is left in it.
type Cleaner struct {
	Decoder *Decoder
	// Filter may be nil.
	Filter Filter
	// Floor is an offset below which everything goes, whole batches too.
	Floor int64
}

// Cleaned describes a log after cleaning.
type Cleaned struct {
	Size int64
	// First is where the first batch that stays begins.
	First int64
	// Searched counts the records that the filter was asked about, and Dropped those that it chose.
	Searched, Dropped int64
	// Trimmed means that something lay below the floor.
	Trimmed bool
}

// Changed reports whether cleaning changes any byte.
func (c Cleaned) Changed() bool { return c.Dropped > 0 || c.Trimmed }

// Measure says what cleaning would make of a log. checked is its bytes from offset first on, as a [Scanner] yields them.
func (c Cleaner) Measure(ctx context.Context, checked io.Reader, first int64) (Cleaned, error) {
	r := c.newReader(ctx, checked, first)
	for r.err == nil {
		_, r.err = r.nextBatch()
	}
	if errors.Is(r.err, io.EOF) {
		return r.result, nil
	}
	return r.result, r.err
}

// Reader returns the bytes that [Cleaner.Measure] describes.
func (c Cleaner) Reader(ctx context.Context, checked io.Reader, first int64) io.Reader {
	return c.newReader(ctx, checked, first)
}

func (c Cleaner) newReader(ctx context.Context, checked io.Reader, first int64) *cleaningReader {
	return &cleaningReader{cleaner: c, ctx: ctx, batches: NewBatchReader(checked, first)}
}

type cleaningReader struct {
	cleaner Cleaner
	ctx     context.Context
	batches *BatchReader
	unread  []byte
	result  Cleaned
	err     error
}

func (r *cleaningReader) Read(p []byte) (n int, _ error) {
	for n < len(p) && r.err == nil {
		if len(r.unread) == 0 {
			r.unread, r.err = r.nextBatch()
		}
		copied := copy(p[n:], r.unread)
		r.unread, n = r.unread[copied:], n+copied
	}
	if n > 0 {
		return n, nil
	}
	return 0, r.err
}

// nextBatch returns nothing for a batch below the floor.
func (r *cleaningReader) nextBatch() ([]byte, error) {
	b, err := r.batches.Next()
	if err != nil {
		return nil, err
	}
	if b.End <= r.cleaner.Floor {
		r.result.Trimmed = true
		return nil, nil
	}
	if b, err = r.cleaner.clean(r.ctx, b, &r.result); err != nil {
		return nil, err
	}
	if r.result.Size == 0 {
		r.result.First = b.First
	}
	r.result.Size += int64(len(b.Bytes))
	return b.Bytes, nil
}

// clean returns b itself if all of its records stay.
func (c Cleaner) clean(ctx context.Context, b Batch, result *Cleaned) (_ Batch, err error) {
	var covered bool
	if c.Filter != nil && !b.IsControl() {
		if covered, err = c.Filter.Covers(b); err != nil {
			return b, err
		}
	}
	if !covered && (b.First >= c.Floor || b.IsControl()) {
		return b, nil
	}
	var r Record
	var records, dropped, hidden int64
	err = c.Decoder.Records(ctx, b, b.First, b.End, &r, func() bool {
		records++
		if covered && c.Filter.Drops(b, &r) {
			dropped++
		} else if r.Offset < c.Floor {
			hidden++
		}
		return true
	})
	if err != nil {
		return b, err
	}
	// The decoder passes over a record that is out of order, which would then be neither searched nor kept.
	if !b.IsLegacy() && records != int64(binary.BigEndian.Uint32(b.Bytes[recordsAt:])) {
		return b, fmt.Errorf("the batch at offset %d has %w: their offsets are out of order", b.First, ErrMalformed)
	}
	if covered {
		result.Searched, result.Dropped = result.Searched+records, result.Dropped+dropped
	}
	if dropped+hidden == 0 {
		return b, nil
	}
	result.Trimmed = result.Trimmed || hidden > 0
	return c.Decoder.keepOnly(ctx, b, func(r *Record) bool { return r.Offset >= c.Floor && (!covered || !c.Filter.Drops(b, r)) })
}

// keepOnly returns b with only some of its records, and decodes the result to check it. A message
// of format 0 or 1 becomes a batch of format 2, the only one whose offsets outlast its records.
func (d *Decoder) keepOnly(ctx context.Context, b Batch, keep func(*Record) bool) (Batch, error) {
	header, err := headerOf(b)
	if err != nil {
		return Batch{}, err
	}
	if b.IsLegacy() {
		header.PartitionLeaderEpoch = None
		header.Attributes = int16(b.Bytes[legacyAttributesAt]) & logAppendTimeBit
	}
	var wanted, got maphash.Hash
	got.SetSeed(wanted.Seed())
	records, err := d.encodeAgain(ctx, b, &header, b.First, b.End, func(r *Record) bool {
		kept := keep(r)
		if kept {
			r.hash(&wanted)
		}
		return kept
	})
	if err != nil {
		return Batch{}, err
	}
	if header.NumRecords == 0 { // A time would be that of a record which is gone.
		header.FirstTimestamp, header.MaxTimestamp = None, None
		return serialize(header), nil
	}
	cleaned := records.serializeCompressed(header)
	var r Record
	err = d.Records(ctx, cleaned, b.First, b.End, &r, func() bool {
		r.hash(&got)
		return true
	})
	if err == nil && got.Sum64() != wanted.Sum64() {
		err = fmt.Errorf("the new copy of the batch at offset %d does not have the records that were to stay", b.First)
	}
	return cleaned, err
}

func (r *Record) hash(h *maphash.Hash) {
	maphash.WriteComparable(h, r.Stamp)
	maphash.WriteComparable(h, [...]bool{r.Key == nil, r.Value == nil})
	maphash.WriteComparable(h, [...]int{len(r.Key), len(r.Value), len(r.headers), int(r.headerCount)})
	for _, field := range [...][]byte{r.Key, r.Value, r.headers} {
		_, _ = h.Write(field) // it never fails
	}
}
