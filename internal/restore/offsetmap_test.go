package restore

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment"
)

const sampleMap = mapHeader + "10,0,3\n20,3,2\n"

func TestTranslate(t *testing.T) {
	translated, err := translate(strings.NewReader(sampleMap), []int64{0, 10, 12, 12, 13, 21, 22, 99})
	require.NoError(t, err)
	require.Equal(t, map[int64]int64{0: 0, 10: 0, 12: 2, 13: 3, 21: 4, 22: 5, 99: 5}, translated)
}

func TestAMapTornAnywhereIsCompleted(t *testing.T) {
	old := []int64{10, 11, 12, 20, 21}
	for size := range len(sampleMap) + 1 {
		path := filepath.Join(t.TempDir(), "0.csv")
		require.NoError(t, os.WriteFile(path, []byte(sampleMap[:size]+"\x00\x00"), 0o600))
		m, err := openMap(path, math.MaxInt64)
		require.NoError(t, err)
		var rest []segment.Record
		for _, offset := range old[m.newEnd:] {
			require.GreaterOrEqual(t, offset, m.oldEnd)
			rest = append(rest, segment.Record{Stamp: segment.Stamp{Offset: offset}})
		}
		require.NoError(t, m.add(rest))
		require.NoError(t, m.close())
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, sampleMap, string(text))
	}
}

func TestAMapAheadOfItsPartitionIsCutBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "0.csv")
	require.NoError(t, os.WriteFile(path, []byte(sampleMap), 0o600))
	m, err := openMap(path, 4)
	require.NoError(t, err)
	_, err = openMap(path, 4)
	require.ErrorContains(t, err, "another restore is writing")
	require.NoError(t, m.close())
	require.Equal(t, []int64{13, 3}, []int64{m.oldEnd, m.newEnd})
}

func FuzzReadRuns(f *testing.F) {
	f.Add([]byte(sampleMap))
	f.Fuzz(func(t *testing.T, text []byte) {
		size, err := readRuns(bytes.NewReader(text), func(offsetRun) bool { return true })
		require.NoError(t, err)
		again, err := readRuns(bytes.NewReader(text[:size]), func(offsetRun) bool { return true })
		require.NoError(t, err)
		require.Equal(t, size, again)
	})
}

func FuzzFilterCheckpoint(f *testing.F) {
	f.Add("0\n1\norders 0 5\n")
	f.Fuzz(func(t *testing.T, text string) {
		if kept, dropped, ok := filterCheckpoint(text, nil); ok && len(kept) > 0 {
			require.False(t, dropped)
			require.Equal(t, strings.Fields(text)[2:], strings.Fields(strings.Join(kept, "\n")))
		}
	})
}
