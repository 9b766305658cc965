package segment

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kgo"
)

var errRecordLength = errors.New("a record's fields do not fit its length")

// recordReader steps through the records of one batch. A failure is in.err.
type recordReader struct {
	decoder    *Decoder
	first, end int64
	record     *Record
	withBody   bool

	in         input
	legacy     bool
	baseOffset int64
	// baseTime is what records of format 2 count from, or with logAppendTime the time of every record.
	baseTime      int64
	logAppendTime bool
	// left counts the records of format 2 that are still to come.
	left int64
	// unread is the part of the last record that has not been passed.
	unread int64
	// large is the decoder's largeRecord, while hasLarge.
	large    []byte
	hasLarge bool
}

func (r *recordReader) open(ctx context.Context, b Batch) error {
	be := binary.BigEndian
	if r.legacy = b.IsLegacy(); r.legacy {
		return r.openLegacy(ctx, b)
	}
	r.baseOffset, r.baseTime = int64(be.Uint64(b.Bytes)), int64(be.Uint64(b.Bytes[firstTimeAt:]))
	if r.logAppendTime = be.Uint16(b.Bytes[attributesAt:])&logAppendTimeBit != 0; r.logAppendTime {
		r.baseTime = b.MaxTime
	}
	r.left = int64(be.Uint32(b.Bytes[recordsAt:]))
	if r.left == 0 || b.Codec() == kgo.CodecNone {
		r.in.data = b.Bytes[HeaderSize:]
		return nil
	}
	return r.decompress(ctx, b, b.Bytes[HeaderSize:])
}

func (r *recordReader) openLegacy(ctx context.Context, b Batch) error {
	if b.Codec() == kgo.CodecNone {
		r.in.data = b.Bytes
		return nil
	}
	magic, keyAt := b.Bytes[magicAt], legacyTimeAt
	if magic == 1 {
		keyAt += 8
		r.baseTime, r.logAppendTime = b.MaxTime, b.Bytes[legacyAttributesAt]&logAppendTimeBit != 0
	}
	var wrapper Record
	if !wrapper.parseLegacyBody(b.Bytes[keyAt:]) {
		return malformed(errRecordLength)
	}
	// In format 0 the inner offsets are absolute. Old librdkafka left them so in format 1, under the offset 0.
	last := b.End - 1
	if err := r.decompress(ctx, b, wrapper.Value); err != nil || magic == 0 || last == 0 {
		return err
	}
	// The others count back from the last one, which takes a pass of its own to find.
	var lastInner int64
	for r.nextStamp(ctx) {
		lastInner = r.record.Offset
	}
	if r.in.err != nil {
		return r.in.err
	}
	if lastInner > last {
		return malformed(fmt.Errorf("the message at offset %d wraps one at offset %d", last, lastInner))
	}
	r.baseOffset = last - lastInner
	return r.in.rewind()
}

func (r *recordReader) decompress(ctx context.Context, b Batch, compressed []byte) error {
	stream, err := inspect(b.Codec(), compressed)
	if err != nil {
		return malformed(err)
	}
	w, err := r.decoder.takeWorkspace(ctx, b, stream.need)
	if err != nil {
		return err
	}
	w.stream, r.in.workspace = stream, w
	return r.in.rewind()
}

func (r *recordReader) close() {
	r.releaseLarge()
	if r.in.workspace != nil {
		r.decoder.putWorkspace(r.in.workspace)
	}
}

func (r *recordReader) releaseLarge() {
	if r.hasLarge {
		r.decoder.largeRecord <- r.large
		r.large, r.hasLarge = nil, false
	}
}

// next moves to the next record that is wanted, and reports whether there is one.
func (r *recordReader) next(ctx context.Context) bool {
	r.releaseLarge()
	for r.nextStamp(ctx) && r.record.Offset < r.end {
		if r.record.Offset >= r.first {
			r.first = r.record.Offset + 1
			return !r.withBody || r.readBody(ctx)
		}
	}
	return false
}

// nextStamp reads a record as far as its offset and timestamp.
func (r *recordReader) nextStamp(ctx context.Context) bool {
	if !r.legacy && r.left == 0 {
		return false
	}
	r.in.skip(ctx, r.unread)
	r.unread = 0
	switch {
	case !r.legacy:
		r.readStamp(ctx)
	case r.in.atEnd(ctx):
		return false
	default:
		r.readLegacyStamp(ctx)
	}
	if r.logAppendTime {
		r.record.Time = r.baseTime
	}
	if r.unread < 0 {
		r.in.fail(malformed(errRecordLength))
	}
	return r.in.err == nil
}

func (r *recordReader) readStamp(ctx context.Context) {
	r.left--
	length := r.in.varint(ctx)
	start := r.in.position()
	r.in.skip(ctx, 1) // attributes, which no record uses
	r.record.Time = r.baseTime + r.in.varint(ctx)
	r.record.Offset = r.baseOffset + r.in.varint(ctx)
	r.unread = max(length, 0) - (r.in.position() - start)
}

