package uploader

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/heartbeat"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

// requestsPerHeartbeat is what an agent with no neighbours asks of the store each minute.
const requestsPerHeartbeat = 4

func (f *fixture) heartbeats() heartbeat.Agents {
	archive, err := manifest.Open(f.Context(), f.store, "")
	require.NoError(f, err)
	agents, err := heartbeat.Load(f.Context(), archive)
	require.NoError(f, err)
	return agents
}

func TestHeartbeatsFollowTheAgent(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100)
		empty, controller := st.NewDir(t, st.ClusterID, 2), st.NewDir(t, st.ClusterID, 100)
		require.NoError(t, os.Mkdir(filepath.Join(controller.Path, "__cluster_metadata-0"), 0o700))
		broker := newFakeBroker()
		broker.live = []int32{1, 2, 3}
		broker.lead(f, 0, 100)
		agent := f.start(broker, func(o *AgentOptions) {
			o.LogDirs = append(o.LogDirs, empty.Path, controller.Path)
			o.RescanInterval, o.Version, o.RulesDigest = 5*time.Second, "v9", "first"
		})
		time.Sleep(heartbeat.Interval + time.Second)
		agents, tail := f.heartbeats(), agent.Status().Partitions[0]
		require.Equal(t, []int32{1, 2}, agents.Nodes())
		require.Equal(t, heartbeat.OK, agents.State(1))
		beat := agents.ByNode[1].Beat
		require.Equal(t, []string{"v9", "first"}, []string{beat.Version, beat.RulesDigest})
		require.Positive(t, beat.LagBytes)
		require.Equal(t, tail.LagBytes, beat.LagBytes)
		require.InDelta(t, tail.LagSeconds, beat.LagSeconds, 2)
		require.InDelta(t, *tail.MarginSeconds, *beat.MarginSeconds, 2)
		require.Zero(t, agents.ByNode[2].Beat.LagBytes, "each broker has its own")
		require.Equal(t, 1.0, agent.gauge("broker_without_agent"))

		agent.SetRulesDigest("second")
		broker.change(func() { broker.down = errStore })
		time.Sleep(3 * heartbeat.Interval)
		require.Equal(t, heartbeat.Failing, f.heartbeats().State(1))
		require.Equal(t, "second", f.heartbeats().ByNode[1].Beat.RulesDigest)

		agent.stop()
		require.Equal(t, heartbeat.Stopped, f.heartbeats().State(1))
		require.Equal(t, heartbeat.Stopped, f.heartbeats().State(2))
	})
}

func TestAHeartbeatHasTheWorstOfItsPartitions(t *testing.T) {
	var beat heartbeat.Beat
	addLag(&beat, PartitionStatus{LagBytes: 1, LagSeconds: 5, MarginSeconds: new(70.0)})
	addLag(&beat, PartitionStatus{LagBytes: 2, LagSeconds: 9, MarginSeconds: new(0.0)})
	addLag(&beat, PartitionStatus{LagBytes: 4, LagSeconds: 7, MarginSeconds: new(80.0)})
	addLag(&beat, PartitionStatus{})
	require.Equal(t, heartbeat.Beat{LagBytes: 7, LagSeconds: 9, MarginSeconds: new(0.0)}, beat)
}
