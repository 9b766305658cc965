package retention

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

var purging = manifest.Policy{Retention: manifest.Forever, Purge: true, Grace: ms(7 * day)}

// deleted returns a topic whose deletion has just been proved.
func (f *fixture) deleted(name string, policy manifest.Policy) archived {
	a := f.topic(name, policy, 0)
	f.existences[a.TopicID] = cluster.TopicDeleted
	f.collect()
	require.Equal(f, manifest.Deleted, a.record().State)
	return a
}

func TestAPurgeWaitsForTheGraceAndLeavesTombstones(t *testing.T) {
	f := newFixture(t)
	a, kept := f.deleted("a", purging), f.deleted("kept", manifest.Policy{Retention: manifest.Forever})
	a.change(func(t *manifest.Topic) { t.Partitions = 2 }) // one was never archived
	late, due := a.upload(), f.now.Add(7*day)
	f.wait(7*day - time.Second)
	require.Equal(t, due, f.collect(Pass{Confirm: true}).NextPurge, "a confirmation does not end this grace")
	require.Contains(t, a.logs(), 0)

	f.wait(time.Second)
	require.Zero(t, f.collect().NextPurge)
	second := f.Archive.Partition(layout.Partition{Topic: "a", TopicID: a.TopicID, Index: 1})
	require.Equal(t, []string{a.Key(layout.ManifestName), second.Key(layout.ManifestName)}, f.store.Keys("c/a/"))
	require.Equal(t, manifest.Purged, a.record().State)
	require.ErrorIs(t, a.commit(late), manifest.ErrTombstone)
	kept.requireLogs(0)

	a.upload() // by a writer that had not heard
	f.collect()
	a.requireLogs()
}

func TestAPurgeNeedsBothProofs(t *testing.T) {
	for name, spoil := range map[string]func(f *fixture, id string) error{
		"brokers are down":  func(*fixture, string) error { return errDown },
		"nothing is proved": func(f *fixture, id string) error { f.existences[id] = cluster.ExistenceUnknown; return nil },
		"the topic is back": func(f *fixture, id string) error { f.existences[id] = cluster.TopicExists; return nil },
	} {
		for _, from := range []int{1, 2} {
			t.Run(fmt.Sprint(name, " from question ", from), func(t *testing.T) {
				f := newFixture(t)
				a := f.topic("a", manifest.Policy{Purge: true}, 0)
				f.existences[a.TopicID] = cluster.TopicDeleted
				asked := 0
				f.onFates = func() error {
					if asked++; asked < from {
						return nil
					}
					return spoil(f, a.TopicID)
				}
				_, _ = f.Collect(t.Context(), Pass{})
				a.requireLogs(0)

				f.existences[a.TopicID], f.onFates = cluster.TopicDeleted, func() error { return nil }
				f.collect()
				a.requireLogs()
			})
		}
	}
}

func TestWithoutAGraceOnePassPurgesWhateverTheClocks(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{Purge: true}, 0)
	f.existences[a.TopicID], f.skew = cluster.TopicDeleted, time.Second
	f.collect()
	a.requireLogs()
}

func TestATopicThatReappearsIsLiveAgain(t *testing.T) {
	f := newFixture(t)
	a := f.deleted("a", purging)
	f.existences[a.TopicID] = cluster.TopicExists
	f.collect()
	require.Equal(t, manifest.Live, a.record().State)
	f.wait(8 * day)
	f.existences[a.TopicID] = cluster.TopicDeleted
	f.collect()
	a.requireLogs(0)
}

func TestASlowClockDoesNotShortenTheGrace(t *testing.T) {
	f := newFixture(t)
	f.skew = -365 * day
	a := f.deleted("a", purging)
	f.skew = 0
	f.collect()
	a.requireLogs(0)
}

func TestAShorterGraceOrAnEndToKeepingWaits(t *testing.T) {
	for name, before := range map[string]manifest.Policy{"shorter grace": purging, "keep": {Retention: manifest.Forever, Grace: ms(7 * day)}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			a := f.deleted("a", before)
			a.change(func(t *manifest.Topic) { t.SetPolicy(manifest.Policy{Purge: true}, f.now) })
			f.wait(6 * day)
			f.collect()
			a.requireLogs(0)
			f.wait(day)
			f.collect()
			a.requireLogs()
		})
	}
}

