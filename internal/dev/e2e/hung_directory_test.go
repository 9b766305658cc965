package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// hangReads blocks those who open a file, until release or the end of the test.
func hangReads(t *testing.T, path string) (release func() error) {
	t.Helper()
	release, err := testenv.HangReads(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, release()) })
	return release
}

// It cannot use the shared cluster, where it would hang the agents of other tests.
func testHungLogDirectory(t *testing.T, r *rig) {
	broker := r.kafka.Broker(1)
	healthy, hung := r.newPartitionOn("healthy", nil, 1), r.newPartitionOn("hung", nil, 1)
	both := []*partition{healthy, hung}
	for i, p := range both {
		require.NoError(t, r.kafka.MoveToDir(t.Context(), broker, p.topic, p.index, broker.LogDirs[i]))
	}
	agent := r.startAgentOn(1)
	for _, p := range both {
		p.produce(150)
		p.waitRolledOn(1)
	}

	release := hangReads(t, filepath.Join(hung.dir(), "partition.metadata"))
	hung.produce(150) // a new segment makes the agent read the topic id again
	since := time.Now()
	var problems string
	agent.waitFor("health says that a directory does not answer", func() bool {
		require.Less(t, time.Since(since), 30*time.Second, "health says: %s", problems)
		var status int
		status, problems = agent.get("/healthz")
		return status == http.StatusServiceUnavailable && strings.Contains(problems, "does not answer")
	})
	require.Contains(t, problems, broker.LogDirs[1])
	require.NotContains(t, problems, broker.LogDirs[0])
	agent.requireStatus("/livez", http.StatusOK)

	healthy.produce(250)
	healthy.requireAcknowledged(0, healthy.waitRolledOn(1))
	agent.requireStatus("/healthz", http.StatusServiceUnavailable)

	require.NoError(t, release())
	hung.requireAcknowledged(0, hung.waitRolledOn(1))
	agent.waitStatus("/healthz", http.StatusOK)
	require.Zero(t, agent.metric("gaps_total"))
}

func TestBackfillGoesOnPastAHungLogDirectory(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"partition.metadata", "replication-offset-checkpoint"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testenv.Directory(t))
			hung, healthy := r.newPartition("hung", nil), r.newPartition("healthy", nil)
			hung.produce(150)
			healthy.produce(150)
			// Copies, since the broker would soon replace a FIFO that stood for its checkpoint.
			r.logDirs = []string{hung.copyReplica(1), healthy.copyReplica(1)}
			dir := r.logDirs[0]
			if name == "partition.metadata" {
				dir = filepath.Join(dir, hung.String())
			}
			release := hangReads(t, filepath.Join(dir, name))

			r.startBackfill().wait().failed(t, 1, r.logDirs[0], "does not answer")
			healthy.requireCopy(healthy.end)

			require.NoError(t, release())
			r.startBackfill().wait().ok(t)
			hung.requireCopy(hung.end)
		})
	}
}
