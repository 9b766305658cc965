package manifest_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	mem "github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

func claim(t *testing.T, s store.Store, c manifest.Claim) *manifest.Archive {
	t.Helper()
	a, err := c.Open(t.Context(), s)
	require.NoError(t, err)
	return a
}

func TestAClaimCreatesItsArchiveOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, c := mem.New(), manifest.Claim{ClusterID: "kafka-1"}
		_, err := c.Find(t.Context(), s)
		require.ErrorIs(t, err, manifest.ErrNoArchive)
		require.Empty(t, s.Keys(""))

		// Another agent gets there between this one's read and its write.
		var other *manifest.Archive
		s.Before(mem.Once(mem.PutIf, "archive.json", func() error {
			other = claim(t, s, c)
			return nil
		}))
		a := claim(t, s, c)
		require.Equal(t, []string{other.ID(), "kafka-1", "kafka-1"}, []string{a.ID(), a.Cluster(), a.ClusterID()})
		require.Equal(t, []string{"_catalog/kafka-1/archive.json"}, s.Keys(""))
	})
}

func TestAnotherClusterIsRefused(t *testing.T) {
	t.Parallel()
	s := mem.New()
	claim(t, s, manifest.Claim{Cluster: "prod"}) // a backfill of a directory that states no cluster
	require.Equal(t, "kafka-1", claim(t, s, manifest.Claim{Cluster: "prod", ClusterID: "kafka-1"}).ClusterID())
	require.Equal(t, "kafka-1", claim(t, s, manifest.Claim{Cluster: "prod"}).ClusterID())

	other := manifest.Claim{Cluster: "prod", ClusterID: "kafka-2"}
	_, err := other.Find(t.Context(), s)
	require.ErrorIs(t, err, manifest.ErrOtherCluster)
	require.Regexp(t, "kafka-1.*kafka-2", err)

	s = mem.New()
	s.Before(mem.Once(mem.PutIf, "archive.json", func() error {
		claim(t, s, manifest.Claim{Cluster: "prod", ClusterID: "kafka-1"})
		return nil
	}))
	_, err = other.Open(t.Context(), s)
	require.ErrorIs(t, err, manifest.ErrOtherCluster, "even if it comes second in a race")
}

func TestEntropyBitsAreFixedAtCreation(t *testing.T) {
	t.Parallel()
	s, p := mem.New(), layout.Partition{Topic: "my-topic", TopicID: topicID}
	claim(t, s, manifest.Claim{Cluster: "my-cluster", EntropyBits: new(3)})
	require.Equal(t, "111/my-cluster/my-topic/"+topicID+"/0/", claim(t, s, manifest.Claim{Cluster: "my-cluster"}).Partition(p).Key(""))
	require.Regexp(t, "^flat/", claim(t, s, manifest.Claim{Cluster: "flat", EntropyBits: new(0)}).Partition(p).Key(""))
	require.Regexp(t, "^[01]{5}/usual/", claim(t, s, manifest.Claim{Cluster: "usual"}).Partition(p).Key(""))
	for want, c := range map[string]manifest.Claim{
		"cannot change to 0": {Cluster: "my-cluster", EntropyBits: new(0)},
		"17 entropy bits":    {Cluster: "new", EntropyBits: new(17)},
		"is reserved":        {Cluster: "_probe"},
		"must be 1 to 249":   {Cluster: "a/b"},
	} {
		_, err := c.Open(t.Context(), s)
		require.ErrorContains(t, err, want)
	}
	require.Len(t, s.Keys(""), 3)
}

func TestChoosingAmongArchives(t *testing.T) {
	t.Parallel()
	s, ctx := mem.New(), t.Context()
	_, err := manifest.Open(ctx, s, "")
	require.ErrorIs(t, err, manifest.ErrNoArchive)

	prod := claim(t, s, manifest.Claim{Cluster: "prod", ClusterID: "kafka-1"})
	only, err := manifest.Open(ctx, s, "")
	require.NoError(t, err)
	require.Equal(t, prod.ID(), only.ID())
	_, err = manifest.Open(ctx, s, "pord")
	require.ErrorIs(t, err, manifest.ErrNoArchive)
	require.ErrorContains(t, err, "it has: prod")

	require.Equal(t, "kafka-2", claim(t, s, manifest.Claim{ClusterID: "kafka-2"}).Cluster())
	require.Equal(t, "prod", claim(t, s, manifest.Claim{ClusterID: "kafka-1"}).Cluster())
	_, err = manifest.Open(ctx, s, "")
	require.ErrorContains(t, err, "--cluster: kafka-2, prod")

	claim(t, s, manifest.Claim{Cluster: "second", ClusterID: "kafka-1"})
	_, err = manifest.Claim{ClusterID: "kafka-1"}.Open(ctx, s)
	require.ErrorContains(t, err, "--cluster: prod, second")

	// The archive that cannot be read may be this cluster's, so no new one is made.
	s.Write(layout.ArchiveKey("prod"), []byte("{"))
	_, err = manifest.Claim{ClusterID: "kafka-3"}.Open(ctx, s)
	require.ErrorIs(t, err, manifest.ErrDamaged)
}

// careless is a store that ignores conditions.
type careless struct{ *mem.Store }

func (c careless) PutIf(ctx context.Context, key string, data []byte, _ store.Version) (store.Version, error) {
	c.Write(key, data)
	_, version, err := c.Get(ctx, key)
	return version, err
}

func TestAStoreThatIgnoresConditionsIsRefused(t *testing.T) {
	t.Parallel()
	s := careless{mem.New()}
	_, err := manifest.Claim{Cluster: "prod"}.Open(t.Context(), s)
	require.ErrorContains(t, err, "conditional writes")
	require.Empty(t, s.Keys(""))
}

