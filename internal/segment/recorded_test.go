package segment_test

import (
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// recording is a segment that a real broker wrote.
type recording struct {
	segment.File
	name                  string
	log, index, timeIndex []byte
}

func recordings(t *testing.T, partitions string) (all []recording) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(testenv.RecordedLogDir(t), partitions, "*.log"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		stem := strings.TrimSuffix(path, ".log")
		read := func(suffix string) []byte {
			data, err := os.ReadFile(stem + suffix)
			require.NoError(t, err)
			return data
		}
		base, err := strconv.ParseInt(filepath.Base(stem), 10, 64)
		require.NoError(t, err)
		log := read(".log")
		all = append(all, recording{fileOf(base, st.Raw(log)), path, log, read(".index"), read(".timeindex")})
	}
	return all
}

func TestRecordedSegmentsComeBackWithTheBrokersIndexes(t *testing.T) {
	t.Parallel()
	for _, r := range recordings(t, "*") {
		y := mustScan(t, r.File, r.Base, unbounded)
		require.Equal(t, r.log, y.Bytes, r.name)
		require.Equal(t, r.index, append([]byte{}, y.Index...), r.name)
		require.Equal(t, r.timeIndex, y.TimeIndex, r.name)
		require.Equal(t, crc32.Checksum(r.log, crc32.MakeTable(crc32.Castagnoli)), y.CRC32C, r.name)
		require.Equal(t, segment.AtEndOfFile, y.Stop, r.name)
	}
}

func TestRecordedBatchesDecodeAsInFranzGo(t *testing.T) {
	t.Parallel()
	d := segment.NewDecoder(0)
	for _, r := range recordings(t, "*") {
		var got []decoded
		for b := range segment.Split(r.log, r.Base) {
			records, err := decodeAll(d, b, b.First, b.End)
			require.NoError(t, err, r.name)
			got = append(got, records...)
		}
		require.Equal(t, franzRecords(t, r.log), got, r.name)
	}
}

func TestRecordedSummaries(t *testing.T) {
	t.Parallel()
	for partition, want := range map[string][3]int64{ // end, records, bytes
		"orders-0": {600, 600, 62979}, "payments-0": {417, 410, 59001}, "profiles-0": {450, 219, 32122},
	} {
		var got [3]int64
		for _, r := range recordings(t, partition) {
			y := mustScan(t, r.File, r.Base, unbounded)
			got = [3]int64{y.End, got[1] + y.Records, got[2] + y.Size}
		}
		require.Equal(t, want, got, partition)
	}

	// Offsets 270 to 279, among others, are dated an hour early.
	orders := recordings(t, "orders-1")
	y := mustScan(t, fileOf(150, st.Raw(orders[1].log), st.Raw(orders[2].log)), 160, 360)
	require.Equal(t, []segment.Epoch{{Epoch: 0, First: 160}, {Epoch: 2, First: 250}}, y.Epochs)
	require.Equal(t, []int64{st.BaseTime + 160_000, st.BaseTime + 349_000}, []int64{y.FirstTime, y.MaxTime})
}

func TestRecordedTransactions(t *testing.T) {
	t.Parallel()
	var all events
	for _, r := range recordings(t, "payments-0") {
		all = append(all, mustScan(t, r.File, r.Base, unbounded).Events...)
	}
	require.Regexp(t, `^1007/\d+ data 0$`, all[0])
	require.Equal(t,
		events{"1007 commit 20", "1008 abort 41", "1008 commit 152", "1008 abort 253", "1007 abort 264", "1008 commit 375", "1008 commit 416"},
		slices.DeleteFunc(all, func(event string) bool { return strings.Contains(event, "data") }))
}

func TestSlicesAtEveryBatchBoundary(t *testing.T) {
	t.Parallel()
	for _, r := range recordings(t, "*") {
		frames, from := framesOf(r.log), r.Base
		for i, first := range frames {
			for _, last := range frames[i:] {
				// A slice must be what a segment of just those batches would be.
				want := mustScan(t, fileOf(from, st.Raw(r.log[first.from:last.to])), from, last.end)
				require.Equal(t, r.log[first.from:last.to], want.Bytes)
				require.Equal(t, []int64{from, last.end}, []int64{want.First, want.End})
				require.Equal(t, segment.AtBound, want.Stop)
				require.Equal(t, want, mustScan(t, r.File, from, last.end), r.name)
				require.Equal(t, want, mustScan(t, withIndex(r.File, r.index), from, last.end), r.name)
			}
			from = first.end
		}
	}
}
