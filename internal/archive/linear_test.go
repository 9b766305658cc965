package archive

import (
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

// work counts the allocations of the second call of f, which finds the cache
// filled. Looking at an entry or a name takes one or more. A test that uses it
// must not be parallel.
func work(f func()) float64 {
	var before, after runtime.MemStats
	f()
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs - before.Mallocs)
}

func TestReadingALongTransactionIsLinear(t *testing.T) {
	const entries, producers = 200, 16
	f := newFixture(t)
	for first := int64(0); first <= entries*producers; first += producers {
		var batches st.Batches
		for i := range int64(producers) {
			batch := st.Txn(i+1, first+i, first+i+1)
			if first == entries*producers {
				batch = st.Marker(i+1, first+i, []st.Outcome{st.Commit, st.Abort}[i%2])
			}
			batches = append(batches, batch)
		}
		f.add(first, batches)
	}
	// A walk from each entry would look at 100 others for each batch, on average.
	const mostWork = 150.0 * entries * producers
	r, scan := f.reader(ReaderOptions{Refresh: time.Hour}), f.wholeScan()
	require.Less(t, work(func() {
		clear(r.walks.known)
		require.Len(t, f.readAll(r, 0, true), entries*producers/2)
	}), mostWork)
	require.Less(t, work(func() {
		var batches int
		for _, err := range r.Batches(t.Context(), scan) {
			require.NoError(t, err)
			batches++
		}
		require.Equal(t, entries*producers/2+producers, batches)
	}), mostWork)
}

func TestATruncationChangesTheOutcomeOfATransactionThatWasFollowed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		for offset := range int64(4) {
			f.add(offset, st.Txn(1, offset, offset+1))
		}
		f.add(4, st.Marker(1, 4, st.Commit))
		r := f.reader(ReaderOptions{})
		require.Equal(t, between(0, 4), f.readAll(r, 0, true))

		f.cut(2)
		f.add(2, st.Marker(1, 2, st.Abort).InEpoch(1), st.Txn(1, 3, 4).InEpoch(1))
		f.add(4, st.Marker(1, 4, st.Commit).InEpoch(1))
		time.Sleep(time.Minute)
		require.Equal(t, []int64{3}, f.readAll(r, 0, true))
	})
}

func TestAWalkCountsOnlyFromWhereItBegan(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for i, outcome := range []st.Outcome{st.Abort, st.Commit} {
		first := int64(4 * i)
		for offset := first; offset < first+3; offset++ {
			f.add(offset, st.Txn(1, offset, offset+1))
		}
		f.add(first+3, st.Marker(1, first+3, outcome))
	}
	r := f.reader(ReaderOptions{})
	require.Equal(t, between(4, 7), f.readAll(r, 4, true))
	require.Equal(t, between(4, 7), f.readAll(r, 0, true))
}

func TestAWalkThroughOneLayerSaysNothingOfTheNext(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.add(0, st.Records(0, 1))
		for _, middle := range []st.Batch{st.Txn(1, 2, 3), st.Marker(1, 2, st.Abort)} {
			epoch := int32(f.cuts)
			f.add(1, st.Txn(1, 1, 2).InEpoch(epoch))
			f.add(2, middle.InEpoch(epoch))
			f.add(3, st.Txn(1, 3, 4).InEpoch(epoch), st.Marker(1, 4, st.Commit).InEpoch(epoch))
			f.cut(1)
		}
		r := f.reader(ReaderOptions{Diverged: 1})
		require.Equal(t, between(1, 4), f.readAll(r, 1, true))

		var dropped bool
		f.edit(func(edit *manifest.Edit) error {
			return edit.DropDiverged(t.Context(), func(manifest.Divergence) (first bool) {
				first, dropped = !dropped, true
				return first
			})
		})
		time.Sleep(time.Minute)
		require.Equal(t, []int64{3}, f.readAll(r, 1, true))
	})
}

func TestAWalkIsOfNoUseToAnOlderManifest(t *testing.T) {
	t.Parallel()
	var w walks
	w.add(walkKey{}, walk{manifest.Range{First: 10, End: 20}, 5})
	require.EqualValues(t, 20, w.resume(walkKey{}, 5, 12))
	require.EqualValues(t, 12, w.resume(walkKey{}, 4, 12))
}

func TestOnlySoManyWalksAreKept(t *testing.T) {
	t.Parallel()
	var w walks
	for range 2 * maxWalksPerProducer {
		w.add(walkKey{}, walk{})
	}
	require.Len(t, w.known[walkKey{}], maxWalksPerProducer)
	for producer := range int64(2 * maxWalks) {
		w.add(walkKey{producer: producer}, walk{})
	}
	require.LessOrEqual(t, len(w.known), maxWalks)
}

func TestAnUnknownTopicIsComparedWithOthersOnlyForItsMessage(t *testing.T) {
	const topics = 300
	f := newFixture(t)
	for i := range topics {
		f.topic(fmt.Sprint("Topic", i), st.TopicID, func(*manifest.Topic) {})
	}
	r := f.reader(ReaderOptions{Refresh: time.Hour})
	var err error
	require.Less(t, work(func() { _, err = r.Topic(t.Context(), "order") }), float64(topics/3))
	require.ErrorContains(t, err, "the nearest are: orders")
}
