package retention

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestAgeRemovesOnlyAPrefixAndForeseesTheRest(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", byAge(10*day), 12*day, 11*day, 9*day, 30*day)
	outlook, err := f.Expire(t.Context(), a.record(), 0, nil)
	require.NoError(t, err)
	a.requireLogs(200, 300)
	require.Equal(t, []Deletion{{
		Partition: a.Partition.Partition, Reason: Expired, Why: "retention 10d", Offsets: manifest.Range{End: 200}, Entries: 2, Bytes: 2000,
	}}, f.reported)
	require.WithinDuration(t, f.now.Add(day), outlook.At, time.Millisecond)

	f.wait(day + time.Second)
	f.collect()
	require.Equal(t, []string{a.Key(layout.ManifestName)}, f.store.Keys(a.Key("")))
	require.EqualValues(t, 400, a.manifest().Floor)
}

func TestOddTimestampsNeitherBlockNorHastenExpiry(t *testing.T) {
	f := newFixture(t)
	future := f.topic("future", byAge(10*day), -175*365*day)
	unstamped := f.topic("unstamped", byAge(10*day))
	unstamped.add(func(e *manifest.Entry) { e.MaxTimestamp, e.Modified = -1, f.now.Add(-5*day) })

	f.wait(4 * day)
	f.collect()
	unstamped.requireLogs(0)
	f.wait(2 * day)
	f.collect()
	unstamped.requireLogs()
	future.requireLogs(0)
	f.wait(5 * day)
	f.collect()
	future.requireLogs()
}

func TestSizeCountsOnlyCommittedEntries(t *testing.T) {
	f := newFixture(t)
	policy := byAge(10 * day)
	policy.MaxBytes = 1500
	a := f.topic("a", policy, 0, 0, 0, 0)
	for range 5 {
		a.duplicate()
	}
	f.collect()
	a.requireLogs(200, 300)
}

func TestTheTopicsRetentionNeedsItsLeadersWord(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{Retention: manifest.FollowTopic}, 0, 0, 0)
	require.NoError(t, a.edit(func(e *manifest.Edit) error { e.RaiseGeneration(); return e.Fence(3) }))
	id := cluster.Partition(a.Partition.Partition)
	for _, unproven := range []cluster.Position{{LeaderEpoch: 3, LogStart: 150, Err: errDown}, {LeaderEpoch: 2, LogStart: 150}} {
		f.positions[id] = unproven
		f.collect()
		a.requireLogs(0, 100, 200)
	}
	f.positions[id] = cluster.Position{LeaderEpoch: 3, LogStart: 150}
	f.collect()
	a.requireLogs(100, 200)
	require.EqualValues(t, 150, a.manifest().Start())

	f.positions[id] = cluster.Position{LeaderEpoch: 3, LogStart: 900}
	f.collect()
	require.EqualValues(t, 300, a.manifest().Floor, "never past what was archived")
}

func TestWhatNoPolicyOrOnlyADefaultCoversIsKept(t *testing.T) {
	f := newFixture(t)
	named := byAge(day)
	named.ExpireCompacted = true
	for _, c := range []struct {
		cleanup string
		policy  manifest.Policy
		left    int
	}{
		{"delete", manifest.Policy{}, 1},
		{"delete", manifest.Policy{Retention: manifest.Forever}, 1},
		{"compact", byAge(day), 1},
		{"", byAge(day), 1},
		{"compact,delete", byAge(day), 0},
		{"compact", named, 0},
	} {
		a := f.topic("a", c.policy, 1000*day)
		a.change(func(t *manifest.Topic) { t.CleanupPolicy = c.cleanup })
		f.collect()
		require.Len(t, a.logs(), c.left, "%+v", c)
	}
}

