package uploader

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/watcher"
)

func byPattern(o *AgentOptions) { o.LogDirs[0] += "*" }

func quickToLeave(o *AgentOptions) { o.leaveAfter = 100 * time.Millisecond }

func (r *running) stopBroker() {
	r.broker.change(func() { r.broker.down = errors.New("connection refused") })
}

func (f *fixture) awaitOpenFiles(n int) {
	f.Helper()
	f.await("open files", func() bool { return len(f.descriptors()) == n })
}

func TestAnArchivedSegmentIsNotHeld(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100, 200, 210)
		f.leading(210)
		f.awaitShape("0-100 100-200")
		f.await("only the active segment to be open", func() bool {
			open := f.descriptors()
			return len(open) == 1 && open[0] == f.log.File(200)
		})
	})
}

func TestFilesAreLetGoWhileTheBrokerIsGoneAndHeldOnceItIsBack(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 200)
	end := f.outage()
	agent := f.leading(200, quickToLeave)
	agent.awaitProblem(errStore.Error())
	agent.stopBroker()
	f.awaitOpenFiles(0)

	agent.broker.lead(f, 1, 200)
	agent.broker.change(func() { agent.broker.down = nil })
	f.awaitOpenFiles(2)
	f.log.Delete(0)
	end()
	f.awaitShape("0-100")
}

func TestABrokerThatWritesItsDirectoryHasNotLeft(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	require.NoError(t, os.Chtimes(f.dir.Path, time.Now(), time.Now().Add(time.Hour)))
	agent := f.leading(100, func(o *AgentOptions) { o.leaveAfter = time.Nanosecond })
	f.awaitShape("")
	agent.stopBroker()
	agent.awaitPolls()
	require.Contains(t, f.descriptors(), f.log.File(0))
}

func TestDeletedSegmentsKeepAVolumeOnlyIfItWasGivenByName(t *testing.T) {
	begin := func(t *testing.T, change ...func(*AgentOptions)) (*running, func()) {
		f := newFixture(t)
		f.write(0, 0, 100, 200)
		end := f.outage()
		agent := f.leading(200, append(change, func(o *AgentOptions) { o.leaveAfter = time.Nanosecond })...)
		agent.awaitProblem(errStore.Error())
		f.log.Delete(0)
		agent.awaitPolls()
		agent.stopBroker()
		return agent, end
	}
	t.Run("name", func(t *testing.T) {
		agent, end := begin(t)
		agent.awaitPolls()
		end()
		agent.awaitShape("0-100")
		agent.awaitOpenFiles(0)
	})
	t.Run("pattern", func(t *testing.T) {
		agent, _ := begin(t, byPattern)
		agent.awaitOpenFiles(0)
		agent.awaitMetric(agent.metrics.evictions, 1)
		require.Contains(t, agent.lines.String(), "can be unmounted")
	})
}

func TestAPatternFollowsBrokersAsTheyComeAndGo(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		node := t.TempDir()
		arrive := func(name string, dir *st.Dir) {
			require.NoError(t, os.Symlink(dir.Path, filepath.Join(node, name)))
		}
		foreign := st.NewDir(t, "another-cluster-id-000", 1)
		foreign.Partition("t", 0, st.TopicID).Append(0, st.Records(0, 5))
		arrive("kafka-foreign", foreign)
		agent := f.leading(110, func(o *AgentOptions) { o.LogDirs = []string{filepath.Join(node, "kafka-*")} })
		agent.awaitHealthy()

		f.write(0, 0, 100, 110)
		second := f.replica(2).sibling("u", st.OtherTopicID)
		require.NoError(t, os.RemoveAll(filepath.Join(second.dir.Path, "t-0")))
		second.write(0, 0, 50, 60)
		agent.broker.lead(second, 0, 60)
		arrive("kafka-1", f.dir)
		arrive("kafka-2", second.dir)
		f.awaitShape("0-100")
		second.awaitShape("0-50")

		agent.stopBroker()
		agent.awaitProblem("connection refused")
		for _, name := range []string{"kafka-1", "kafka-2"} {
			require.NoError(t, os.Remove(filepath.Join(node, name)))
		}
		f.awaitOpenFiles(0)
		second.awaitOpenFiles(0)
		agent.broker.change(func() { agent.broker.down = nil })
		agent.awaitHealthy()
		require.Equal(t, 1, strings.Count(f.lines.String(), "of another cluster"))
	})
}

