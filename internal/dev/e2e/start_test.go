package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestAgentThatStartsInAnOutageLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	proxy := r.proxy()
	p := r.newPartition("orders", nil)
	r.archiveAndStop(p)

	proxy.Inject(testenv.Rule{Fault: testenv.Outage})
	agent := startUnreadyAgent(t, r.agentCommand("--retry-start"))
	// Every request must be answered, also between two attempts to open the store.
	aliveAndUnhealthy := func() {
		agent.requireStatus("/livez", http.StatusOK)
		agent.requireStatus("/healthz", http.StatusServiceUnavailable)
	}
	agent.waitFor("an attempt to open the store has failed", func() bool {
		aliveAndUnhealthy()
		return agent.logged("check the endpoint")
	})
	p.produce(300)
	agent.waitFor("it holds every segment", func() bool {
		aliveAndUnhealthy()
		return agent.metric("held_files") == int64(len(p.segments()))
	})
	p.expire()
	aliveAndUnhealthy()

	proxy.Heal()
	p.waitArchived(p.end)
	p.requireCopy(p.end)
	agent.waitStatus("/healthz", http.StatusOK)
	agent.waitMetric("held_bytes", 0)
}

func TestAgentTakesACorrectedStoreWithoutLosingItsHeldSegments(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	right := r.settings()
	r.proxy().Inject(testenv.Rule{Fault: testenv.Outage})
	settings := r.settings() // names the proxy
	p := r.newPartition("orders", nil)
	p.produce(300)
	agent := startUnreadyAgent(t, r.agentCommand("--config", settings))
	agent.waitLog("check the endpoint")
	agent.waitMetric("held_files", int64(len(p.segments())))
	p.expire()

	require.NoError(t, os.Rename(right, settings))
	p.waitArchived(p.end)
	p.requireCopy(p.end)
}

func TestAgentRunsWithAStateDirThatCannotBeCreated(t *testing.T) {
	t.Parallel()
	requireRunsWithoutCheckpoint(t, filepath.Join(tempFile(t, "not a directory"), "state"))
}

func requireRunsWithoutCheckpoint(t *testing.T, stateDir string) {
	t.Helper()
	r := newRig(t, testenv.Directory(t))
	r.stateDir = stateDir
	p := r.newPartition("orders", nil)
	p.produce(250)
	agent := r.startAgent()
	p.waitArchived(p.rolled())
	p.requireCopy(p.rolled())
	require.Contains(t, agent.waitStatus("/healthz", http.StatusServiceUnavailable), "checkpoint")
	agent.waitLog("without a checkpoint")
	agent.stop()
}
