package uploader

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/iotimeout"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// diskTimeout is long enough for a machine that is busy with other tests.
const diskTimeout = 2 * time.Second

// secondDisk returns another log directory of the same broker, with a topic of its own.
func (f *fixture) secondDisk() *fixture {
	other := f.replica(1).sibling("u", st.OtherTopicID)
	require.NoError(f, os.RemoveAll(filepath.Join(other.dir.Path, "t-0")))
	return other
}

func (f *fixture) hang(path string) (release func()) {
	end, err := testenv.HangReads(path)
	require.NoError(f, err)
	release = func() { require.NoError(f, end()) }
	f.Cleanup(release)
	return release
}

func TestALogDirectoryThatHangsStopsOnlyItself(t *testing.T) {
	for _, file := range []string{"u-0/partition.metadata", "meta.properties"} {
		t.Run(filepath.Base(file), func(t *testing.T) {
			f := newFixture(t)
			hung := f.secondDisk()
			f.write(0, 0, 100, 110)
			hung.write(0, 0, 100, 110)
			release := f.hang(filepath.Join(hung.dir.Path, file))
			agent := f.leading(110, func(o *AgentOptions) { o.LogDirs, o.diskTimeout = append(o.LogDirs, hung.dir.Path), diskTimeout })
			agent.broker.lead(hung, 0, 110)

			f.awaitShape("0-100")
			agent.awaitProblem(hung.dir.Path + " does not answer")
			require.Equal(t, "none", hung.shape())
			release()
			hung.awaitShape("0-100")
			agent.awaitHealthy()
		})
	}
}

func TestABackfillGoesOnPastALogDirectoryThatHangs(t *testing.T) {
	for _, file := range []string{"u-0/partition.metadata", "meta.properties", "replication-offset-checkpoint"} {
		t.Run(filepath.Base(file), func(t *testing.T) {
			f := newFixture(t)
			hung := f.secondDisk()
			f.write(0, 0, 100)
			hung.write(0, 0, 100)
			f.hang(filepath.Join(hung.dir.Path, file))
			dirs := &fromLogDirs{}
			options := BackfillOptions{Options: f.options(), Source: dirs}
			options.LogDirs, dirs.guard.Timeout = []string{hung.dir.Path, f.dir.Path}, diskTimeout
			results, err := Backfill(t.Context(), options)
			require.NoError(t, err)

			require.Equal(t, "0-100", f.shape())
			require.Len(t, results, 2)
			require.ErrorIs(t, errors.Join(results[0].Err, results[1].Err), iotimeout.ErrTimeout)
		})
	}
}

// rerunWithoutRoot reports whether it has run the test in another process, since root may read any directory.
func rerunWithoutRoot(t *testing.T) bool {
	if os.Geteuid() != 0 {
		return false
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER} // in which it is nobody
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return true
}

func TestAPatternUnderADirectoryThatMayNotBeReadIsAProblem(t *testing.T) {
	if rerunWithoutRoot(t) {
		return
	}
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 110)
		pods := t.TempDir()
		ours, others := filepath.Join(pods, "ours"), filepath.Join(pods, "others")
		require.NoError(t, errors.Join(os.Mkdir(others, 0), os.Mkdir(ours, 0o700), os.Symlink(f.dir.Path, filepath.Join(ours, "kafka-log0"))))
		t.Cleanup(func() { require.NoError(t, errors.Join(os.Chmod(pods, 0o700), os.Chmod(others, 0o700))) })
		pattern := []string{filepath.Join(pods, "*", "kafka-log*")}

		require.NoError(t, os.Chmod(pods, 0))
		_, err := Backfill(t.Context(), BackfillOptions{Options: Options{LogDirs: pattern}})
		require.ErrorContains(t, err, pods+": permission denied")
		agent := f.leading(110, func(o *AgentOptions) { o.LogDirs = pattern })
		agent.awaitProblem(pods + ": permission denied")

		// Once it finds a broker, what it may not read is taken for another program's.
		require.NoError(t, os.Chmod(pods, 0o700))
		f.awaitShape("0-100")
		agent.awaitHealthy()
		require.Contains(t, f.lines.String(), others+": permission denied")
	})
}
