package segment

import (
	"cmp"
	"errors"
	"hash/crc32"
	"io"
	"math"
)

// Transactions is told of each transactional batch, in order.
type Transactions interface {
	Data(producer int64, producerEpoch int16, offset int64)
	Marker(producer, offset int64, commit bool)
}

// tell reports a transactional batch to t, which may be nil.
func (b *batch) tell(t Transactions) {
	switch {
	case !b.transactional || t == nil:
	case !b.control:
		t.Data(b.producer, b.producerEpoch, b.first)
	case b.controlType == abortMarker || b.controlType == commitMarker:
		t.Marker(b.producer, b.first, b.controlType == commitMarker)
	}
}

// Stop says why a scan ended.
type Stop int

const (
	// AtBound means that all offsets below the bound are accounted for.
	AtBound Stop = iota
	// AtEndOfFile means that the file ends before the bound.
	AtEndOfFile
	// InBatch means that the bound falls inside the next batch.
	InBatch
	// AtCapacity means that an index's 31 bits cannot address the next batch, or that it is one too many.
	AtCapacity
)

// Scanner yields whole batches, byte for byte. It reads straight into the
// caller's buffer and checks the bytes there, so it holds no batch in memory.
// Damage shows after some of its bytes have been yielded: a caller must discard
// everything if a read fails.
type Scanner struct {
	cursor       cursor
	bound        int64
	transactions Transactions
	sum          summarizer
	checksum     checksum
	table        *tableWriter
	// batches counts the finished ones, and compressed the bytes of those that a producer has compressed.
	batches, compressed int64

	current batch
	done    int64 // bytes of current that were yielded
	crc     uint32
	stop    Stop
	err     error
}

// Scan returns a scanner of the batches that end after offset from, and at or
// before offset bound. transactions may be nil.
//
// No checksum covers a batch's offset or epoch. A change to one of those goes
// unnoticed if the file is still in order and within its limits, so set them.
func (f File) Scan(from, bound int64, transactions Transactions) (*Scanner, error) {
	c, err := f.open(min(from, bound), bound)
	if err != nil {
		return nil, err
	}
	s := &Scanner{cursor: c, bound: bound, transactions: transactions, sum: newSummarizer(from)}
	s.err = s.next(nil)
	if s.err != nil && !errors.Is(s.err, io.EOF) {
		return nil, s.err
	}
	b := &s.current
	if from < bound && (c.atEnd() || b.first > from) {
		if err := c.checkPrevious(); err != nil {
			return nil, err
		}
	}
	if s.err != nil {
		return s, nil
	}
	if b.wrapper {
		b.first = max(b.first, from)
		b.records = b.end - b.first
	}
	if b.first < from || b.end-from > math.MaxInt32 {
		s.sum = newSummarizer(max(b.first, b.end-math.MaxInt32))
	}
	return s, nil
}

// First returns the offset at which the yield starts. It is lower than was
// asked for where that falls inside a batch, and higher where the first batch
// is too far away for an index.
func (s *Scanner) First() int64 { return s.sum.First }

// Limit returns the most bytes that are left to yield; 0 if there is no batch.
func (s *Scanner) Limit() int64 {
	if s.err != nil {
		return 0
	}
	return min(s.cursor.file.Size-s.cursor.position, max(s.capacity()-s.sum.Size, s.current.size)) - s.done
}

// capacity returns the most bytes that the scan yields, unless its first batch is larger.
func (s *Scanner) capacity() int64 {
	return min(cmp.Or(s.cursor.file.MaxBytes, math.MaxInt32), math.MaxInt32)
}

// Result describes the yield, once Read has returned [io.EOF].
func (s *Scanner) Result() (Summary, Stop) {
	s.sum.indexTime() // a closed segment's time index ends with its largest timestamp
	s.sum.CRC32C = s.checksum.crc
	if s.table != nil {
		s.sum.Table = s.table.finish()
	}
	return s.sum.Summary, s.stop
}

// Yielded returns how many bytes have been read.
func (s *Scanner) Yielded() int64 { return s.sum.Size + s.done }

// MostlyCompressed reports whether over half of the bytes so far are of batches that a producer has compressed.
func (s *Scanner) MostlyCompressed() bool {
	compressed := s.compressed
	if s.current.compressed {
		compressed += s.done
	}
	return 2*compressed > s.Yielded()
}