func (r *recordReader) readLegacyStamp(ctx context.Context) {
	be := binary.BigEndian
	var head [legacyTimeAt + 8]byte
	r.in.read(ctx, head[:legacyTimeAt])
	r.record.Offset, r.record.Time = r.baseOffset+int64(be.Uint64(head[:])), None
	r.unread = prefixSize + int64(int32(be.Uint32(head[lengthAt:]))) - legacyTimeAt
	switch magic := head[magicAt]; {
	case magic > 1:
		r.in.fail(malformed(fmt.Errorf("an old message wraps one of format %d", magic)))
	case head[legacyAttributesAt]&codecBits != 0:
		r.in.fail(malformed(errors.New("a compressed message wraps another")))
	case magic == 1:
		r.in.read(ctx, head[legacyTimeAt:])
		r.record.Time, r.unread = int64(be.Uint64(head[legacyTimeAt:])), r.unread-8
	}
}

func (r *recordReader) readBody(ctx context.Context) bool {
	size := r.unread
	if size > r.decoder.maxRecordBytes {
		// A length that is false must not send anyone to raise the limit.
		r.in.skip(ctx, size)
		r.in.fail(tooLarge(fmt.Sprintf("the record at offset %d", r.record.Offset), size, r.decoder.maxRecordBytes))
		return false
	}
	var body []byte
	switch {
	case size <= int64(len(r.in.data)):
		body, r.in.data = r.in.data[:size], r.in.data[size:]
	case r.in.workspace == nil:
		r.in.fail(malformed(io.ErrUnexpectedEOF))
	default:
		body = r.buffer(ctx, size)
		r.in.read(ctx, body)
	}
	r.unread = 0
	if r.legacy && !r.record.parseLegacyBody(body) || !r.legacy && !r.record.parseBody(body) {
		r.in.fail(malformed(errRecordLength))
	}
	return r.in.err == nil
}

// buffer returns room for a record that lies in more than one chunk.
func (r *recordReader) buffer(ctx context.Context, size int64) []byte {
	if w := r.in.workspace; size <= smallRecordBytes {
		w.record = resize(w.record, size)
		return w.record
	}
	select {
	case r.large = <-r.decoder.largeRecord:
		r.large, r.hasLarge = resize(r.large, size), true
	case <-ctx.Done():
		r.in.fail(ctx.Err())
	}
	return r.large
}

// uninterruptedBytes is how far a batch expands before its context counts. An
// ordinary batch is thus decoded for a caller who only takes what needs no wait.
const uninterruptedBytes = 16 << 20

// input is a batch's records, uncompressed, a chunk at a time. After a failure it gives zeros.
type input struct {
	// data is the rest of the current chunk.
	data []byte
	// workspace gives the further chunks. It is nil if the batch is not compressed.
	workspace *workspace
	// decompressed counts the bytes of its chunks so far.
	decompressed int64
	err          error
}

func (in *input) fail(err error) {
	if in.err == nil {
		in.data, in.err = nil, err
	}
}

func (in *input) rewind() error {
	in.data, in.decompressed = nil, 0
	if err := in.workspace.start(); err != nil {
		return malformed(err)
	}
	return nil
}

// position grows by one with each byte that is passed.
func (in *input) position() int64 { return in.decompressed - int64(len(in.data)) }

// atEnd gets the next chunk if need be, and reports whether there is none.
func (in *input) atEnd(ctx context.Context) bool {
	for len(in.data) == 0 && in.err == nil && in.workspace != nil {
		chunk, err := in.workspace.next()
		switch {
		case errors.Is(err, io.EOF):
			return true
		case err != nil:
			in.fail(malformed(err))
		case in.decompressed > uninterruptedBytes && ctx.Err() != nil:
			in.fail(ctx.Err())
		default:
			in.data, in.decompressed = chunk, in.decompressed+int64(len(chunk))
		}
	}
	return len(in.data) == 0
}

// some passes and returns from 1 to n bytes, or fails.
func (in *input) some(ctx context.Context, n int64) []byte {
	if len(in.data) == 0 && in.atEnd(ctx) {
		in.fail(malformed(io.ErrUnexpectedEOF))
	}
	part := in.data[:min(n, int64(len(in.data)))]
	in.data = in.data[len(part):]
	return part
}

func (in *input) skip(ctx context.Context, n int64) {
	for n > 0 && in.err == nil {
		n -= int64(len(in.some(ctx, n)))
	}
}

func (in *input) read(ctx context.Context, p []byte) {
	for len(p) > 0 && in.err == nil {
		p = p[copy(p, in.some(ctx, int64(len(p)))):]
	}
}

func (in *input) varint(ctx context.Context) int64 {
	if v, n := binary.Varint(in.data); n > 0 {
		in.data = in.data[n:]
		return v
	}
	var encoded [binary.MaxVarintLen64]byte
	for i := range encoded {
		in.read(ctx, encoded[i:i+1])
		if v, n := binary.Varint(encoded[:i+1]); n > 0 {
			return v
		}
	}
	in.fail(malformed(errors.New("a varint is too long")))
	return 0
}
