package segment_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// mixed has every sort of batch, in offsets 0 to 40.
func mixed() []byte {
	return st.Join(
		st.Legacy{End: 2}, st.Legacy{First: 2, End: 5, Gzip: true},
		st.Legacy{Magic: 1, First: 5, End: 7}, st.Legacy{Magic: 1, First: 7, End: 10, Gzip: true},
		st.Batch{First: 10, End: 12, Epoch: segment.None},
		st.Batch{First: 12, End: 14, Epoch: 1, Producer: 7, ProducerEpoch: 3, Transactional: true},
		st.Marker(7, 14, st.Abort).InEpoch(1),
		st.Batch{First: 20, End: 30, Epoch: 1, Keep: []int64{20, 25}},
		st.Batch{First: 30, End: 38, Epoch: 4, Keep: []int64{}},
		st.Batch{First: 38, Epoch: 4, Producer: 8, Marker: st.Commit, Keep: []int64{}},
		st.Marker(9, 39, st.Commit).InEpoch(4),
	)
}

func TestEverySortOfBatchWithEveryBufferSize(t *testing.T) {
	t.Parallel()
	data := mixed()
	f := fileOf(0, st.Raw(data), st.Raw(make([]byte, 50)))
	want := mustScan(t, f, 0, 40)
	require.Equal(t, data, want.Bytes)
	require.Equal(t, events{"7/3 data 12", "7 abort 14", "9 commit 39"}, want.Events)
	require.Equal(t, []segment.Epoch{{Epoch: 1, First: 12}, {Epoch: 4, First: 30}}, want.Epochs)
	require.Equal(t, []int64{40, 16, st.BaseTime + 5000, st.BaseTime + 39_000}, []int64{want.End, want.Records, want.FirstTime, want.MaxTime})
	for size := 1; size <= int(f.Size)+1; size++ {
		got, err := scanBy(f, 0, 40, size)
		require.NoError(t, err, size)
		require.Equal(t, want, got, size)
	}
}

func TestWhereAScanStartsAndStops(t *testing.T) {
	t.Parallel()
	a, b, c := st.Records(10, 20), st.Records(20, 30), st.Records(50, 60)
	for name, test := range map[string]struct {
		from, bound, first, end int64
		want                    st.Batches
		stop                    segment.Stop
	}{
		"from before the file":  {0, 20, 0, 20, st.Batches{a}, segment.AtBound},
		"from inside a batch":   {25, 60, 20, 60, st.Batches{b, c}, segment.AtBound},
		"from inside a hole":    {40, 99, 40, 60, st.Batches{c}, segment.AtEndOfFile},
		"from past the file":    {70, 99, 70, 70, nil, segment.AtEndOfFile},
		"bound inside a batch":  {10, 29, 10, 20, st.Batches{a}, segment.InBatch},
		"bound in first batch":  {10, 11, 10, 10, nil, segment.InBatch},
		"bound inside a hole":   {10, 40, 10, 30, st.Batches{a, b}, segment.AtBound},
		"bound at a hole's end": {10, 50, 10, 30, st.Batches{a, b}, segment.AtBound},
		"bound at from":         {20, 20, 20, 20, nil, segment.AtBound},
		"bound before from":     {30, 20, 30, 30, nil, segment.AtBound},
	} {
		y := mustScan(t, fileOf(10, a, b, c), test.from, test.bound)
		require.Equal(t, test.want.Bytes(), y.Bytes, name)
		require.Equal(t, []int64{test.first, test.end}, []int64{y.First, y.End}, name)
		require.Equal(t, test.stop, y.Stop, name)
	}
	require.Equal(t, segment.AtEndOfFile, mustScan(t, fileOf(5), 5, 6).Stop)
}

func TestOldFormats(t *testing.T) {
	t.Parallel()
	for _, magic := range []byte{0, 1} {
		second := st.Legacy{Magic: magic, First: 110, End: 120, Gzip: true}
		f := fileOf(100, st.Legacy{Magic: magic, First: 100, End: 110, Gzip: true}, second)
		y := mustScan(t, f, 110, unbounded)
		require.Equal(t, second.Bytes(), y.Bytes)
		require.Equal(t, []int64{110, 120, 10}, []int64{y.First, y.End, y.Records})
		require.Empty(t, y.Epochs)
		require.Equal(t, []int64{segment.None, st.BaseTime + 119_000}[magic], y.MaxTime)
		require.Len(t, y.TimeIndex, 12*int(magic))

		// A wrapper does not say where it starts, so it answers for what was asked.
		y = mustScan(t, f, 115, unbounded)
		require.Equal(t, []int64{115, 120, 5}, []int64{y.First, y.End, y.Records})
		require.Equal(t, segment.InBatch, mustScan(t, f, 100, 115).Stop)

		_, err := scan(fileOf(110, st.Flip(second)), 110, unbounded)
		requireDamage(t, err, 0, 110, "checksum")
	}
}

