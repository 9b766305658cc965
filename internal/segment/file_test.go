package segment_test

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

const mib = 1 << 20

// largeFile returns about 8 MiB of batches of one record each, and the offset at which they end.
func largeFile(valueBytes int) (segment.File, int64) {
	batches, value := st.Run(0, int64(8*mib/(valueBytes+75)), 1), make([]byte, valueBytes)
	for i := range batches {
		batches[i].Value = value
	}
	return fileOf(0, batches), int64(len(batches))
}

func forEachBatchSize(t *testing.T, test func(t *testing.T, f segment.File, end int64)) {
	t.Parallel()
	for name, valueBytes := range map[string]int{"tiny": 10, "usual": 16_000, "huge": 1_500_000} {
		t.Run(name, func(t *testing.T) {
			f, end := largeFile(valueBytes)
			test(t, f, end)
		})
	}
}

func requireOneLargePass(t *testing.T, f segment.File, read *meter, extraBytes int64) {
	t.Helper()
	require.LessOrEqual(t, read.bytes, f.Size+extraBytes)
	require.LessOrEqual(t, read.reads, 2*f.Size/mib+8)
}

func TestAFileWithoutAnIndexIsReadOnceInLargeReads(t *testing.T) {
	forEachBatchSize(t, func(t *testing.T, whole segment.File, end int64) {
		for _, from := range []int64{0, end / 2, end - 1} {
			f, read := metered(whole)
			y, err := scanBy(f, from, unbounded, mib)
			require.NoError(t, err)
			require.Equal(t, []int64{from, end}, []int64{y.First, y.End})
			requireOneLargePass(t, f, read, 0)
		}

		f, read := metered(whole)
		found, err := f.Find(end - 1)
		require.NoError(t, err)
		require.Equal(t, end-1, found.First)
		requireOneLargePass(t, f, read, 0)

		f, read = metered(whole)
		walker, err := f.Walk(0)
		for err == nil {
			_, err = walker.Next()
		}
		require.ErrorIs(t, err, io.EOF)
		requireOneLargePass(t, f, read, 0)
	})
}

// A backfill estimates a segment, copies it, and then asks what follows the high watermark.
func TestAnEstimateAScanAndASearchShareOnePass(t *testing.T) {
	t.Parallel()
	f, end := largeFile(1000)
	f.Positions = &segment.Positions{}
	f, read := metered(f)
	require.Equal(t, f.Size, f.EstimateSize(0, end-1))
	_, err := scanBy(f, 0, end-1, mib)
	require.NoError(t, err)
	found, err := f.Find(end - 1)
	require.NoError(t, err)
	require.Equal(t, end, found.End)
	requireOneLargePass(t, f, read, 32<<10)
}

func TestASearchStartsWhereEarlierOnesHaveBeen(t *testing.T) {
	t.Parallel()
	plain, end := largeFile(1000)
	f, read := metered(plain)
	f.Positions = &segment.Positions{}
	_, err := f.Find(end)
	require.NoError(t, err)
	for offset := end; offset > 0; offset -= end / 7 {
		read.bytes = 0
		want, _ := plain.Find(offset)
		got, err := f.Find(offset)
		require.NoError(t, err)
		require.Equal(t, want, got)
		require.Less(t, read.bytes, int64(2*mib))
	}
}

func TestThePositionsOfATruncatedFileChangeNothing(t *testing.T) {
	t.Parallel()
	old, end := largeFile(1000)
	old.Positions = &segment.Positions{}
	_, err := old.Find(end)
	require.NoError(t, err)
	plain := fileOf(0, st.Run(0, 100_000, 9))
	hinted := plain
	hinted.Positions = old.Positions
	for from := int64(0); from < end+100; from += 499 {
		require.Equal(t, mustScan(t, plain, from, from+50), mustScan(t, hinted, from, from+50))
	}
}

func TestAnEstimateIsExactWithAnIndex(t *testing.T) {
	t.Parallel()
	f := fileOf(0, st.Run(0, 50_000, 10))
	want := int64(len(st.Run(20_000, 40_000, 10).Bytes()))
	require.Greater(t, f.EstimateSize(20_000, 40_000), want)
	f = withIndex(f, mustScan(t, f, 0, unbounded).Index)
	require.Equal(t, want, f.EstimateSize(20_000, 40_000))
}

func TestAFileThatShrinksPastTheOffsetCanStillBeSearched(t *testing.T) {
	t.Parallel()
	data := st.Run(0, 100, 1).Bytes()
	f := segment.File{Data: bytes.NewReader(data[:len(data)/2]), Size: int64(len(data))}
	found, err := f.Find(10)
	require.NoError(t, err)
	require.EqualValues(t, 10, found.First)
	_, err = f.Find(90)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}
