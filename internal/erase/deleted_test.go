package erase_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/erase"
	"github.com/sediment-kafka/sediment/internal/erase/deleted"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func eraseDeleted(f fixture, job erase.Job) (erase.Report, error) {
	reader := archive.NewReader(job.Archive, archive.ReaderOptions{})
	defer reader.Close()
	return job.EraseDeleted(f.T.Context(), deleted.Finder{Reader: reader, Salt: job.Salt()})
}

// foundBelow finds the key "x", as deleted below an offset.
type foundBelow struct {
	job erase.Job
	end int64
}

func (f foundBelow) Find(_ context.Context, _ layout.Partition, each func([]erasure.Digest, int64) error) error {
	return each(digests(f.job, "x"), f.end)
}

func TestDeletedKeysGoFromTheirOwnPartitionOnly(t *testing.T) {
	f := newFixture(t)
	f.add(0, "x a y")
	f.add(3, "x! a! a")
	f.partition(2).add(0, "x y y!")
	job, before := f.job(), f.contents()
	job.DryRun = true
	shown, err := eraseDeleted(f, job)
	require.NoError(t, err)
	require.Equal(t, before, f.contents())

	report, err := eraseDeleted(f, f.job())
	require.NoError(t, err)
	require.Equal(t, shown.Results, report.Results)
	require.Equal(t, []int64{2, 4}, []int64{report.DeletedKeys, report.Total().Matched})
	require.Equal(t, []string{"a y a a", "x"}, []string{f.Keys(), f.partition(2).Keys()})
	require.Equal(t, []bool{true, false}, []bool{f.writersDrop(0), f.partition(2).writersDrop(0)})
}

func TestADeletedKeyKeepsItsLaterRecords(t *testing.T) {
	for end, want := range map[int64][]string{1: {"a x x", "x x"}, 3: {"a", "x x"}, 4: {"a", "x"}} {
		source := newFixture(t)
		source.add(0, "x a x x")
		f := source.successor("next", false, jointAt(3, 4))
		f.add(3, "x x")
		_, err := f.job().EraseDeleted(t.Context(), foundBelow{f.job(), end})
		require.NoError(t, err)
		require.Equal(t, want, []string{source.Keys(), f.Keys()}, end)
	}
}

func TestDeletedKeysAreOnlyForALiveCompactedTopic(t *testing.T) {
	f := newFixture(t)
	f.add(0, "x x!")
	for _, policy := range []string{"", "delete"} {
		f.updateTopic(func(t *manifest.Topic) { t.CleanupPolicy = policy })
		_, err := eraseDeleted(f, f.job())
		require.ErrorContains(t, err, "for compacted topics")
	}
	f.updateTopic(func(t *manifest.Topic) { t.CleanupPolicy = "compact,delete" })
	f.successor("next", false)
	_, err := eraseDeleted(f, f.job())
	require.ErrorContains(t, err, "--cluster=next --topic=t --topic-id="+otherID)
	require.Equal(t, "x x", f.Keys())
}

func TestACloneKeepsTheTombstoneOfAKeyThatItsSourceShows(t *testing.T) {
	source := newFixture(t)
	source.add(0, "x a")
	f := source.successor("clone", true)
	f.add(2, "x! b")
	before := f.contents()
	_, err := eraseDeleted(f, f.job())
	require.ErrorIs(t, err, erase.ErrInSource)
	require.Equal(t, before, f.contents())
}

func TestDeletedKeysAreFoundInHistoryThatIsAllAdopted(t *testing.T) {
	source := newFixture(t)
	source.add(0, "x a x!")
	f := source.successor("next", false)
	f.store.Remove(f.Archived.Key(layout.ManifestName))
	job := f.job()
	job.DryRun = true
	_, err := eraseDeleted(f, job)
	require.ErrorContains(t, err, "no manifest yet")
	_, err = eraseDeleted(f, f.job())
	require.NoError(t, err)
	require.Equal(t, "a", source.stored())
}

func TestARerunForDeletedKeysNeedsNoTombstoneThatHasGone(t *testing.T) {
	f := newFixture(t)
	f.add(0, "x a")
	f.add(2, "x diverged")
	f.truncate(2)
	f.write(4, "x only-here")
	f.add(6, "x! - b") // The hole keeps a sweep from proving the old copy redundant.
	run := func(f fixture, job erase.Job) error {
		_, err := eraseDeleted(f, job)
		return err
	}
	atEachRequest(t, f, run, func(fixture) {}, func(f fixture) {
		require.Equal(f.T, []string{"a b", "a b diverged only-here"}, []string{f.Keys(), f.stored()})
	})
}

func TestADeletedKeyGoesFromDivergedEntriesPastTheArchivesEnd(t *testing.T) {
	f := newFixture(t)
	f.add(0, "x a")
	f.add(2, "b c x d")
	f.truncate(2)
	f.epoch = 1
	f.add(2, "x!")
	_, err := eraseDeleted(f, f.job())
	require.NoError(t, err)
	require.Equal(t, "a b c d", f.stored())
}
