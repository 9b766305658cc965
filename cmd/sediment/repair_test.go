package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// filesOf returns the paths of a directory store's objects.
func filesOf(t *testing.T, dir string) (paths []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// tenSegments is a log of offsets 0 to 99, whose archive has 3 entropy bits.
type tenSegments struct {
	*testing.T
	log           *st.Partition
	logDir, store string
}

func newTenSegments(t *testing.T) tenSegments {
	t.Parallel()
	dir := st.NewDir(t, st.ClusterID, 1)
	s := tenSegments{t, dir.Partition("orders", 0, st.TopicID), dir.Path, t.TempDir()}
	for first := int64(0); first < 100; first += 10 {
		s.log.Append(first, st.Records(first, first+10))
	}
	return s
}

func (s tenSegments) run(args ...string) result {
	return sediment(s.T, append(args, "--store", s.store)...)
}

func (s tenSegments) backfill(flags ...string) result {
	return s.run(append([]string{"backfill", "--log-dir", s.logDir}, flags...)...)
}

func (s tenSegments) archiveUpTo(end int64) {
	s.log.SetHighWatermark(end)
	s.backfill("--entropy-bits", "3").ok(s.T)
}

func (s tenSegments) remove(pattern string) {
	require.NoError(s, os.Remove(only(s.T, s.store, pattern)))
}

// repair repairs the archive, ends its holds with the commands that it prints, and reads it all.
func (s tenSegments) repair() {
	s.Helper()
	require.Contains(s, s.run("repair").ok(s.T), "Add --yes")
	s.run("verify").failed(s.T, exitFailed, "sediment repair")
	released := 0
	for line := range strings.Lines(s.run("repair", "--yes").ok(s.T)) {
		if command, found := strings.CutPrefix(line, "  sediment "); found {
			require.Contains(s, s.run("ls").ok(s.T), "on hold")
			sediment(s.T, strings.Fields(command)...).ok(s.T)
			released++
		}
	}
	require.Positive(s, released)
	require.NotContains(s, s.run("ls").ok(s.T), "on hold")
	s.backfill().ok(s.T)
	s.run("gc").ok(s.T)
	s.run("verify", "--deep").ok(s.T)
	require.Contains(s, s.run("repair").ok(s.T), "Nothing to repair")
	require.Equal(s, 100, strings.Count(s.run("consume", "--topic", "orders").ok(s.T), "\n"))
}

const manifestPattern = "*/*/orders/*/0/manifest.json"

func TestALostManifestStopsWritersAndSweepsUntilItIsRepaired(t *testing.T) {
	s := newTenSegments(t)
	s.archiveUpTo(100)
	s.log.Delete(0, 10, 20, 30, 40, 50, 60, 70, 80)
	s.remove(manifestPattern)
	before := filesOf(t, s.store)
	for _, r := range []result{s.backfill(), s.backfill("--dry-run"), s.run("gc"), s.run("ls"), s.run("consume", "--topic", "orders")} {
		r.failed(t, exitFailed, "manifest.json is missing", "sediment repair")
	}
	require.Equal(t, before, filesOf(t, s.store))
	s.repair()
}

func TestEntriesThatAnOlderManifestLacksAreKeptAndRepaired(t *testing.T) {
	s := newTenSegments(t)
	s.archiveUpTo(30)
	path := only(t, s.store, manifestPattern)
	older, err := os.ReadFile(path)
	require.NoError(t, err)
	s.archiveUpTo(100)
	s.log.Delete(0, 10, 20, 30, 40, 50, 60, 70, 80)
	rewrite(t, path, func([]byte) []byte { return older })
	before := filesOf(t, s.store)

	require.Equal(t, 7, strings.Count(s.run("verify").ok(t), "it is kept"), "they may be uploads under way")
	for range 2 {
		require.Equal(t, 7, strings.Count(s.run("gc").ok(t), ": kept "))
	}
	require.Equal(t, before, filesOf(t, s.store))
	result := jsonLines[verifyResultJSON](t, s.run("verify", "--json").stdout)[0]
	require.False(t, result.OK)
	require.Len(t, result.Kept, 7)
	s.repair()
}

func TestALostTopicRecordIsReportedAndNotMadeAgain(t *testing.T) {
	s := newTenSegments(t)
	s.archiveUpTo(100)
	s.run("hold", "--topic", "orders").ok(t)
	s.remove("_catalog/*/topics/orders/*")
	before := filesOf(t, s.store)
	for _, r := range []result{s.backfill(), s.backfill("--dry-run"), s.run("ls"), s.run("gc"), s.run("verify", "--deep"), s.run("verify", "--topic", "orders")} {
		r.failed(t, exitFailed, st.TopicID+".json is missing", "sediment repair")
	}
	require.Equal(t, before, filesOf(t, s.store))
	s.repair()
}

func TestALostArchiveRecordIsNotMadeAgainWithOtherEntropy(t *testing.T) {
	for name, lose := range map[string]func(tenSegments){
		"the record":  func(s tenSegments) { s.remove("_catalog/*/archive.json") },
		"the catalog": func(s tenSegments) { require.NoError(s, os.RemoveAll(filepath.Join(s.store, "_catalog"))) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newTenSegments(t)
			s.archiveUpTo(100)
			lose(s)
			before := filesOf(t, s.store)
			for _, r := range []result{s.backfill(), s.backfill("--dry-run"), s.backfill("--cluster", st.ClusterID), s.run("ls")} {
				r.failed(t, exitFailed, "archive.json is missing", "sediment repair")
			}
			require.Equal(t, before, filesOf(t, s.store))
			s.repair()
		})
	}
}

