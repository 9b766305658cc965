package archive

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestReaderAtTheEndSeesTheArchiveGrow(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.add(0, st.Records(0, 2), st.Txn(1, 2, 3))
		r := f.reader(ReaderOptions{})
		require.Equal(t, between(0, 2), f.readAll(r, 0, true))
		f.add(3, st.Marker(1, 3, st.Commit))
		f.store.ResetCounts()
		require.Empty(t, f.readAll(r, 2, true))
		require.Zero(t, f.store.Count(), "polling must not reach the store each time")
		time.Sleep(defaultRefresh)
		require.Equal(t, []int64{2}, f.readAll(r, 2, true))
	})
}

func TestOldManifestNeverSaysOutOfRange(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.add(10, st.Records(10, 12))
		r := f.reader(ReaderOptions{})
		require.Equal(t, between(10, 12), f.readAll(r, 10, true))
		f.add(12, st.Records(12, 15))
		require.Equal(t, between(13, 15), f.readAll(r, 13, true))
	})
}

func TestEntryRemovedUnderAReader(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		old := f.add(0, st.Records(0, 5))
		f.add(5, st.Records(5, 10))
		r := f.reader(ReaderOptions{})
		_, err := r.Bounds(t.Context(), f.id)
		require.NoError(t, err)
		f.expire(5)
		f.store.Remove(f.key(old, layout.LogSuffix))

		got, err := r.Fetch(t.Context(), f.id, 0, 0, true)
		require.ErrorIs(t, err, ErrOutOfRange)
		require.EqualValues(t, 5, got.Start)
	})
}

func TestManifestLoadedBeforeARemovalDoesNotMakeItDamage(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		old := f.add(0, st.Records(0, 5))
		r := f.reader(ReaderOptions{})
		v, err := r.view(t.Context(), f.id, 0)
		require.NoError(t, err)
		f.store.After(memstoretest.Once(memstoretest.Get, layout.ManifestName, func() error {
			f.expire(5) // while the answer is on its way
			return nil
		}))
		f.store.Remove(f.key(old, layout.LogSuffix))
		s, q := f.session(r), request{partition: f.id}
		_, err = withView(t.Context(), v, func(v view) (Fetched, error) { return s.fetchFrom(t.Context(), v, q) })
		require.ErrorIs(t, err, ErrOutOfRange)
	})
}

func TestTrimmedRecordsLeaveTheCacheToo(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.add(0, st.Records(0, 5))
		r := f.reader(ReaderOptions{})
		require.Len(t, f.readAll(r, 0, true), 5)
		f.expire(3)
		time.Sleep(historyRefreshes * defaultRefresh)
		_, err := r.Fetch(t.Context(), f.id, 0, 0, true)
		require.ErrorIs(t, err, ErrOutOfRange)
	})
}

func TestNameMeansItsNewestIncarnation(t *testing.T) {
	f := newFixture(t)
	const purgedID = "third-topic-id-000000A"
	f.topic("orders", st.TopicID, func(t *manifest.Topic) { t.Seen, t.State = time.Unix(2, 0), manifest.Deleted })
	f.topic("orders", st.OtherTopicID, func(t *manifest.Topic) { t.Seen, t.State = time.Unix(1, 0), manifest.Deleted })
	f.topic("gone", purgedID, func(t *manifest.Topic) { t.State = manifest.Purged })
	for chosen, want := range map[string]string{"": st.TopicID, st.OtherTopicID: st.OtherTopicID, purgedID: st.TopicID} {
		r := f.reader(ReaderOptions{TopicID: chosen})
		topics, err := r.Topics(t.Context())
		require.NoError(t, err)
		require.Len(t, topics, 1)
		require.Equal(t, want, topics[0].ID)
		_, err = r.Topic(t.Context(), "gone")
		require.ErrorIs(t, err, ErrUnknownTopic)
	}
}

func TestNewTopicsAndPartitionsAppear(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		r := f.reader(ReaderOptions{})
		_, err := r.Topics(t.Context())
		require.NoError(t, err)
		f.addPartition(2)
		f.topic("audit", st.OtherTopicID, func(t *manifest.Topic) { t.Partitions = 1 })
		time.Sleep(catalogRefreshes * defaultRefresh)
		topics, err := r.Topics(t.Context())
		require.NoError(t, err)
		require.Equal(t, []Topic{{Name: "audit", ID: st.OtherTopicID, Partitions: 1}, {Name: "orders", ID: st.TopicID, Partitions: 3}}, topics)
	})
}

func TestDamagedRecordHidesNoOtherTopic(t *testing.T) {
	f := newFixture(t)
	f.store.Write(layout.TopicKey("prod", "audit", st.OtherTopicID), []byte("{"))
	topics, err := f.reader(ReaderOptions{}).Topics(t.Context())
	require.NoError(t, err)
	require.ErrorIs(t, topics[0].Err, ErrDamaged)
	require.Equal(t, Topic{Name: "orders", ID: st.TopicID, Partitions: 1}, topics[1])
}

func TestUnknownTopicListsNearNames(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"audit", "clicks", "payments", "profiles", "eu.order.lines"} {
		f.topic(name, st.OtherTopicID, func(*manifest.Topic) {})
	}
	r := f.reader(ReaderOptions{})
	_, err := r.Topic(t.Context(), "Order")
	require.EqualError(t, err, `the archive has no topic "Order"; the nearest are: orders, eu.order.lines`)
	_, err = r.Topic(t.Context(), "zzz")
	require.ErrorContains(t, err, "sediment ls")
}
