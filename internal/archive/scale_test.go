package archive

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// generatedLog repeats a batch of one record, at rising offsets, without end.
type generatedLog struct {
	batch []byte
	first int64
}

func (g generatedLog) ReadAt(p []byte, position int64) (n int, _ error) {
	for size := int64(len(g.batch)); n < len(p); {
		at := position + int64(n)
		copied := copy(p[n:], g.batch[at%size:])
		if at%size < 8 {
			copy(p[n:], binary.BigEndian.AppendUint64(nil, uint64(g.first+at/size))[at%size:])
		}
		n += copied
	}
	return n, nil
}

// meteredStore serves every .log from a generated one, and counts what is read.
type meteredStore struct {
	store.Store
	log             generatedLog
	requests, bytes atomic.Int64
}

func (s *meteredStore) Get(ctx context.Context, key string) ([]byte, store.Version, error) {
	data, version, err := s.Store.Get(ctx, key)
	s.requests.Add(1)
	s.bytes.Add(int64(len(data)))
	return data, version, err
}

func (s *meteredStore) GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	s.requests.Add(1)
	s.bytes.Add(length)
	if strings.HasSuffix(key, layout.LogSuffix) {
		return io.NopCloser(io.NewSectionReader(s.log, offset, length)), nil
	}
	return s.Store.GetRange(ctx, key, offset, length)
}

// surround gives the large entry n neighbours of one offset on each side, with
// no objects. It writes the pages itself, which is many times quicker than commits.
func (f *fixture) surround(large manifest.Entry, n int64) {
	var entries []manifest.Entry
	for _, offset := range slices.Concat(between(0, n+1), between(large.End, large.End+n)) {
		e := large
		if offset != large.First {
			e.Range, e.Stem = manifest.Range{First: offset, End: offset + 1}, layout.Stem(offset, 1, 1)
		}
		entries = append(entries, e)
	}
	m, err := f.partition.Load(f.t.Context())
	require.NoError(f.t, err)
	for part := range slices.Chunk(entries, 1024) {
		list, err := json.Marshal(part)
		require.NoError(f.t, err)
		data, name := fmt.Appendf(nil, `{"format":1,"entries":%s}`, list), layout.PageName(1, uint64(len(m.Pages)))
		f.store.Write(f.partition.Key(name), data)
		m.End = part[len(part)-1].End
		m.Pages = append(m.Pages, manifest.Page{Name: name, Object: manifest.Describe(data), Range: manifest.Range{First: part[0].First, End: m.End}})
	}
	data, err := json.Marshal(m)
	require.NoError(f.t, err)
	f.store.Write(f.partition.Key(layout.ManifestName), data)
}

func TestFirstRecordFromTheMiddleOfALargeArchiveIsCheap(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		const half = 50_000
		// Batches just over the index's spacing give the largest index.
		log := generatedLog{st.Batch{Value: make([]byte, 4096)}.Bytes(), half}
		size := int64(len(log.batch))
		large, _ := f.describe(half, log, (1<<30/size+1)*size)
		f.surround(large, half)
		metered := &meteredStore{Store: f.store, log: log}
		var err error
		f.archive, err = manifest.Open(t.Context(), metered, "prod")
		require.NoError(t, err)
		r := f.reader(ReaderOptions{})
		metered.requests.Store(0)

		// A client asks for more before it has delivered the first record.
		middle := (large.First + large.End) / 2
		s := r.NewSession()
		defer s.Close()
		got, err := s.Fetch(t.Context(), f.id, middle, 1<<20, true)
		require.NoError(t, err)
		_, err = s.Fetch(t.Context(), f.id, got.Next, 1<<20, true)
		require.NoError(t, err)
		synctest.Wait()

		offsets, _ := deliver(t, got, middle, true)
		require.Equal(t, middle, offsets[0])
		t.Logf("%d requests, %d bytes", metered.requests.Load(), metered.bytes.Load())
		require.LessOrEqual(t, metered.requests.Load(), int64(8), "the manifest, a page, the index and a few small blocks")
		require.Less(t, metered.bytes.Load(), int64(4<<20))
	})
}
