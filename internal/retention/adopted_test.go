package retention

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// restored links a topic of a new cluster to a, and gives it a policy and an entry for each age. Its fixture is that cluster's.
func (a archived) restored(r archivetest.Restore, policy manifest.Policy, ages ...time.Duration) archived {
	old := a.f
	f := &fixture{
		T: old.T, store: old.store, now: old.now, onFates: func() error { return nil },
		existences: map[string]cluster.TopicExistence{}, positions: map[cluster.Partition]cluster.Position{},
	}
	n := len(f.store.Keys(layout.CatalogPrefix))
	f.restart(archivetest.Open(f, f.store, fmt.Sprint("new", n)))
	r.From, r.Source = old.Archive, a.Partition.Partition
	r.To, r.Target = f.Archive, layout.Partition{Topic: a.Topic, TopicID: fmt.Sprintf("%022d", 1000+n)}
	r.Link(f)
	successor := archived{f, f.Archive.Partition(r.Target)}
	successor.change(func(t *manifest.Topic) { t.Policy = policy })
	for _, age := range ages {
		successor.add(func(e *manifest.Entry) { e.MaxTimestamp = f.now.Add(-age).UnixMilli() })
	}
	return successor
}

func (a archived) adopted(policy manifest.Policy, ages ...time.Duration) archived {
	return a.restored(archivetest.Restore{}, policy, ages...)
}

// restart gives the fixture a collector that remembers nothing.
func (f *fixture) restart(a *manifest.Archive) {
	f.Collector = &Collector{
		Archive: a, Brokers: f, Log: zerolog.Nop(), Clock: func() time.Time { return f.now },
		Report: func(d Deletion) { f.reported = append(f.reported, d) },
	}
}

func (a archived) trim(trim Trim) error { return a.f.Trim(a.f.Context(), a.record(), 0, trim) }

func (a archived) ref() manifest.TopicRef { return a.f.Archive.Ref(a.record()) }

func (f *fixture) changeArchive(change func(*manifest.ArchiveRecord)) {
	_, err := f.Archive.Update(f.Context(), func(r *manifest.ArchiveRecord) error { change(r); return nil })
	require.NoError(f, err)
}

func until(joint, horizon int64) archivetest.Restore {
	return archivetest.Restore{Joints: []manifest.Joint{{Offset: joint, Horizon: horizon, Tail: joint}}}
}

func TestASealedTopicsOwnPolicyDeletesNothingAndItsSweepsWork(t *testing.T) {
	f := newFixture(t)
	var topics []archived
	for i := range 5 {
		a := f.topic(fmt.Sprint("t", i), byAge(90*day), 100*day)
		a.change(func(t *manifest.Topic) { t.SetPolicy(byAge(day), f.now) })
		a.duplicate()
		a.adopted(manifest.Policy{})
		f.existences[a.TopicID] = cluster.TopicDeleted
		topics = append(topics, a)
	}
	for _, pass := range []Pass{{}, {Confirm: true}} {
		outcome := f.collect(pass)
		require.False(t, outcome.Braked)
		require.Zero(t, outcome.NextPurge)
		require.Empty(t, outcome.Waiting)
		require.Empty(t, outcome.Held)
		for _, a := range topics {
			a.requireLogs(0)
			require.Empty(t, PendingFor(a.record(), false, f.now))
		}
		f.wait(30 * day)
	}
}

func TestAManifestsSealAloneStopsExpiryAndPurgeQuietly(t *testing.T) {
	f := newFixture(t)
	a := f.deleted("a", byAge(day))
	require.NoError(t, a.edit((*manifest.Edit).Seal))
	f.wait(30 * day)
	f.collect()
	a.requireLogs(0)
	require.Equal(t, manifest.Deleted, a.record().State)

	b := f.topic("b", byAge(day), 2*day)
	f.store.Before(memstoretest.Once(memstoretest.PutIf, b.Key(layout.ManifestName), func() error {
		return b.edit((*manifest.Edit).Seal)
	}))
	f.collect()
	b.requireLogs(0)
}

