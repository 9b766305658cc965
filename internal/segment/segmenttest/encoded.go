package segmenttest

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/bits"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Compression is a codec, as one kind of producer writes it. The zero value compresses nothing.
type Compression struct {
	Name     string
	Codec    kgo.CompressionCodecType
	Compress func([]byte) []byte
}

// The compressions that producers use.
var (
	Gzip      = streamed("gzip", kgo.CodecGzip, func(w io.Writer) io.WriteCloser { return must(gzip.NewWriterLevel(w, 1)) })
	RawSnappy = Compression{"raw snappy", kgo.CodecSnappy, func(data []byte) []byte { return snappy.Encode(nil, data) }}
	Xerial    = Compression{"xerial", kgo.CodecSnappy, func(data []byte) []byte { return xerial.Encode(nil, data) }}
	Lz4       = lz4With("lz4", lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
	Zstd      = ZstdWindow(1 << 20)

	Compressions = []Compression{
		{Name: "none"},
		Gzip, RawSnappy, Xerial, Lz4, Zstd,
		lz4With("lz4 with checksums", lz4.BlockChecksumOption(true)),
		{"zstd in two frames", kgo.CodecZstd, func(data []byte) []byte {
			encoder := must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1)))
			return encoder.EncodeAll(data[len(data)/2:], encoder.EncodeAll(data[:len(data)/2], nil))
		}},
	}
)

// ZstdWindow returns zstd that states a window of at least 1 MiB, a power of two, and not the size of its content.
func ZstdWindow(window int) Compression {
	c := streamed("zstd", kgo.CodecZstd, func(w io.Writer) io.WriteCloser {
		encoder := must(zstd.NewWriter(w, zstd.WithWindowSize(1<<20), zstd.WithEncoderLevel(zstd.SpeedFastest)))
		return flushingEncoder{encoder}
	})
	compress := c.Compress
	c.Compress = func(data []byte) []byte {
		frame := compress(data)
		frame[5] = byte(bits.Len(uint(window))-11) << 3 // a larger window than was used is valid
		return frame
	}
	return c
}

// flushingEncoder writes the frame's header before the encoder can know the size.
type flushingEncoder struct{ *zstd.Encoder }

func (e flushingEncoder) Close() error { return errors.Join(e.Flush(), e.Encoder.Close()) }

func lz4With(name string, options ...lz4.Option) Compression {
	return streamed(name, kgo.CodecLz4, func(w io.Writer) io.WriteCloser {
		writer := lz4.NewWriter(w)
		return must(writer, writer.Apply(options...))
	})
}

func streamed(name string, codec kgo.CompressionCodecType, open func(io.Writer) io.WriteCloser) Compression {
	return Compression{name, codec, func(data []byte) []byte {
		var out bytes.Buffer
		w := open(&out)
		must(w.Write(data))
		return must(&out, w.Close()).Bytes()
	}}
}

// must is for calls that write to memory with fixed options, and so cannot fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Encoded describes a batch, or old messages, by its records. There must be at least one.
type Encoded struct {
	Magic       int8
	Compression Compression
	// Records need only an offset, a timestamp, a key, a value and headers.
	Records       []kgo.Record
	LogAppendTime bool
	// Producer, if above 0, makes it part of that producer's transaction.
	Producer int64
}

// Expanding returns a batch from offset first on, whose records each have a value
// of so many times "x". Their timestamps follow [BaseTime].
func Expanding(c Compression, first int64, records, valueBytes int) Encoded {
	e, value := Encoded{Magic: 2, Compression: c}, bytes.Repeat([]byte("x"), valueBytes)
	for offset := first; offset < first+int64(records); offset++ {
		e.Records = append(e.Records, kgo.Record{
			Offset: offset, Timestamp: time.UnixMilli(BaseTime + 1000*offset), Value: value,
		})
	}
	return e
}

// Bytes returns the records as they stand in a log file.
func (e Encoded) Bytes() []byte {
	first, last := e.Records[0], e.Records[len(e.Records)-1]
	attributes, maxTime := int8(e.Compression.Codec), int64(-1)
	if e.LogAppendTime && e.Magic > 0 {
		attributes |= 8
	}
	records := make([]byte, 0, len(e.Records)*(len(first.Value)+64))
	for _, r := range e.Records {
		maxTime = max(maxTime, r.Timestamp.UnixMilli())
		records = e.appendRecord(records, r)
	}
	if e.Compression.Compress != nil {
		records = e.Compression.Compress(records)
	}
	switch {
	case e.Magic < 2 && e.Compression.Compress == nil:
		return records
	case e.Magic < 2:
		wrapper := kgo.Record{Offset: last.Offset, Timestamp: time.UnixMilli(maxTime), Value: records}
		return e.appendMessage(nil, attributes, wrapper)
	}
	header := kmsg.RecordBatch{
		FirstOffset: first.Offset, Length: int32(49 + len(records)), Magic: 2, Attributes: int16(attributes),
		LastOffsetDelta: int32(last.Offset - first.Offset),
		FirstTimestamp:  first.Timestamp.UnixMilli(), MaxTimestamp: maxTime,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: int32(len(e.Records)), Records: records,
	}
	if e.Producer > 0 {
		header.ProducerID, header.ProducerEpoch, header.Attributes = e.Producer, 0, header.Attributes|16
	}
	batch := header.AppendTo(nil)
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

func (e Encoded) appendRecord(to []byte, r kgo.Record) []byte {
	first := e.Records[0]
	if e.Magic == 1 && e.Compression.Compress != nil {
		r.Offset -= first.Offset
	}
	if e.Magic < 2 {
		return e.appendMessage(to, 0, r)
	}
	record := kmsg.Record{
		TimestampDelta64: r.Timestamp.UnixMilli() - first.Timestamp.UnixMilli(), OffsetDelta: int32(r.Offset - first.Offset),
		Key: r.Key, Value: r.Value,
	}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, kmsg.Header{Key: h.Key, Value: h.Value})
	}
	body := record.AppendTo(nil)[1:] // past a length of 0
	return append(binary.AppendVarint(to, int64(len(body))), body...)
}

func (e Encoded) appendMessage(to []byte, attributes int8, r kgo.Record) []byte {
	start := len(to)
	if e.Magic == 0 {
		to = (&kmsg.MessageV0{Offset: r.Offset, Attributes: attributes, Key: r.Key, Value: r.Value}).AppendTo(to)
	} else {
		to = (&kmsg.MessageV1{
			Offset: r.Offset, Magic: 1, Attributes: attributes, Timestamp: r.Timestamp.UnixMilli(),
			Key: r.Key, Value: r.Value,
		}).AppendTo(to)
	}
	message := to[start:]
	binary.BigEndian.PutUint32(message[8:], uint32(len(message)-12))
	binary.BigEndian.PutUint32(message[12:], crc32.ChecksumIEEE(message[16:]))
	return to
}
