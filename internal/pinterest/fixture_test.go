package pinterest_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/pinterest"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

const hour = 3600_000

// bucket counts what is asked of it.
type bucket struct {
	*memstoretest.Store
	t     *testing.T
	asked atomic.Int64
}

func newBucket(t *testing.T) *bucket { return &bucket{Store: memstoretest.New(), t: t} }

func (b *bucket) GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	b.asked.Add(length)
	return b.Store.GetRange(ctx, key, offset, length)
}

func (b *bucket) put(key string, data []byte) {
	require.NoError(b.t, b.Put(b.t.Context(), key, bytes.NewReader(data), int64(len(data))))
}

func key(base int64) string { return fmt.Sprintf("prod/t-0/%020d.log", base) }

// upload puts a segment of t-0, with an index of its sound batches.
func (b *bucket) upload(base int64, pieces ...st.Piece) {
	data := st.Join(pieces...)
	b.put(key(base), data)
	if scanner, err := (memoryFile(data)).file().Scan(base, math.MaxInt64, nil); err == nil {
		_, _ = io.Copy(io.Discard, scanner) // a test may have damaged it
		summary, _ := scanner.Result()
		b.put(strings.TrimSuffix(key(base), "log")+"index", summary.Index)
	}
}

func (b *bucket) begin(choice pinterest.Choice) *pinterest.Import {
	opened, err := pinterest.Open(b.t.Context(), b, "")
	require.NoError(b.t, err)
	return opened.Import(opened.Partitions[0], choice)
}

func (b *bucket) examine(choice pinterest.Choice, live *pinterest.Live) *pinterest.Log {
	log, err := b.begin(choice).Examine(b.t.Context(), nil, func() (*pinterest.Live, error) { return live, nil })
	require.NoError(b.t, err)
	return log
}

// read returns the batches that an import would store.
func read(log *pinterest.Log) ([]byte, error) {
	var all bytes.Buffer
	for _, r := range log.Segments().Cover(0, manifest.Range{End: log.Bound}) {
		file, _ := r.Segment.File.Open()
		scanner, err := file.Scan(r.First, r.End, nil)
		if err == nil {
			_, err = all.ReadFrom(scanner)
		}
		if file.Close(); err != nil {
			return nil, err
		}
	}
	return all.Bytes(), nil
}

func requireLog(t *testing.T, log *pinterest.Log, want ...st.Piece) {
	t.Helper()
	got, err := read(log)
	require.NoError(t, err)
	require.True(t, bytes.Equal(st.Join(want...), got), "it has %v; %v %v", extents(log), log.Notes, log.Err)
}

func extents(log *pinterest.Log) (all [][2]int64) {
	for _, s := range log.Segments() {
		all = append(all, [2]int64{s.First, s.End})
	}
	return all
}

// run is offsets in batches of 5, of a leader epoch.
func run(first, end int64, epoch int32) st.Batches { return st.Run(first, end, 5).InEpoch(epoch) }

// later is batches that were written so many milliseconds after the usual time.
func later(batches st.Batches, by int64) (moved st.Batches) {
	for _, b := range batches {
		b.Time = st.BaseTime + b.First*1000 + by
		moved = append(moved, b)
	}
	return moved
}

type memoryFile []byte

func (f memoryFile) file() segment.File {
	return segment.File{Data: bytes.NewReader(f), Size: int64(len(f))}
}

func (f memoryFile) Open() (ingest.OpenFile, error) {
	return ingest.OpenFile{File: f.file(), Close: func() {}}, nil
}

func (memoryFile) Path() string { return "the leader's log" }

func liveLog(first, end int64, epoch int32, pieces ...st.Piece) *pinterest.Live {
	offsets := manifest.Range{First: first, End: end}
	return &pinterest.Live{
		Range: offsets, Epoch: epoch, Segments: ingest.Segments{{Range: offsets, File: memoryFile(st.Join(pieces...))}},
	}
}
