package groups

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	firstID  = "first-topic-id-000000A"
	secondID = "second-topic-id-00000A"
)

// world is an archive, and what each broker says of the group "audit" in the topic "orders".
type world struct {
	t       *testing.T
	store   *memstoretest.Store
	archive *manifest.Archive
	topicID string
	// offsets has the coordinators. -1 stands for no offset.
	offsets map[int32]int64
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		s := memstoretest.New()
		test(&world{t: t, store: s, archive: newArchive(t, s, "id"), topicID: firstID, offsets: map[int32]int64{}})
	})
}

func newArchive(t *testing.T, s store.Store, clusterID string) *manifest.Archive {
	a, err := manifest.Claim{Cluster: "prod", ClusterID: clusterID}.Open(t.Context(), s)
	require.NoError(t, err)
	return a
}

func (w *world) saver() *Saver {
	s := NewSaver(w.archive, nil, nil, zerolog.Nop(), time.Minute)
	s.fetch = func(_ context.Context, node int32, _, _ []string) (cluster.Groups, error) {
		reported := cluster.Groups{Commits: map[string]map[string][]cluster.Commit{}, TopicIDs: map[string]string{"orders": w.topicID}}
		if offset, coordinates := w.offsets[node]; coordinates && offset < 0 {
			reported.Commits["audit"] = nil
		} else if coordinates {
			reported.Commits["audit"] = map[string][]cluster.Commit{"orders": {{Offset: offset}}}
		}
		return reported, nil
	}
	return s
}

func (w *world) save(s *Saver, node int32) {
	time.Sleep(time.Minute)
	require.NoError(w.t, s.save(w.t.Context(), node))
}

// loaded returns the saved offset by topic id.
func (w *world) loaded() map[string]int64 {
	positions, err := Load(w.t.Context(), w.archive)
	require.NoError(w.t, err)
	offsets := map[string]int64{}
	for _, p := range positions {
		offsets[p.TopicID] = p.Offsets[0].Offset
	}
	return offsets
}

func TestNoRequestWhileNothingChanges(t *testing.T) {
	inWorld(t, func(w *world) {
		s := w.saver()
		w.offsets[1] = 7
		w.save(s, 1)
		w.store.ResetCounts()
		w.save(s, 1)
		require.Zero(w.t, w.store.Count())
		w.save(w.saver(), 1)
		require.Equal(w.t, 1, w.store.Count(), "a restart costs one read")
		require.Equal(w.t, map[string]int64{firstID: 7}, w.loaded())
	})
}

func TestTheCoordinatorMoves(t *testing.T) {
	inWorld(t, func(w *world) {
		s := w.saver()
		w.offsets = map[int32]int64{1: 70}
		w.save(s, 1)
		w.offsets = map[int32]int64{2: 30}
		w.save(s, 1)
		require.Equal(w.t, map[string]int64{firstID: 70}, w.loaded(), "until the new coordinator's agent saves")
		w.save(s, 2)
		require.Equal(w.t, map[string]int64{firstID: 30}, w.loaded(), "the latest wins, not the highest")
		w.offsets = map[int32]int64{1: 70}
		w.save(s, 1)
		require.Equal(w.t, map[string]int64{firstID: 70}, w.loaded())
		w.offsets[1] = -1
		w.save(s, 1)
		require.Empty(w.t, w.loaded(), "a deletion hides the other broker's record")
	})
}

