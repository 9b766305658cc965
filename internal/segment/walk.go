package segment

import (
	"errors"
	"io"
	"math"
)

// MinBatchSize is the size of the smallest batch of any format. A shorter file has no record.
const MinBatchSize = legacyMinSize

// Header describes a batch.
type Header struct {
	// First and End are its offsets. Compaction changes neither.
	First, End int64
	Epoch      int32
	Size       int64
	Records    int64
	// CRC is [None] in a header from a [BatchTable].
	CRC                int64
	FirstTime, MaxTime int64
	// Producer is [None] unless the batch has records of a transaction.
	Producer int64
	// Cleaned means that the log cleaner has stamped it with a time at which its
	// tombstones or its marker may go. That time, and so the CRC, differs between replicas.
	Cleaned bool
}

func (b *batch) header(crc int64) Header {
	h := Header{
		First: b.first, End: b.end, Epoch: b.epoch, Size: b.size, Records: b.records, CRC: crc,
		FirstTime: b.firstTime, MaxTime: b.maxTime, Producer: None, Cleaned: b.cleaned,
	}
	if b.transactional && !b.control {
		h.Producer = b.producer
	}
	return h
}

// SameBatch reports whether two headers are those of one batch. Where one has no
// checksum, everything else that they say must agree, and that must include a time or an epoch.
func (h Header) SameBatch(other Header) bool {
	if h.CRC != None && other.CRC != None {
		return h.End == other.End && h.Epoch == other.Epoch && h.CRC == other.CRC
	}
	h.CRC = other.CRC
	if h.Epoch == None { // an old compressed message does not say where it starts
		h.First, h.Records = other.First, other.Records
	}
	return h == other && (h.Epoch != None || h.MaxTime != None)
}

// Headers yields the headers of a log's batches in order, and then [io.EOF].
type Headers interface {
	Next() (Header, error)
}

// TransactionWalker is [Headers] that can also describe transactions.
type TransactionWalker interface {
	Headers
	// Tell reports to t those of the remaining batches that start below offset end.
	Tell(end int64, t Transactions) error
}

// Walker steps through the batches of a file, and checks each.
type Walker struct{ cursor cursor }

// Walk returns a walker of the batches that end after offset from.
func (f File) Walk(from int64) (*Walker, error) {
	c, err := f.open(from, math.MaxInt64)
	if err == nil {
		err = c.checkPrevious()
	}
	return &Walker{c}, err
}

// Next returns the next batch, or [io.EOF]. Damage is a [*DamageError].
func (w *Walker) Next() (Header, error) {
	var b batch
	if err := w.next(&b); err != nil {
		return Header{}, err
	}
	return b.header(int64(b.crc)), nil
}

// Tell implements [TransactionWalker].
func (w *Walker) Tell(end int64, t Transactions) error {
	var b batch
	for w.cursor.offset < end && !w.cursor.atEnd() {
		if err := w.next(&b); err != nil || b.first >= end {
			return err
		}
		b.tell(t)
	}
	return nil
}

func (w *Walker) next(b *batch) error {
	c := &w.cursor
	if c.atEnd() {
		return io.EOF
	}
	err := c.peek(b, nil)
	if err == nil {
		err = c.file.checkCRC(b)
	}
	if errors.Is(err, errChecksum) {
		err = c.damage(jump{}, err.Error())
	}
	if err == nil {
		c.pass(b)
	}
	return err
}
