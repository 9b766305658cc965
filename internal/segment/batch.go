package segment

import (
	"encoding/binary"
	"iter"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Batch is a whole batch, in any format, that has passed its checks.
type Batch struct {
	Bytes      []byte
	First, End int64
	// MaxTime is the largest timestamp, or None.
	MaxTime       int64
	Transactional bool
}

func (b *batch) withBytes(data []byte) Batch {
	return Batch{data, b.first, b.end, b.maxTime, b.transactional}
}

// Split yields the batches of data, which are checked and have the offsets from one on.
func Split(data []byte, from int64) iter.Seq[Batch] {
	return func(yield func(Batch) bool) {
		for b := new(batch); len(data) > 0 && b.parse(data, int64(len(data))) == ""; data, from = data[b.size:], b.end {
			if b.wrapper {
				b.first = from
			}
			if !yield(b.withBytes(data[:b.size])) {
				return
			}
		}
	}
}

// IsLegacy reports whether the batch is a message of format 0 or 1.
func (b Batch) IsLegacy() bool { return b.Bytes[magicAt] < 2 }

// IsControl reports whether the batch holds a transaction marker, or another record that consumers do not see.
func (b Batch) IsControl() bool {
	return !b.IsLegacy() && binary.BigEndian.Uint16(b.Bytes[attributesAt:])&controlBit != 0
}

// IsEmpty reports whether compaction or an erasure has left only the batch's header.
func (b Batch) IsEmpty() bool { return !b.IsLegacy() && len(b.Bytes) == HeaderSize }

// Codec returns how its records are compressed.
func (b Batch) Codec() kgo.CompressionCodecType {
	if b.IsLegacy() {
		return kgo.CompressionCodecType(b.Bytes[legacyAttributesAt] & codecBits)
	}
	return kgo.CompressionCodecType(binary.BigEndian.Uint16(b.Bytes[attributesAt:]) & codecBits)
}

// Epoch returns its leader epoch, or None.
func (b Batch) Epoch() int32 {
	if b.IsLegacy() {
		return None
	}
	return int32(binary.BigEndian.Uint32(b.Bytes[epochAt:]))
}

// Producer returns its producer's id and epoch, or None.
func (b Batch) Producer() (id int64, epoch int16) {
	if b.IsLegacy() {
		return None, None
	}
	return int64(binary.BigEndian.Uint64(b.Bytes[producerAt:])), int16(binary.BigEndian.Uint16(b.Bytes[producerEpochAt:]))
}
