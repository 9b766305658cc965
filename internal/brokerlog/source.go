package brokerlog

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// TopicConfig tells a topic's delete.retention.ms.
type TopicConfig interface {
	DeleteRetention(ctx context.Context) (retention time.Duration, known bool)
}

// Source returns the log as it is listed, to be read within ctx. A Fetch does not show the broker's
// segments. So the source has one up to the high watermark, or one between each two holes, and an empty active one.
func (l *Log) Source(ctx context.Context, topic TopicConfig) ingest.Source {
	l.mu.Lock()
	defer l.mu.Unlock()
	var segments ingest.Segments
	rest := manifest.Range{First: l.start, End: l.position.HighWatermark}
	add := func(end int64) {
		if r := rest.Intersect(manifest.Range{End: end}); r.Len() > 0 {
			segments = append(segments, ingest.Segment{Range: r, File: remoteFile{ctx, l, r.End}, Rolled: true})
		}
	}
	for _, hole := range l.holes {
		add(hole.First)
		rest.First = max(rest.First, hole.End)
	}
	add(rest.End)
	active := ingest.Segment{Range: manifest.Range{First: rest.End, End: math.MaxInt64}, File: emptyFile(rest.End)}
	return source{topic, l, append(segments, active)}
}

type source struct {
	TopicConfig
	log      *Log
	segments ingest.Segments
}

func (s source) Segments() ingest.Segments { return s.segments }

// Relist has nothing to do, since each read is of the log as it is now.
func (s source) Relist(int64) (ingest.Segments, func(), error) { return s.segments, func() {}, nil }

func (s source) Compacted(context.Context) (bool, error) { return s.log.mayBeCleaned(), nil }

// remoteFile is the log up to an offset.
type remoteFile struct {
	ctx context.Context //nolint:containedctx // a segment's file is opened without one
	log *Log
	end int64
}

func (f remoteFile) Path() string { return fmt.Sprintf("the log of broker %d", f.log.leader) }

// Open makes no request.
func (f remoteFile) Open() (ingest.OpenFile, error) {
	opened := &openFile{file: f}
	file := segment.File{Remote: opened, MaxBytes: maxEntryFactor * f.log.reader.entryBytes}
	// The time stands in for that of records that have none, so it must not be too early.
	return ingest.OpenFile{File: file, Modified: time.Now(), Close: opened.close}, nil
}

// openFile is a [segment.Remote].
type openFile struct {
	file    remoteFile
	reading *stream // nil before the first scan
}

func (f *openFile) Find(offset int64) (segment.BatchPosition, error) {
	return f.file.log.find(f.file.ctx, offset)
}

func (f *openFile) From(first, end int64) (io.ReaderAt, int64, error) {
	f.close()
	f.reading = f.file.log.stream(f.file.ctx, manifest.Range{First: first, End: min(end, f.file.end)})
	base, err := f.reading.begin(first)
	return f.reading, base, err
}

func (f *openFile) close() {
	if f.reading != nil {
		f.reading.close()
	}
}

// emptyFile is a segment without batches. Its value is its first offset.
type emptyFile int64

func (emptyFile) Path() string { return "the end of the log" }

func (f emptyFile) Open() (ingest.OpenFile, error) {
	return ingest.OpenFile{File: segment.File{Data: bytes.NewReader(nil), Base: int64(f)}, Close: func() {}}, nil
}