func TestTheLastSuccessorsAgeExpiresEveryPredecessor(t *testing.T) {
	first := newFixture(t).topic("a", manifest.Policy{}, 30*day, 20*day)
	second := first.adopted(byAge(day), 15*day, 9*day)
	third := second.adopted(byAge(10*day), 5*day)
	f := third.f

	f.DryRun = true
	f.collect()
	previewed := f.reported
	first.requireLogs(0, 100)
	f.reported = nil
	f.restart(f.Archive)
	outlook, err := f.Expire(t.Context(), third.record(), 0, nil)
	require.NoError(t, err)
	first.requireLogs()
	second.requireLogs(300)
	require.WithinDuration(t, f.now.Add(day), outlook.At, time.Millisecond)
	like := Deletion{Partition: third.Partition.Partition, Reason: Expired, Why: "retention 10d"}
	near, far := like, like
	near.From, near.Offsets, near.Entries, near.Bytes = second.ref(), manifest.Range{First: 200, End: 300}, 1, 1000
	far.From, far.Offsets, far.Entries, far.Bytes = first.ref(), manifest.Range{End: 200}, 2, 2000
	require.Equal(t, []Deletion{near, far}, f.reported)
	require.Equal(t, previewed, f.reported)

	f.wait(6 * day)
	f.collect()
	second.requireLogs()
	third.requireLogs()
}

func TestSizeIsThatOfTheWholeLogUpToTheJoint(t *testing.T) {
	policy := byAge(10 * day)
	policy.MaxBytes = 2500
	source := newFixture(t).topic("a", manifest.Policy{}, 0, 0, 0, 0, 0)
	successor := source.restored(until(300, 500), policy, 0)
	successor.f.collect()
	source.requireLogs(100, 200, 300, 400)
}

func TestWhatLiesPastTheJointGoesOnlyByATrimOfTheSource(t *testing.T) {
	source := newFixture(t).topic("a", manifest.Policy{}, 9*day, 9*day, 9*day, 9*day)
	source.cut(300)
	successor := source.restored(until(150, 300), byAge(day), 9*day, 9*day)
	successor.f.wait(2 * day)
	successor.f.collect()
	require.NoError(t, successor.trim(Trim{All: true}))
	source.requireLogs(100, 200, 300)
	require.EqualValues(t, 150, source.manifest().Floor)

	require.NoError(t, source.trim(Trim{All: true}))
	source.requireLogs()
}

func TestALaterJointBelowAnEarlierOneEndsBothHistories(t *testing.T) {
	first := newFixture(t).topic("a", manifest.Policy{}, 9*day, 0, 0)
	second := first.adopted(manifest.Policy{}, 0)
	third := second.restored(until(100, 400), byAge(day), 9*day, 0)
	third.f.collect()
	first.requireLogs(100, 200)
	second.requireLogs(300)
	third.requireLogs(200)
}

func TestAPredecessorsDivergedEntriesExpireEvenAfterItsHistory(t *testing.T) {
	source := newFixture(t).topic("a", manifest.Policy{}, 20*day, 0)
	source.cut(100)
	successor := source.adopted(byAge(10 * day))
	successor.f.collect()
	source.requireLogs(100)
	successor.f.wait(11 * day)
	successor.f.collect()
	source.requireLogs()
}

func TestOnlyTheNamedSuccessorDeletesAndOthersHide(t *testing.T) {
	for name, link := range map[string]func(source archived) archived{
		"a clone": func(source archived) archived {
			return source.restored(archivetest.Restore{Clone: true}, byAge(day))
		},
		"a clone of its own predecessor": func(source archived) archived {
			clone := source.restored(archivetest.Restore{Clone: true}, byAge(day))
			require.NoError(source.f, source.edit((*manifest.Edit).Seal))
			source.change(func(t *manifest.Topic) { t.Seal(); t.Successor = clone.ref() })
			return clone
		},
		"an adopted clone": func(source archived) archived {
			return source.restored(archivetest.Restore{Clone: true}, manifest.Policy{}).adopted(byAge(day))
		},
		"a clone of a successor": func(source archived) archived {
			return source.adopted(manifest.Policy{}).restored(archivetest.Restore{Clone: true}, byAge(day))
		},
		"displaced": func(source archived) archived {
			displaced := source.adopted(byAge(day))
			source.adopted(manifest.Policy{})
			return displaced
		},
		"displaced on the way": func(source archived) archived {
			middle := source.adopted(manifest.Policy{})
			displaced := middle.adopted(byAge(day))
			middle.adopted(manifest.Policy{})
			return displaced
		},
		"unsealed": func(source archived) archived {
			successor := source.adopted(byAge(day))
			source.change(func(t *manifest.Topic) { t.Sealed = false })
			return successor
		},
	} {
		t.Run(name, func(t *testing.T) {
			source := newFixture(t).topic("a", manifest.Policy{}, 9*day, 0, 9*day)
			source.cut(200)
			source.duplicate()
			successor := link(source)
			before := source.manifest().Revision
			successor.f.collect()
			require.NoError(t, successor.trim(Trim{All: true}))

			require.EqualValues(t, 200, successor.manifest().Floor)
			require.Equal(t, before, source.manifest().Revision)
			source.requireLogs(0, 0, 100, 200)
			require.Len(t, successor.f.reported, 2)
			for _, d := range successor.f.reported {
				require.True(t, d.Hidden && d.Bytes == 0 && d.From == source.ref(), d)
			}
			_, unprotected := Unprotected(t.Context(), successor.f.Archive, successor.record())
			require.Equal(t, name != "unsealed", unprotected)
		})
	}
}

