package segment

import (
	"errors"
	"io"
)

// MinBatchSize is the size of the smallest batch of any format. A shorter file has no record.
const MinBatchSize = legacyMinSize

// Header describes a batch that has passed its checksum.
type Header struct {
	// First and End are its offsets. Compaction changes neither.
	First, End int64
	Epoch      int32
	Records    int64
	CRC        uint32
	MaxTime    int64
	// Cleaned means that the log cleaner has stamped it with a time at which its
	// tombstones or its marker may go. That time, and so the CRC, differs between replicas.
	Cleaned bool
}

// Walker steps through the batches of a file.
type Walker struct{ cursor cursor }

// Walk returns a walker of the batches that end after offset from.
func (f File) Walk(from int64) (*Walker, error) {
	c, err := f.seek(from)
	if err == nil {
		err = c.checkPrevious()
	}
	return &Walker{c}, err
}

// Next returns the next batch, or [io.EOF]. Damage is a [*DamageError].
func (w *Walker) Next() (Header, error) {
	c := &w.cursor
	if c.atEnd() {
		return Header{}, io.EOF
	}
	var b batch
	err := c.peek(&b, nil)
	if err == nil {
		err = c.file.checkCRC(&b)
	}
	if errors.Is(err, errChecksum) {
		err = c.damage(jump{}, err.Error())
	}
	if err != nil {
		return Header{}, err
	}
	c.pass(&b)
	return Header{b.first, b.end, b.epoch, b.records, b.crc, b.maxTime, b.cleaned}, nil
}
