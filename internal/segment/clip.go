package segment

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// clipWholeBytes is how many bytes of records are compressed in one piece. That
// gives the same bytes in every release, as the replicas of a restored log need.
const clipWholeBytes = 8 << 20

// Clip returns a batch of format 2 with only b's offsets from first up to end.
// Its Bytes are nil if those have no record.
func (d *Decoder) Clip(ctx context.Context, b Batch, first, end int64) (Batch, error) {
	header, err := headerOf(b)
	if err != nil {
		return Batch{}, err
	}
	records, err := d.encodeAgain(ctx, b, &header, first, end, func(*Record) bool { return true })
	switch {
	case err != nil || header.NumRecords == 0:
		return Batch{}, err
	case records.compressor == nil:
		return compressAndSerialize(header, records.buffer.Bytes(), records.codec), nil
	}
	return records.serializeCompressed(header), nil
}

// headerOf returns b's header in format 2, without its records, its codec and its delete horizon.
func headerOf(b Batch) (kmsg.RecordBatch, error) {
	header := kmsg.RecordBatch{ProducerID: None, ProducerEpoch: None, FirstSequence: None}
	if !b.IsLegacy() {
		if err := header.ReadFrom(b.Bytes); err != nil {
			return header, fmt.Errorf("decode the batch at offset %d: %w", b.First, err)
		}
	}
	header.Attributes &= logAppendTimeBit | transactionalBit
	header.Records, header.NumRecords = nil, 0
	return header, nil
}

// encodeAgain returns the records from offset first up to end that keep selects, and describes them in header.
func (d *Decoder) encodeAgain(
	ctx context.Context, b Batch, header *kmsg.RecordBatch, first, end int64, keep func(*Record) bool,
) (*spillingWriter, error) {
	header.FirstOffset, header.LastOffsetDelta = first, int32(end-first-1)
	if err := acquire(ctx, d.clips, 1); err != nil {
		return nil, err
	}
	defer d.clips.Release(1)

	// Our compressor can miss repeats that the producer's found.
	limit := int64(len(b.Bytes)) + max(d.maxRecordBytes, budgetBytes)
	out := &spillingWriter{codec: b.Codec()}
	var r Record
	err := d.Records(ctx, b, first, end, &r, func() bool {
		if keep(&r) {
			writeRecord(out, header, &r, r.Offset-first)
		}
		return int64(out.buffer.Len()) <= limit
	})
	err = cmp.Or(err, out.close())
	if size := int64(out.buffer.Len()); err == nil && size > limit {
		err = tooLarge(fmt.Sprintf("a copy of the batch at offset %d, up to offset %d,", b.First, r.Offset), size, limit)
	}
	return out, err
}

// spillingWriter keeps records as they are up to [clipWholeBytes], and from then on compresses all as they come.
type spillingWriter struct {
	codec      kgo.CompressionCodecType
	buffer     bytes.Buffer
	compressor io.WriteCloser
	// chunks gathers small writes, and keeps the first error.
	chunks *bufio.Writer
}

func (w *spillingWriter) Write(p []byte) (int, error) {
	if w.compressor == nil {
		if w.codec == kgo.CodecNone || w.buffer.Len()+len(p) <= clipWholeBytes {
			return w.buffer.Write(p)
		}
		kept := w.buffer.Bytes()
		w.buffer = bytes.Buffer{}
		w.compressor = newStreamCompressor(w.codec, &w.buffer)
		w.chunks = bufio.NewWriterSize(w.compressor, chunkBytes)
		_, _ = w.chunks.Write(kept)
	}
	return w.chunks.Write(p)
}

func (w *spillingWriter) close() error {
	if w.compressor == nil {
		return nil
	}
	return cmp.Or(w.chunks.Flush(), w.compressor.Close())
}

// serializeCompressed uses the codec even if the records do not shrink.
func (w *spillingWriter) serializeCompressed(header kmsg.RecordBatch) Batch {
	records, codec := w.buffer.Bytes(), w.codec
	if c := compressors[codec]; c != nil && w.compressor == nil {
		records, codec = c().Compress(new(bytes.Buffer), records)
	}
	header.Records, header.Attributes = records, header.Attributes|int16(codec)
	return serialize(header)
}

func newStreamCompressor(codec kgo.CompressionCodecType, out *bytes.Buffer) io.WriteCloser {
	switch codec {
	case kgo.CodecGzip:
		return gzip.NewWriter(out)
	case kgo.CodecSnappy:
		return &xerialWriter{out: out}
	case kgo.CodecLz4:
		return lz4.NewWriter(out)
	}
	w, _ := zstd.NewWriter(out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstdWholeBytes)) // the options are valid
	return w
}

// xerialWriter writes snappy in the blocks of the Java client.
type xerialWriter struct {
	out    *bytes.Buffer
	framed []byte
}

func (w *xerialWriter) Write(p []byte) (int, error) {
	w.framed = xerial.Encode(w.framed[:0], p)
	if w.out.Len() == 0 {
		w.out.Write(w.framed[:xerialHeaderSize])
	}
	w.out.Write(w.framed[xerialHeaderSize:])
	return len(p), nil
}

func (*xerialWriter) Close() error { return nil }