func TestOffsetsOutliveTheirTopicUntilItIsPurged(t *testing.T) {
	inWorld(t, func(w *world) {
		setState := func(state manifest.State) {
			_, err := w.archive.UpdateTopic(w.t.Context(), "orders", firstID, func(t *manifest.Topic) error { t.State = state; return nil })
			require.NoError(w.t, err)
		}
		s := w.saver()
		w.offsets[1] = 70
		w.save(s, 1)
		w.offsets[1], w.topicID = -1, ""
		w.save(s, 1)
		setState(manifest.Deleted)
		w.offsets[1], w.topicID = 3, secondID
		time.Sleep(prunePeriod)
		w.save(s, 1)
		require.Equal(w.t, map[string]int64{firstID: 70, secondID: 3}, w.loaded())
		setState(manifest.Purged)
		saveLater := func(offset int64, hold bool) {
			_, err := w.archive.Update(w.t.Context(), func(r *manifest.ArchiveRecord) error { r.Hold = hold; return nil })
			require.NoError(w.t, err)
			w.offsets[1] = offset
			time.Sleep(prunePeriod)
			w.save(s, 1)
		}
		saveLater(4, true)
		require.Equal(w.t, map[string]int64{firstID: 70, secondID: 4}, w.loaded(), "a hold keeps even those")
		saveLater(5, false)
		require.Equal(w.t, map[string]int64{secondID: 5}, w.loaded())
	})
}

func TestASlowAgentDoesNotReplaceALaterAnswer(t *testing.T) {
	inWorld(t, func(w *world) {
		slow := w.saver()
		w.offsets[1] = 1
		w.store.Before(memstoretest.Once(memstoretest.PutIf, "/1.json", func() error {
			w.offsets[1] = 2
			w.save(w.saver(), 1)
			return nil
		}))
		require.ErrorIs(w.t, slow.save(w.t.Context(), 1), store.ErrConflict)
		require.Equal(w.t, map[string]int64{firstID: 2}, w.loaded())
		w.offsets[1] = 3
		w.save(slow, 1)
		require.Equal(w.t, map[string]int64{firstID: 3}, w.loaded())
	})
}

func TestASlowWriteKeepsTheTimeOfItsAnswer(t *testing.T) {
	inWorld(t, func(w *world) {
		w.offsets[1] = 1
		w.store.Before(memstoretest.Once(memstoretest.Now, "", func() error {
			w.offsets = map[int32]int64{2: 2}
			w.save(w.saver(), 2)
			time.Sleep(time.Minute)
			return nil
		}))
		w.save(w.saver(), 1)
		require.Equal(w.t, map[string]int64{firstID: 2}, w.loaded())
	})
}

func TestUnreadableRecords(t *testing.T) {
	inWorld(t, func(w *world) {
		key := layout.GroupsKey("prod", 1)
		w.offsets[1] = 1
		w.store.Write(key, []byte(`{"format":2,"positions":"other"}`))
		require.ErrorIs(w.t, w.saver().save(w.t.Context(), 1), manifest.ErrNewerFormat)
		w.store.Write(key, []byte(`{"format":1,"posi`))
		_, err := Load(w.t.Context(), w.archive)
		require.ErrorIs(w.t, err, manifest.ErrDamaged)
		require.ErrorContains(w.t, err, key)
		w.save(w.saver(), 1)
		require.Equal(w.t, map[string]int64{firstID: 1}, w.loaded())
	})
}

func TestARewoundClusterSavesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		_, err := w.archive.Update(w.t.Context(), func(r *manifest.ArchiveRecord) error { r.Rewound = "behind"; return nil })
		require.NoError(w.t, err)
		w.offsets[1] = 1
		w.save(w.saver(), 1)
		require.Empty(w.t, w.loaded())
	})
}

func TestRunGoesOnAfterAFailure(t *testing.T) {
	inWorld(t, func(w *world) {
		s := w.saver()
		w.offsets[1], s.nodes = 1, func() []int32 { return []int32{1} }
		w.store.Before(memstoretest.Once(memstoretest.PutIf, "/1.json", func() error { return errors.New("down") }))
		ctx, cancel := context.WithTimeout(w.t.Context(), 90*time.Second)
		defer cancel()
		s.Run(ctx)
		require.Equal(w.t, map[string]int64{firstID: 1}, w.loaded())
	})
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"format":1,"positions":[{"group":"g","topic":"t","topic_id":"` + firstID + `","offsets":[{"offset":1}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := codec.Decode("key", data); err == nil {
			require.NoError(t, r.check())
		} else if !errors.Is(err, manifest.ErrNewerFormat) {
			require.ErrorIs(t, err, manifest.ErrDamaged)
		}
	})
}
