package restore

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

func withRecords(t *testing.T) *fixture {
	f := newFixture(t)
	f.add(0, segmenttest.Txn(1, 0, 2), segmenttest.Marker(1, 2, segmenttest.Abort), segmenttest.Records(3, 5))
	return f
}

func writeFile(t *testing.T, dir, name, text string) {
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
}

func TestACrashAtEachStep(t *testing.T) {
	// A broker starts only beside directories with such names.
	harmless := regexp.MustCompile(`^orders-0(\.[0-9a-f]{32}-delete)?$`)
	f := withRecords(t)
	dir := f.newTarget()
	writeFile(t, dir, logStarts, "0\n1\norders 0 900\n")
	var crashes []string
	f.options.onCrashPoint = func() {
		crashes = append(crashes, t.TempDir())
		require.NoError(t, os.CopyFS(crashes[len(crashes)-1], os.DirFS(dir)))
	}
	_, err := f.restore(dir)
	require.NoError(t, err)
	require.Greater(t, len(crashes), 15)

	f.options.onCrashPoint = nil
	whole := tree(t, filepath.Join(dir, "orders-0"))
	for crashPoint, crashed := range crashes {
		entries, err := os.ReadDir(crashed)
		require.NoError(t, err)
		for _, entry := range entries {
			require.True(t, !entry.IsDir() || harmless.MatchString(entry.Name()), entry.Name())
			if metadata, err := os.ReadFile(filepath.Join(crashed, entry.Name(), metadataFile)); err == nil {
				require.Contains(t, string(metadata), segmenttest.OtherTopicID, "step %d", crashPoint)
			}
		}
		if len(joined(t, crashed, ".log")) > 0 {
			require.Equal(t, whole, tree(t, filepath.Join(crashed, "orders-0")), "step %d", crashPoint)
			require.Equal(t, "0\n0\n", tree(t, crashed)[logStarts], "step %d", crashPoint)
		}
		_, err = f.restore(crashed)
		require.NoError(t, err, "step %d", crashPoint)
		require.Equal(t, whole, tree(t, filepath.Join(crashed, "orders-0")), "step %d", crashPoint)
		left, _ := filepath.Glob(filepath.Join(crashed, "*-delete"))
		require.Empty(t, left)
	}
}

func TestCheckpointsKeepOtherPartitions(t *testing.T) {
	f := withRecords(t)
	dir := f.newTarget()
	for _, name := range []string{logStarts, cleanerOffsets, highWatermarks} {
		writeFile(t, dir, name, "0\r\n2\r\norders 0 900\r\norders-0 0 7\r\n")
	}
	_, err := f.restore(dir)
	require.NoError(t, err)
	files := tree(t, dir)
	require.Equal(t, "0\n1\norders-0 0 7\n", files[logStarts])
	require.Equal(t, "0\n1\norders-0 0 7\n", files[cleanerOffsets])
	require.Equal(t, "0\n2\norders-0 0 7\norders 0 5\n", files[highWatermarks])
	require.Equal(t, "0\n1\norders 0 5\n", files[recoveryPoints])

	topics, err := f.restore(dir)
	require.NoError(t, err)
	require.True(t, topics[0].Partitions[0].AlreadyRestored)
	require.Equal(t, files, tree(t, dir))
}

