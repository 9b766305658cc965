// Package segment reads Kafka's log files. It checks every batch as the bytes
// stream past, and builds the offset and time indexes for them.
package segment

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
)

// All message formats start with an offset and a length, and keep the number
// of the format, the magic, at the same place.
const (
	lengthAt   = 8
	prefixSize = 12
	magicAt    = 16
)

// Format 2.
const (
	epochAt         = 12
	crcAt           = 17
	attributesAt    = 21
	lastDeltaAt     = 23
	firstTimeAt     = 27
	maxTimeAt       = 35
	producerAt      = 43
	producerEpochAt = 51
	recordsAt       = 57

	logAppendTimeBit = 1 << 3
	transactionalBit = 1 << 4
	controlBit       = 1 << 5
	deleteHorizonBit = 1 << 6
)

// Formats 0 and 1.
const (
	legacyCRCAt        = 12
	legacyAttributesAt = 17
	legacyTimeAt       = 18
	legacyMinSize      = 26 // format 1 adds 8 bytes of timestamp
	codecBits          = 7
)

// HeaderSize is the size of a batch of format 2 that has no record.
const HeaderSize = 61

// None stands for an epoch or a timestamp that a batch does not have.
const None = -1

// peekSize covers a header and, in a control batch, the key of its one record.
const peekSize = HeaderSize + 32

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// batch is what the first bytes of a batch say about it.
type batch struct {
	position, size int64
	first, end     int64 // offsets; end is exclusive
	// wrapper marks an old compressed message. It states only its last offset,
	// so first is the lowest that it could be.
	wrapper            bool
	epoch              int32
	firstTime, maxTime int64
	records            int64
	// cleaned means that it has a delete horizon.
	cleaned    bool
	compressed bool

	crc      uint32
	crcFrom  int64 // the checksum covers the batch from this byte on
	crcTable *crc32.Table

	transactional, control bool
	producer               int64
	producerEpoch          int16
	controlType            int
}

// parse reads the batch that starts with head, in a file with room bytes
// left. It returns why it cannot be one, or "".
func (b *batch) parse(head []byte, room int64) (problem string) {
	*b = batch{}
	if len(head) < legacyMinSize {
		return fmt.Sprintf("the file ends %d bytes into a batch", len(head))
	}
	b.first = int64(binary.BigEndian.Uint64(head))
	b.size = prefixSize + int64(binary.BigEndian.Uint32(head[lengthAt:]))
	magic := head[magicAt]
	switch {
	case b.first == 0 && b.size == prefixSize:
		return "zeros stand where a batch should"
	case magic > 2:
		return fmt.Sprintf("unknown message format %d", magic)
	case b.size < [...]int64{legacyMinSize, legacyMinSize + 8, HeaderSize}[magic]:
		return fmt.Sprintf("a length of %d bytes is too short for a batch", b.size)
	case b.size > room:
		return fmt.Sprintf("the batch claims %d bytes, and the file has %d left", b.size, room)
	case b.first < 0 || b.first > math.MaxInt64-math.MaxUint32:
		return fmt.Sprintf("impossible offset %d", b.first)
	case magic < 2:
		b.parseLegacy(head, magic)
		return ""
	}
	return b.parseCurrent(head)
}

func (b *batch) parseLegacy(head []byte, magic byte) {
	b.end, b.records, b.epoch = b.first+1, 1, None
	b.wrapper = head[legacyAttributesAt]&codecBits != 0
	b.compressed = b.wrapper
	b.crc, b.crcFrom, b.crcTable = binary.BigEndian.Uint32(head[legacyCRCAt:]), magicAt, crc32.IEEETable
	b.maxTime = None
	if magic == 1 {
		b.maxTime = int64(binary.BigEndian.Uint64(head[legacyTimeAt:]))
	}
	b.firstTime = b.maxTime
}

func (b *batch) parseCurrent(head []byte) (problem string) {
	be := binary.BigEndian
	attributes := be.Uint16(head[attributesAt:])
	lastDelta := int64(int32(be.Uint32(head[lastDeltaAt:])))
	b.end = b.first + lastDelta + 1
	b.epoch = int32(be.Uint32(head[epochAt:]))
	b.records = int64(int32(be.Uint32(head[recordsAt:])))
	b.crc, b.crcFrom, b.crcTable = be.Uint32(head[crcAt:]), attributesAt, castagnoli
	b.firstTime, b.maxTime = int64(be.Uint64(head[firstTimeAt:])), int64(be.Uint64(head[maxTimeAt:]))
	if attributes&(logAppendTimeBit|deleteHorizonBit) != 0 || b.records == 0 {
		b.firstTime = b.maxTime // the first field is then no record's time
	}
	b.cleaned, b.compressed = attributes&deleteHorizonBit != 0, attributes&codecBits != 0
	b.transactional, b.control = attributes&transactionalBit != 0, attributes&controlBit != 0
	b.producer, b.producerEpoch = int64(be.Uint64(head[producerAt:])), int16(be.Uint16(head[producerEpochAt:]))
	if b.control {
		b.controlType = controlType(head[HeaderSize:min(int64(len(head)), b.size)])
	}
	switch {
	case lastDelta < 0 || lastDelta == math.MaxInt32 || b.records < 0:
		return fmt.Sprintf("the batch claims %d records in %d offsets", b.records, lastDelta+1)
	case b.epoch < None:
		return fmt.Sprintf("impossible leader epoch %d", b.epoch)
	}
	return ""
}

// The kinds of control record that end a transaction.
const (
	abortMarker  = 0
	commitMarker = 1
)

// controlType returns the type in the key of a control record, or None where
// compaction has removed the record and left its batch.
func controlType(record []byte) int {
	// Before the key: length, attributes, timestamp delta, offset delta and key
	// length. The attributes are a zero byte, which reads as a varint too.
	for range 5 {
		_, n := binary.Uvarint(record)
		if n <= 0 {
			return None
		}
		record = record[n:]
	}
	if len(record) < 4 {
		return None
	}
	return int(binary.BigEndian.Uint16(record[2:]))
}
