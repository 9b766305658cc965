package segment_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// randomLog has old messages and then batches of every kind. Only the values depend on fill.
func randomLog(seed uint64, fill byte) (file segment.File, end int64) {
	random := rand.New(rand.NewPCG(seed, 0))
	base := random.Int64N(1 << 40)
	var pieces []st.Piece
	end = base
	next := func() (int64, int64) {
		first := end + []int64{0, 0, 0, 1, 70_000}[random.IntN(5)]
		end = first + 1 + random.Int64N(4)
		return first, end
	}
	for magic := range byte(2) {
		for range random.IntN(4) {
			first, end := next()
			pieces = append(pieces, st.Legacy{Magic: magic, First: first, End: end, Gzip: random.IntN(2) == 0})
		}
	}
	for epoch, i := int32(-1), random.IntN(40); i >= 0; i-- {
		epoch += int32(random.IntN(5) / 4)
		b := st.Batch{
			Epoch: epoch, Time: []int64{-1, 0, 1 + random.Int64N(1<<42)}[random.IntN(3)], LogAppendTime: random.IntN(5) == 0,
			Value: bytes.Repeat([]byte{fill}, 1+random.IntN(1500)), Producer: random.Int64N(3), ProducerEpoch: int16(random.IntN(3)),
		}
		b.First, b.End = next()
		switch kind := random.IntN(6); {
		case kind == 0:
			b.Keep = []int64{}
		case kind == 1:
			b.Keep = []int64{b.End - 1}
		case kind == 2 && b.Producer > 0:
			b.Marker, b.End, end = st.Outcome(1+random.IntN(2)), b.First+1, b.First+1
		}
		b.Transactional = b.Producer > 0 && b.Marker == 0 && random.IntN(4) > 0
		piece := b.Bytes()
		if random.IntN(6) == 0 {
			piece[22] |= 1 << 6 // a delete horizon
		}
		pieces = append(pieces, st.Raw(resealed(piece)))
	}
	return fileOf(base, pieces...), end
}

func scanWithTable(t testing.TB, f segment.File, bound int64) (segment.Summary, events) {
	var told events
	s, err := f.Scan(f.Base, bound, &told)
	require.NoError(t, err)
	s.KeepTable()
	_, err = io.Copy(io.Discard, s)
	require.NoError(t, err)
	summary, _ := s.Result()
	return summary, told
}

func allOf(t *testing.T, headers segment.Headers) (all []segment.Header) {
	for {
		h, err := headers.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		all = append(all, h)
	}
}

func TestABatchTableAnswersAsAScanDoes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		file, end := randomLog(seed, 'a')
		whole, _ := scanWithTable(t, file, unbounded)
		table, err := segment.ParseBatchTable(whole.Table, whole.First)
		require.NoError(t, err, seed)
		offsets := []int64{file.Base, end}
		for _, h := range allOf(t, table.Walk(0)) {
			offsets = append(offsets, h.End-1, h.End)
		}
		for random, i := rand.New(rand.NewPCG(seed, 1)), 0; i < 8; i++ {
			offset := offsets[random.IntN(len(offsets))]
			want, wantTold := scanWithTable(t, file, offset)
			want.CRC32C = 0
			var told events
			require.Equal(t, want, table.Head(offset, &told), seed)
			require.Equal(t, wantTold, told, seed)

			walker, err := file.Walk(offset)
			require.NoError(t, err)
			scanned, listed := allOf(t, walker), allOf(t, table.Walk(offset))
			require.Len(t, listed, len(scanned), seed)
			for i, h := range scanned {
				recognizable := h.Epoch != segment.None || h.MaxTime != segment.None // a size alone proves nothing
				require.Equal(t, recognizable, h.SameBatch(listed[i]) && listed[i].SameBatch(h), seed)
				h.CRC = segment.None
				require.Equal(t, h, listed[i], seed)
			}
		}
	}
}

func TestABatchTableSaysNothingOfValues(t *testing.T) {
	t.Parallel()
	for seed := range uint64(10) {
		one, _ := randomLog(seed, 'a')
		other, _ := randomLog(seed, 'b')
		a, _ := scanWithTable(t, one, unbounded)
		b, _ := scanWithTable(t, other, unbounded)
		require.NotEqual(t, a.CRC32C, b.CRC32C)
		require.Equal(t, a.Table, b.Table)
	}
}

func TestWithoutAChecksumEveryOtherFieldTellsBatchesApart(t *testing.T) {
	t.Parallel()
	h := segment.Header{First: 1, End: 5, Epoch: 2, Size: 90, Records: 4, CRC: segment.None, FirstTime: 7, MaxTime: 8}
	for i, change := range []func(*segment.Header){
		func(h *segment.Header) { h.First++ }, func(h *segment.Header) { h.End++ }, func(h *segment.Header) { h.Epoch++ },
		func(h *segment.Header) { h.Size++ }, func(h *segment.Header) { h.Records-- }, func(h *segment.Header) { h.FirstTime++ },
		func(h *segment.Header) { h.MaxTime++ }, func(h *segment.Header) { h.Producer++ },
	} {
		other := h
		other.CRC = 9
		require.True(t, h.SameBatch(other))
		change(&other)
		require.False(t, h.SameBatch(other) || other.SameBatch(h), i)
	}
}

func TestAChangedOrCutBatchTableIsRefused(t *testing.T) {
	t.Parallel()
	whole, _ := scanWithTable(t, fileOf(0, st.Run(0, 30, 10)), unbounded)
	for i := range whole.Table {
		changed := bytes.Clone(whole.Table)
		changed[i] ^= 2
		for _, data := range [][]byte{changed, whole.Table[:i]} {
			_, err := segment.ParseBatchTable(data, 0)
			require.Error(t, err, i)
		}
	}
}

func FuzzBatchTable(f *testing.F) {
	for seed := range uint64(4) {
		file, end := randomLog(seed, 'a')
		whole, _ := scanWithTable(f, file, unbounded)
		f.Add(whole.Table[:len(whole.Table)-crc32.Size], file.Base, end-5)
	}
	f.Fuzz(func(t *testing.T, rows []byte, first, bound int64) {
		first = max(first, 0)
		sum := crc32.Checksum(rows, crc32.MakeTable(crc32.Castagnoli))
		table, err := segment.ParseBatchTable(binary.BigEndian.AppendUint32(bytes.Clone(rows), sum), first)
		if err != nil {
			return
		}
		var below []segment.Header
		end, size := first, int64(0)
		for _, h := range allOf(t, table.Walk(0)) {
			require.True(t, end <= h.First && h.First < h.End && h.Size >= segment.MinBatchSize, "%+v", h)
			end = h.End
			if h.End <= bound {
				below, size = append(below, h), size+h.Size
			}
		}
		head := table.Head(bound, new(events))
		require.Equal(t, size, head.Size)
		if size > 0 {
			again, err := segment.ParseBatchTable(head.Table, first)
			require.NoError(t, err)
			require.Equal(t, below, allOf(t, again.Walk(0)))
		}
	})
}
