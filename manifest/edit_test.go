package manifest_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	mem "github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestAnUploadIsRefusedOnceTheManifestHasMovedOn(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		meanwhile []change
		want      error
	}{
		"a sweep":        {[]change{raise}, manifest.ErrStale},
		"a cut":          {[]change{cut(10)}, manifest.ErrStale},
		"a higher floor": {[]change{expire(30)}, manifest.ErrStale},
		"a later leader": {[]change{fence(6), expire(10)}, manifest.ErrStale},
		"an empty range": {[]change{noData(manifest.Empty, 20, 21).add}, manifest.ErrStale},
		"a purge":        {[]change{bury}, manifest.ErrTombstone},
	} {
		f := newFixture(t, 0)
		f.grow(20)
		planned, u := f.m, f.upload(20, 30)
		f.commit(test.meanwhile...)
		for _, base := range []*manifest.Manifest{planned, f.m} {
			_, err := f.try(base, fence(5), u.add)
			require.ErrorIs(t, err, test.want, name)
		}
		require.Equal(t, f.m, f.stored(), name)
	}
}

func TestATombstoneOnlyLetsItsGenerationRise(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(100)
	f.commit(cut(80), f.upload(80, 90, begins(1, 85)).add)
	keys := f.keys()
	f.commit(bury)
	require.Equal(t, []string{f.Key(layout.ManifestName)}, f.named(f.m))
	require.Equal(t, keys, f.keys(), "the objects are the sweep's to delete")
	require.Empty(t, f.m.Open)
	for _, c := range []change{cut(5), expire(500), noData(manifest.Gap, 90, 95).add} {
		_, err := f.try(f.m, c)
		require.ErrorIs(t, err, manifest.ErrTombstone)
	}
	f.commit(raise)
	require.EqualValues(t, 4, f.stored().Generation)
}

func TestAnEditThatChangesNothingCostsNoRequest(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	u := f.upload(0, 10)
	f.commit(u.add, expire(5))
	before := f.m
	f.store.ResetCounts()
	f.commit(fence(3), u.add, cut(10), expire(5))
	require.Same(t, before, f.m)
	require.Zero(t, f.store.Count())
}

func TestBrokenEntriesAreRefused(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*upload){
		"has no offsets":        func(u *upload) { u.End = u.First },
		`unknown kind "cold"`:   func(u *upload) { u.Kind = "cold" },
		`encoding "zstd"`:       func(u *upload) { u.Encoding = "zstd" },
		`has stem "../other"`:   func(u *upload) { u.Stem = "../other" },
		"data entry 11 has":     func(u *upload) { u.First++ },
		"gap entry 10 has":      func(u *upload) { u.Kind = manifest.Gap },
		"size 0":                func(u *upload) { u.Log.Size = 0 },
		"too wide":              func(u *upload) { u.End = u.First + math.MaxInt32 + 1 },
		"there is a .txn":       func(u *upload) { u.transactions.Open = []manifest.OpenTransaction{{First: 10}} },
		"transactions disagree": func(u *upload) { u.Txn.Size = 1 },
	} {
		f := newFixture(t, 10)
		u := f.upload(10, 20)
		spoil(&u)
		_, err := f.try(f.m, u.add)
		require.ErrorContains(t, err, want)
	}
}

func TestAnUnknownOffsetNeverCuts(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(20)
	_, err := f.try(f.m, cut(-1))
	require.ErrorContains(t, err, "refusing to write")
	require.Equal(t, f.m, f.stored())
}

func TestAddReturnsTheGapThatItRecords(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 50)
	for _, step := range []struct{ entry, gap manifest.Range }{
		{entry: manifest.Range{First: 50, End: 60}},
		{manifest.Range{First: 70, End: 80}, manifest.Range{First: 60, End: 70}},
		{manifest.Range{First: 10, End: 20}, manifest.Range{First: 20, End: 50}},
		{entry: manifest.Range{First: 30, End: 40}},
	} {
		u := f.upload(step.entry.First, step.entry.End)
		f.commit(func(edit *manifest.Edit) error {
			gap, err := edit.Add(f.ctx, u.Entry, u.transactions)
			require.Equal(t, step.gap, gap)
			return err
		})
	}
}

func TestNeighbouringGapsAreOneEntry(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.commit(noData(manifest.Gap, 0, 10).add, noData(manifest.Gap, 10, 20).add)
	require.Equal(t, []manifest.Entry{noData(manifest.Gap, 0, 20).Entry}, f.m.Entries)
}

func TestExpiryKeepsAnEntryThatTheFloorFallsInside(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(100)
	f.commit(func(edit *manifest.Edit) error {
		expired, err := edit.Expire(f.ctx, 59)
		require.Equal(t, manifest.Totals{Entries: 5, Bytes: 500, Records: 50, MaxTimestamp: 1050}, expired)
		return err
	})
	require.Equal(t, []int64{59, 50}, []int64{f.m.Start(), f.entries(f.m)[0].First})
	require.Equal(t, f.named(f.m), f.keys())
}

func TestTheLastEpochOutlivesItsEntriesAndAnOpenTransactionDoesNot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.commit(f.upload(0, 10, begins(7, 4)).add, expire(10))
	require.Empty(t, f.m.Open)
	f.commit(f.upload(10, 20, begins(7, 14)).add, expire(19))
	require.Equal(t, []manifest.OpenTransaction{{Producer: 7, First: 14, Since: noon}}, f.m.Open)
	f.commit(expire(20))
	require.Empty(t, f.m.Open)
	require.Equal(t, []int64{20, 0}, []int64{f.m.StableOffset(), int64(f.m.EndEpoch)})

	f.commit(expire(21))
	require.Equal(t, manifest.NoEpoch, f.m.EndEpoch)
}

func TestACutRemembersATransactionThatABackfillBrought(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 10)
	f.grow(100)
	f.commit(f.upload(100, 110, ends(7, 105, true)).add)
	f.commit(f.upload(0, 10, begins(7, 4)).add)
	require.EqualValues(t, 110, f.m.StableOffset())
	f.commit(cut(100))
	require.EqualValues(t, 4, f.m.StableOffset())
}

func TestACutReadsBackOnlyToTheOldestOpenTransaction(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.SetPaging(100, 10, 100)
	for first := int64(0); first < 200; first += 10 {
		f.commit(f.upload(first, first+10, ends(7, first, true), begins(7, first+5)).add)
	}
	f.store.ResetCounts()
	f.commit(cut(150))
	require.EqualValues(t, 145, f.m.StableOffset())
	require.Equal(t, 1, f.store.Count(mem.Get))
}

func TestTransactionRecorder(t *testing.T) {
	t.Parallel()
	var r manifest.TransactionRecorder
	data, err := r.Transactions().Encode()
	require.NoError(t, err)
	require.Nil(t, data)

	r.Marker(1, 10, false) // of a transaction from an earlier entry
	r.Data(1, 0, 11)
	r.Data(2, 4, 12)
	r.Data(1, 0, 13)
	r.Marker(1, 14, false)
	r.Data(3, 0, 15)
	r.Marker(3, 16, true)
	r.Data(1, 1, 17)
	require.Equal(t, manifest.Transactions{
		Aborted:      []manifest.AbortedTransaction{{Producer: 1, First: 11, Marker: 14}},
		FirstMarkers: []manifest.Marker{{Producer: 1, Offset: 10}, {Producer: 3, Offset: 16, Commit: true}},
		Open:         []manifest.OpenTransaction{{Producer: 2, ProducerEpoch: 4, First: 12}, {Producer: 1, ProducerEpoch: 1, First: 17}},
	}, r.Transactions())
}