func TestRefusedTargets(t *testing.T) {
	for message, spoil := range map[string]func(*testing.T, *segmenttest.Dir, *segmenttest.Partition){
		"holds records": func(_ *testing.T, _ *segmenttest.Dir, p *segmenttest.Partition) {
			p.Append(0, segmenttest.Records(0, 1))
		},
		"or has held some":             func(_ *testing.T, _ *segmenttest.Dir, p *segmenttest.Partition) { p.Append(8) },
		"is the archived topic itself": func(_ *testing.T, _ *segmenttest.Dir, p *segmenttest.Partition) { p.SetTopicID(segmenttest.TopicID) },
		"has no topic id": func(t *testing.T, _ *segmenttest.Dir, p *segmenttest.Partition) {
			writeFile(t, p.Path, metadataFile, "")
		},
		"does not belong": func(_ *testing.T, d *segmenttest.Dir, _ *segmenttest.Partition) {
			d.Partition("orders", 1, layout.ZeroTopicID)
		},
		"is not a checkpoint": func(t *testing.T, d *segmenttest.Dir, _ *segmenttest.Partition) {
			writeFile(t, d.Path, logStarts, "1\n0\n")
		},
		"is not a broker's log directory": func(t *testing.T, d *segmenttest.Dir, _ *segmenttest.Partition) {
			require.NoError(t, os.Remove(filepath.Join(d.Path, "meta.properties")))
		},
		"is a link": func(t *testing.T, _ *segmenttest.Dir, p *segmenttest.Partition) {
			elsewhere := filepath.Join(t.TempDir(), "moved")
			require.NoError(t, os.Rename(p.Path, elsewhere))
			require.NoError(t, os.Symlink(elsewhere, p.Path))
		},
	} {
		t.Run(message, func(t *testing.T) {
			dir := segmenttest.NewDir(t, segmenttest.ClusterID, 1)
			p := dir.Partition("orders", 0, segmenttest.OtherTopicID)
			p.Append(0)
			spoil(t, dir, p)
			withRecords(t).refused(dir.Path, message)
		})
	}
}

func TestAReplicaThatItsLeaderEmptiedIsRestoredAgain(t *testing.T) {
	f := withRecords(t)
	dir := f.restored()
	last := filepath.Join(dir, "orders-0", segmentName(5, ".log"))
	require.NoError(t, os.Rename(last, last+".deleted"))
	writeFile(t, dir, "orders-0/"+segmentName(0, ".log"), "")
	_, err := f.restore(dir)
	require.NoError(t, err)
	requireLog(t, dir, []int64{0, 1, 3, 4}, []int64{3, 4}, 5)

	other := f.newTarget()
	writeFile(t, other, "orders-0/"+segmentName(5, ".log.deleted"), "")
	f.refused(other, "or has held some")
}

func TestTheTargetOfAnEarlierRestoreAsASource(t *testing.T) {
	const attempt = "first-attempt-0000000A"
	for state, want := range map[string]struct{ source, note string }{
		`"method":"produce"`:             {segmenttest.TopicID, "a restore that did not finish"},
		`"method":"produce","done":true`: {attempt, "was itself restored, with --topic orders --topic-id " + segmenttest.TopicID},
		`"method":"files"`:               {attempt, "was itself restored"},
	} {
		f := withRecords(t)
		archivetest.Add(t, f.archive, layout.Partition{Topic: "orders", TopicID: attempt}, 0, segmenttest.Records(0, 1))
		f.store.Write(layout.RestoreKey("prod", attempt), fmt.Appendf(nil, `{"format":1,%s,"topic":"orders","topic_id":%q}`, state, segmenttest.TopicID))
		f.options.DryRun = true
		topics, err := f.restore(f.newTarget())
		require.NoError(t, err)
		require.Equal(t, want.source, topics[0].Source.ID, state)
		require.Contains(t, strings.Join(topics[0].Notes, "\n"), want.note)

		f.options.Match = func(_, id string) bool { return id == attempt }
		topics, err = f.restore(f.newTarget())
		require.NoError(t, err)
		require.Equal(t, attempt, topics[0].Source.ID, state)
	}
}

func TestProgressRunsFromNoneToAll(t *testing.T) {
	f := withRecords(t)
	var told [][2]int64
	f.options.Progress = func(done, total int64) { told = append(told, [2]int64{done, total}) }
	size := int64(len(joined(t, f.restored(), ".log")))
	require.Equal(t, [][2]int64{{0, size}, {size, size}}, told)
}

func TestAPreallocatedSegmentIsEmpty(t *testing.T) {
	f := withRecords(t)
	dir := f.newTarget()
	writeFile(t, dir, "orders-0/"+segmentName(0, ".log"), string(make([]byte, 4096)))
	_, err := f.restore(dir)
	require.NoError(t, err)
	requireLog(t, dir, []int64{0, 1, 3, 4}, []int64{3, 4}, 5)
}

