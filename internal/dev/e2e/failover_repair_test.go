package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// copyReplica returns a log directory with a copy of a broker's replica.
func (p *partition) copyReplica(broker int32) string {
	p.waitCheckpointedOn(broker)
	from, to := filepath.Dir(p.dirOn(broker)), p.t.TempDir()
	require.NoError(p.t, os.CopyFS(filepath.Join(to, p.String()), os.DirFS(p.dirOn(broker))))
	for _, name := range []string{"meta.properties", "replication-offset-checkpoint"} {
		require.NoError(p.t, os.WriteFile(filepath.Join(to, name), readFile(p.t, filepath.Join(from, name)), 0o600))
	}
	return to
}

func testGapFilledFromAnotherReplica(t *testing.T, r *rig) {
	proxy := r.proxy()
	p := r.newPartitionOn("orders", nil, 1, 2)
	agent := r.startAgentOn(1, "--max-held-bytes", "200000") // two whole segments
	p.produce(150)
	done := p.waitRolledOn(1)
	agent.waitMetric("archived_records_total", done)

	proxy.Inject(testenv.Rule{Fault: testenv.Outage})
	p.produce(600)
	bases, copied := p.basesOn(1), p.copyReplica(2)
	agent.waitMetric("held_files", int64(len(bases)-1))
	agent.waitMetric("lag_offsets", p.end-done)
	p.deleteRecords(slices.Max(bases))
	resumes := bases[len(bases)-3]
	agent.waitMetric("held_evictions_total", int64(len(bases)-4))

	proxy.Heal()
	end := p.waitRolledOn(1)
	require.Equal(t, [][2]int64{{done, resumes}}, p.archived().Gaps)
	r.read("consume", "--topic", p.topic, "--format", "json", "--encoding", "base64", "--gap-wait", "0s").failed(t, 1, fmt.Sprint(done), fmt.Sprint(resumes))
	p.requireAcknowledged(resumes, end, "--offset", fmt.Sprint(resumes))

	r.logDirs = []string{copied}
	require.Contains(t, r.startBackfill().wait().ok(t), fmt.Sprint("Copied ", resumes-done+p.end-end, " records"))
	require.Empty(t, p.archived().Gaps)
	p.requireAcknowledged(0, p.end)
}

func testDamageRepairedFromAnotherReplica(t *testing.T, r *rig) {
	p := r.newPartitionOn("orders", nil, 1, 2)
	p.produce(450)
	p.waitCheckpointedOn(2)
	damaged := glob(t, p.dir(), "*.log")[1]
	flipBit(t, damaged, 50_000)

	agent := r.startAgentOn(1)
	require.Contains(t, agent.waitStatus("/healthz", http.StatusServiceUnavailable), damaged+": damaged batch")
	require.Less(t, p.extent()[1], p.basesOn(1)[2])

	r.on(2).startBackfill().wait().ok(t)
	p.produce(200)
	p.requireAcknowledged(0, p.waitRolledOn(1))
	agent.waitStatus("/healthz", http.StatusOK)
}

// Kafka takes a directory offline at its first I/O error there.
func testFailedLogDirectory(t *testing.T, r *rig) {
	broker := r.kafka.Broker(1)
	healthy, failing := r.newPartitionOn("healthy", nil, 1), r.newPartitionOn("failing", nil, 1, 2)
	for i, p := range []*partition{healthy, failing} { // the first directory also has the broker's metadata
		require.NoError(t, r.kafka.MoveToDir(t.Context(), broker, p.topic, p.index, broker.LogDirs[i]))
	}
	agent := r.startAgentOn(1)
	r.startAgentOn(2)
	failing.produce(250)
	failing.waitRolledOn(1)

	failed := broker.LogDirs[1]
	require.NoError(t, os.Rename(failed, failed+".failed"))
	require.NoError(t, os.WriteFile(failed, nil, 0o600))
	require.Contains(t, agent.waitStatus("/healthz", http.StatusServiceUnavailable), failed)
	waitFor(t, "the other broker leads", func() bool {
		now, err := r.kafka.Replicas(t.Context(), failing.topic, 0)
		return err == nil && now.Leader == 2
	})

	for leader, p := range map[int32]*partition{1: healthy, 2: failing} {
		p.produce(250)
		p.requireAcknowledged(0, p.waitRolledOn(leader))
	}
}