func TestAMistypedRetentionWaitsForTheGrace(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", byAge(90*day), 91*day, 30*day, 0)
	typo := byAge(9 * day)
	typo.Grace = 0
	a.change(func(t *manifest.Topic) { t.SetPolicy(typo, f.now) })
	due := f.now.Add(7 * day)

	waiting := f.collect().Waiting
	a.requireLogs(100, 200)
	require.Equal(t, []Deletion{{
		Partition: a.Partition.Partition, Reason: Expired, Why: "retention 9d", Offsets: manifest.Range{First: 100, End: 200}, Entries: 1, Bytes: 1000, Due: due,
	}}, waiting)
	require.Equal(t, []Pending{{Reason: Expired, Due: due}}, PendingFor(a.record(), false, f.now))

	f.wait(7*day - time.Second)
	f.collect()
	a.requireLogs(100, 200)
	f.wait(time.Second)
	f.collect()
	a.requireLogs(200)
}

func TestKeepingMoreAppliesAtOnceAndConfirmationEndsAWait(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", byAge(9*day), 30*day)
	a.change(func(t *manifest.Topic) { t.SetPolicy(byAge(90*day), f.now) })
	require.Empty(t, PendingFor(a.record(), false, f.now))
	f.collect()
	a.change(func(t *manifest.Topic) { t.SetPolicy(byAge(9*day), f.now) })
	f.collect()
	f.collect(Pass{Confirm: true, Match: func(name, _ string) bool { return name == "b" }})
	a.requireLogs(0)
	f.collect(Pass{Confirm: true})
	a.requireLogs()
}

func TestOneClockThatIsAheadDeletesNothingEarly(t *testing.T) {
	for _, ahead := range []string{"keeper", "store"} {
		t.Run(ahead, func(t *testing.T) {
			f := newFixture(t)
			a, deleted := f.topic("a", byAge(10*day), 11*day, 0), f.topic("b", byAge(900*day), 0)
			f.existences[deleted.TopicID] = cluster.TopicDeleted
			f.collect()
			if f.skew = 365 * day; ahead == "store" {
				f.skew = 0
				f.store.SetNow(f.now.Add(365 * day))
			}
			f.collect()
			a.requireLogs(100)
			deleted.requireLogs(0)
		})
	}
}

func TestAStaleRecordGivesNoLicence(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", byAge(day), 2*day)
	stale := a.record()
	a.change(func(t *manifest.Topic) { t.SetPolicy(byAge(90*day), f.now) })
	_, err := f.Expire(t.Context(), stale, 0, nil)
	require.NoError(t, err)
	a.requireLogs(0)
}

func TestDivergedEntriesGoByAgeOrTrim(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", byAge(10*day), 0, 0)
	a.cut(100)
	f.wait(5 * day)
	a.add(func(*manifest.Entry) {})
	f.collect()
	a.requireLogs(0, 100, 100)
	f.wait(6 * day)
	f.collect()
	a.requireLogs(100)

	b := f.topic("b", manifest.Policy{}, 0, 0, 0)
	b.cut(100)
	require.NoError(t, f.Trim(t.Context(), b.record(), 0, Trim{BeforeOffset: 299, OnlyDiverged: true}))
	b.requireLogs(0, 100, 200)
	require.NoError(t, f.Trim(t.Context(), b.record(), 0, Trim{All: true, OnlyDiverged: true}))
	require.Len(t, f.store.Keys(b.Key("")), 4, "the manifest and one entry")
}

func TestTrimReportsObjectsThatItCouldNotDelete(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{}, 3*day, 2*day, 0)
	require.NoError(t, f.Trim(t.Context(), a.record(), 0, Trim{BeforeTime: f.now.Add(-2 * day)}))
	a.requireLogs(100, 200)
	f.store.Before(memstoretest.Fail(memstoretest.Delete, "", errDown))
	require.ErrorIs(t, f.Trim(t.Context(), a.record(), 0, Trim{BeforeOffset: 200}), errDown)
	f.store.Before(nil)
	f.collect()
	a.requireLogs(200)
}