// LastIndexed returns the last position so far at which a batch starts that the index has, or will have.
func (s *Scanner) LastIndexed() int64 {
	if s.sum.indexesNext() {
		return s.sum.Size
	}
	return s.sum.indexedAt
}

// KeepTable has the scanner build a [BatchTable]. Call it before the first Read.
func (s *Scanner) KeepTable() { s.table = newTableWriter(s.First()) }

// CutCRC32C returns the checksum of what was yielded since it was last called.
func (s *Scanner) CutCRC32C() uint32 { return s.checksum.sinceLastPart() }

// Read implements [io.Reader]. Damage is a [*DamageError].
func (s *Scanner) Read(p []byte) (n int, err error) {
	if s.err != nil {
		return 0, s.err
	}
	p = p[:min(int64(len(p)), s.Limit())]
	s.err = s.cursor.file.readAt(p, s.cursor.position+s.done)
	if s.err != nil {
		return 0, s.err
	}
	if p = p[:min(int64(len(p)), s.Limit())]; s.Limit() == 0 { // only now may a remote log's size be known
		s.err = s.cursor.damage(jump{}, "the log ends inside the batch")
		return 0, s.err
	}
	summed := 0
	for n < len(p) && s.err == nil {
		before := s.crc
		taken, covered := s.consume(p[n:])
		n += taken
		if covered >= minDerived && s.current.crcTable == castagnoli {
			s.checksum.add(p[summed : n-covered])
			s.checksum.derive(before, s.crc, int64(covered))
			summed = n
		}
		if s.done == s.current.size {
			s.err = s.finish(p[n:])
		}
	}
	if s.err != nil && !errors.Is(s.err, io.EOF) {
		// With a count, io.ReadFull would drop the error.
		return 0, s.err
	}
	if last := &s.cursor.previous; s.err != nil {
		s.cursor.file.Positions.add(knownBatch{last.position, last.end})
	}
	s.checksum.add(p[summed:n])
	return n, s.err
}

// consume takes the part of p that belongs to the current batch. The batch's
// checksum covers the end of that.
func (s *Scanner) consume(p []byte) (taken, covered int) {
	b := &s.current
	n := min(int64(len(p)), b.size-s.done)
	uncovered := min(max(b.crcFrom-s.done, 0), n)
	s.crc = crc32.Update(s.crc, b.crcTable, p[uncovered:n])
	s.done += n
	return int(n), int(n - uncovered)
}

// finish accepts the current batch and goes on to the one that starts rest.
func (s *Scanner) finish(rest []byte) error {
	b := &s.current
	if s.crc != b.crc {
		return s.cursor.damage(jump{}, errChecksum.Error())
	}
	s.sum.add(b)
	b.tell(s.transactions)
	s.batches++
	if b.compressed {
		s.compressed += b.size
	}
	if s.table != nil {
		s.table.add(b)
	}
	s.cursor.pass(b)
	return s.next(rest)
}

// next makes the next batch current, or returns io.EOF. What lies past the
// bound is never itself damage: it may be half written.
func (s *Scanner) next(buffered []byte) (err error) {
	s.done, s.crc = 0, 0
	if s.cursor.offset >= s.bound {
		if s.sum.Size > 0 {
			err = s.cursor.checkJump()
		}
		return cmp.Or(err, s.end(AtBound))
	}
	if s.cursor.atEnd() {
		return s.end(AtEndOfFile)
	}
	if err := s.cursor.peek(&s.current, buffered); err != nil {
		return err
	}
	switch b := &s.current; {
	case b.first >= s.bound:
		return cmp.Or(s.cursor.checkHole(b), s.end(AtBound))
	case b.end > s.bound:
		// A corrupt count of offsets looks the same, and the checksum tells.
		err = s.cursor.file.checkCRC(b)
		if errors.Is(err, errChecksum) {
			return s.cursor.damage(jump{}, err.Error())
		}
		return cmp.Or(err, s.cursor.checkHole(b), s.end(InBatch))
	case s.sum.Size > 0 && (b.end-s.sum.First > math.MaxInt32 || s.sum.Size+b.size > s.capacity()),
		s.batches > 0 && s.batches == s.cursor.file.MaxBatches:
		return cmp.Or(s.cursor.checkHole(b), s.end(AtCapacity))
	}
	return nil
}

func (s *Scanner) end(why Stop) error {
	s.stop = why
	return io.EOF
}
