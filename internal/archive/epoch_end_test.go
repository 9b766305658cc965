package archive

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestEpochEnd(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Records(0, 10).InEpoch(manifest.NoEpoch))
	f.add(10, st.Records(10, 20).InEpoch(1), st.Records(20, 30).InEpoch(3))
	f.add(40, st.Records(40, 50).InEpoch(5))
	r := f.reader(ReaderOptions{})
	for epoch, want := range map[int32]EpochEnd{0: {0, 10, 10}, 1: {1, 20, 20}, 2: {1, 20, 20}, 3: {3, 40, 30}, 9: {5, 50, 50}} {
		got, err := r.EpochEnd(t.Context(), f.id, epoch)
		require.NoError(t, err)
		require.Equal(t, want, got, epoch)
	}
	for offset, want := range map[int64]int32{0: -1, 19: 1, 20: 3, 35: -1, 50: 5, 51: -1} {
		got, err := r.EpochAt(t.Context(), f.id, offset)
		require.NoError(t, err)
		require.Equal(t, want, got, offset)
	}
	got, err := f.reader(ReaderOptions{SkipGaps: true}).EpochEnd(t.Context(), f.id, 3)
	require.NoError(t, err)
	require.Equal(t, EpochEnd{3, 40, 40}, got)
}

func TestEpochEndSearchesOldPagesOnlyForATruncation(t *testing.T) {
	const half, pages = 5000, 10
	f := newFixture(t)
	middle, _ := f.upload(half, st.Records(half, half+1).InEpoch(2))
	f.surround(middle, half)
	pagesRead := func() int64 {
		metered := &meteredStore{Store: f.store}
		a, err := manifest.Open(t.Context(), metered, "prod")
		require.NoError(t, err)
		r := NewReader(a, ReaderOptions{})
		defer r.Close()
		metered.requests.Store(-1) // the manifest
		_, err = r.EpochEnd(t.Context(), f.id, 1)
		require.NoError(t, err)
		return metered.requests.Load()
	}
	require.EqualValues(t, recentPages, pagesRead())

	m, err := f.partition.Load(t.Context())
	require.NoError(t, err)
	m.Diverged = []manifest.Divergence{{Offset: 1, Time: time.Now(), Pages: m.Pages[:1]}}
	data, err := json.Marshal(m)
	require.NoError(t, err)
	f.store.Write(f.partition.Key(layout.ManifestName), data)
	require.EqualValues(t, pages, pagesRead())
}
