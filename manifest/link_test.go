package manifest_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	mem "github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const goldenDirOfLinks = "testdata/links"

func seal(edit *manifest.Edit) error { return edit.Seal() }

func expireSealed(floor int64) change {
	return func(edit *manifest.Edit) error {
		_, err := edit.ExpireSealed(context.Background(), floor)
		return err
	}
}

func (f *fixture) topic(change func(*manifest.Topic)) manifest.Topic {
	t, err := f.archive.UpdateTopic(f.ctx, f.Topic, f.TopicID, func(t *manifest.Topic) error {
		t.Partitions, t.Seen = 1, noon
		change(t)
		return nil
	})
	require.NoError(f.t, err)
	return t
}

// successor returns a partition of a new archive that goes on from an offset of f's. It writes nothing to f.
func (f *fixture) successor(cluster string, joint int64, clone bool) *fixture {
	next := &fixture{t: f.t, ctx: f.ctx, store: f.store}
	var err error
	next.archive, err = manifest.Claim{ClusterID: cluster, EntropyBits: new(2), Format: manifest.Format2}.Open(f.ctx, f.store)
	require.NoError(f.t, err)
	next.Partition = next.archive.Partition(orders)
	link := f.archive.LinkTo(manifest.Topic{Name: f.Topic, ID: f.TopicID}, clone, noon.Add(-time.Hour))
	topic := next.topic(func(t *manifest.Topic) {
		t.SetPredecessor(link, []manifest.Joint{{Offset: joint, Horizon: f.m.End, Tail: joint / 2}})
	})
	next.m, err = next.CreateLinked(f.ctx, topic.Adopted(0))
	require.NoError(f.t, err)
	return next
}

// ancestors returns each one's archive, and what is shown of it.
func (f *fixture) ancestors() (shown []string, _ error) {
	ancestors, err := f.Ancestors(f.ctx, f.stored(), (*manifest.Partition).Load)
	for _, a := range ancestors {
		if a.Shown.Len() == 0 {
			a.Shown = manifest.Range{}
		}
		shown = append(shown, fmt.Sprint(a.Link.Cluster, a.Shown))
	}
	return shown, err
}

func (f *fixture) requireAncestors(want ...string) {
	f.t.Helper()
	shown, err := f.ancestors()
	require.NoError(f.t, err)
	require.Equal(f.t, want, shown)
}

// writeSampleOfLinks uses every field that a restore adds. Its first archive has format 1 until it is sealed.
func writeSampleOfLinks(t *testing.T) *mem.Store {
	f := newFixture(t, 0)
	f.grow(20)
	f.commit(seal)
	next := f.successor("kafka-2", 15, false)
	next.grow(25)
	f.topic(func(t *manifest.Topic) {
		t.Seal()
		t.Successor = next.archive.Ref(manifest.Topic{Name: "orders", ID: topicID})
	})
	succeed(t, next.archive, manifest.Succession{Continues: []string{"prod"}})
	succeed(t, next.successor("kafka-3", 25, true).archive,
		manifest.Succession{Clones: []string{"kafka-2"}, Restoring: []string{"payments"}})
	return f.store
}

func TestWhatARestoreWritesIsPinned(t *testing.T) {
	t.Parallel()
	requirePinned(t, writeSampleOfLinks(t), goldenDirOfLinks)
}

func TestPinnedLinksAreFollowed(t *testing.T) {
	t.Parallel()
	f := &fixture{t: t, ctx: t.Context(), store: goldenIn(t, goldenDirOfLinks)}
	a, err := manifest.Open(f.ctx, f.store, "kafka-3")
	require.NoError(t, err)
	f.Partition = a.Partition(orders)
	f.requireAncestors("kafka-2{15 25}", "prod{0 15}")
	topic, err := a.Topic(f.ctx, "orders", topicID)
	require.NoError(t, err)
	require.Equal(t, topic.Adopted(0), f.stored().Adopted)
	require.Zero(t, topic.Adopted(1), "a partition that was added later has no link")
	require.ErrorIs(t, a.CheckNotRestoring(f.ctx, "payments"), manifest.ErrRestoring)
	require.NoError(t, a.CheckNotRestoring(f.ctx, "orders"))
}

// The first release refuses any record of format 2, and drops from one of format 1 the fields that it does not know.
func TestLinksAndSealsStandOnlyInFormatTwo(t *testing.T) {
	t.Parallel()
	newField := regexp.MustCompile(`"(succession|predecessor|joints|sealed|successor|adopted)":`)
	sample, records := writeSampleOfLinks(t), 0
	for _, key := range sample.Keys("") {
		record := string(sample.Read(key))
		if !newField.MatchString(record) {
			continue
		}
		records++
		require.True(t, strings.HasPrefix(record, `{"format":2,`), key)
		sample.Write(key, []byte(strings.Replace(record, `"format":2`, `"format":1`, 1)))
		require.ErrorContains(t, readEveryArchive(t.Context(), sample), key+" is damaged: it states format 1")
		sample.Write(key, []byte(record))
	}
	require.Equal(t, 8, records)
	require.NoError(t, readEveryArchive(t.Context(), sample))

	f := newFixture(t, 0)
	_, err := f.archive.Update(f.ctx, func(r *manifest.ArchiveRecord) error {
		r.Succession = &manifest.Succession{Restoring: []string{"orders"}}
		return nil
	})
	require.ErrorContains(t, err, "refusing to write")
	_, err = f.archive.UpdateTopic(f.ctx, "orders", topicID, func(t *manifest.Topic) error {
		t.Successor = f.archive.Ref(*t)
		return nil
	})
	require.ErrorContains(t, err, "refusing to write")
}

