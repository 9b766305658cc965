package coverage

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/manifest"
)

func TestErasedEntriesDoNotDateWhatWaits(t *testing.T) {
	kept := manifest.Entry{
		Range: manifest.Range{First: 10, End: 20}, Kind: manifest.Data, Log: manifest.Object{Size: 1000},
		FirstTimestamp: 2000, MaxTimestamp: 3000, Uploaded: time.UnixMilli(4000),
	}
	emptied := func(first, uploaded int64) manifest.Entry {
		return manifest.Entry{
			Range: manifest.Range{First: first, End: first + 10}, Kind: manifest.Data, Log: manifest.Object{Size: 61},
			FirstTimestamp: -1, MaxTimestamp: -1, Erased: 10, Uploaded: time.UnixMilli(uploaded),
		}
	}

	a := summarize(&manifest.Manifest{End: 20, Entries: []manifest.Entry{emptied(0, 1000), kept}}, nil)
	require.Equal(t, time.UnixMilli(2000), a.sampleSince)
	require.Equal(t, [2]int64{1000, 10}, [2]int64{a.sampleBytes, a.sampleOffsets})
	require.Equal(t, []int64{3001, 3000, 0}, a.searchTimes())

	a = summarize(&manifest.Manifest{End: 30, Entries: []manifest.Entry{kept, emptied(20, 9000)}}, nil)
	require.Equal(t, []int64{9000, 3001, 3000, 0}, a.searchTimes(), "the broker still has the erased records")
}
