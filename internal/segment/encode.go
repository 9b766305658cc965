package segment

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The codecs take megabytes, which commands that do not use them must not pay for.
var compressors = map[kgo.CompressionCodecType]func() kgo.Compressor{
	kgo.CodecGzip: compressor(kgo.GzipCompression()), kgo.CodecSnappy: compressor(kgo.SnappyCompression()),
	kgo.CodecLz4: compressor(kgo.Lz4Compression()), kgo.CodecZstd: compressor(kgo.ZstdCompression()),
}

func compressor(codec kgo.CompressionCodec) func() kgo.Compressor {
	return sync.OnceValue(func() kgo.Compressor {
		c, _ := kgo.DefaultCompressor(codec) // it fails only for an unknown codec
		return c
	})
}

// Encode completes header to a batch of records at consecutive offsets. There must be at least one.
func Encode(header kmsg.RecordBatch, records []Record, codec kgo.CompressionCodecType) Batch {
	header.LastOffsetDelta, header.NumRecords = int32(len(records)-1), 0
	var encoded bytes.Buffer
	for i := range records {
		writeRecord(&encoded, &header, &records[i], int64(i))
	}
	return compressAndSerialize(header, encoded.Bytes(), codec)
}

// writeRecord also counts the record in header. Any error is w's to keep.
func writeRecord(w io.Writer, header *kmsg.RecordBatch, r *Record, offsetDelta int64) {
	if header.NumRecords == 0 {
		header.FirstTimestamp, header.MaxTimestamp = r.Time, None
	}
	header.NumRecords++
	header.MaxTimestamp = max(header.MaxTimestamp, r.Time)

	// The numbers are encoded apart from the key, value and headers, so that those are not copied twice.
	numbers := make([]byte, 1, 64) // the attributes
	numbers = binary.AppendVarint(numbers, r.Time-header.FirstTimestamp)
	numbers = binary.AppendVarint(numbers, offsetDelta)
	numbers = appendLength(numbers, r.Key)
	keyAt := len(numbers)
	numbers = appendLength(numbers, r.Value)
	valueAt := len(numbers)
	numbers = binary.AppendVarint(numbers, r.headerCount)
	length := binary.AppendVarint(numbers[len(numbers):], int64(len(numbers)+len(r.Key)+len(r.Value)+len(r.headers)))
	for _, part := range [...][]byte{
		length, numbers[:keyAt], r.Key, numbers[keyAt:valueAt], r.Value, numbers[valueAt:], r.headers,
	} {
		_, _ = w.Write(part)
	}
}

func appendLength(to, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(to, -1)
	}
	return binary.AppendVarint(to, int64(len(field)))
}

func compressAndSerialize(header kmsg.RecordBatch, records []byte, codec kgo.CompressionCodecType) Batch {
	header.Records = records
	if c := compressors[codec]; c != nil {
		packed, used := c().Compress(new(bytes.Buffer), records)
		if used == codec && len(packed) < len(records) {
			header.Records, header.Attributes = packed, header.Attributes|int16(codec)
		}
	}
	return serialize(header)
}

func serialize(header kmsg.RecordBatch) Batch {
	header.Magic, header.Length = 2, int32(HeaderSize-prefixSize+len(header.Records))
	b := Batch{
		Bytes: header.AppendTo(nil), First: header.FirstOffset, End: header.FirstOffset + int64(header.LastOffsetDelta) + 1,
		MaxTime: header.MaxTimestamp, Transactional: header.Attributes&transactionalBit != 0,
	}
	b.updateCRC()
	return b
}

// EmptyBatch returns a batch with no records, like those that compaction leaves.
// It moves a client from offset first to end, or as far as a batch can span.
func EmptyBatch(first, end int64) Batch {
	return serialize(kmsg.RecordBatch{
		FirstOffset: first, LastOffsetDelta: int32(min(end-first, math.MaxInt32) - 1), PartitionLeaderEpoch: None,
		FirstTimestamp: None, MaxTimestamp: None, ProducerID: None, ProducerEpoch: None, FirstSequence: None,
	})
}

// MarkerBatch returns the batch that ends a transaction.
func MarkerBatch(offset, timestamp, producer int64, producerEpoch int16, commit bool) Batch {
	// The key is a version and a type; the value is a version and the coordinator's epoch.
	record := Record{Stamp: Stamp{offset, timestamp}, Key: make([]byte, 4), Value: make([]byte, 6)}
	if commit {
		record.Key[3] = commitMarker
	}
	header := kmsg.RecordBatch{
		FirstOffset: offset, Attributes: transactionalBit | controlBit,
		ProducerID: producer, ProducerEpoch: producerEpoch, FirstSequence: None,
	}
	return Encode(header, []Record{record}, kgo.CodecNone)
}

// SetLeaderEpoch changes the batch's bytes. Formats 0 and 1 have no epoch.
func (b Batch) SetLeaderEpoch(epoch int32) {
	if !b.IsLegacy() {
		binary.BigEndian.PutUint32(b.Bytes[epochAt:], uint32(epoch))
	}
}

// SetProducer changes the bytes of a batch that has a producer id.
func (b Batch) SetProducer(id int64) {
	binary.BigEndian.PutUint64(b.Bytes[producerAt:], uint64(id))
	b.updateCRC()
}

// RestoredProducer returns the id that a producer has in a restored log. A new cluster counts ids from 0
// again, and a replica that rebuilds its state from the log would take a new producer for the old one,
// and fence it or drop its records as duplicates. So bit 62 is set, and the ten bits below it count
// further restores, which keeps the producers of each earlier cluster apart.
func RestoredProducer(id int64) int64 {
	const restored, again = 1 << 62, 1 << 52
	if id&restored == 0 {
		return id | restored
	}
	return restored | (id&^restored+again)%restored
}

// MarkRestored changes the batch's bytes to those that it has in a restored log.
// Its leader epoch becomes 0, which no partition's is below.
func (b Batch) MarkRestored() {
	b.SetLeaderEpoch(0)
	if producer, _ := b.Producer(); producer >= 0 {
		b.SetProducer(RestoredProducer(producer))
	}
}

func (b Batch) updateCRC() {
	binary.BigEndian.PutUint32(b.Bytes[crcAt:], crc32.Checksum(b.Bytes[attributesAt:], castagnoli))
}
