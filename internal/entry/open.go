package entry

import (
	"context"
	"io"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Open returns an entry as a segment, for looking up a few batches. Each read is a request.
func Open(ctx context.Context, partition *manifest.Partition, e manifest.Entry) segment.File {
	return segment.File{
		Data: partition.OpenObject(ctx, e.Stem+layout.LogSuffix), Size: e.Log.Size, Base: e.First,
		Index: io.NewSectionReader(partition.OpenObject(ctx, e.Stem+layout.IndexSuffix), 0, e.Index.Size),
	}
}

// OpenStream is [Open] for reading from start to end, which takes one request. Call done after use.
func OpenStream(ctx context.Context, partition *manifest.Partition, e manifest.Entry) (file segment.File, done func()) {
	stream := NewStream(ctx, partition, e.Stem+layout.LogSuffix, e.Log.Size)
	return segment.File{Data: stream, Size: e.Log.Size, Base: e.First}, stream.Close
}
