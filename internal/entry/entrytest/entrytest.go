// Package entrytest writes entries in each encoding, for tests.
package entrytest

import (
	"bytes"
	"context"
	"math"
	"math/rand/v2"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// The shared zstd encoder and decoder make their channels on first use, which must not be in a synctest bubble.
func init() {
	ctx := context.Background()
	archive, err := manifest.Claim{Cluster: "c"}.Open(ctx, memstoretest.New())
	if err != nil {
		panic(err)
	}
	partition := archive.Partition(layout.Partition{Topic: "t", TopicID: layout.ZeroTopicID})
	w := entry.Writer{Partition: partition, Encoding: entry.Encoding{Compress: true}}
	written, err := Write(ctx, w, 0, Noisy(0, 1, 0, 1000))
	if err == nil {
		_, err = entry.NewLog(w.Partition, written.Entry, nil).ReadAll(ctx)
	}
	if err != nil {
		panic(err)
	}
}

// Encodings has the names of all but the plain one.
var Encodings = []string{manifest.Zstd, manifest.Age, manifest.ZstdAge}

// Encoding returns the settings that give an encoding, for batches that shrink.
func Encoding(name string, to keys.Recipients) entry.Encoding {
	like := manifest.Entry{Encoding: name}
	if !like.Encrypted() {
		to = keys.Recipients{}
	}
	return entry.Encoding{Compress: like.Compressed(), EncryptTo: to}
}

// Write stores pieces as an entry that starts at first, and commits nothing.
func Write(ctx context.Context, w entry.Writer, first int64, pieces ...segmenttest.Piece) (entry.Written, error) {
	data := segmenttest.Join(pieces...)
	file := segment.File{Data: bytes.NewReader(data), Size: int64(len(data)), Base: first}
	batches, err := entry.Scan(file, manifest.Range{First: first, End: math.MaxInt64})
	if err != nil {
		return entry.Written{}, err
	}
	w.Encrypter = &keys.Encrypter{}
	return w.Write(ctx, batches)
}

// Noisy returns a batch for each offset. Its value has so many random bytes, and then so many zeros.
func Noisy(first, end int64, random, zeros int) segmenttest.Batches {
	run, source := segmenttest.Run(first, end, 1), rand.NewChaCha8([32]byte{byte(first)})
	for i := range run {
		run[i].Value = make([]byte, random+zeros)
		_, _ = source.Read(run[i].Value[:random]) // it never fails
	}
	return run
}