func TestARewoundArchiveIsReadAndNotWritten(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	_, err := f.archive.Update(f.ctx, func(r *manifest.ArchiveRecord) error {
		r.Rewound = "epoch 3 after 9"
		return nil
	})
	require.NoError(t, err)
	_, err = manifest.Claim{ClusterID: "kafka-1"}.Open(f.ctx, f.store)
	require.ErrorContains(t, err, "epoch 3 after 9")
	_, err = manifest.Open(f.ctx, f.store, "prod")
	require.NoError(t, err)
}

func TestAReplacedArchiveIsNoticed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.store.Remove(f.store.Keys("")...)
	_, err := f.archive.Record(f.ctx)
	require.ErrorIs(t, err, manifest.ErrNoArchive)
	claim(t, f.store, manifest.Claim{Cluster: "prod", ClusterID: "kafka-1"})
	_, err = f.archive.Record(f.ctx)
	require.ErrorIs(t, err, manifest.ErrNoArchive)
}

func (f *fixture) register(name, id string, seen time.Time) manifest.Topic {
	topic, err := f.archive.UpdateTopic(f.ctx, name, id, func(topic *manifest.Topic) error {
		topic.Partitions, topic.Seen = 1, seen
		return nil
	})
	require.NoError(f.t, err)
	return topic
}

func TestTopicsGoOnPastADamagedRecord(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	want := []manifest.Topic{
		f.register("a", topicID, noon), f.register("a", layout.ZeroTopicID, noon.Add(time.Hour)),
		f.register("a-1", topicID, noon), f.register("a.b", topicID, noon),
	}
	f.register("unwanted", topicID, noon)
	f.store.Write(layout.TopicsPrefix("prod")+"notes.txt", nil)
	f.store.Write(layout.TopicKey("prod", "a-0", topicID), []byte("{"))
	f.store.Write(layout.TopicKey("prod", "copied", topicID), f.store.Read(layout.TopicKey("prod", "a", topicID)))

	topics, unread, err := f.archive.Topics(f.ctx, func(name, _ string) bool { return name != "unwanted" })
	require.NoError(t, err)
	require.Equal(t, want, topics)
	require.Len(t, unread, 2)
	for i, name := range []string{"a-0", "copied"} {
		require.ErrorIs(t, unread[i], manifest.ErrDamaged)
		require.ErrorContains(t, unread[i], layout.TopicKey("prod", name, topicID))
		_, err = f.archive.UpdateTopic(f.ctx, name, topicID, func(*manifest.Topic) error { return nil })
		require.ErrorIs(t, err, manifest.ErrDamaged)
	}

	f.store.Before(mem.Fail(mem.List, "", errLost))
	_, _, err = f.archive.Topics(f.ctx, func(_, _ string) bool { return true })
	require.ErrorIs(t, err, errLost)
}

func TestRacingTopicUpdatesAllCount(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 0)
		f.store.After(func(context.Context, mem.Op, string) error {
			time.Sleep(time.Millisecond) // on the bubble's clock: all read before any writes
			return nil
		})
		errs := make([]error, 8)
		var writers sync.WaitGroup
		for i := range errs {
			writers.Go(func() {
				_, errs[i] = f.archive.UpdateTopic(f.ctx, "a", topicID, func(topic *manifest.Topic) error {
					topic.Partitions |= 1 << i
					return nil
				})
			})
		}
		writers.Wait()
		require.Equal(t, make([]error, 8), errs)
		topic, err := f.archive.Topic(f.ctx, "a", topicID)
		require.NoError(t, err)
		require.EqualValues(t, 0xff, topic.Partitions)
	})
}

func TestTopicUpdatesThatWriteNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.register("a", topicID, noon)
	f.store.ResetCounts()
	f.register("a", topicID, noon)
	for i, spoil := range []func(*manifest.Topic){
		func(t *manifest.Topic) { t.State = "archived" },
		func(t *manifest.Topic) { t.Partitions = -1 },
		func(t *manifest.Topic) { t.Policy.Retention = "soon" },
		func(t *manifest.Topic) { t.Policy.Retention = manifest.ByAge },
		func(t *manifest.Topic) { t.Policy.Grace = 1 << 60 },
	} {
		_, err := f.archive.UpdateTopic(f.ctx, "a", topicID, func(t *manifest.Topic) error {
			spoil(t)
			return nil
		})
		require.ErrorContains(t, err, "refusing to write", i)
	}
	_, err := f.archive.UpdateTopic(f.ctx, "..", topicID, nil)
	require.ErrorContains(t, err, "not a legal topic name")
	require.Zero(t, f.store.Count(mem.PutIf))
}

func TestANameMeansItsNewestIncarnationThatIsNotPurged(t *testing.T) {
	t.Parallel()
	oldest := manifest.Topic{ID: "z", Seen: noon.Add(-time.Hour), State: manifest.Live}
	tied := manifest.Topic{ID: "a", Seen: noon, State: manifest.Live}
	newest := manifest.Topic{ID: "b", Seen: noon, State: manifest.Deleted}
	purged := manifest.Topic{ID: "c", Seen: noon.Add(time.Hour), State: manifest.Purged}

	chosen, found := manifest.ChooseIncarnation([]manifest.Topic{tied, purged, newest, oldest})
	require.True(t, found)
	require.Equal(t, newest, chosen)
	_, found = manifest.ChooseIncarnation([]manifest.Topic{purged})
	require.False(t, found)
}