func TestTheBrakeOnMassDeletion(t *testing.T) {
	for _, c := range []struct {
		deleted, live int
		braked        bool
	}{{3, 0, false}, {4, 11, true}, {4, 12, false}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			f := newFixture(t)
			var last archived
			for i := range c.live + c.deleted {
				if last = f.topic(fmt.Sprint("t", i), purging, 0); i >= c.live {
					f.existences[last.TopicID] = cluster.TopicDeleted
				}
			}
			f.collect()
			f.wait(7 * day)
			only := Pass{Match: func(name, _ string) bool { return name == last.Topic }}
			require.Equal(t, c.braked, f.collect(only).Braked)
			require.Equal(t, c.braked, len(last.logs()) == 1)
			f.collect(Pass{Confirm: true})
			last.requireLogs()
		})
	}
}

func TestConfirmingOneTopicDoesNotReleaseTheOthers(t *testing.T) {
	f := newFixture(t)
	var topics []archived
	for i := range 4 {
		topics = append(topics, f.deleted(fmt.Sprint("t", i), purging))
	}
	f.wait(7 * day)
	f.collect(Pass{Confirm: true, Match: func(name, _ string) bool { return name == "t0" }})
	f.collect()
	topics[1].requireLogs(0)
}

func TestADeletionThatDiesAtAnyRequestIsFinishedByTheNext(t *testing.T) {
	for limit := 1; limit < 70; limit++ {
		t.Run(fmt.Sprint("after ", limit), func(t *testing.T) {
			f := newFixture(t)
			a, gone := f.topic("a", byAge(day), 3*day, 2*day, 0), f.topic("b", manifest.Policy{Purge: true}, 0, 0)
			f.existences[gone.TopicID] = cluster.TopicDeleted
			f.store.ResetCounts()
			f.store.Before(func(context.Context, memstoretest.Op, string) error {
				if f.store.Count() > limit {
					return errDown
				}
				return nil
			})
			_, _ = f.Collect(t.Context(), Pass{})
			f.store.Before(nil)
			for _, each := range []archived{a, gone} {
				for _, e := range each.manifest().Entries {
					require.Contains(t, each.logs(), int(e.First), "the manifest changes first")
				}
			}
			f.collect()
			require.Len(t, f.store.Keys("c/"), 2+3, "two manifests and an entry")
			require.Equal(t, manifest.Purged, gone.record().State)
		})
	}
}

func TestKeepingMore(t *testing.T) {
	sized := func(p manifest.Policy, bytes int64) manifest.Policy { p.MaxBytes = bytes; return p }
	follow := manifest.Policy{Retention: manifest.FollowTopic, Purge: true, Grace: ms(7 * day)}
	for _, c := range []struct{ old, next, want manifest.Policy }{
		{byAge(9 * day), byAge(day), byAge(9 * day)},
		{sized(byAge(day), 5), sized(byAge(9*day), 1), sized(byAge(9*day), 5)},
		{sized(byAge(day), 5), byAge(day), byAge(day)},
		{byAge(day), sized(byAge(day), 5), byAge(day)},
		{follow, byAge(day), follow},
		{byAge(day), manifest.Policy{Retention: manifest.Forever}, manifest.Policy{Retention: manifest.Forever, Grace: ms(7 * day)}},
		{manifest.Policy{Retention: manifest.Forever}, purging, manifest.Policy{Retention: manifest.Forever, Grace: ms(7 * day)}},
	} {
		require.Equal(t, c.want, KeepingMore(c.old, c.next))
	}
}

func TestAPurgeDeletesTheTopicsErasureRecordsLast(t *testing.T) {
	f := newFixture(t)
	a, kept := f.deleted("a", purging), f.deleted("ab", manifest.Policy{Retention: manifest.Forever})
	shared := a.Partition.Partition
	shared.Index = layout.AllPartitions
	others := layout.ErasureKey("c", kept.Partition.Partition, 1)
	for _, key := range []string{layout.ErasureKey("c", a.Partition.Partition, 1), layout.ErasureKey("c", shared, 1), others} {
		f.store.Write(key, []byte("{}"))
	}
	records := func() []string { return f.store.Keys(layout.CatalogPrefix + "c/erasures/") }
	f.wait(7 * day)
	f.DryRun = true
	f.collect()
	require.Len(t, records(), 3)

	f.DryRun = false
	for _, failing := range []string{a.Key(layout.ManifestName), "/erasures/"} {
		f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
			if (op == memstoretest.PutIf || op == memstoretest.Delete) && strings.Contains(key, failing) {
				return errDown
			}
			return nil
		})
		_, err := f.Collect(t.Context(), Pass{})
		require.ErrorIs(t, err, errDown)
		require.Len(t, records(), 3)
		require.Equal(t, manifest.Deleted, a.record().State, "so that the purge is taken up again")
	}
	f.store.Before(nil)
	f.collect()
	require.Equal(t, []string{others}, records())

	f.store.Write(layout.ErasureKey("c", shared, 2), []byte("{}"))
	f.collect()
	require.Equal(t, []string{others}, records(), "a record that has landed after the purge")
}