func TestAHoldAnywhereOnTheWayKeepsAdoptedHistoryInView(t *testing.T) {
	for name, stop := range map[string]func(archived, bool){
		"topic":   func(a archived, on bool) { a.change(func(t *manifest.Topic) { t.Hold = on }) },
		"archive": func(a archived, on bool) { a.f.changeArchive(func(r *manifest.ArchiveRecord) { r.Hold = on }) },
	} {
		for held := range 3 {
			t.Run(fmt.Sprint(name, held), func(t *testing.T) {
				first := newFixture(t).topic("a", manifest.Policy{}, 9*day)
				second := first.adopted(manifest.Policy{}, 0)
				third := second.adopted(byAge(day))
				chain := []archived{first, second, third}
				stop(chain[held], true)
				require.NotEmpty(t, third.f.collect().Held)
				for _, a := range chain {
					require.ErrorIs(t, a.trim(Trim{BeforeOffset: 100}), ErrHeld)
					require.Zero(t, a.manifest().Floor)
				}
				stop(chain[held], false)
				third.f.collect()
				first.requireLogs()
			})
		}
	}
}

func TestOnlyTheLastSuccessorsRewoundMarkStopsDeletion(t *testing.T) {
	mark := func(a archived) { a.f.changeArchive(func(r *manifest.ArchiveRecord) { r.Rewound = "it is" }) }
	first := newFixture(t).topic("a", manifest.Policy{}, 9*day, 0, 0, 0)
	unadopted, unnamed := first.f.topic("b", byAge(day), 9*day), first.f.topic("c", manifest.Policy{}, 9*day)
	unnamed.change((*manifest.Topic).Seal)
	second := first.adopted(manifest.Policy{}, 0)
	third := second.adopted(byAge(day))
	mark(first)
	mark(second)

	require.Empty(t, third.f.collect().Held)
	first.requireLogs(100, 200, 300)
	require.NoError(t, third.trim(Trim{BeforeOffset: 200}))
	require.NoError(t, first.trim(Trim{BeforeOffset: 300}))
	first.requireLogs(300)
	require.ErrorIs(t, unadopted.trim(Trim{All: true}), ErrHeld)
	require.ErrorIs(t, unnamed.trim(Trim{All: true}), ErrHeld)

	mark(third)
	for _, a := range []archived{first, second, third} {
		require.ErrorIs(t, a.trim(Trim{All: true}), ErrHeld)
	}
}

func TestAPredecessorThatWasPutBackProvesNothing(t *testing.T) {
	for name, policy := range map[string]manifest.Policy{"age": byAge(day), "topic": {Retention: manifest.FollowTopic}} {
		t.Run(name, func(t *testing.T) {
			source := newFixture(t).topic("a", manifest.Policy{}, 9*day)
			require.NoError(t, source.trim(Trim{All: true}))
			key := source.Key(layout.ManifestName)
			older := source.f.store.Read(key)
			source.add(func(e *manifest.Entry) { e.MaxTimestamp = source.f.now.UnixMilli() })
			successor := source.adopted(policy, 9*day)
			f := successor.f
			f.positions[cluster.Partition(successor.Partition.Partition)] = cluster.Position{LogStart: 300}
			f.store.Write(key, older)

			_, err := f.Collect(t.Context(), Pass{})
			require.Zero(t, successor.manifest().Floor, "it would hide the records that a repair brings back")
			require.ErrorContains(t, err, "'sediment repair --cluster="+source.ref().Cluster+"'")
			require.ErrorIs(t, successor.trim(Trim{BeforeOffset: 200}), manifest.ErrNeedsRepair)
		})
	}
}

// One restore is cancelled, and takes the seal back, while another is about to name the successor.
func TestASourceThatHasASuccessorAndHasLostItsSealKeepsItsRecords(t *testing.T) {
	policy := byAge(day)
	policy.Purge = true
	source := newFixture(t).topic("a", policy, 9*day)
	successor, f := source.adopted(manifest.Policy{}), source.f
	require.NoError(t, source.edit(func(edit *manifest.Edit) error { edit.Unseal(); return nil }))
	source.change(func(t *manifest.Topic) { t.Sealed = false })
	f.existences[source.TopicID] = cluster.TopicDeleted
	for range 2 {
		f.collect()
		f.wait(30 * day)
	}
	source.requireLogs(0)
	successor.change(func(t *manifest.Topic) { t.Hold = true })
	require.ErrorIs(t, source.trim(Trim{All: true}), ErrHeld)
}