func TestARealLogReadsTheSameFromItsLogObjectsAlone(t *testing.T) {
	t.Parallel()
	dir := recordedArchive(t)
	read := func() (all []string) {
		for _, topic := range []string{"orders", "payments", "profiles"} {
			for _, partition := range jsonLines[partitionJSON](t, sediment(t, "ls", "--store", dir, "--topic", topic, "--json").ok(t)) {
				all = append(all, sediment(t, "consume", "--store", dir, "--topic", topic, "--partition", number(int64(partition.Partition)), "--format", "json").ok(t))
			}
		}
		return all
	}
	before := read()
	require.Len(t, before, 4)
	for _, path := range filesOf(t, dir) {
		if !strings.HasSuffix(path, ".log") {
			require.NoError(t, os.Remove(path))
		}
	}
	sediment(t, "repair", "--store", dir, "--yes").ok(t)
	sediment(t, "verify", "--store", dir, "--deep").ok(t)
	require.Equal(t, before, read())
}

func TestADamagedObjectStaysOutOfReadersWayUntilItIsTrimmed(t *testing.T) {
	s := newTenSegments(t)
	s.archiveUpTo(100)
	path := only(t, s.store, "*/*/orders/*/0/00000000000000000050.*.log")
	rewrite(t, path, func(data []byte) []byte { return data[:len(data)/2] })
	s.run("gc").failed(t, exitFailed, filepath.Base(path), "sediment repair")
	require.Contains(t, s.run("repair", "--yes").ok(t), filepath.Base(path))
	require.Contains(t, s.run("verify", "--deep").ok(t), "has gaps at offsets [50, 60)")
	require.Empty(t, s.run("consume", "--topic", "orders", "--diverged").stdout)

	s.backfill().ok(t)
	s.run("hold", "--topic", "orders", "--release").ok(t)
	s.run("gc").ok(t)
	require.FileExists(t, path)
	s.run("trim", "--topic", "orders", "--all", "--diverged", "--yes").ok(t)
	require.NoFileExists(t, path)
	require.Equal(t, 100, strings.Count(s.run("consume", "--topic", "orders").ok(t), "\n"))
}

func TestRepairSaysWhenThereIsNothingToWorkOn(t *testing.T) {
	s := newTenSegments(t)
	s.run("repair", "--yes").failed(t, exitFailed, "nothing to rebuild one from")
	require.Empty(t, filesOf(t, s.store))
	s.archiveUpTo(10)
	s.run("repair", "--topic", "other").failed(t, exitFailed, "no topic that matches other")
	s.run("repair", "--cluster", "other").failed(t, exitFailed, st.ClusterID)
	s.backfill("--cluster", "second").ok(t)
	s.run("repair").failed(t, exitUsage, "--cluster")
}
