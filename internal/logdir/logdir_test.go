package logdir

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/watcher"
)

const watermarksFile = "replication-offset-checkpoint"

func identify(t *testing.T, dir *Dir, log *st.Partition, index int32) *Replica {
	r, err := dir.Identify(watcher.Partition{Name: watcher.Name{Topic: "t", Index: index}, Path: log.Path})
	require.NoError(t, err)
	return r
}

func open(t *testing.T, disk *st.Dir) *Dir {
	dir, err := Open(new(iotimeout.Guard), disk.Path)
	require.NoError(t, err)
	return dir
}

func TestTheWatermarkOfADeletedTopicIsNotBelieved(t *testing.T) {
	disk := st.NewDir(t, st.ClusterID, 1)
	log := disk.Partition("t", 0, st.TopicID)
	log.SetHighWatermark(100)
	before := time.Now().Add(-checkpointPeriod / 2)
	require.NoError(t, os.Chtimes(filepath.Join(disk.Path, watermarksFile), before, before))
	r := identify(t, open(t, disk), log, 0)

	stopped, stop := context.WithCancel(t.Context())
	stop()
	_, err := r.HighWatermark(stopped)
	require.ErrorIs(t, err, context.Canceled, "it must wait for the broker to write the file again")
	log.SetHighWatermark(30)
	offset, err := r.HighWatermark(stopped)
	require.NoError(t, err)
	require.EqualValues(t, 30, offset)
}

func TestAPartitionsWatermarkCostsTheSameHoweverManyThereAre(t *testing.T) {
	allocations := func(partitions int) float64 {
		disk := st.NewDir(t, st.ClusterID, 1)
		log := disk.Partition("t", 7, st.TopicID)
		text := fmt.Appendf(nil, "0\n%d\n", partitions)
		for i := range partitions {
			text = fmt.Appendf(text, "t %d %d\n", i, 10*i)
		}
		path, written := filepath.Join(disk.Path, watermarksFile), time.Now().Add(time.Minute)
		require.NoError(t, os.WriteFile(path, text, 0o600))
		require.NoError(t, os.Chtimes(path, written, written))
		r := identify(t, open(t, disk), log, 7)
		return testing.AllocsPerRun(20, func() {
			offset, err := r.HighWatermark(t.Context())
			require.NoError(t, err)
			require.EqualValues(t, 70, offset)
		})
	}
	require.Less(t, allocations(30_000), 2*allocations(30))
}

func find(guard *iotimeout.Guard, patterns ...string) (found []string, _ Search) {
	search := Find(guard, patterns, func(path string) { found = append(found, path) })
	slices.Sort(found)
	return found, search
}

func makeDirs(t *testing.T, paths ...string) (root string) {
	root = t.TempDir()
	for _, path := range paths {
		require.NoError(t, os.MkdirAll(filepath.Join(root, path), 0o755))
	}
	return root
}

func TestFindMatchesWhatGlobMatches(t *testing.T) {
	root := makeDirs(t, "pods/a/v/kafka-log0", "pods/b/v/kafka-log1", "pods/b/v/other", "pods/c", "with space/x*y")
	require.NoError(t, os.WriteFile(filepath.Join(root, "pods/file"), nil, 0o600))
	require.NoError(t, os.Symlink("a", filepath.Join(root, "pods/link")))
	t.Chdir(root)
	for _, pattern := range []string{
		root + "/pods/*/v/kafka-log*", root + "/pods/[ab]/v", "pods/?/*/*", "*/*", root + "/missing/*", `with space/x\*?`,
	} {
		want, err := filepath.Glob(pattern)
		require.NoError(t, err)
		found, search := find(new(iotimeout.Guard), pattern)
		require.Equal(t, want, found, pattern)
		require.Empty(t, search.Failed, pattern)
	}
}

func TestANameThatLooksLikeAPatternAndAPatternThatIsNone(t *testing.T) {
	root := makeDirs(t, "kafka[1]", "kafka1")
	found, search := find(new(iotimeout.Guard), root+"/kafka[1]/", root+"/kafka[", root+"/not there yet")
	require.Equal(t, []string{root + "/kafka[1]", root + "/not there yet"}, found)
	require.ErrorIs(t, search.Failed[root+"/kafka["], filepath.ErrBadPattern)
}

func TestADirectoryThatHangsHidesOnlyWhatIsUnderIt(t *testing.T) {
	root := makeDirs(t, "a/mount/log", "b/mount/log")
	synctest.Test(t, func(t *testing.T) {
		var guard iotimeout.Guard
		disk := make(chan struct{})
		defer close(disk)
		require.Error(t, guard.Do(root+"/a/mount", func() { <-disk }))
		found, search := find(&guard, root+"/*/mount/log*")
		require.Equal(t, []string{root + "/b/mount/log"}, found)
		require.ErrorIs(t, search.Failed[root+"/a/mount"], iotimeout.ErrTimeout)
	})
}