func TestATrimEndsACloneWhoseSourceWasTruncated(t *testing.T) {
	source := newFixture(t).topic("a", manifest.Policy{}, 0, 0)
	clone := source.restored(archivetest.Restore{Clone: true}, manifest.Policy{})
	source.cut(100)
	require.NoError(t, clone.trim(Trim{BeforeOffset: 200}))
	require.False(t, clone.manifest().HasAdopted())
}

func TestAHoldBetweenTheTwoStepsKeepsTheObjects(t *testing.T) {
	for held := range 2 {
		t.Run(fmt.Sprint(held), func(t *testing.T) {
			source := newFixture(t).topic("a", manifest.Policy{}, 9*day)
			successor := source.adopted(byAge(day))
			successor.f.store.After(memstoretest.Once(memstoretest.PutIf, successor.Key(layout.ManifestName), func() error {
				[]archived{source, successor}[held].change(func(t *manifest.Topic) { t.Hold = true })
				return nil
			}))
			require.NotEmpty(t, successor.f.collect().Held)
			require.EqualValues(t, 100, successor.manifest().Floor)
			source.requireLogs(0)
		})
	}
}

func TestAHoldOnAPredecessorThatShowsNothingStopsNothing(t *testing.T) {
	source := newFixture(t).topic("a", manifest.Policy{}, 9*day)
	successor := source.adopted(byAge(day), 0)
	successor.f.collect()
	source.change(func(t *manifest.Topic) { t.Hold = true })
	successor.f.wait(2 * day)
	successor.f.restart(successor.f.Archive)
	require.Empty(t, successor.f.collect().Held)
	successor.requireLogs()
}

// failFrom has every write fail from the n-th on, until the function that it returns is called. That reports whether one did.
func (f *fixture) failFrom(n int) func() bool {
	f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
		if op != memstoretest.PutIf && (op != memstoretest.Delete || !strings.HasSuffix(key, layout.LogSuffix)) {
			return nil
		}
		if n--; n < 0 {
			return errDown
		}
		return nil
	})
	return func() bool {
		f.store.Before(nil)
		return n < 0
	}
}

func TestACrashAtAnyWriteIsFinishedLaterAndThenCostsNothing(t *testing.T) {
	for name, policy := range map[string]manifest.Policy{"age": byAge(day), "trim": {}} {
		for n := range 5 {
			t.Run(fmt.Sprint(name, n), func(t *testing.T) {
				first := newFixture(t).topic("a", manifest.Policy{}, 9*day)
				second := first.adopted(manifest.Policy{}, 9*day)
				third := second.adopted(policy, 0)
				f, record := third.f, third.record()
				mend := f.failFrom(1 + n) // the floor is raised
				if name == "trim" {
					_ = f.Trim(t.Context(), record, 0, Trim{BeforeOffset: 200})
				} else {
					_, _ = f.Expire(t.Context(), record, 0, nil)
				}
				require.Equal(t, n < 4, mend())

				f.restart(f.Archive)
				f.collect()
				first.requireLogs()
				second.requireLogs()
				third.requireLogs(200)

				f.store.Before(func(_ context.Context, _ memstoretest.Op, key string) error {
					require.NotContains(t, key, first.TopicID)
					require.NotContains(t, key, second.TopicID)
					return nil
				})
				f.collect()
			})
		}
	}
}

func TestTheTopicsRetentionWaitsForATrimOfAdoptedHistory(t *testing.T) {
	source := newFixture(t).topic("a", manifest.Policy{}, 0)
	successor := source.adopted(manifest.Policy{Retention: manifest.FollowTopic}, 0, 0)
	f, id := successor.f, successor.Partition.Partition
	f.positions[cluster.Partition(id)] = cluster.Position{LogStart: 200}
	require.Equal(t, map[layout.Partition]int64{id: 100}, f.collect().Stopped)
	require.Zero(t, successor.manifest().Floor)

	require.NoError(t, source.trim(Trim{All: true})) // which leaves the successor's floor at 0
	require.Empty(t, f.collect().Stopped)
	successor.requireLogs(200)
}

