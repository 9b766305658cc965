package segment_test

import (
	"encoding/binary"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func TestFind(t *testing.T) {
	t.Parallel()
	first := st.Records(10, 20).InEpoch(1)
	f, second := fileOf(5, first, st.Records(30, 40).InEpoch(3)), int64(len(first.Bytes()))
	for offset, want := range map[int64]segment.BatchPosition{
		0:         {Position: 0, First: 10, End: 20, Epoch: 1},
		19:        {Position: 0, First: 10, End: 20, Epoch: 1},
		20:        {Position: second, First: 30, End: 40, Epoch: 3},
		unbounded: {Position: f.Size, First: 40, End: 40, Epoch: 3},
	} {
		got, err := f.Find(offset)
		require.NoError(t, err)
		require.Equal(t, want, got, offset)
	}
	got, err := fileOf(5, first, st.Raw(make([]byte, 99))).Find(unbounded)
	requireDamage(t, err, int(second), 20, "zeros")
	require.Equal(t, segment.BatchPosition{Position: second, First: 20, End: 20, Epoch: 1}, got)
}

func indexEntry(relative, position int) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(relative)), uint32(position))
}

func TestABadIndexChangesNothing(t *testing.T) {
	t.Parallel()
	data := st.Run(1000, 3000, 20).Bytes()
	f := fileOf(1000, st.Raw(data))
	index, frames := mustScan(t, f, 1000, unbounded).Index, framesOf(data)
	random := rand.New(rand.NewPCG(1, 2))
	var garbage, shuffled []byte
	for i := range 100 {
		garbage = append(garbage, indexEntry(i*20, random.IntN(2*len(data)))...)
		shuffled = append(shuffled, indexEntry(i*20, frames[random.IntN(len(frames))].from)...)
	}
	for name, index := range map[string][]byte{
		"empty":           {},
		"zeros":           make([]byte, 1<<16),
		"padded":          slices.Concat(index, make([]byte, 1<<16)),
		"torn":            index[:len(index)-3],
		"another file's":  mustScan(t, fileOf(1000, st.Run(1000, 9000, 7)), 1000, unbounded).Index,
		"garbage":         garbage,
		"the wrong batch": shuffled,
	} {
		for from := int64(990); from < 3020; from += 37 {
			require.Equal(t, mustScan(t, f, from, from+50), mustScan(t, withIndex(f, index), from, from+50), "%s, from %d", name, from)
		}
	}
}

func TestAnIndexThatPointsIntoARecordIsIgnored(t *testing.T) {
	t.Parallel()
	lookalike := st.Flip(st.Records(1, 2))
	outer := st.Batch{Value: lookalike}.Bytes()
	f := fileOf(0, st.Raw(outer), st.Run(1, 5, 1))
	hinted := withIndex(f, indexEntry(1, len(outer)-1-len(lookalike)))
	require.Equal(t, st.Run(2, 5, 1).Bytes(), mustScan(t, hinted, 2, 5).Bytes)
}

// meter counts the reads of a file, and their bytes.
type meter struct {
	io.ReaderAt
	reads, bytes int64
}

func (m *meter) ReadAt(p []byte, at int64) (int, error) {
	m.reads, m.bytes = m.reads+1, m.bytes+int64(len(p))
	return m.ReaderAt.ReadAt(p, at)
}

func metered(f segment.File) (segment.File, *meter) {
	m := &meter{ReaderAt: f.Data}
	f.Data = m
	return f, m
}

func TestAPaddedIndexSparesReadingUpToTheTail(t *testing.T) {
	t.Parallel()
	f := fileOf(0, st.Run(0, 50_000, 10))
	f = withIndex(f, append(mustScan(t, f, 0, unbounded).Index, make([]byte, 1<<20)...))
	f, read := metered(f)
	require.Equal(t, st.Records(49_990, 50_000).Bytes(), mustScan(t, f, 49_990, unbounded).Bytes)
	require.Less(t, read.bytes, f.Size/50)
}
