package segment_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// patched returns a batch with another number at one place, and a checksum to match.
func patched(b st.Batch, at int, value uint32) st.Raw {
	data := b.Bytes()
	binary.BigEndian.PutUint32(data[at:], value)
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

func TestABadTailIsDamageOnlyBelowTheBound(t *testing.T) {
	t.Parallel()
	sound, last := st.Run(0, 20, 10).Bytes(), st.Records(20, 30)
	type tail struct {
		st.Raw
		reason string
	}
	tails := []tail{
		{make([]byte, 4096), "zeros"},
		{patched(last, 8, 1<<31-1), "claims 2147483659 bytes"},
		{patched(last, 8, 1<<32-1), "claims 4294967307 bytes"},
		{patched(last, 8, 48), "too short"},
		{patched(last, 0, 1<<31), "impossible offset"},
		{patched(last, 12, 1<<31), "impossible leader epoch"},
		{patched(last, 13, 3), "format 3"},
		{patched(last, 23, 1<<32-1), "10 records in 0 offsets"},
		{patched(last, 57, 1<<32-1), "-1 records"},
		{st.Records(19, 30).Bytes(), "step back"},
		{st.Flip(last), "checksum"},
		{append(last.Bytes()[:70], make([]byte, 4096)...), "checksum"}, // torn in a preallocated file
	}
	for size := 1; size < len(last.Bytes()); size++ {
		tails = append(tails, tail{last.Bytes()[:size], "the file"})
	}
	for _, tail := range tails {
		f := fileOf(0, st.Raw(sound), tail)
		for _, from := range []int64{0, 20} {
			for _, bound := range []int64{21, 30} {
				_, err := scan(f, from, bound)
				requireDamage(t, err, len(sound), 20, tail.reason)
			}
		}
		require.Equal(t, sound, mustScan(t, f, 0, 20).Bytes)
		require.Empty(t, mustScan(t, f, 25, 20).Bytes, "an archive can be ahead of a new leader's high watermark")
	}
}

// zeroPadded is a file of any size that takes no memory.
type zeroPadded []byte

func (z zeroPadded) ReadAt(p []byte, at int64) (int, error) {
	clear(p)
	copy(p, z[min(at, int64(len(z))):])
	return len(p), nil
}

func TestALengthIsNeverAllocated(t *testing.T) { // not parallel: it measures the process
	for _, length := range []uint32{64 << 20, 1<<31 - 1} {
		f := segment.File{Data: zeroPadded(patched(st.Records(0, 10), 8, length)), Size: 1 << 30}
		for _, bound := range []int64{5, 10} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			s, err := f.Scan(0, bound, nil)
			if err == nil {
				_, err = io.Copy(io.Discard, s)
			}
			runtime.ReadMemStats(&after)
			requireDamage(t, err, 0, 0, "")
			require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2<<20))
		}
	}
}

func TestReadFullDoesNotHideDamage(t *testing.T) {
	t.Parallel()
	f := fileOf(0, st.Flip(st.Records(0, 10)))
	s, err := f.Scan(0, 10, nil)
	require.NoError(t, err)
	for range 2 { // the error stays
		_, err = io.ReadFull(s, make([]byte, f.Size))
		requireDamage(t, err, 0, 0, "checksum")
	}
}

func TestTheBatchThatLeaptIsBlamed(t *testing.T) {
	t.Parallel()
	first := st.Records(0, 10)
	for reason, leapt := range map[string]st.Piece{
		"offsets step back from 28 to 20": st.Records(18, 28),
		"offsets step back from 90 to 20": st.Legacy{First: 80, End: 90, Gzip: true},
		"epochs step back from 4 to 0":    st.Records(10, 20).InEpoch(4),
		"back from 4294967316 to 20":      st.Records(1<<32+10, 1<<32+20),
	} {
		for _, bound := range []int64{20, 28, unbounded} {
			_, err := scan(fileOf(0, first, leapt, st.Records(20, 30)), 0, bound)
			requireDamage(t, err, len(first.Bytes()), 10, reason)
		}
	}
}

