package manifest_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	mem "github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const goldenDirOfReplaced = "testdata/replaced"

func replace(old []manifest.Entry, with upload) change {
	return func(edit *manifest.Edit) error { return edit.Replace(context.Background(), old, with.Entry) }
}

func replaceDiverged(old manifest.Entry, with upload) change {
	return func(edit *manifest.Edit) error { return edit.ReplaceDiverged(context.Background(), old, with.Entry) }
}

func markErased(end int64) change {
	return func(edit *manifest.Edit) error { return edit.MarkErased(end) }
}

// grown returns a partition of format 2 with entries of ten offsets, most of them in pages.
func grown(t *testing.T, end int64) *fixture {
	f := fixtureOfFormat(t, 0, manifest.Format2)
	f.grow(end)
	return f
}

// merge uploads one entry for the offsets from first up to end, and returns the change that puts it in.
func (f *fixture) merge(first, end int64) change {
	with := f.upload(first, end)
	with.Merges = 1
	old := slices.DeleteFunc(f.entries(f.m), func(e manifest.Entry) bool { return e.Intersect(with.Range).Len() == 0 })
	return replace(old, with)
}

func edges(entries []manifest.Entry) (firsts []int64) {
	for _, e := range entries {
		firsts = append(firsts, e.First)
	}
	return firsts
}

func writeSampleOfReplaced(t *testing.T) *mem.Store {
	f := grown(t, 30)
	f.commit(markErased(30))
	with := f.upload(0, 20)
	with.Records, with.Erased, with.Merges = 17, 3, 1
	f.commit(replace(f.entries(f.m)[:2], with))
	_, err := f.archive.UpdateTopic(f.ctx, "orders", topicID, func(t *manifest.Topic) error {
		t.Partitions, t.Seen = 1, noon
		return nil
	})
	require.NoError(t, err)
	return f.store
}

func TestReplacedEntriesAreWrittenAndReadAsPinned(t *testing.T) {
	t.Parallel()
	requirePinned(t, writeSampleOfReplaced(t), goldenDirOfReplaced)
	got, err := readAll(t.Context(), goldenIn(t, goldenDirOfReplaced))
	require.NoError(t, err)
	require.Equal(t, []int64{30, 3, 1}, []int64{got.Manifests[0].ErasedBelow, got.Entries[0].Erased, int64(got.Entries[0].Merges)})
}

func TestAnyRunCanBeReplacedWhateverPagesItSpans(t *testing.T) {
	t.Parallel()
	const end = 110
	for first := int64(0); first < end; first += 10 {
		for last := first + 10; last <= end; last += 10 {
			f := grown(t, end)
			before := f.m
			want := slices.DeleteFunc(edges(f.entries(before)), func(edge int64) bool { return first < edge && edge < last })
			f.commit(f.merge(first, last))

			m := f.stored()
			require.Equal(t, want, edges(f.entries(m)))
			require.Equal(t, []int64{before.Generation + 1, end, end}, []int64{m.Generation, m.End, m.Totals().Records})
			require.Equal(t, f.named(m), f.keys(), "[%d, %d)", first, last)
		}
	}
}

