package retention

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestASweepVoidsTheUploadWhoseObjectsItTakes(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{}, 0)
	late := a.upload()
	a.duplicate()
	f.store.Plant(a.Key(late.Stem + layout.LogSuffix))
	f.collect()
	a.requireLogs(0, 100)
	require.ErrorIs(t, a.commit(late), manifest.ErrStale)
	for upload := range f.store.Unfinished(t.Context(), "") {
		require.Fail(t, "left", upload.Key)
	}
}

func TestAnEntryCommittedDuringASweepKeepsItsObjects(t *testing.T) {
	for _, op := range []memstoretest.Op{memstoretest.List, memstoretest.Unfinished, memstoretest.PutIf} {
		t.Run("before "+string(op), func(t *testing.T) {
			f := newFixture(t)
			a := f.topic("a", manifest.Policy{}, 0)
			racing, topic := a.upload(), a.record()
			f.store.Before(memstoretest.Once(op, "", func() error { return a.commit(racing) }))
			require.NoError(t, f.Sweep(t.Context(), topic, 0))
			a.requireLogs(0, 100)
		})
	}
}

func TestAnUploadBegunAfterTheRaiseIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{}, 0)
	a.duplicate()
	var next manifest.Entry
	f.store.After(memstoretest.Once(memstoretest.PutIf, layout.ManifestName, func() error { next = a.upload(); return nil }))
	f.collect()
	require.NoError(t, a.commit(next))
	a.requireLogs(0, 100)
}

func TestACleanPartitionIsNotWrittenTo(t *testing.T) {
	f := newFixture(t)
	f.topic("a", byAge(day), 0)
	f.store.ResetCounts()
	f.collect()
	require.Zero(t, f.store.Count(memstoretest.PutIf, memstoretest.Delete))
}

func TestAPatientSweepSparesAnUploadUntilItHasSeenItTwice(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{}, 0)
	pass := Pass{Spared: &Spared{}}
	slow := a.upload()
	f.collect(pass)
	require.NoError(t, a.commit(slow))
	a.duplicate()
	f.collect(pass)
	require.True(t, pass.Spared.has(a.Partition.Partition))
	a.requireLogs(0, 0, 100)
	f.collect(pass)
	a.requireLogs(0, 100)
}

func TestAnUnreadablePageOrALostManifestEndsTheSweep(t *testing.T) {
	for _, name := range []string{"page-", layout.ManifestName} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			a, other := f.topic("a", manifest.Policy{}), f.topic("b", manifest.Policy{}, 0)
			for range 70 {
				a.add(func(*manifest.Entry) {})
			}
			require.NoError(t, a.edit(func(e *manifest.Edit) error { e.RaiseGeneration(); return nil }))
			other.duplicate()
			f.store.Remove(f.store.Keys(a.Key(name))...)
			outcome, err := f.Collect(t.Context(), Pass{})
			require.ErrorIs(t, err, manifest.ErrNeedsRepair)
			require.ErrorContains(t, outcome.Findings[0].Err(), name)
			require.Len(t, a.logs(), 70)
			other.requireLogs(0)
		})
	}
}

func TestOnlyTheRightKeysGo(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{Purge: true}, 0)
	f.topic("a-1", manifest.Policy{}, 0)
	f.topic("a.b", manifest.Policy{}, 0)
	f.topic("a", manifest.Policy{Purge: true}, 0) // created again
	ours := layout.Stem(0, 1, 1) + layout.LogSuffix
	for _, foreign := range []string{"README", ours + ".bak", "copy/" + ours, "00000000000000000000.log"} {
		f.store.Write(a.Key(foreign), []byte("x"))
	}
	f.store.Write(strings.TrimSuffix(a.Key(""), "/")+"0/"+ours, []byte("x"))
	var want []string
	for _, key := range f.store.Keys("") {
		if name := strings.TrimPrefix(key, a.Key("")); !strings.HasPrefix(name, a.manifest().Entries[0].Stem) {
			want = append(want, key)
		}
	}
	f.existences[a.TopicID] = cluster.TopicDeleted
	f.collect()
	require.Equal(t, want, f.store.Keys(""))
	require.Equal(t, manifest.Purged, a.record().State)
}

func TestProbesAreClearedOnlyOnceTheirWriterHasGone(t *testing.T) {
	f := newFixture(t)
	f.store.Write(layout.ProbePrefix+"dead", nil)
	f.store.After(memstoretest.Once(memstoretest.Unfinished, "", func() error { f.store.Write(layout.ProbePrefix+"live", nil); return nil }))
	synctest.Test(t, func(t *testing.T) { require.NoError(t, f.ClearProbes(context.Background())) })
	require.Equal(t, []string{layout.ProbePrefix + "live"}, f.store.Keys(layout.ProbePrefix))
}
