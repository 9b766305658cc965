package erase_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/erase"
	"github.com/sediment-kafka/sediment/internal/retention"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func jointAt(offset, horizon int64) manifest.Joint {
	return manifest.Joint{Offset: offset, Horizon: horizon, Tail: offset}
}

// archiveContents leaves out the other archives of the store.
func (f fixture) archiveContents() map[string]string {
	all := f.contents()
	maps.DeleteFunc(all, func(key, _ string) bool { return !strings.Contains(key, "/"+f.Archive.Cluster()+"/") })
	return all
}

func TestEachAdoptedPredecessorIsErasedWhole(t *testing.T) {
	for _, joint := range []int64{2, 0} {
		first := newFixture(t)
		first.add(0, "x a")
		first.add(2, "x past-the-joint")
		first.add(4, "x diverged")
		first.truncate(4)
		second := first.successor("second", false, jointAt(joint, 4))
		second.add(joint, "x b")
		f := second.successor("third", false)
		f.add(joint+2, "x c")
		f.expire(joint + 1)

		report := f.mustErase()
		require.Equal(t, []string{"a diverged past-the-joint", "b", "c"}, []string{first.stored(), second.stored(), f.stored()})
		require.Len(t, report.RecordKeys, 3)
		require.True(t, first.writersDrop(2) && second.writersDrop(joint))
		require.Equal(t, []string{"c", "second", "third"}, []string{report.Results[0].Cluster, report.Results[1].Cluster, report.Results[2].Cluster})
		require.Empty(t, report.Elsewhere.Topics)
	}
}

func TestALinkedPartitionNeedsNoManifestOfItsOwn(t *testing.T) {
	source := newFixture(t)
	source.add(0, "x a")
	f := source.successor("next", false)
	f.store.Remove(f.Archived.Key(layout.ManifestName))
	f.mustErase()
	require.Equal(t, "a", source.stored())
}

func TestAPredecessorThatCannotBeErasedKeepsItsSuccessorsTombstones(t *testing.T) {
	for want, harm := range map[error]func(source fixture, logKey string){
		retention.ErrHeld:       func(s fixture, _ string) { s.updateTopic(func(t *manifest.Topic) { t.Hold = true }) },
		manifest.ErrDamaged:     func(s fixture, key string) { s.store.Write(key, st.Flip(st.Raw(s.store.Read(key)))) },
		manifest.ErrNeedsRepair: func(s fixture, _ string) { s.store.Remove(s.store.Keys(s.Archived.Key(""))...) },
	} {
		source := newFixture(t)
		logKey := source.add(0, "x a")
		f := source.successor("next", false)
		f.add(2, "x! b")
		harm(source, logKey)
		report, err := f.run(f.job())
		require.ErrorIs(t, err, want)
		require.Equal(t, "x b", f.Keys())
		for _, result := range report.Results {
			require.Error(t, result.Err)
		}
	}
}

func TestAClonesSourceIsSearchedAsFarAsItShowsAndNeverWritten(t *testing.T) {
	source := newFixture(t)
	source.add(0, "x a x b | x")
	source.write(7, "x")
	f := source.successor("clone", true, jointAt(4, 5))
	f.add(4, "x c")
	f.expire(1)
	before := source.archiveContents()

	report, err := f.run(f.job())
	require.ErrorIs(t, err, erase.ErrInSource)
	require.Equal(t, []int64{1, 1}, []int64{report.Results[0].Matched, report.Total().Matched})
	require.Equal(t, "c", f.stored())

	f.expire(3)
	require.Equal(t, erase.CloneSource, f.mustErase().Results[0].Role)
	require.Equal(t, before, source.archiveContents())
}

func TestTheReportNamesWhatElseMayHaveTheRecords(t *testing.T) {
	f := newFixture(t)
	older, elsewhere := fixtureIn(t, f.store, "c", otherID), fixtureIn(t, f.store, "other", otherID)
	for _, each := range []fixture{f, older, elsewhere} {
		each.add(0, "x")
	}
	require.Equal(t, erase.Elsewhere{
		Topics:   []manifest.TopicRef{older.Archive.Ref(older.topic()), elsewhere.Archive.Ref(elsewhere.topic())},
		Archives: []string{"other"},
	}, f.mustErase().Elsewhere)
	require.Equal(t, []string{"", "x", "x"}, []string{f.stored(), older.stored(), elsewhere.stored()})
}