func TestTheLimitOnHeldBytesHoldsWhileABrokerHangs(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		f.outage()
		agent := f.leading(200, func(o *AgentOptions) { o.MaxHeldBytes = 1 })
		agent.awaitProblem(errStore.Error())
		hang := make(chan struct{})
		defer close(hang)
		agent.broker.change(func() { agent.broker.hang = hang })
		f.await("the worker to block", func() bool { return len(agent.busyWorkers(time.Second)) > 0 })
		f.log.Delete(0)
		agent.awaitMetric(agent.metrics.evictions, 1)
	})
}

func TestWithoutFileEventsRescansCarryOnAfterOneWarning(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	broker := f.leading(210, func(o *AgentOptions) {
		o.newNotifier = func() notifier {
			n := watcher.NewNotifier()
			n.Close() // it refuses every watch from now on
			return n
		}
	}).broker

	f.awaitShape("")
	f.write(0, 100, 200, 210)
	f.awaitShape("0-100 100-200")
	other := f.sibling("u", st.OtherTopicID)
	other.write(0, 0, 10, 20)
	broker.lead(other, 0, 20)
	other.awaitShape("0-10")
	require.Equal(t, 1, strings.Count(f.lines.String(), "file events are lost"))
}

func TestATopicThatIsRecreatedBetweenRescansIsFound(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Chtimes(filepath.Join(f.log.Path, "partition.metadata"), time.Now(), time.Now().Add(-time.Hour)))
	agent := f.start(newFakeBroker())
	agent.awaitPolls()
	other := *f
	other.id.TopicID = st.OtherTopicID
	f.log.SetTopicID(st.OtherTopicID)
	other.write(0, 0, 10, 20)
	agent.broker.lead(&other, 0, 20)
	other.awaitShape("0-10")
}

func TestOneDirectoryUnderTwoPathsIsArchivedOnce(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200, 210)
		pods := t.TempDir()
		require.NoError(t, errors.Join(os.Symlink(f.dir.Path, filepath.Join(pods, "old")), os.Symlink(f.dir.Path, filepath.Join(pods, "new"))))
		f.onUpload(0, func(context.Context) error { time.Sleep(time.Second); return nil })
		agent := f.leading(210, func(o *AgentOptions) { o.LogDirs = []string{filepath.Join(pods, "*")} })
		f.awaitShape("0-100 100-200")
		time.Sleep(5 * time.Second)
		require.Equal(t, 2, f.logObjects(), "objects")
		require.Len(t, agent.Status().Partitions, 1)
	})
}

func TestAMoveBetweenLogDirectoriesLetsGoOfTheOldFiles(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		other := f.replica(1)
		require.NoError(t, os.RemoveAll(other.log.Path))
		f.write(0, 0, 100, 200, 210)
		end := f.outage()
		agent := f.leading(210, func(o *AgentOptions) { o.LogDirs = append(o.LogDirs, other.dir.Path) })
		agent.awaitProblem(errStore.Error())
		require.NoError(t, os.CopyFS(other.log.Path, os.DirFS(f.log.Path)))
		require.NoError(t, os.Rename(f.log.Path, f.log.Path+".0123456789abcdef0123456789abcdef-delete"))
		time.Sleep(5 * time.Second)
		require.Len(t, agent.Status().Partitions, 1)
		require.NoError(t, os.RemoveAll(f.log.Path+".0123456789abcdef0123456789abcdef-delete"))
		time.Sleep(5 * time.Second)
		require.Zero(t, f.heldDeleted(), "the other directory has every one of these files")
		end()
	})
}
