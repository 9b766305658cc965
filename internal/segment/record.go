package segment

import (
	"bytes"
	"encoding/binary"
	"iter"
)

// Stamp is a record's offset and timestamp. A message of format 0 has the timestamp [None].
type Stamp struct{ Offset, Time int64 }

// Record is a record of any format. A key or value that is null is nil.
type Record struct {
	Stamp
	Key, Value []byte

	// The headers stay encoded, since decoded ones take up to twenty times the space.
	headers     []byte
	headerCount int64
}

// Headers yields the name and value of each header.
func (r *Record) Headers() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		f := fields{data: r.headers}
		for range r.headerCount {
			if name := f.varintBytes(); !yield(name, f.varintBytes()) {
				return
			}
		}
	}
}

// Clone returns a record that shares no bytes with r.
func (r *Record) Clone() Record {
	return Record{r.Stamp, bytes.Clone(r.Key), bytes.Clone(r.Value), bytes.Clone(r.headers), r.headerCount}
}

// MaxEncodedSize returns the most bytes that the record takes in a batch.
func (r *Record) MaxEncodedSize() int {
	return 1 + binary.MaxVarintLen64 + 5*binary.MaxVarintLen32 + len(r.Key) + len(r.Value) + len(r.headers)
}

// parseBody reads what follows the offset of a record of format 2, and reports whether it is all there.
func (r *Record) parseBody(body []byte) bool {
	f := fields{data: body}
	r.Key = f.varintBytes()
	r.Value = f.varintBytes()
	r.headerCount = max(f.varint(), 0)
	headers := f.data
	for i := int64(0); i < r.headerCount && !f.short; i++ {
		f.varintBytes()
		f.varintBytes()
	}
	r.headers = headers[:len(headers)-len(f.data)]
	return !f.short
}

// parseLegacyBody does the same for the key and value of a message of format 0 or 1.
func (r *Record) parseLegacyBody(body []byte) bool {
	f := fields{data: body}
	r.Key = f.int32Bytes()
	r.Value = f.int32Bytes()
	r.headers, r.headerCount = nil, 0
	return !f.short
}

// fields reads one field after another from bytes in memory.
type fields struct {
	data []byte
	// short means that a field did not fit.
	short bool
}

func (f *fields) varint() int64 {
	v, n := binary.Varint(f.data)
	if n <= 0 {
		f.short = true
		return 0
	}
	f.data = f.data[n:]
	return v
}

// bytes returns nil for a negative length, which stands for null.
func (f *fields) bytes(length int64) []byte {
	if length < 0 {
		return nil
	}
	if length > int64(len(f.data)) {
		f.short = true
		return nil
	}
	field := f.data[:length:length]
	f.data = f.data[length:]
	return field
}

func (f *fields) varintBytes() []byte { return f.bytes(f.varint()) }

func (f *fields) int32Bytes() []byte {
	length := f.bytes(4)
	if f.short {
		return nil
	}
	return f.bytes(int64(int32(binary.BigEndian.Uint32(length))))
}
