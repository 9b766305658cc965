package archive

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// expireKeepingOpen expires as earlier releases do, which leave the open transactions as they are.
func (f *fixture) expireKeepingOpen(floor int64) {
	before, err := f.partition.Load(f.t.Context())
	require.NoError(f.t, err)
	f.expire(floor)
	m, err := f.partition.Load(f.t.Context())
	require.NoError(f.t, err)
	m.Open = before.Open
	data, err := json.Marshal(m)
	require.NoError(f.t, err)
	f.store.Write(f.partition.Key(layout.ManifestName), data)
}

func TestAnOpenTransactionHoldsReadersOnlyWithRecordsAboveTheFloor(t *testing.T) {
	t.Parallel()
	// Producer 7 has offsets 5, 6, 12, 13 and 25. Producer 8 aborts 15 to 17.
	plain := slices.Concat(between(0, 5), between(7, 12), between(14, 15), between(19, 25), between(26, 40))
	own := []int64{5, 6, 12, 13, 25}
	stables := map[int64]int64{3: 5, 5: 5, 6: 6, 7: 12, 10: 12, 13: 13, 14: 25, 20: 25, 26: 40, 30: 40, 35: 40}
	expiries := map[string]func(*fixture, int64){"now": (*fixture).expire, "earlier": (*fixture).expireKeepingOpen}
	for floor, stable := range stables {
		for release, expire := range expiries {
			for _, outcome := range []st.Outcome{st.Commit, st.Abort} {
				t.Run(fmt.Sprint("floor ", floor, " trimmed ", release, " outcome ", outcome), func(t *testing.T) {
					within := func(offsets []int64, end int64) (kept []int64) {
						for _, offset := range slices.Sorted(slices.Values(offsets)) {
							if offset >= floor && offset < end {
								kept = append(kept, offset)
							}
						}
						return kept
					}
					f := newFixture(t)
					f.add(0, st.Records(0, 5), st.Txn(7, 5, 7), st.Records(7, 10))
					f.add(10, st.Records(10, 12), st.Txn(7, 12, 14), st.Records(14, 15),
						st.Txn(8, 15, 18), st.Marker(8, 18, st.Abort), st.Records(19, 20))
					f.add(20, st.Records(20, 25), st.Txn(7, 25, 26), st.Records(26, 28), st.Txn(9, 28, 30))
					f.add(30, st.Records(30, 39), st.Marker(9, 39, st.Commit))
					expire(f, floor)
					r := f.reader(ReaderOptions{Refresh: time.Nanosecond})
					bounds, err := r.Bounds(t.Context(), f.id)
					require.NoError(t, err)
					require.Equal(t, Bounds{floor, stable, 40}, bounds)
					require.Equal(t, within(plain, min(stable, 39)), f.readAll(r, floor, true))

					// The transaction goes on, and then ends.
					f.add(40, st.Records(40, 41), st.Txn(7, 41, 42))
					bounds, err = r.Bounds(t.Context(), f.id)
					require.NoError(t, err)
					require.Equal(t, map[bool]int64{true: 41, false: stable}[stable == 40], bounds.Stable)
					f.add(42, st.Marker(7, 42, outcome))
					want := append(within(plain, 39), 40)
					if outcome == st.Commit {
						want = within(slices.Concat(want, own, []int64{41}), 42)
					}
					require.Equal(t, want, f.readAll(r, floor, true))
				})
			}
		}
	}
}

func TestExpiryForgetsATransactionThatHasNoEntryLeft(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(0, st.Txn(7, 0, 5), st.Txn(8, 5, 10))
	f.add(10, st.Records(10, 15), st.Txn(8, 15, 20))
	f.expire(10)
	m, err := f.partition.Load(t.Context())
	require.NoError(t, err)
	require.Len(t, m.Open, 1)
	require.Equal(t, []int64{8, 15}, []int64{m.Open[0].Producer, m.StableOffset()})
}

func TestTheSearchForAnOpenTransactionReadsEachEntryOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(0, st.Txn(7, 0, 5), st.Records(5, 10))
	f.expire(5)
	r := f.reader(ReaderOptions{Refresh: time.Nanosecond})
	for first := int64(10); first < 50; first += 10 {
		f.add(first, st.Txn(8, first, first+9), st.Marker(8, first+9, st.Commit))
		f.store.ResetCounts()
		bounds, err := r.Bounds(t.Context(), f.id)
		require.NoError(t, err)
		require.Equal(t, first+10, bounds.Stable)
		if first > 10 {
			require.Equal(t, 2, f.store.Count(memstoretest.Get)+f.store.Count(memstoretest.GetRange), "the manifest and one .txn")
		}
	}
}

func TestDamageEndsTheSearchForAnOpenTransaction(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(0, st.Txn(7, 0, 10))
	f.add(10, st.Records(10, 20))
	f.store.Remove(f.key(f.add(20, st.Records(20, 25), st.Txn(7, 25, 30)), layout.TxnSuffix))
	f.expire(10)
	r := f.reader(ReaderOptions{})
	require.Equal(t, between(10, 20), f.readAll(r, 10, true))
	require.Equal(t, between(10, 30), f.readAll(r, 10, false))
}

func TestAnAbandonedTransactionStaysHiddenWhenItsProducerCommitsAnother(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(0, st.Records(0, 5), st.Txn(7, 5, 7), st.Records(7, 10))
	f.edit(func(edit *manifest.Edit) error {
		edit.Abandon(7)
		return nil
	})
	r := f.reader(ReaderOptions{Refresh: time.Nanosecond})
	require.Equal(t, slices.Concat(between(0, 5), between(7, 10)), f.readAll(r, 0, true))

	f.add(10, st.Txn(7, 10, 12), st.Marker(7, 12, st.Commit))
	require.Equal(t, slices.Concat(between(0, 5), between(7, 12)), f.readAll(r, 0, true))
	m, err := f.partition.Load(t.Context())
	require.NoError(t, err)
	require.Empty(t, m.Open)
	require.Equal(t, []int64{7}, m.Entries[1].Abandoned, "earlier releases go by this alone")
}