func TestOnlyASoundBatchPastTheBoundCastsDoubt(t *testing.T) {
	t.Parallel()
	leapt := st.Records(18, 28)
	for _, after := range []st.Piece{st.Flip(st.Records(20, 30)), st.Raw(make([]byte, 100)), st.Records(28, 30).InEpoch(9)} {
		f := fileOf(0, leapt, after)
		f.EpochLimit = 1
		require.Equal(t, leapt.Bytes(), mustScan(t, f, 0, 28).Bytes)
	}
}

// The checksum leaves out a batch's offset and epoch. A flip in one of them
// goes unnoticed exactly when the log is still in order and within its limits.
func TestEveryFlippedBit(t *testing.T) {
	t.Parallel()
	// Batches of 128 bytes let a flipped length land on a later batch.
	even := func(first int64) st.Batch { return st.Batch{First: first, Epoch: 2, Value: make([]byte, 56)} }
	require.Len(t, even(16).Bytes(), 128)
	for name, batches := range map[string]st.Batches{
		"dense":     {even(16), even(17), even(18), st.Records(19, 23).InEpoch(2), st.Marker(7, 23, st.Commit).InEpoch(5)},
		"compacted": {st.Records(18, 20).InEpoch(2), even(24), {First: 28, End: 30, Epoch: 2, Keep: []int64{}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			data := batches.Bytes()
			frames, unnoticed := framesOf(data), 0
			for bit := range 8 * len(data) {
				flipped := bytes.Clone(data)
				flipped[bit/8] ^= 1 << (bit % 8)
				f := fileOf(16, st.Raw(flipped))
				f.Limit, f.EpochLimit = map[string]int64{"dense": 24, "compacted": 32}[name], 6
				_, err := scan(f, 16, f.Limit)
				if inOrder(f, flipped, frames, bit/8) {
					require.NoError(t, err, "bit %d", bit)
					require.True(t, name != "dense" || bit/8%128 >= 8, "an offset changed in a log without holes")
					unnoticed++
					continue
				}
				require.ErrorAs(t, err, new(*segment.DamageError), "bit %d", bit)
				requireNoSliceIsWrong(t, f, data, frames, bit)
			}
			require.NotZero(t, unnoticed)
		})
	}
}

// inOrder reports whether the byte at is in an offset or an epoch, and all of those still make sense.
func inOrder(f segment.File, flipped []byte, frames []frame, at int) bool {
	offset, epoch, uncovered := f.Base, int32(0), false
	for _, original := range frames {
		in := at - original.from
		uncovered = uncovered || in >= 0 && in < 8 || in >= 12 && in < 16
		b := frameAt(flipped, original.from)
		if b.first < offset || b.end > f.Limit || b.epoch < epoch || b.epoch >= f.EpochLimit {
			return false
		}
		offset, epoch = b.end, b.epoch
	}
	return uncovered
}

// requireNoSliceIsWrong checks that each slice of a damaged file fails, or is what it would have been.
func requireNoSliceIsWrong(t *testing.T, f segment.File, data []byte, frames []frame, bit int) {
	t.Helper()
	for i, first := range frames {
		for _, last := range frames[i:] {
			y, err := scan(f, first.end-1, last.end)
			if err == nil && !bytes.Equal(data[first.from:last.to], y.Bytes) {
				t.Fatalf("with bit %d of byte %d flipped, offsets %d to %d gave %+v", bit%8, bit/8, first.end-1, last.end, y.Summary)
			}
		}
	}
}

func TestAScanStopsBeforeAnIndexRunsOutOfPositions(t *testing.T) {
	t.Parallel()
	first := st.Records(0, 10).Bytes()
	f := segment.File{Data: zeroPadded(st.Join(st.Raw(first), patched(st.Records(10, 20), 8, 1<<31-100))), Size: 1 << 32}
	s, err := f.Scan(0, 20, nil)
	require.NoError(t, err)
	data, err := io.ReadAll(io.LimitReader(s, 1000))
	require.NoError(t, err)
	require.Equal(t, first, data)
	_, stop := s.Result()
	require.Equal(t, segment.AtCapacity, stop)
}
