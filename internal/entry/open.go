package entry

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// Open returns an entry as a segment, for looking up a few batches. Each read is a request.
func Open(ctx context.Context, partition *manifest.Partition, e manifest.Entry) segment.File {
	return segment.File{
		Data: Log(partition, e).open(ctx), Size: e.Log.Size, Base: e.First, Index: Index(partition, e).open(ctx),
	}
}

// OpenStream is [Open] for reading forward, which takes one request, and one
// for the index if it does not begin at the start. Call done after use.
func OpenStream(ctx context.Context, partition *manifest.Partition, e manifest.Entry) (file segment.File, done func()) {
	log := &stream{ctx: ctx, object: Log(partition, e)}
	return segment.File{Data: log, Size: e.Log.Size, Base: e.First, Index: Index(partition, e).openWhole(ctx)}, log.close
}

// Unnamed is what a listing shows of an entry that no manifest names.
type Unnamed struct {
	Stem string
	// First is the offset in the stem.
	First int64
	// IndexSize is 0 if there is no index.
	LogSize, IndexSize int64
}

// OpenUnnamed is [OpenStream] for an entry that no manifest names.
func OpenUnnamed(ctx context.Context, partition *manifest.Partition, u Unnamed) (file segment.File, done func()) {
	return OpenStream(ctx, partition, manifest.Entry{
		Range: manifest.Range{First: u.First}, Stem: u.Stem,
		Log: manifest.Object{Size: u.LogSize}, Index: manifest.Object{Size: u.IndexSize},
	})
}

type readerAtFunc func(p []byte, position int64) (int, error)

func (f readerAtFunc) ReadAt(p []byte, position int64) (int, error) { return f(p, position) }

// open returns the object as a file of which each read is a request.
func (o Object) open(ctx context.Context) *io.SectionReader {
	return io.NewSectionReader(readerAtFunc(func(p []byte, position int64) (int, error) {
		if err := o.ReadRange(ctx, position, p); err != nil {
			return 0, err
		}
		return len(p), nil
	}), 0, o.Size)
}

// openWhole returns the object as a file of which the first read fetches all.
func (o Object) openWhole(ctx context.Context) *io.SectionReader {
	load := sync.OnceValues(func() ([]byte, error) { return o.ReadAll(ctx) })
	return io.NewSectionReader(readerAtFunc(func(p []byte, position int64) (int, error) {
		data, err := load()
		if err != nil {
			return 0, err
		}
		return bytes.NewReader(data).ReadAt(p, position)
	}), 0, o.Size)
}