func readEveryArchive(ctx context.Context, s *mem.Store) error {
	archives, err := manifest.OpenAll(ctx, s)
	for _, a := range archives {
		if _, err := a.Topic(ctx, "orders", topicID); err != nil {
			return err
		}
		if _, err := a.Partition(orders).Load(ctx); err != nil {
			return err
		}
	}
	return err
}

func TestASealStopsEveryWriterThatHasNotSeenIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 5)
	f.commit(hide(5))
	f.commit(f.upload(0, 10).add)
	f.grow(30)
	before := f.m
	f.commit(seal)
	reveal := func(edit *manifest.Edit) error {
		edit.RevealBelowLogStart()
		return nil
	}
	for name, c := range map[string]change{
		"add": f.upload(30, 40).add, "truncate": cut(20), "expire": expire(10), "purge": bury, "reveal": reveal,
	} {
		_, err := f.try(before, c)
		require.ErrorIs(t, err, manifest.ErrSealed, name)
	}
	f.commit(seal)
	require.Equal(t, before.Revision+1, f.stored().Revision)

	f.commit(expireSealed(10))
	require.EqualValues(t, 10, f.m.Start())
	f.commit(func(edit *manifest.Edit) error {
		edit.Unseal()
		return nil
	})
	f.grow(40)
	f.commit(bury)
	_, err := f.try(f.m, seal)
	require.ErrorIs(t, err, manifest.ErrTombstone)
}

func TestNoWriterReachesBelowTheJoint(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(30)
	next := f.successor("kafka-2", 25, false)
	next.commit(next.upload(40, 50).add)
	gaps, err := next.Gaps(f.ctx, next.m, 0)
	require.NoError(t, err)
	require.Equal(t, []manifest.Range{{First: 25, End: 40}}, gaps)
	for name, c := range map[string]change{"add": next.upload(20, 25).add, "straddle": next.upload(20, 30).add, "truncate": cut(24)} {
		_, err := next.try(next.m, c)
		require.ErrorIs(t, err, manifest.ErrBelowJoint, name)
		require.NotContains(t, err.Error(), "broken record", "it is refused before any page is written")
	}
	next.commit(hide(20), cut(25))
	next.requireAncestors("prod{0 25}")

	again, err := next.CreateLinked(f.ctx, next.m.Adopted)
	require.NoError(t, err)
	require.Equal(t, next.m.Revision, again.Revision)
	moved := next.m.Adopted
	moved.Offset++
	_, err = next.CreateLinked(f.ctx, moved)
	require.ErrorContains(t, err, "before it was linked")
	_, err = f.CreateLinked(f.ctx, moved)
	require.ErrorContains(t, err, "before it was linked")
}

func TestAManifestThatDoesNotStartAtItsJointIsDamaged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(30)
	next := f.successor("kafka-2", 25, false)
	for _, end := range []int64{24, 26} {
		next.m.End = end
		f.store.Write(next.Key(layout.ManifestName), []byte(asJSON(t, next.m)))
		_, err := next.Load(f.ctx)
		require.ErrorIs(t, err, manifest.ErrDamaged, end)
	}
}

func TestAncestorsShowEachOffsetOnce(t *testing.T) {
	t.Parallel()
	first := newFixture(t, 0)
	first.grow(30)
	second := first.successor("kafka-2", 25, false)
	second.grow(45)
	third, early := second.successor("kafka-3", 45, false), second.successor("kafka-4", 12, true)
	third.requireAncestors("kafka-2{25 45}", "prod{0 25}")
	early.requireAncestors("kafka-2{0 0}", "prod{0 12}")

	first.commit(expire(3))
	third.requireAncestors("kafka-2{25 45}", "prod{3 25}")
	second.commit(expire(12))
	third.requireAncestors("kafka-2{25 45}", "prod{12 25}")
	early.requireAncestors("kafka-2{0 0}")

	first.store.Remove(first.Key(layout.ManifestName))
	shown, err := third.ancestors()
	require.ErrorIs(t, err, manifest.ErrDamaged)
	require.Equal(t, []string{"kafka-2{25 45}"}, shown)
	third.commit(expire(25))
	third.requireAncestors("kafka-2{25 45}")
	third.commit(expire(45))
	third.requireAncestors()
}

func TestACloneLosesItsHistoryOnlyToALaterTruncationBelowItsJoint(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(40)
	f.commit(func(edit *manifest.Edit) error { return edit.Truncate(f.ctx, 10, noon.Add(-2*time.Hour)) })
	f.grow(40)
	clone := f.successor("kafka-2", 30, true)
	f.commit(cut(30))
	clone.requireAncestors("prod{0 30}")

	f.commit(cut(20))
	f.grow(50)
	_, err := clone.ancestors()
	require.ErrorIs(t, err, manifest.ErrDamaged)
	f.commit(bury)
	clone.requireAncestors("prod{0 0}")
}

func TestLinksThatFormACircleAreDamage(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(30)
	next := f.successor("kafka-2", 30, false)
	f.store.Write(f.Key(layout.ManifestName), f.store.Read(next.Key(layout.ManifestName)))
	_, err := next.ancestors()
	require.ErrorIs(t, err, manifest.ErrDamaged)
}
