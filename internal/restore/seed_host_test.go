package restore

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/watcher"
)

func newLogDir(t *testing.T) string { return segmenttest.NewDir(t, segmenttest.ClusterID, 1).Path }

// stageOrders prepares partitions of orders as a run does, and writes those that are not there yet.
func stageOrders(t *testing.T, id string, partitions int32, dirs ...string) (h *seedHost, written int) {
	t.Helper()
	h, err := openSeedHost(dirs, nil)
	require.NoError(t, err)
	t.Cleanup(h.close)
	seeds := map[watcher.Name]*seed{}
	for index := range partitions {
		name := watcher.Name{Topic: "orders", Index: index}
		seeds[name] = &seed{Name: name}
	}
	require.NoError(t, h.prepare(id, seeds))
	for _, s := range seeds {
		if s.state == unwritten {
			written++
			require.NoError(t, s.write(func(into brokerDir) error {
				empty := newSegmentWriter(into, 100, 1<<20)
				return empty.finish()
			}))
		}
	}
	return h, written
}

func stagesIn(t *testing.T, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "*-delete"))
	require.NoError(t, err)
	return paths
}

func TestSeedsAreOutOfTheBrokersSightUntilPlaced(t *testing.T) {
	dir := newLogDir(t)
	before := tree(t, dir)
	h, _ := stageOrders(t, "A", 1, dir)
	seeded := filepath.Join(dir, "orders-0", segmentName(100, ".log"))
	require.NoFileExists(t, seeded)
	require.NoError(t, h.place())
	require.FileExists(t, seeded)
	require.NoError(t, h.unplace())
	require.NoFileExists(t, seeded)
	require.NoError(t, h.place())
	require.NoError(t, h.clear())
	require.Equal(t, before, tree(t, dir))
}

func TestALaterRunKeepsOnlyItsOwnSeedingsDownloads(t *testing.T) {
	for _, place := range []bool{false, true} {
		dirs := []string{newLogDir(t), newLogDir(t)}
		h, _ := stageOrders(t, "A", 4, dirs...)
		if place {
			require.NoError(t, h.place())
		}
		h.close()
		h, written := stageOrders(t, "A", 4, dirs[1], dirs[0])
		require.Zero(t, written)
		h.close()
		h, written = stageOrders(t, "B", 4, dirs...)
		require.Equal(t, 4, written)
		require.NoError(t, h.place())
		for _, dir := range dirs {
			partitions, err := watcher.Dir{Path: dir}.Partitions()
			require.NoError(t, err)
			require.Len(t, partitions, 2)
			require.Equal(t, "B", seedingOf(partitions[0].Path))
			require.Len(t, stagesIn(t, dir), 1)
		}
	}
}

// A broker takes its log directory offline if a file of an open log has gone.
func TestWhatABrokerHasOpenedIsLeftAlone(t *testing.T) {
	for name, file := range map[string]string{"by its id": metadataFile, "by its index": segmentName(100, ".index")} {
		t.Run(name, func(t *testing.T) {
			dir := newLogDir(t)
			h, _ := stageOrders(t, "A", 1, dir)
			require.NoError(t, h.place())
			require.NoError(t, os.WriteFile(filepath.Join(dir, "orders-0", file), make([]byte, 8), 0o600))
			require.NoError(t, h.checkNoRestart())
			require.NoError(t, os.WriteFile(filepath.Join(stagesIn(t, dir)[0], segmentName(0, ".log")), nil, 0o600))
			before := tree(t, dir)

			require.ErrorContains(t, h.checkNoRestart(), "has restarted")
			require.NoError(t, h.unplace())
			require.NoError(t, h.clear())
			require.Equal(t, before, tree(t, dir))
			name := watcher.Name{Topic: "orders"}
			require.ErrorContains(t, h.assign("B", map[watcher.Name]*seed{name: {Name: name}}), "the broker has")
		})
	}
}

func TestARunAfterARestartUsesANewStage(t *testing.T) {
	dir := newLogDir(t)
	h, _ := stageOrders(t, "A", 1, dir)
	h.close()
	require.NoError(t, os.WriteFile(filepath.Join(stagesIn(t, dir)[0], segmentName(0, ".log")), nil, 0o600))
	h, written := stageOrders(t, "A", 1, dir)
	require.Equal(t, 1, written)
	require.NoError(t, h.checkNoRestart())
	require.Len(t, stagesIn(t, dir), 2)
}

func TestAHostRefuses(t *testing.T) {
	dir := newLogDir(t)
	_, err := openSeedHost([]string{dir, segmenttest.NewDir(t, segmenttest.ClusterID, 2).Path}, nil)
	require.ErrorContains(t, err, "of different brokers")

	first, _ := stageOrders(t, "A", 1, dir)
	second, err := openSeedHost([]string{dir}, nil)
	require.NoError(t, err)
	defer second.close()
	require.ErrorContains(t, second.prepare("A", nil), "another restore is running")

	name := watcher.Name{Topic: "huge"}
	require.ErrorContains(t, first.assign("A", map[watcher.Name]*seed{name: {Name: name, bytes: 1 << 60}}), "--local")
}

func TestSeedsAreTheBrokersWhereRootHasFormattedItsDirectory(t *testing.T) {
	testenv.NeedsRoot(t)
	const brokersUser = 1001
	dir := newLogDir(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, recoveryPoints), nil, 0o600))
	require.NoError(t, os.Chown(filepath.Join(dir, recoveryPoints), brokersUser, brokersUser))
	stageOrders(t, "A", 1, dir)
	require.NoError(t, filepath.Walk(stagesIn(t, dir)[0], func(path string, info os.FileInfo, err error) error {
		require.NoError(t, err)
		require.EqualValues(t, brokersUser, info.Sys().(*syscall.Stat_t).Uid, path)
		return nil
	}))
}