func TestPurgingASuccessorLeavesItsPredecessorWhole(t *testing.T) {
	source := newFixture(t).topic("a", purging, 9*day)
	botched := source.adopted(purging, 0)
	botched.f.existences[botched.TopicID] = cluster.TopicDeleted
	for range 3 {
		botched.f.collect()
		botched.f.wait(7 * day)
	}
	require.NoError(t, botched.trim(Trim{All: true}))
	require.Equal(t, manifest.Purged, botched.record().State)
	botched.requireLogs()
	source.requireLogs(0)

	source.adopted(byAge(day)).f.collect()
	source.requireLogs()
}

func TestASuccessorsFirstPolicyWaitsOnlyIfItKeepsLess(t *testing.T) {
	shorter := byAge(day)
	shorter.Grace = 0
	for name, c := range map[string]struct {
		cleanup string
		policy  manifest.Policy
		left    []int
	}{
		"the same":      {"delete", byAge(10 * day), []int{100}},
		"shorter":       {"delete", shorter, []int{100}},
		"was compacted": {"compact", byAge(10 * day), []int{0, 100}},
	} {
		t.Run(name, func(t *testing.T) {
			source := newFixture(t).topic("a", byAge(10*day), 20*day, 5*day)
			source.change(func(t *manifest.Topic) { t.CleanupPolicy = c.cleanup })
			successor := source.adopted(manifest.Policy{})
			f, predecessor := successor.f, source.record()
			successor.change(func(t *manifest.Topic) {
				t.CleanupPolicy = "delete"
				InheritPolicy(t, predecessor)
				t.SetPolicy(c.policy, f.now)
			})
			waiting := f.collect().Waiting
			source.requireLogs(c.left...)
			require.Equal(t, name != "the same", len(waiting) == 1 && waiting[0].From == source.ref(), waiting)
			f.wait(7 * day)
			f.collect()
			source.requireLogs()
		})
	}
}

func TestACompactedSuccessorKeepsItsAdoptedHistory(t *testing.T) {
	source := newFixture(t).topic("a", manifest.Policy{}, 9*day)
	successor := source.adopted(byAge(day))
	successor.change(func(t *manifest.Topic) { t.CleanupPolicy = "compact" })
	successor.f.collect()
	source.requireLogs(0)
}

func TestAMissingPredecessorProvesNothingAndOnlyATrimEndsItsLink(t *testing.T) {
	source := newFixture(t).topic("a", manifest.Policy{}, 0)
	successor := source.adopted(byAge(day), 9*day)
	f := successor.f
	f.store.Remove(source.Key(layout.ManifestName))
	_, err := f.Collect(t.Context(), Pass{})
	require.ErrorIs(t, err, manifest.ErrNeedsRepair)
	require.ErrorIs(t, successor.trim(Trim{BeforeOffset: 100}), manifest.ErrNeedsRepair, "its objects are still there")

	f.store.Remove(f.store.Keys(source.Key(""))...)
	require.ErrorIs(t, successor.trim(Trim{BeforeOffset: 99}), manifest.ErrNeedsRepair)
	successor.requireLogs(100)
	require.NoError(t, successor.trim(Trim{BeforeOffset: 100}))
	f.collect()
	successor.requireLogs()
}

// TestRandomChainsKeepExactlyWhatAModelDoes has entries of 100 offsets, and joints at any multiple of 50.
func TestRandomChainsKeepExactlyWhatAModelDoes(t *testing.T) {
	type modelled struct {
		archived
		// firsts are those of its entries, and limit is the lowest joint after it.
		firsts []int
		limit  int
		owned  bool
	}
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			ages := func() []time.Duration { return make([]time.Duration, 1+random.IntN(3)) }
			last := newFixture(t).topic("a", manifest.Policy{}, ages()...)
			var chain []modelled
			for range 1 + random.IntN(3) {
				end := last.manifest().End
				r := until(max(end-50*random.Int64N(5), 0), end)
				r.Clone = random.IntN(4) == 0
				chain = append(chain, modelled{last, last.logs(), int(end), true})
				for i := range chain {
					chain[i].limit, chain[i].owned = min(chain[i].limit, int(r.Joints[0].Offset)), chain[i].owned && !r.Clone
				}
				last = last.restored(r, manifest.Policy{}, ages()...)
			}
			record := last.record()
			for range 3 {
				mend := last.f.failFrom(random.IntN(8))
				_ = last.f.Trim(t.Context(), record, 0, Trim{BeforeOffset: 50 * random.Int64N(12)})
				mend()
				last.f.restart(last.f.Archive)
				last.f.collect()
				floor := int(last.manifest().Floor)
				for _, m := range chain {
					gone := func(first int) bool { return m.owned && first+100 <= min(floor, m.limit) }
					require.ElementsMatch(t, slices.DeleteFunc(slices.Clone(m.firsts), gone), m.logs())
				}
			}
		})
	}
}
