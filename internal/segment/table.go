package segment

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
)

// BatchTable is the headers of a log's batches, without anything that depends on a
// key, a value or a record's header: so also without their checksums. It answers
// for an encrypted log where there is no key. docs/format.md has its encoding.
type BatchTable struct {
	rows  []byte
	first int64
}

// A row starts with these bits. Each of the first four announces a field that most rows leave out.
const (
	rowHasHole = 1 << iota
	rowHasRecords
	rowHasEpoch
	rowHasFirstTime
	rowTransactional
	rowControl
	rowCleaned
	rowFlags = 1<<iota - 1
)

var errBatchTable = errors.New("it is no table of batches")

type tableWriter struct {
	rows     []byte
	previous batch
}

func newTableWriter(first int64) *tableWriter {
	return &tableWriter{previous: batch{end: first, epoch: None}}
}

func (w *tableWriter) add(b *batch) {
	flagsAt := len(w.rows)
	w.rows = append(w.rows, 0)
	field := func(flag byte, present bool, values ...int64) {
		if present {
			w.rows[flagsAt] |= flag
			for _, value := range values {
				w.rows = binary.AppendVarint(w.rows, value)
			}
		}
	}
	before := &w.previous
	field(0, true, b.size, b.end-b.first, b.maxTime-before.maxTime)
	field(rowHasHole, b.first != before.end, b.first-before.end)
	field(rowHasRecords, b.records != b.end-b.first, b.records)
	field(rowHasEpoch, b.epoch != before.epoch, int64(b.epoch))
	field(rowHasFirstTime, b.firstTime != b.maxTime, b.maxTime-b.firstTime)
	field(rowTransactional, b.transactional, b.producer, int64(b.producerEpoch))
	field(rowControl, b.control, int64(b.controlType))
	field(rowCleaned, b.cleaned)
	w.previous = *b
}

func (w *tableWriter) finish() []byte {
	return binary.BigEndian.AppendUint32(w.rows, crc32.Checksum(w.rows, castagnoli))
}

// ParseBatchTable checks the table of a log whose offsets count from first.
func ParseBatchTable(data []byte, first int64) (BatchTable, error) {
	size := len(data) - crc32.Size
	if size <= 0 || crc32.Checksum(data[:size], castagnoli) != binary.BigEndian.Uint32(data[size:]) {
		return BatchTable{}, errChecksum
	}
	t := BatchTable{data[:size], first}
	for r := t.reader(); len(r.rows) > 0; {
		r.read()
		b := &r.current
		if r.broken || b.size < MinBatchSize || b.size > math.MaxInt32-b.position || b.records < 0 ||
			b.end <= b.first || b.end-first > math.MaxInt32 {
			return BatchTable{}, errBatchTable
		}
	}
	return t, nil
}

// Walk returns the headers of the batches that end after offset from.
func (t BatchTable) Walk(from int64) TransactionWalker {
	r := t.reader()
	r.from = from
	return r
}

// Head describes the batches that end at or before offset bound, as a scan of
// them would, but with no checksum. transactions may be nil.
func (t BatchTable) Head(bound int64, transactions Transactions) Summary {
	sum, table := newSummarizer(t.first), newTableWriter(t.first)
	for r := t.reader(); len(r.rows) > 0; {
		r.read()
		if r.current.end > bound {
			break
		}
		sum.add(&r.current)
		table.add(&r.current)
		r.current.tell(transactions)
	}
	sum.indexTime()
	sum.Table = table.finish()
	return sum.Summary
}

type tableReader struct {
	rows    []byte
	from    int64
	current batch
	broken  bool
}

func (t BatchTable) reader() *tableReader {
	return &tableReader{rows: t.rows, current: batch{end: t.first, epoch: None}}
}

func (r *tableReader) Next() (Header, error) {
	for len(r.rows) > 0 {
		r.read()
		if r.current.end > r.from {
			return r.current.header(None), nil
		}
	}
	return Header{}, io.EOF
}

func (r *tableReader) Tell(end int64, t Transactions) error {
	for len(r.rows) > 0 {
		r.read()
		if r.current.end > r.from && r.current.first < end {
			r.current.tell(t)
		}
	}
	return nil
}

// read makes the next row current.
func (r *tableReader) read() {
	flags, before := r.rows[0], r.current
	r.rows = r.rows[1:]
	field := func(flag byte, absent int64) int64 {
		if flags&flag == 0 {
			return absent
		}
		return r.number()
	}
	b := batch{position: before.position + before.size, size: r.number()}
	offsets := r.number()
	b.maxTime = before.maxTime + r.number()
	b.first = before.end + field(rowHasHole, 0)
	b.end, b.records = b.first+offsets, field(rowHasRecords, offsets)
	b.epoch = int32(field(rowHasEpoch, int64(before.epoch)))
	b.firstTime = b.maxTime - field(rowHasFirstTime, 0)
	b.producer, b.producerEpoch = field(rowTransactional, None), int16(field(rowTransactional, None))
	b.controlType = int(field(rowControl, 0))
	b.transactional, b.control, b.cleaned = flags&rowTransactional != 0, flags&rowControl != 0, flags&rowCleaned != 0
	r.current, r.broken = b, r.broken || flags > rowFlags || b.first < before.end
}

func (r *tableReader) number() int64 {
	value, n := binary.Varint(r.rows)
	if n <= 0 {
		r.rows, r.broken = nil, true
		return 0
	}
	r.rows = r.rows[n:]
	return value
}
