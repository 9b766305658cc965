package segment

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Stamp is a record's offset and timestamp.
type Stamp struct{ Offset, Time int64 }

// Stamps decodes the batch, in any format and codec, and returns the stamps of
// its records from offset on. Control records count, as they do for a broker.
func (b Batch) Stamps(offset int64, decompressor kgo.Decompressor) ([]Stamp, error) {
	options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, DisableCRCValidation: true, Offset: offset}
	decoded, _ := Decode(options, &kmsg.FetchResponseTopicPartition{RecordBatches: b.Bytes}, decompressor)
	if decoded.Err != nil {
		return nil, fmt.Errorf("decode the batch at offset %d: %w", b.First, decoded.Err)
	}
	stamps := make([]Stamp, len(decoded.Records))
	for i, record := range decoded.Records {
		stamps[i] = Stamp{record.Offset, record.Timestamp.UnixMilli()}
	}
	return stamps, nil
}

// IsControl reports whether the batch holds a transaction marker, or another record that consumers do not see.
func (b Batch) IsControl() bool {
	return b.Bytes[magicAt] == 2 && binary.BigEndian.Uint16(b.Bytes[attributesAt:])&controlBit != 0
}

// Decode is [kgo.ProcessFetchPartition] with a broker's timestamps. franz-go's
// wrap around after the year 2262, where a producer's microseconds land, and
// miss the log append time of a compressed message of format 1.
func Decode(options kgo.ProcessFetchPartitionOpts, p *kmsg.FetchResponseTopicPartition, decompressor kgo.Decompressor) (_ kgo.FetchPartition, next int64) {
	decoded, next := kgo.ProcessFetchPartition(options, p, decompressor, nil)
	for data, records := p.RecordBatches, decoded.Records; len(records) > 0; {
		var b batch
		if b.parse(data, int64(len(data))) != "" {
			break
		}
		n := sort.Search(len(records), func(i int) bool { return records[i].Offset >= b.end })
		mendTimes(records[:n], data[:b.size], b.maxTime, decompressor)
		data, records = data[b.size:], records[n:]
	}
	return decoded, next
}

func mendTimes(records []*kgo.Record, batch []byte, maxTime int64, decompressor kgo.Decompressor) {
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
		if times[offset] = b.FirstTimestamp + r.TimestampDelta64; b.Attributes&logAppendTimeBit != 0 {
			times[offset] = b.MaxTimestamp
		}
		records = records[n+int(length):]
	}
	return times
}

// EmptyBatch returns a batch with no records, like those that compaction leaves.
// It moves a client from offset first to end, or as far as a batch can span.
func EmptyBatch(first, end int64) Batch {
	end = first + min(end-first, math.MaxInt32)
	header := kmsg.RecordBatch{
		FirstOffset: first, Length: headerSize - prefixSize, PartitionLeaderEpoch: None, Magic: 2,
		LastOffsetDelta: int32(end - first - 1), FirstTimestamp: None, MaxTimestamp: None,
		ProducerID: None, ProducerEpoch: None, FirstSequence: None,
	}
	data := header.AppendTo(nil)
	binary.BigEndian.PutUint32(data[crcAt:], crc32.Checksum(data[attributesAt:], castagnoli))
	return Batch{Bytes: data, First: first, End: end, MaxTime: None}
}