func TestTimestamps(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		batches    st.Batches
		first, max int64
	}{
		"none":            {st.Batches{{Time: -1}}, -1, -1},
		"none at first":   {st.Batches{{Time: -1}, {First: 1, End: 3, Time: 5000}}, 5000, 6000},
		"falling":         {st.Batches{{Time: 9000}, {First: 1, Time: 5000}}, 9000, 9000},
		"log append time": {st.Batches{{End: 3, Time: 5000, LogAppendTime: true}}, 7000, 7000},
	} {
		y := mustScan(t, fileOf(0, test.batches), 0, unbounded)
		require.Equal(t, []int64{test.first, test.max}, []int64{y.FirstTime, y.MaxTime}, name)
	}
}

func TestOffsetsBeyondAnIndexsReach(t *testing.T) {
	t.Parallel()
	const far = 1 << 33
	f := fileOf(0, st.Records(0, 1), st.Batch{First: math.MaxInt32 - 1}, st.Batch{First: math.MaxInt32}, st.Records(far, far+2))
	for _, want := range []struct {
		from, first, end int64
		stop             segment.Stop
	}{
		{0, 0, math.MaxInt32, segment.AtCapacity},
		{math.MaxInt32, math.MaxInt32, math.MaxInt32 + 1, segment.AtCapacity},
		{math.MaxInt32 + 1, far, far + 2, segment.AtEndOfFile},
	} {
		y := mustScan(t, f, want.from, unbounded)
		require.Equal(t, []int64{want.first, want.end}, []int64{y.First, y.End})
		require.Equal(t, want.stop, y.Stop)
		require.Equal(t, y.End-1, y.First+int64(int32(binary.BigEndian.Uint32(y.TimeIndex[8:]))))
	}
}

func TestAFileThatShrinksIsNotDamaged(t *testing.T) {
	t.Parallel()
	data := st.Run(0, 30, 10).Bytes()
	for size := range len(data) {
		for _, r := range [][2]int64{{0, 30}, {20, 30}, {20, 25}} {
			_, err := scan(segment.File{Data: bytes.NewReader(data[:size]), Size: int64(len(data))}, r[0], r[1])
			require.ErrorIs(t, err, io.ErrUnexpectedEOF, "%d bytes, offsets %d", size, r)
			require.False(t, errors.As(err, new(*segment.DamageError)))
		}
	}
}

func TestTransactionsNeedNoListener(t *testing.T) {
	t.Parallel()
	s, err := fileOf(0, st.Raw(mixed())).Scan(0, unbounded, nil)
	require.NoError(t, err)
	data, err := io.ReadAll(s)
	require.NoError(t, err)
	require.Equal(t, mixed(), data)
}

func BenchmarkScan(b *testing.B) {
	for name, shape := range map[string]struct{ records, valueBytes int64 }{
		"1 small record a batch": {1, 20}, "1 record a batch": {1, 1000}, "100 records a batch": {100, 1000},
	} {
		var batches st.Batches
		for _, batch := range st.Run(0, 30_000, shape.records) {
			batch.Value = make([]byte, shape.valueBytes)
			batches = append(batches, batch)
		}
		f, buffer := fileOf(0, batches), make([]byte, 1<<20)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(f.Size)
			b.ReportAllocs()
			for b.Loop() {
				s, err := f.Scan(0, unbounded, nil)
				for err == nil {
					_, err = s.Read(buffer)
				}
				require.ErrorIs(b, err, io.EOF)
			}
		})
	}
}

func TestADeleteHorizonIsNoRecordsTime(t *testing.T) {
	t.Parallel()
	// The cleaner sets an attribute, and puts the horizon in place of the first timestamp.
	y := mustScan(t, fileOf(0, patched(st.Batch{End: 3, Time: 5000}, 19, 1<<6)), 0, unbounded)
	require.EqualValues(t, 7000, y.FirstTime)
}