func TestAReplacementMustStandForTheWholeRun(t *testing.T) {
	t.Parallel()
	f := grown(t, 20)
	abandoning := f.upload(50, 60)
	abandoning.Abandoned = []int64{7}
	f.commit(f.upload(30, 40).add, noData(manifest.Empty, 40, 50).add, abandoning.add)
	all := f.entries(f.m)
	for want, c := range map[string]change{
		"would hide the gap":            f.merge(10, 40),
		"lose the end of a trans":       f.merge(30, 60),
		"[0, 15) does not have":         replace(all[:2], f.upload(0, 15)),
		"[0, 20) does not have":         replace(all[1:2], f.upload(0, 20)),
		"[0, 10) does not have":         replace(nil, f.upload(0, 10)),
		"[10, 20) does not have":        replace(all[1:2], noData(manifest.Empty, 10, 20)),
		"cannot replace itself":         replace(all[:1], upload{Entry: all[0]}),
		"and the floor is 0":            replace(all[:2], f.upload(5, 20)),
		"[0, 40) have other entries":    replace([]manifest.Entry{all[0], all[3]}, f.upload(0, 40)),
		"diverged entry " + all[0].Stem: replaceDiverged(all[0], f.upload(0, 10)),
	} {
		_, err := f.try(f.m, c)
		require.ErrorContains(t, err, want)
	}
	require.Equal(t, all, f.entries(f.stored()))

	f.commit(replace(all[5:], f.upload(50, 60)))
	require.Equal(t, []int64{7}, f.entries(f.m)[5].Abandoned)
}

func TestAReplacementDropsOnlyWhatTheFloorHasRemovedForGood(t *testing.T) {
	t.Parallel()
	f := grown(t, 20)
	f.commit(expire(4))
	_, err := f.try(f.m, f.merge(5, 20))
	require.ErrorIs(t, err, manifest.ErrStale)
	f.commit(f.merge(4, 20))
	require.Equal(t, []int64{4}, edges(f.entries(f.stored())))

	f = fixtureOfFormat(t, 3, manifest.Format2)
	f.commit(hide(3))
	f.commit(f.upload(0, 10).add)
	_, err = f.try(f.m, f.merge(3, 10))
	require.ErrorIs(t, err, manifest.ErrStale, "a reveal would need those offsets")
}

func TestReplacingNeedsFormatTwoAndPassesASeal(t *testing.T) {
	t.Parallel()
	changes := func(f *fixture) []change {
		return []change{f.merge(0, 20), replaceDiverged(f.diverged(f.m.Diverged[0])[0], f.upload(20, 30)), markErased(20)}
	}
	for _, c := range []struct {
		format int
		before change
		want   error
	}{
		{manifest.Format1, raise, manifest.ErrNeedsUpgrade},
		{manifest.Format2, bury, manifest.ErrTombstone},
		{manifest.Format2, (*manifest.Edit).Seal, nil},
	} {
		for i := range 3 {
			f := fixtureOfFormat(t, 0, c.format)
			f.grow(30)
			f.commit(cut(20))
			tried := changes(f)[i]
			f.commit(c.before)
			if c.want == nil {
				tried = changes(f)[i]
			}
			_, err := f.try(f.m, tried)
			require.ErrorIs(t, err, c.want)
			require.Equal(t, c.want == nil, f.stored().Sealed)
			require.Equal(t, c.want == nil, f.stored().Revision > f.m.Revision)
		}
	}
}

func TestAManifestOfFormatOneWithAnErasureOrAMergeIsDamaged(t *testing.T) {
	t.Parallel()
	for _, harm := range []func(*manifest.Manifest){
		func(m *manifest.Manifest) { m.ErasedBelow = 5 },
		func(m *manifest.Manifest) { m.Entries[0].Erased = 1 },
		func(m *manifest.Manifest) { m.Entries[0].Merges = 1 },
	} {
		f := newFixture(t, 0)
		f.grow(10)
		harm(f.m)
		f.store.Write(f.Key(layout.ManifestName), []byte(asJSON(t, f.m)))
		_, err := f.Load(f.ctx)
		require.ErrorIs(t, err, manifest.ErrDamaged)
	}
}

func TestAMarkOfAnErasureVoidsUploadsAndNeverFalls(t *testing.T) {
	t.Parallel()
	f := grown(t, 20)
	for _, end := range []int64{20, 20, 5} {
		begun := f.upload(20, 30)
		f.commit(markErased(end))
		_, err := f.try(f.m, begun.add)
		require.ErrorIs(t, err, manifest.ErrStale)
	}
	f.commit(cut(10), expire(3))
	require.EqualValues(t, 20, f.stored().ErasedBelow)
}

