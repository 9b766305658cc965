package manifest_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	mem "github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

func onCommit(do func() error) mem.Hook { return mem.Once(mem.PutIf, layout.ManifestName, do) }

func TestACommitThatLandedIsSeenAsCommitted(t *testing.T) {
	t.Parallel()
	for _, answer := range []error{errLost, store.ErrConflict} {
		f := newFixture(t, 0)
		f.grow(100)
		revision := f.m.Revision
		f.store.ResetCounts()
		f.store.After(onCommit(func() error { return answer }))
		f.commit(f.upload(100, 110).add, raise) // raising twice would show
		require.Equal(t, f.stored(), f.m)
		require.Equal(t, []int64{110, revision + 1, 2}, []int64{f.m.End, f.m.Revision, f.m.Generation})
		require.Zero(t, f.store.Count(mem.Delete))
		require.Equal(t, f.named(f.m), f.keys())
	}
}

func TestACommitThatLandedUnderAnotherIsNotRepeated(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(30)
	ours, theirs := f.upload(30, 40), f.upload(40, 50)
	f.store.After(onCommit(func() error {
		_, err := f.try(f.stored(), theirs.add, raise)
		require.NoError(t, err)
		return errLost
	}))
	f.commit(ours.add)
	require.Equal(t, f.stored(), f.m)
	require.Equal(t, []manifest.Entry{ours.Entry, theirs.Entry}, f.entries(f.m)[3:])
	require.Equal(t, f.named(f.m), f.keys())
}

func TestAnUnclearCommitDeletesNothing(t *testing.T) {
	t.Parallel()
	for _, landed := range []bool{false, true} {
		f := newFixture(t, 0)
		f.grow(100)
		next := f.upload(100, 110)
		keys := f.keys()
		f.store.After(mem.Fail(mem.PutIf, "", errLost))
		f.store.Before(mem.Fail(map[bool]mem.Op{false: mem.PutIf, true: mem.Get}[landed], layout.ManifestName, errLost))
		_, err := f.try(f.m, expire(55), next.add)
		require.ErrorIs(t, err, errLost)
		require.Subset(t, f.keys(), keys)

		f.store.Before(nil)
		require.Equal(t, landed, f.stored().End == 110)
		require.Subset(t, f.keys(), f.named(f.stored()))
	}
}

func TestAFailedPageWriteCommitsNothing(t *testing.T) {
	t.Parallel()
	for _, c := range []change{expire(15), cut(90)} {
		f := newFixture(t, 0)
		f.grow(100)
		keys := f.keys()
		f.store.Before(mem.Fail(mem.Put, ".json", errLost))
		_, err := f.try(f.m, c)
		require.ErrorIs(t, err, errLost)
		require.Equal(t, f.m, f.stored())
		require.Equal(t, keys, f.keys())
	}
}

func TestAFailedDeleteLeavesTheCommitStanding(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(100)
	f.store.Before(mem.Fail(mem.Delete, "", errLost))
	f.commit(expire(50))
	require.EqualValues(t, 50, f.stored().Floor)
}

// delayed is a store whose next conditional write times out, and can land later.
type delayed struct {
	store.Store
	land func() error
}

func (d *delayed) PutIf(ctx context.Context, key string, data []byte, expected store.Version) (store.Version, error) {
	d.land = func() error {
		_, err := d.Store.PutIf(ctx, key, data, expected)
		return err
	}
	return store.Absent, context.DeadlineExceeded
}

func TestATimedOutWriteThatLandsLaterIsHarmless(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"before the retry", "after the retry", "after a sweep"} {
		f := newFixture(t, 0)
		f.grow(30) // the next entry makes a page
		slow := &delayed{Store: f.store}
		archive, err := manifest.Open(f.ctx, slow, "prod")
		require.NoError(t, err)
		partition, first := archive.Partition(orders), f.upload(30, 40)
		partition.SetPaging(3, 1, 4)
		_, err = partition.Update(f.ctx, f.m, first.add)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		switch retry := f.upload(30, 45); when {
		case "before the retry":
			require.NoError(t, slow.land())
			_, err = f.try(f.m, retry.add)
			require.ErrorIs(t, err, manifest.ErrStale)
			require.Equal(t, first.Entry, f.entries(f.stored())[3])
		case "after the retry":
			f.commit(retry.add)
			require.ErrorIs(t, slow.land(), store.ErrConflict)
		default:
			f.commit(raise)
			require.ErrorIs(t, slow.land(), store.ErrConflict)
		}
		require.Subset(t, f.keys(), f.named(f.stored()), when)
	}
}

func TestRacingWriters(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 0)
		// Two writers for each range, all from the same snapshot.
		var uploads []upload
		for i := range int64(16) {
			uploads = append(uploads, f.upload(i/2*10, i/2*10+10))
		}
		errs := make([]error, len(uploads))
		var writers sync.WaitGroup
		for i, u := range uploads {
			writers.Go(func() { _, errs[i] = f.try(f.m, u.add) })
		}
		writers.Wait()
		var winners []manifest.Entry
		for i, err := range errs {
			if err == nil {
				winners = append(winners, uploads[i].Entry)
			} else {
				require.ErrorIs(t, err, manifest.ErrStale)
			}
		}
		require.Len(t, winners, 8)
		require.Equal(t, winners, f.entries(f.stored()))
		require.Subset(t, f.keys(), f.named(f.stored()))
	})
}

func TestAWriterThatAlwaysLosesGivesUp(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 0)
		f.store.Before(mem.Fail(mem.PutIf, "", store.ErrConflict))
		_, err := f.try(f.m, raise)
		require.ErrorIs(t, err, store.ErrConflict)
	})
}

func TestAnEditFromAnOldSnapshotSurvivesReplacedPages(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(100)
	old := f.m
	f.commit(expire(10))
	_, err := f.ReadPage(f.ctx, old.Pages[0])
	require.ErrorIs(t, err, store.ErrNotFound)

	m, err := f.try(old, expire(20))
	require.NoError(t, err)
	require.EqualValues(t, 20, m.Start())
	require.Equal(t, f.named(m), f.keys())
}

func TestCreateKeepsAnExistingManifest(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(10)
	m, err := f.Create(f.ctx, 500)
	require.NoError(t, err)
	require.Equal(t, f.m, m)
}

func TestALosingEditLeavesTheWinnersSnapshotAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.grow(100)
	f.commit(cut(90), cut(80), cut(70)) // three leave room in the slice for a fourth
	base := f.m
	f.commit(cut(60))
	_, err := f.try(base, cut(50))
	require.NoError(t, err)
	require.EqualValues(t, 60, f.m.Diverged[3].Offset)
}
