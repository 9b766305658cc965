package erase_test

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/erase"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/retention"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/shard"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

var errBroken = errors.New("the store is broken")

func TestOnlyTheEntriesThatMatchAreRewritten(t *testing.T) {
	f := newFixture(t)
	f.add(0, "x a | b")
	untouched := f.add(3, "c d")
	f.add(7, "x x")
	f.add(9, "e x")
	f.truncate(9)
	f.expire(1)

	before, job := f.contents(), f.job()
	job.DryRun = true
	shown, err := f.run(job)
	require.NoError(t, err)
	require.Equal(t, before, f.contents())

	report := f.mustErase()
	require.Equal(t, []string{"a b c d", "e", "a b c d e"}, []string{f.Keys(), f.DivergedKeys(), f.stored()})
	require.Equal(t, before[untouched], string(f.store.Read(untouched)))
	require.Equal(t, shown.Results, report.Results)
	result := report.Results[0]
	require.Equal(t, []int64{4, 9, 4, 3}, []int64{result.Entries, result.Records, result.Matched, result.Rewritten})
	require.Equal(t, []manifest.Range{{First: 1, End: 9}, {First: 5, End: 7}}, append([]manifest.Range{result.Offsets}, result.Gaps...))
}

func TestWritersLearnOfAnErasureThatMatchedNothing(t *testing.T) {
	f := newFixture(t)
	f.add(0, "a")
	f.add(5, "b")
	f.partition(2).add(0, "c d")
	report := f.mustErase()
	require.Len(t, report.RecordKeys, 1)
	require.Len(t, report.Results, 3, "partition 1 has nothing archived")
	require.Equal(t, []bool{true, false, true, false},
		[]bool{f.writersDrop(3), f.writersDrop(6), f.partition(2).writersDrop(1), f.partition(2).writersDrop(3)})
}

func TestALongHistoryTakesFewCommitsAndOneListing(t *testing.T) {
	f := newFixture(t)
	for offset := range int64(300) {
		f.add(2*offset, []string{"a x", "a b", "a b"}[offset%3])
	}
	revision, listings := f.Manifest().Revision, atomic.Int64{}
	f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
		if op == memstoretest.List && key == f.Archived.Key("") {
			listings.Add(1)
		}
		return nil
	})
	job := f.job()
	var done, total int64
	job.OnProgress = func(d, t int64) { done, total = d, t }
	report, err := f.run(job)
	require.NoError(t, err)
	require.Equal(t, []int64{100, revision + 4, 1}, []int64{report.Total().Matched, f.Manifest().Revision, listings.Load()})
	require.Equal(t, []int64{report.Total().Bytes, report.Total().Bytes}, []int64{done, total})
	require.Equal(t, "a b", f.stored())
}

func TestShardsCoverEachPartitionOnce(t *testing.T) {
	f := newFixture(t)
	for index := range int32(5) {
		f.partition(index).add(0, "a x")
	}
	for i := range 2 {
		job := f.job()
		job.Shard, _ = shard.Parse(fmt.Sprint(i, "/2"))
		report, err := f.run(job)
		require.NoError(t, err)
		require.EqualValues(t, len(report.Results), report.Total().Matched)
		for index := range int32(5) {
			erased := i == 1 || job.Shard.Contains("t", index)
			require.Equal(t, []bool{erased, erased}, []bool{f.partition(index).Keys() == "a", f.partition(index).writersDrop(1)})
		}
	}
}

func TestAPartitionStopsAtItsFirstFailureAndOthersGoOn(t *testing.T) {
	for name, harm := range map[string]func(f fixture, key string){
		"damaged": func(f fixture, key string) { f.store.Write(key, st.Flip(st.Raw(f.store.Read(key)))) },
		"missing": func(f fixture, key string) { f.store.Remove(key) },
	} {
		f := newFixture(t)
		f.add(0, "x a")
		harm(f, f.add(2, "x b"))
		f.add(4, "x! c")
		f.partition(1).add(0, "x d")

		report, err := f.run(f.job())
		require.ErrorIs(t, err, erase.ErrIncomplete, name)
		require.ErrorIs(t, report.Results[0].Err, manifest.ErrDamaged)
		require.ErrorContains(t, report.Results[0].Err, "offset 2")
		entries := f.Manifest().Entries
		require.Equal(t, "a x c", f.KeysOf(entries[0], entries[2]), "the tombstone stays")
		require.Len(t, f.store.Keys(f.Archived.Key(entries[2].Stem[:20])), 3, "and its copy has gone")
		require.NoError(t, report.Results[1].Err)
		require.Equal(t, "d", f.partition(1).stored())
	}
}

