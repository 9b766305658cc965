package coverage

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/dev/rewritetest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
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

func TestAPredecessorThatIsRewrittenMeanwhileIsStillCovered(t *testing.T) {
	var entries []st.Batch
	for first := int64(0); first < 300; first += 4 { // enough for a page
		entries = append(entries, st.Batch{First: first, End: first + 4, Keep: []int64{first}})
	}
	r := newRestored(t, false, entries...)
	source, err := manifest.Open(t.Context(), r.store, "lost")
	require.NoError(t, err)
	m, err := r.source.Load(t.Context())
	require.NoError(t, err)
	page := r.source.Key(m.Pages[0].Name)
	r.store.Before(memstoretest.Once(memstoretest.Get, page, func() error {
		rewritetest.Merge(t, source, r.source.Partition, 0, 20)
		return nil
	}))
	require.NoError(t, r.load().unknown)
	require.Nil(t, r.store.Read(page))
}