func TestAHoldStopsEveryKindOfDeletion(t *testing.T) {
	for name, hold := range map[string]func(*fixture, []archived, bool){
		"topic": func(_ *fixture, topics []archived, on bool) {
			for _, a := range topics {
				a.change(func(t *manifest.Topic) { t.Hold = on })
			}
		},
		"archive": func(f *fixture, _ []archived, on bool) {
			_, err := f.Archive.Update(f.Context(), func(r *manifest.ArchiveRecord) error { r.Hold = on; return nil })
			require.NoError(f, err)
		},
		"rewound cluster": func(f *fixture, _ []archived, on bool) {
			_, err := f.Archive.Update(f.Context(), func(r *manifest.ArchiveRecord) error { r.Rewound = map[bool]string{true: "why"}[on]; return nil })
			require.NoError(f, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			a, deleted := f.topic("a", byAge(day), 2*day), f.topic("b", manifest.Policy{Purge: true}, 0)
			a.duplicate()
			f.existences[deleted.TopicID] = cluster.TopicDeleted
			hold(f, []archived{a, deleted}, true)
			require.NotEmpty(t, f.collect().Held)
			require.ErrorIs(t, f.Trim(t.Context(), a.record(), 0, Trim{All: true}), ErrHeld)
			require.Zero(t, f.store.Count(memstoretest.Delete)-1, "only the probe's")

			hold(f, []archived{a, deleted}, false)
			f.collect()
			a.requireLogs()
			deleted.requireLogs()
		})
	}
}

func TestADryRunWritesNothingAndReportsWhatTheRealOneDoes(t *testing.T) {
	f := newFixture(t)
	a, deleted := f.topic("a", byAge(90*day), 30*day, 0), f.topic("b", manifest.Policy{Purge: true}, 0)
	a.change(func(t *manifest.Topic) { t.SetPolicy(byAge(day), f.now) })
	a.uploadBatches(100, 200, thousandBytes(100))
	deleted.upload()
	f.existences[deleted.TopicID] = cluster.TopicDeleted

	f.DryRun = true
	f.store.ResetCounts()
	f.collect(Pass{Confirm: true})
	require.Zero(t, f.store.Count(memstoretest.Put, memstoretest.PutIf, memstoretest.Delete, memstoretest.Abort))
	foretold := f.reported
	f.DryRun, f.reported = false, nil
	f.collect(Pass{Confirm: true})
	require.Len(t, f.reported, 3)
	require.ElementsMatch(t, f.reported, foretold)
}

func TestAnOffloadedTopicFollowsItsLogStartOnlyOnceThatIsConfirmed(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", byAge(90*day), 100*day, 0, 0)
	a.change(func(t *manifest.Topic) { t.Offloaded = true })
	f.positions[cluster.Partition(a.Partition.Partition)] = cluster.Position{LogStart: 200}
	a.change(func(t *manifest.Topic) { t.SetPolicy(byAge(80*day), f.now) })
	f.collect(Pass{Confirm: true})
	a.requireLogs(100, 200)
	require.True(t, a.record().Offloaded, "what was confirmed was another retention")

	a.change(func(t *manifest.Topic) { t.SetPolicy(manifest.Policy{Retention: manifest.FollowTopic}, f.now) })
	f.wait(1000 * day)
	f.collect()
	a.requireLogs(100, 200)
	a.change(func(t *manifest.Topic) { t.Earlier = nil })
	require.Equal(t, []string{"a"}, f.collect(Pass{Confirm: true}).Resumed)
	a.requireLogs(200)
}

func TestAnEntryThatAnErasureHasEmptiedKeepsItsAge(t *testing.T) {
	for name, remove := range map[string]func(a archived){
		"trim": func(a archived) {
			require.NoError(a.f, a.f.Trim(a.f.Context(), a.record(), 0, Trim{BeforeTime: a.f.now.Add(-7 * day)}))
		},
		"retention": func(a archived) {
			a.change(func(t *manifest.Topic) { t.Policy = byAge(7 * day) })
			a.f.collect()
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := encodedTopic(t)
			for _, age := range []time.Duration{9 * day, 3 * day} {
				a.add(func(e *manifest.Entry) {
					e.MaxTimestamp, e.Modified, e.Erased, e.Merges = -1, a.f.now.Add(-age), 100, 1
				})
			}
			remove(a)
			a.requireLogs(100)
		})
	}
}