func TestALostManifestIsNotTakenForAnEmptyPartition(t *testing.T) {
	f := newFixture(t)
	f.add(0, "x")
	f.store.Remove(f.Archived.Key(layout.ManifestName))
	_, err := f.run(f.job())
	require.ErrorIs(t, err, manifest.ErrNeedsRepair)
}

func TestADamagedDivergenceRemains(t *testing.T) {
	f := newFixture(t)
	f.add(0, "x a")
	f.add(2, "x b")
	f.truncate(2)
	key := f.Archived.Key(layout.ManifestName)
	f.store.Write(key, []byte(strings.Replace(string(f.store.Read(key)), `"offset":`, `"damaged":true,"offset":`, 1)))
	require.True(t, f.Manifest().Diverged[0].Damaged)

	_, err := f.run(f.job())
	damaged, is := errors.AsType[*erase.DamagedError](err)
	require.True(t, is, err)
	require.Equal(t, []manifest.Range{{First: 2, End: 4}}, damaged.Offsets)
	require.Equal(t, "a", f.Keys())
}

func TestAHoldStopsAnErasure(t *testing.T) {
	f := newFixture(t)
	f.add(0, "x a")
	setHold := func(held bool) { f.updateTopic(func(t *manifest.Topic) { t.Hold = held }) }
	setHold(true)
	before := f.contents()
	_, err := f.run(f.job())
	require.ErrorIs(t, err, retention.ErrHeld)
	require.Equal(t, before, f.contents())

	setHold(false)
	f.store.Before(memstoretest.Once(memstoretest.Put, layout.LogSuffix, func() error { setHold(true); return nil }))
	_, err = f.run(f.job())
	require.ErrorIs(t, err, retention.ErrHeld)
	require.Equal(t, "x a", f.Keys())
}

func TestAnErasureKeepsUpWithOtherWriters(t *testing.T) {
	races := map[string]struct {
		do                func(f fixture)
		history, diverged string
	}{
		"an upload, which it spares": {func(f fixture) { f.add(6, "x d") }, "a b c x d", ""},
		"a merge":                    {func(f fixture) { f.Commit(f.WriteMerged()) }, "a b c", ""},
		"a merge that is killed":     {func(f fixture) { f.WriteMerged() }, "a b c", ""},
		"a truncation":               {func(f fixture) { f.truncate(2) }, "a", "b c"},
		"an expiry":                  {func(f fixture) { f.expire(4) }, "c", ""},
		"another erasure":            {func(f fixture) { f.Erase("b") }, "a c", ""},
		"a sweep": {func(f fixture) {
			require.NoError(t, (&retention.Collector{Archive: f.Archive}).Sweep(t.Context(), f.topic(), 0))
		}, "a b c", ""},
	}
	moments := []struct {
		op     memstoretest.Op
		suffix string
	}{
		{memstoretest.PutIf, layout.ManifestName},
		{memstoretest.GetRange, layout.LogSuffix},
		{memstoretest.Put, layout.LogSuffix},
		{memstoretest.Put, layout.IndexSuffix},
	}
	for name, race := range races {
		for _, moment := range moments {
			t.Run(fmt.Sprint(name, " at ", moment), func(t *testing.T) {
				f := newFixture(t)
				f.add(0, "x a")
				f.add(2, "b x")
				f.add(4, "c x")
				f.store.Before(memstoretest.Once(moment.op, moment.suffix, func() error {
					race.do(f)
					return nil
				}))
				f.mustErase()
				require.Equal(t, []string{race.history, race.diverged}, []string{f.Keys(), f.DivergedKeys()})
				require.Empty(t, f.unnamed())
			})
		}
	}
}

func TestAMergeAcrossTheCursorIsSearchedWhole(t *testing.T) {
	f := newFixture(t)
	f.add(0, "x a")
	second := f.add(2, "x b")
	// The first step commits the first entry, and fails on the second, which has gone by the time that it reloads.
	var tried atomic.Bool
	f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
		if op == memstoretest.GetRange && key == second && !tried.Swap(true) {
			return store.ErrNotFound
		}
		return nil
	})
	f.store.After(memstoretest.Once(memstoretest.Delete, layout.LogSuffix, func() error {
		f.Commit(f.WriteMerged())
		return nil
	}))
	require.EqualValues(t, 2, f.mustErase().Total().Matched)
	require.Len(t, f.Manifest().Entries, 1)
	require.Equal(t, "a b", f.stored())
}