func TestAReplacementAfterAnotherWritersCommit(t *testing.T) {
	t.Parallel()
	// The offsets 10 to 20 are a gap, and the run is 20 to 70.
	for name, c := range map[string]struct {
		other func(*fixture) change
		want  error
	}{
		"an upload":           {func(f *fixture) change { return f.upload(100, 110).add }, nil},
		"a gap fill":          {func(f *fixture) change { return f.upload(10, 20).add }, nil},
		"an expiry before":    {func(*fixture) change { return expire(20) }, nil},
		"one in its first":    {func(*fixture) change { return expire(25) }, nil},
		"one of its first":    {func(*fixture) change { return expire(30) }, manifest.ErrStale},
		"one of all":          {func(*fixture) change { return expire(100) }, manifest.ErrStale},
		"a truncation in it":  {func(*fixture) change { return cut(60) }, manifest.ErrStale},
		"one after it":        {func(*fixture) change { return cut(90) }, manifest.ErrStale},
		"a sweep":             {func(*fixture) change { return raise }, manifest.ErrStale},
		"an erasure's mark":   {func(*fixture) change { return markErased(100) }, manifest.ErrStale},
		"the same merge":      {func(f *fixture) change { return f.merge(20, 70) }, manifest.ErrStale},
		"an overlapping one":  {func(f *fixture) change { return f.merge(60, 90) }, manifest.ErrStale},
		"a rewrite of a part": {func(f *fixture) change { return f.merge(30, 40) }, manifest.ErrStale},
	} {
		t.Run(name, func(t *testing.T) {
			f := grown(t, 10)
			f.commit(f.upload(20, 30).add)
			f.grow(100)
			base, merge := f.m, f.merge(20, 70)
			f.commit(c.other(f))
			want := edges(f.entries(f.m))
			_, err := f.try(base, merge)
			require.ErrorIs(t, err, c.want)

			m := f.stored()
			if c.want == nil {
				want = slices.DeleteFunc(want, func(edge int64) bool { return 20 < edge && edge < 70 })
			}
			require.Equal(t, want, edges(f.entries(m)))
			require.Equal(t, f.m.Floor, m.Floor)
			require.Subset(t, f.keys(), f.named(m))
		})
	}
}

func TestOtherWritersAfterAReplacement(t *testing.T) {
	t.Parallel()
	f := grown(t, 100)
	base, begun := f.m, f.upload(100, 110)
	f.commit(f.merge(20, 70))
	_, err := f.try(base, begun.add)
	require.ErrorIs(t, err, manifest.ErrStale)

	m, err := f.try(base, expire(40))
	require.NoError(t, err)
	require.Equal(t, []int64{20, 70, 80, 90}, edges(f.entries(m)))
	m, err = f.try(base, cut(50))
	require.NoError(t, err)
	require.Equal(t, []int64{20, 70, 80, 90}, edges(f.diverged(m.Diverged[0])))
	require.Subset(t, f.keys(), f.named(m))
}

func TestTheRunMustBeTheOneThatWasReadEvenInTheSameGeneration(t *testing.T) {
	t.Parallel()
	f := grown(t, 20)
	old := f.entries(f.m)
	f.commit(f.merge(10, 20)) // it may have erased records
	_, err := f.try(f.m, replace(old, f.upload(0, 20)))
	require.ErrorIs(t, err, manifest.ErrStale)
}

func TestAReplacementKeepsATransactionThatAGapFillHasOpened(t *testing.T) {
	t.Parallel()
	f := grown(t, 10)
	f.commit(f.upload(20, 30).add)
	f.grow(50)
	base, merge := f.m, f.merge(20, 40)
	f.commit(f.upload(10, 20, begins(7, 15)).add)
	m, err := f.try(base, merge)
	require.NoError(t, err)
	m, err = f.try(m, cut(40))
	require.NoError(t, err)
	require.EqualValues(t, 15, m.StableOffset())
}

