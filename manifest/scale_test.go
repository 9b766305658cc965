package manifest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	mem "github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestAManifestOfAHundredThousandEntries(t *testing.T) {
	t.Parallel()
	const entries, offsets, start = 100_000, 1_000_000, 1_000_000_000_000
	// Commits of one entry each leave pages half full, and the inline entries
	// at their most. This reaches that state without 100,000 commits.
	f := newFixture(t, start)
	defaults := f.archive.Partition(orders)
	inline, page := defaults.Paging()
	f.SetPaging(inline, inline, page/2)
	large := manifest.Object{Size: 1 << 30, CRC32C: 1<<32 - 1}
	entry := func(i int64) manifest.Entry {
		first := start + i*offsets
		return manifest.Entry{
			Range: manifest.Range{First: first, End: first + offsets}, Kind: manifest.Data, Stem: layout.Stem(first, 1, uint64(i)),
			Log: large, Index: large, TimeIndex: large, Records: offsets, FirstTimestamp: noon.UnixMilli(), MaxTimestamp: noon.UnixMilli(),
			Uploaded: noon.Add(time.Nanosecond), Epochs: []manifest.Epoch{{Epoch: 1000, First: first}},
		}
	}
	all := make([]manifest.Entry, entries)
	for i := range all {
		all[i] = entry(int64(i))
	}
	f.commit(func(edit *manifest.Edit) error {
		edit.SetEntries(all)
		return nil
	})
	require.Len(t, f.m.Entries, inline)
	require.EqualValues(t, entries, f.m.Totals().Entries)
	require.Less(t, len(f.store.Read(f.Key(layout.ManifestName))), 128<<10)

	for _, i := range []int64{0, 54_321, entries - int64(inline) - 1} {
		f.store.ResetCounts()
		var found manifest.Entry
		for e, err := range f.Entries(f.ctx, f.m, all[i].End-1) {
			require.NoError(t, err)
			found = e
			break
		}
		require.Equal(t, all[i], found)
		require.Equal(t, 1, f.store.Count())
	}

	// An append that spills touches the last page alone.
	f.Partition = defaults
	f.store.ResetCounts()
	f.commit(upload{Entry: entry(entries)}.add)
	require.Equal(t, []int{1, 1, 1}, []int{f.store.Count(mem.Get), f.store.Count(mem.Put), f.store.Count(mem.PutIf)})
}

func TestAppendsLeavePagesAtLeastHalfFull(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.SetPaging(4, 1, 16)
	f.grow(1000)
	require.Greater(t, len(f.m.Pages), 5)
	for _, page := range f.m.Pages {
		require.GreaterOrEqual(t, page.Entries, int64(8))
		require.LessOrEqual(t, page.Entries, int64(16))
	}
}

func TestListingGapsReadsOnlyTheirPages(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(100)
	f.commit(f.upload(105, 110).add)
	f.grow(300)
	f.store.ResetCounts()
	gaps, err := f.Gaps(f.ctx, f.m, 0)
	require.NoError(t, err)
	require.Equal(t, []manifest.Range{{First: 100, End: 105}}, gaps)
	require.Equal(t, 1, f.store.Count())
}