func TestAnErasureThatAlwaysLosesTheRaceGivesUp(t *testing.T) {
	f := newFixture(t)
	f.add(0, "x a")
	f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
		if op == memstoretest.Put && strings.HasSuffix(key, layout.LogSuffix) {
			f.edit(func(e *manifest.Edit) error { return e.MarkErased(0) })
		}
		return nil
	})
	_, err := f.run(f.job())
	require.ErrorIs(t, err, manifest.ErrStale)
}

// faults each set a hook that strikes at one request, and counts those at which it could.
// A kill at a read leaves what one at the next write does, and a read that is unanswered is as good as refused.
var faults = map[string]func(s *memstoretest.Store, at int64, requests *atomic.Int64){
	"killed": func(s *memstoretest.Store, at int64, requests *atomic.Int64) {
		s.Before(failWhere(func(writes bool) bool { return requests.Load() >= at || writes && requests.Add(1) >= at }))
	},
	"refused": func(s *memstoretest.Store, at int64, requests *atomic.Int64) {
		s.Before(failWhere(func(bool) bool { return requests.Add(1) == at }))
	},
	"unanswered": func(s *memstoretest.Store, at int64, requests *atomic.Int64) {
		s.After(failWhere(func(writes bool) bool { return writes && requests.Add(1) == at }))
	},
}

func failWhere(fails func(writes bool) bool) memstoretest.Hook {
	return func(_ context.Context, op memstoretest.Op, _ string) error {
		if fails(op == memstoretest.Put || op == memstoretest.PutIf || op == memstoretest.Delete) {
			return errBroken
		}
		return nil
	}
}

func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// atEachRequest has each fault strike each request of an erasure in turn, in a copy of the store, and then runs it again.
// between checks the state that a fault has left, and done any state that the erasure has called a success.
func atEachRequest(t *testing.T, original fixture, run func(fixture, erase.Job) error, between, done func(fixture)) {
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stride := int64(1)
			if name == "refused" && hasRaceDetector() { // which makes the many reads too slow to try them all
				stride = 11
			}
			for at, struck := int64(1), true; struck; at += stride {
				f := original
				f.T = t
				f = f.snapshot()
				job, requests := f.job(), atomic.Int64{}
				fault(f.store, at, &requests)
				err := run(f, job)
				f.store.Before(nil)
				f.store.After(nil)
				struck = requests.Load() >= at
				if err != nil {
					require.True(t, struck, err)
					between(f)
					require.NoError(t, run(f, job), "after request %d", at)
				}
				done(f)
			}
		})
	}
}

func TestARerunFinishesAnErasureThatFailedAtAnyRequest(t *testing.T) {
	source := newFixture(t)
	source.add(0, "x a")
	f := source.successor("next", false)
	f.add(2, "x! b")
	f.write(4, "x only-here")
	f.add(6, "x c")
	f.add(8, "x d")
	f.truncate(8)
	run := func(f fixture, job erase.Job) error {
		_, err := f.run(job)
		return err
	}
	atEachRequest(t, f, run, func(f fixture) {
		if source.in(f.store).Keys() != "a" {
			require.Equal(f.T, "x b x c", f.Keys(), "the tombstone outlasts the older value")
		}
	}, func(f fixture) {
		require.Equal(f.T, []string{"a", "b c", "d"}, []string{source.in(f.store).stored(), f.Keys(), f.DivergedKeys()})
		require.Equal(f.T, "b c d only-here", f.stored())
		require.True(f.T, f.writersDrop(4))
	})
}

func TestAnInterruptionIsNoSuccess(t *testing.T) {
	f := newFixture(t)
	f.add(0, "x a")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.store.Before(memstoretest.Once(memstoretest.GetRange, layout.LogSuffix, func() error { cancel(); return nil }))
	job := f.job()
	report, err := job.Erase(ctx, erasure.Keys(job.Salt(), digests(job, "x")))
	require.ErrorIs(t, err, erase.ErrIncomplete)
	require.ErrorIs(t, report.Results[0].Err, context.Canceled)
}

func TestAnErasureCoversTheOffsetsBeforeAnArchiveThatHasNoRecordYet(t *testing.T) {
	f := newFixture(t)
	f.updateTopic(func(t *manifest.Topic) { t.Partitions = 1 })
	_, err := f.Archived.Create(t.Context(), 10) // as an agent does for an idle partition that retention has emptied
	require.NoError(t, err)
	f.mustErase()
	require.Equal(t, []bool{true, false}, []bool{f.writersDrop(9), f.writersDrop(10)})
}
