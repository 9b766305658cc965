package watcher_test

import (
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/iotimeout"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/watcher"
)

func TestEachLimitLetsTheOldestGo(t *testing.T) {
	t.Parallel()
	for reason, test := range map[string]struct {
		bytes      int64
		files      int
		used, free int64
	}{
		"deleted segments exceed max_held_bytes": {segmentSize, 1000, 0, 1 << 40},
		"the disk has under 10% free":            {1 << 40, 1000, 9150, 850},
		"file descriptors are running short":     {1 << 40, 4, 0, 1 << 40},
	} {
		f := newFixture(t, 0, 10, 20, 30, 40)
		f.limit(test.bytes, 1000)
		f.refresh(0, "0-10 10-20 20-30 30-40 40-")
		f.holder.SetLimits(test.files, test.used, test.free)
		f.Drop(0, 10, 20, 30)
		usage, evictions := f.holder.Enforce()
		require.Equal(t, watcher.Usage{Files: 5}, usage, "a file that has a name costs nothing more")
		require.Empty(t, evictions)

		segments := f.log.Segments()
		f.Unlink(0, 10, 20)
		usage, evictions = f.holder.Enforce()
		require.Equal(t, watcher.Usage{Files: 3, DeletedBytes: segmentSize}, usage, reason)
		require.Equal(t, []watcher.Eviction{{f.File(0), segmentSize, reason}, {f.File(10), segmentSize, reason}}, evictions)
		f.requireOpen(3)
		_, err := segments[0].Open()
		require.ErrorIs(t, err, watcher.ErrGone)
		f.refresh(0, "20-30x 30-40x 40-")
	}
}

func TestTheLimitIsSharedByAllLogs(t *testing.T) {
	t.Parallel()
	newer, older := newFixture(t, 0, 10), newFixture(t, 0, 10)
	newer.limit(segmentSize, 1000)
	older.log = newer.holder.Log(st.TopicID)
	defer older.log.Close()
	require.NoError(t, os.Chtimes(older.File(0), time.Time{}, time.Unix(1e9, 0)))
	for _, f := range []*fixture{newer, older} {
		f.refresh(0, "0-10 10-")
		f.Delete(0)
		f.refresh(0, "0-10x 10-")
	}
	newer.holder.Enforce()
	require.Equal(t, []string{"0-10x 10-", "10-"}, []string{newer.shape(), older.shape()})
}

func TestAnEvictedFileStaysOpenForItsReader(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0, 10)
	f.limit(0, 1000)
	f.age()
	f.refresh(0, "0-10 10-")
	file, err := f.log.Segments()[0].Open()
	require.NoError(t, err)
	f.Delete(0)
	_, evictions := f.holder.Enforce()
	require.Len(t, evictions, 1)
	f.age()
	f.refresh(0, "0-10 10-") // it has not seen the deletion, and must not hold the file again
	require.Equal(t, content(0), readAll(t, file))
	file.Close()
	f.requireOpen(1)
}

func TestTheLastDescriptorsGoToSegmentsNextInLine(t *testing.T) {
	t.Parallel()
	const all = "0-10 10-20 20-30 30-40 40-50 50-"
	first := newFixture(t)
	first.limit(1<<40, 8)
	for _, want := range []int{4, 2, 2, 0} {
		f := newFixture(t, 0, 10, 20, 30, 40, 50)
		f.log = first.holder.Log(st.TopicID)
		t.Cleanup(f.log.Close)
		f.refresh(0, all)
		require.Equal(t, content(50), f.read(5), "a segment that is not held can still be read")
		f.requireOpen(want)
	}
}

func TestDiskSpaceIsRead(t *testing.T) {
	t.Parallel()
	file, err := os.Open(newFixture(t, 0).File(0))
	require.NoError(t, err)
	defer file.Close()
	used, free := watcher.DiskSpace(file)
	require.Positive(t, used)
	require.Positive(t, free)
}

func TestReadersAndTheHolderRaceWithTheLog(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.limit(2*segmentSize, 1000)
	var others sync.WaitGroup
	errs := make(chan error, 10_000)
	for base := int64(10); base <= 500; base += 10 {
		f.roll(base)
		require.NoError(t, f.log.Refresh(f.place(), base-40))
		for _, s := range f.log.Segments() {
			others.Go(func() {
				file, err := s.Open()
				if err == nil {
					_, err = file.ReadAt(make([]byte, segmentSize), 0)
					file.Close()
				}
				errs <- err
			})
		}
		others.Go(func() { f.holder.Enforce() })
		f.Delete(base - 10)
	}
	f.log.Close()
	others.Wait()
	close(errs)
	for err := range errs {
		if err != nil {
			require.ErrorIs(t, err, watcher.ErrGone)
		}
	}
	f.requireOpen(0)
}

func TestADiskThatHangsBlocksNeitherItsReadersNorTheOtherDisks(t *testing.T) {
	t.Parallel()
	hung, sound := newFixture(t, 0, 10), newFixture(t, 0, 10)
	hung.limit(0, 1000)
	hung.holder.SetTimeout(2 * time.Second)
	sound.holder, sound.log = hung.holder, hung.holder.Log(st.TopicID)
	defer sound.log.Close()
	hung.refresh(0, "0-10 10-")
	sound.refresh(0, "0-10 10-")

	index := strings.TrimSuffix(hung.File(0), "log") + "index"
	require.NoError(t, os.WriteFile(index, nil, 0o600))
	release, err := testenv.HangReads(index)
	require.NoError(t, err)
	_, err = hung.log.Segments()[0].Open()
	require.ErrorIs(t, err, iotimeout.ErrTimeout)

	require.ErrorContains(t, errors.Join(hung.holder.Hung()...), hung.dir.Path+" does not answer")

	sound.Delete(0)
	require.NoError(t, os.Remove(hung.File(0)))
	_, evictions := hung.holder.Enforce()
	require.Len(t, evictions, 2, "the limits hold on both")
	sound.refresh(0, "10-")
	require.NoError(t, release())
}
