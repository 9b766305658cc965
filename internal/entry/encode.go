package entry

import (
	"bytes"
	"context"
	"hash"
	"hash/crc32"
	"io"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/seekable"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// maxTableBatches bounds the table that an encrypted entry's writer builds in memory, to about half a MiB.
const maxTableBatches = 100_000

// Encoding says how new entries are stored. The zero value stores Kafka's own files.
type Encoding struct {
	// Compress has an entry compressed with zstd, unless a trial of its start shows that to be of no use.
	Compress bool
	// EncryptTo, unless it is empty, has each entry encrypted.
	EncryptTo keys.Recipients
}

// Format returns the oldest archive format that can have such entries.
func (e Encoding) Format() int {
	if e == (Encoding{}) {
		return manifest.Format1
	}
	return manifest.Format2
}

// MaxBatches returns the most batches that one entry should have, or 0 for any number.
func MaxBatches(e Encoding) int64 {
	if e.EncryptTo.IsZero() {
		return 0
	}
	return maxTableBatches
}

// UploadMemory returns about what an upload of so many bytes keeps between its parts: a frame, a chunk and its table.
func UploadMemory(e Encoding, size int64) int64 {
	if e == (Encoding{}) {
		return 0
	}
	return min(size/4, 5<<18)
}

// encodedLog is the bytes of a .log object, on their way to the store.
type encodedLog struct {
	io.Reader
	// limit is the most that it yields.
	limit    int64
	encoding string

	compressor *seekable.Compressor
	header     []byte
	sum        hash.Hash32
	size       int64
}

// compress reads the start of the batches, and compresses them all if that start shrinks.
func (l *encodedLog) compress(batches *Batches, onFrame func(saved int) error) error {
	c, err := seekable.Sample(batches.Scanner, l.limit)
	if err != nil {
		return err
	}
	if batches.MostlyCompressed() || !c.Shrinks() {
		l.Reader = io.MultiReader(bytes.NewReader(c.Unread()), batches)
		return nil
	}
	c.OnFrame = onFrame
	l.Reader, l.limit, l.encoding, l.compressor = c, c.Limit(batches.Limit()), manifest.Zstd, c
	return nil
}

func (l *encodedLog) encrypt(ctx context.Context, w Writer, stem string, batches *Batches) (err error) {
	l.encoding = manifest.Age
	if l.compressor != nil {
		l.encoding = manifest.ZstdAge
	}
	label := keys.Label{Entry: labelOf(w.Partition, layout.LogName(stem, l.encoding)), Copy: w.Copy}
	label.End, label.Epoch = batches.last()
	l.Reader, l.header, err = w.Encrypter.EncryptForCheck(ctx, l.Reader, w.Encoding.EncryptTo, label, w.Opener)
	l.limit = keys.EncryptedSize(int64(len(l.header)), l.limit)
	return err
}

func (w Writer) encode(ctx context.Context, stem string, batches *Batches, onFrame func(int) error) (*encodedLog, error) {
	l := &encodedLog{Reader: batches, limit: batches.Limit(), sum: crc32.New(castagnoli)}
	encrypts := !w.Encoding.EncryptTo.IsZero()
	if encrypts {
		batches.KeepTable()
	}
	if w.Encoding.Compress {
		if err := l.compress(batches, onFrame); err != nil {
			return nil, err
		}
	}
	if encrypts {
		return l, l.encrypt(ctx, w, stem, batches)
	}
	return l, nil
}

// Read implements [io.Reader].
func (l *encodedLog) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	if l.encoding != "" {
		l.sum.Write(p[:n])
		l.size += int64(n)
	}
	return n, err
}

// stored describes the object, once it has all been read.
func (l *encodedLog) stored() manifest.Stored {
	stored := manifest.Stored{Object: manifest.Object{Size: l.size, CRC32C: l.sum.Sum32()}, Header: manifest.Describe(l.header)}
	if l.encoding == manifest.Zstd {
		stored.SeekTableCRC32C = l.compressor.TableCRC32C()
	}
	return stored
}

// SetStored says how the entry's .log is stored.
func (w *Written) SetStored(encoding string, stored manifest.Stored) {
	w.Encoding, w.Stored = encoding, stored
	if w.Encrypted() {
		w.Log.CRC32C = 0 // it would let anyone test a guess at a small entry's records
	}
}