func TestAReplacementWhoseAnswerWasLostIsFinishedByTheNextAttempt(t *testing.T) {
	t.Parallel()
	for _, lost := range []error{errLost, store.ErrConflict} { // a client's own retry meets its first write
		f := grown(t, 130)
		f.commit(cut(100))
		changes := []change{f.merge(20, 70), f.merge(80, 100)}
		for _, old := range f.diverged(f.m.Diverged[0])[1:] {
			changes = append(changes, replaceDiverged(old, f.upload(old.First, old.End)))
		}
		old := f.entries(f.m)[2]
		f.store.After(mem.Once(mem.PutIf, layout.ManifestName, func() error { return lost }))
		if _, err := f.try(f.m, changes...); err != nil {
			require.Contains(t, f.keys(), f.Key(old.LogName()), "it cannot know that the commit has landed")
			f.commit(changes...)
		}
		m := f.stored()
		require.Equal(t, []int64{0, 10, 20, 70, 80}, edges(f.entries(m)))
		isPage := func(key string) bool { return chance.MatchString(key) } // those are left to the sweep
		require.Equal(t, slices.DeleteFunc(f.named(m), isPage), slices.DeleteFunc(f.keys(), isPage), lost)
		require.Subset(t, f.keys(), f.named(m))
	}
}

func TestADivergedEntryIsReplacedInItsOwnDivergence(t *testing.T) {
	t.Parallel()
	f := grown(t, 100)
	f.commit(cut(10))
	f.grow(100)
	f.commit(cut(10))
	first, second, base := f.diverged(f.m.Diverged[0]), f.diverged(f.m.Diverged[1]), f.m
	was := asJSON(t, base)

	with := f.upload(second[5].First, second[5].End)
	f.commit(replaceDiverged(second[5], with))
	old := second[5]
	second[5] = with.Entry
	require.Equal(t, first, f.diverged(f.m.Diverged[0]))
	require.Equal(t, second, f.diverged(f.m.Diverged[1]))
	require.Equal(t, f.named(f.m), f.keys())
	require.Equal(t, was, asJSON(t, base), "the edit has changed its base")

	_, err := f.try(f.m, replaceDiverged(first[0], f.upload(15, 20)))
	require.ErrorContains(t, err, "must keep its offsets")
	_, err = f.try(f.m, replaceDiverged(old, f.upload(old.First, old.End)))
	require.ErrorIs(t, err, manifest.ErrStale, "another replacer has won")
	for _, other := range []change{raise, dropDiverged(10)} {
		base, late := f.m, replaceDiverged(first[0], f.upload(10, 20))
		f.commit(other)
		_, err = f.try(base, late)
		require.ErrorIs(t, err, manifest.ErrStale)
	}
}

func TestASharedObjectGoesOnceBothOfItsEntriesAreReplaced(t *testing.T) {
	t.Parallel()
	for _, steps := range [][][]int{{{0}, {1}}, {{1}, {0}}, {{0, 1}}, {{1, 0}}} {
		f := fixtureOfFormat(t, 0, manifest.Format2)
		whole := f.encoded(manifest.Age, 0, 10)
		f.commit(whole.add)
		f.commit(cut(5), f.head(whole.Entry, 5).add)
		for _, step := range steps {
			require.Contains(t, f.keys(), f.Key(whole.LogName()))
			var changes []change
			for _, which := range step {
				if which == 0 {
					changes = append(changes, f.merge(0, 5))
				} else {
					changes = append(changes, replaceDiverged(whole.Entry, f.upload(0, 10)))
				}
			}
			f.commit(changes...)
			require.Equal(t, f.named(f.m), f.keys(), fmt.Sprint(steps))
		}
		require.NotContains(t, f.keys(), f.Key(whole.LogName()))
	}
}