func TestTooLittleSpace(t *testing.T) {
	dir, err := openLogDir(newFixture(t).newTarget(), Options{DryRun: true})
	require.NoError(t, err)
	require.ErrorContains(t, dir.checkSpace([]*replica{{dir: dir, bytes: 1 << 60}}), "the restore needs 1.1 EiB")
}

func TestADryRunWritesNothing(t *testing.T) {
	f := withRecords(t)
	dir := f.newTarget()
	before := tree(t, dir)
	f.options.DryRun = true
	f.store.ResetCounts()
	topics, err := f.restore(dir)
	require.NoError(t, err)
	require.Zero(t, f.store.Count(memstoretest.Put, memstoretest.PutIf, memstoretest.Delete))
	require.Equal(t, before, tree(t, dir))
	require.NoFileExists(t, filepath.Join(dir, ".lock"))
	f.options.DryRun = false
	require.EqualValues(t, len(joined(t, f.restored(), ".log")), topics[0].Partitions[0].Bytes)
}

func TestTheSourceIsHeldAndIsNeverTheTarget(t *testing.T) {
	f := withRecords(t)
	archivetest.Add(t, f.archive, layout.Partition{Topic: "orders", TopicID: segmenttest.OtherTopicID}, 0, segmenttest.Records(0, 1))
	f.store.Before(memstoretest.Fail(memstoretest.PutIf, segmenttest.TopicID+".json", store.ErrDenied))
	f.refused(f.newTarget(), "put a hold on topic orders")

	f.store.Before(nil)
	requireLog(t, f.restored(), []int64{0, 1, 3, 4}, []int64{3, 4}, 5)
	source, err := f.archive.Topic(t.Context(), "orders", segmenttest.TopicID)
	require.NoError(t, err)
	require.True(t, source.Hold)
}

func TestTwoBrokersRaceForThePlan(t *testing.T) {
	f := withRecords(t)
	var other string
	f.store.Before(memstoretest.Once(memstoretest.PutIf, "/restores/"+segmenttest.OtherTopicID+".json", func() error {
		f.add(5, segmenttest.Records(5, 6))
		other = f.restored()
		return nil
	}))
	mine := f.restored()
	require.True(t, maps.Equal(tree(t, mine), tree(t, other)))
}

func TestAnArchiveThatHasShrunkIsRefused(t *testing.T) {
	f := withRecords(t)
	f.restored()
	current := f.archive.Partition(orders)
	m, err := current.Load(t.Context())
	require.NoError(t, err)
	_, err = current.Update(t.Context(), m, func(e *manifest.Edit) error { _, err := e.Expire(t.Context(), 3); return err })
	require.NoError(t, err)
	f.refused(f.newTarget(), "the archive now has [3, 5)")
}

func TestAGapThatIsNotInThePlanIsRefused(t *testing.T) {
	f := withRecords(t)
	f.restored()
	current := f.archive.Partition(orders)
	m, err := current.Load(t.Context())
	require.NoError(t, err)
	_, err = current.Update(t.Context(), m, func(e *manifest.Edit) error { return e.Truncate(t.Context(), 0, time.Now()) })
	require.NoError(t, err)
	f.add(7, segmenttest.Records(7, 8))
	f.refused(f.newTarget(), "has lost offsets [0, 5)")
}

func TestFilesBelongToTheBrokersUser(t *testing.T) {
	testenv.NeedsRoot(t)
	const broker = 1001
	f := withRecords(t)
	dir := f.newTarget()
	require.NoError(t, os.Chown(filepath.Join(dir, "meta.properties"), broker, broker))
	_, err := f.restore(dir)
	require.NoError(t, err)
	for _, path := range []string{".lock", highWatermarks, "orders-0", "orders-0/" + segmentName(0, ".log")} {
		info, err := os.Stat(filepath.Join(dir, path))
		require.NoError(t, err)
		require.EqualValues(t, broker, info.Sys().(*syscall.Stat_t).Uid, path)
	}
}
