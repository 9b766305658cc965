package segment

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The codecs take megabytes, which commands that do not use them must not pay for.
var (
	decompressor = sync.OnceValue(func() kgo.Decompressor { return kgo.DefaultDecompressor() })
	compressors  = map[kgo.CompressionCodecType]func() kgo.Compressor{
		kgo.CodecGzip: compressor(kgo.GzipCompression()), kgo.CodecSnappy: compressor(kgo.SnappyCompression()),
		kgo.CodecLz4: compressor(kgo.Lz4Compression()), kgo.CodecZstd: compressor(kgo.ZstdCompression()),
	}
)

func compressor(codec kgo.CompressionCodec) func() kgo.Compressor {
	return sync.OnceValue(func() kgo.Compressor {
		c, _ := kgo.DefaultCompressor(codec) // it fails only for an unknown codec
		return c
	})
}

// Encode completes header to a batch of records at consecutive offsets. There must be at least one.
func Encode(header kmsg.RecordBatch, records []*kgo.Record, codec kgo.CompressionCodecType) Batch {
	header.LastOffsetDelta = int32(len(records) - 1)
	return encode(header, records, codec, func(i int) int32 { return int32(i) })
}

func encode(header kmsg.RecordBatch, records []*kgo.Record, codec kgo.CompressionCodecType, offsetDelta func(int) int32) Batch {
	header.NumRecords, header.Records = int32(len(records)), nil
	header.FirstTimestamp, header.MaxTimestamp = timestamp(records[0]), None
	var body []byte
	for i, r := range records {
		header.MaxTimestamp = max(header.MaxTimestamp, timestamp(r))
		record := kmsg.Record{
			TimestampDelta64: timestamp(r) - header.FirstTimestamp, OffsetDelta: offsetDelta(i), Key: r.Key, Value: r.Value,
		}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, kmsg.Header{Key: h.Key, Value: h.Value})
		}
		body = record.AppendTo(body[:0]) // its first byte is a length of 0
		header.Records = append(binary.AppendVarint(header.Records, int64(len(body)-1)), body[1:]...)
	}
	if c := compressors[codec]; c != nil {
		packed, used := c().Compress(new(bytes.Buffer), header.Records)
		if used == codec && len(packed) < len(header.Records) {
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

func timestamp(r *kgo.Record) int64 {
	if r.Timestamp.IsZero() { // message format 0
		return None
	}
	return r.Timestamp.UnixMilli()
}

// MaxEncodedSize returns the most bytes that a record takes in a batch.
func MaxEncodedSize(r *kgo.Record) int {
	const varint = binary.MaxVarintLen32
	size := 1 + binary.MaxVarintLen64 + 5*varint + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += 2*varint + len(h.Key) + len(h.Value)
	}
	return size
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
	record := &kgo.Record{Key: make([]byte, 4), Value: make([]byte, 6), Timestamp: time.UnixMilli(timestamp)}
	if commit {
		record.Key[3] = commitMarker
	}
	header := kmsg.RecordBatch{
		FirstOffset: offset, Attributes: transactionalBit | controlBit,
		ProducerID: producer, ProducerEpoch: producerEpoch, FirstSequence: None,
	}
	return Encode(header, []*kgo.Record{record}, kgo.CodecNone)
}

// Clip returns a batch of format 2 with only the offsets from first up to end.
// Its Bytes are nil if those have no record.
func (b Batch) Clip(first, end int64) (Batch, error) {
	records, err := b.Records(first, end)
	if err != nil || len(records) == 0 {
		return Batch{}, err
	}
	header := kmsg.RecordBatch{ProducerID: None, ProducerEpoch: None, FirstSequence: None}
	if !b.IsLegacy() {
		if err := header.ReadFrom(b.Bytes); err != nil {
			return Batch{}, fmt.Errorf("decode the batch at offset %d: %w", b.First, err)
		}
	}
	header.Attributes &= logAppendTimeBit | transactionalBit
	header.FirstOffset, header.LastOffsetDelta = first, int32(end-first-1)
	return encode(header, records, b.Codec(), func(i int) int32 { return int32(records[i].Offset - first) }), nil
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

func (b Batch) updateCRC() {
	binary.BigEndian.PutUint32(b.Bytes[crcAt:], crc32.Checksum(b.Bytes[attributesAt:], castagnoli))
}
