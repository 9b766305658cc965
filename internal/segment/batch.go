package segment

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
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

// Codec returns how its records are compressed.
func (b Batch) Codec() kgo.CompressionCodecType {
	if b.IsLegacy() {
		return kgo.CompressionCodecType(b.Bytes[legacyAttributesAt] & codecBits)
	}
	return kgo.CompressionCodecType(binary.BigEndian.Uint16(b.Bytes[attributesAt:]) & codecBits)
}

// Producer returns its producer's id and epoch, or None.
func (b Batch) Producer() (id int64, epoch int16) {
	if b.IsLegacy() {
		return None, None
	}
	return int64(binary.BigEndian.Uint64(b.Bytes[producerAt:])), int16(binary.BigEndian.Uint16(b.Bytes[producerEpochAt:]))
}

// Records returns those from offset first up to end, and none of a control batch.
func (b Batch) Records(first, end int64) ([]*kgo.Record, error) {
	records, err := b.decode(kgo.ProcessFetchPartitionOpts{Offset: first})
	return slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Offset >= end }), err
}

// Stamp is a record's offset and timestamp.
type Stamp struct{ Offset, Time int64 }

// Stamps returns those of its records from offset on. Control records count, as they do for a broker.
func (b Batch) Stamps(offset int64) ([]Stamp, error) {
	records, err := b.decode(kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: offset})
	stamps := make([]Stamp, len(records))
	for i, record := range records {
		stamps[i] = Stamp{record.Offset, record.Timestamp.UnixMilli()}
	}
	return stamps, err
}

func (b Batch) decode(options kgo.ProcessFetchPartitionOpts) ([]*kgo.Record, error) {
	options.DisableCRCValidation = true
	decoded, _ := Decode(options, &kmsg.FetchResponseTopicPartition{RecordBatches: b.Bytes}, decompressor())
	if decoded.Err != nil {
		return nil, fmt.Errorf("decode the batch at offset %d: %w", b.First, decoded.Err)
	}
	return decoded.Records, nil
}

// Decode is [kgo.ProcessFetchPartition] with a broker's timestamps. franz-go's
// wrap around after the year 2262, where a producer's microseconds land, and
// miss the log append time of a compressed message of format 1.
func Decode(
	options kgo.ProcessFetchPartitionOpts, p *kmsg.FetchResponseTopicPartition, decompressor kgo.Decompressor,
) (_ kgo.FetchPartition, next int64) {
	decoded, next := kgo.ProcessFetchPartition(options, p, decompressor, nil)
	for data, records := p.RecordBatches, decoded.Records; len(records) > 0; {
		var b batch
		if b.parse(data, int64(len(data))) != "" {
			break
		}
		n := sort.Search(len(records), func(i int) bool { return records[i].Offset >= b.end })
		fixTimestamps(records[:n], data[:b.size], b.maxTime, decompressor)
		data, records = data[b.size:], records[n:]
	}
	return decoded, next
}

func fixTimestamps(records []*kgo.Record, batch []byte, maxTime int64, decompressor kgo.Decompressor) {
	far := maxTime > math.MaxInt64/int64(time.Millisecond)
	switch magic, attributes := batch[magicAt], batch[legacyAttributesAt]; {
	case magic == 1 && (attributes&logAppendTimeBit != 0 || far && attributes&codecBits == 0):
		for _, record := range records {
			record.Timestamp = time.UnixMilli(maxTime)
		}
	case magic == 2 && far:
		times := timesOf(batch, decompressor)
		for _, record := range records {
			record.Timestamp = time.UnixMilli(times[record.Offset])
		}
	}
}

// timesOf returns the timestamp of each offset of a batch. It stops at what it
// cannot decode, as franz-go has done.
func timesOf(batch []byte, decompressor kgo.Decompressor) map[int64]int64 {
	var b kmsg.RecordBatch
	if b.ReadFrom(batch) != nil {
		return nil
	}
	times := map[int64]int64{}
	records, err := decompressor.Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&codecBits))
	for err == nil {
		var r kmsg.Record
		length, n := binary.Varint(records)
		if n <= 0 || length < 0 || length > int64(len(records)-n) || r.ReadFrom(records[:n+int(length)]) != nil {
			break
		}
		offset := b.FirstOffset + int64(r.OffsetDelta)
		times[offset] = b.FirstTimestamp + r.TimestampDelta64
		if b.Attributes&logAppendTimeBit != 0 {
			times[offset] = b.MaxTimestamp
		}
		records = records[n+int(length):]
	}
	return times
}
