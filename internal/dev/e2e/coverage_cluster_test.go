package e2e

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/inspect/coverage"
)

// ledFirstBy creates a partition on these brokers.
func (r *rig) ledFirstBy(name string, replicas ...int32) *partition {
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = r.prefix+name, -1, -1
	topic.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(r.t.Context(), r.kafka.Client)
	require.NoError(r.t, err)
	require.NoError(r.t, kerr.ErrorForCode(response.Topics[0].ErrorCode))
	return r.partition(topic.Topic, 0)
}

func (r *rig) waitCoverage(want map[string]coverage.State) (v coverageReport) {
	r.t.Helper()
	waitEqual(r.t, "coverage says so", func() (_, _ map[string]coverage.State) {
		v = r.coverage()
		return want, v.states()
	})
	return v
}

func TestCoverageOfABrokerWithoutAnAgent(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, testenv.NewKafka(t, testenv.KafkaOptions{Brokers: 2}), testenv.Directory(t))
	t.Run("each replica counts", func(t *testing.T) {
		r := newRigOn(t, r.kafka, testenv.Directory(t))
		p := r.ledFirstBy("twice", 1, 2)
		r.startAgent("--max-upload-interval", "100ms")
		for range 2 {
			p.produce(10)
			p.waitEnd(p.end)
		}
		line := r.coverage("--local-retention-bytes", "1").lines[p.String()]
		require.Positive(t, line.Freed)
		require.Equal(t, 2*line.Freed, line.FreedAllReplicas)
	})

	moved, alone := r.ledFirstBy("moved", 1), r.ledFirstBy("alone", 2)
	moved.produce(10)
	alone.produce(10)
	agent := r.startAgent("--max-upload-interval", "100ms")
	moved.waitEnd(moved.end)
	want := moved.inState(coverage.Covered)
	maps.Copy(want, alone.inState(coverage.NoAgent))
	r.coverage().is(false, want)

	// All of it is archived, and yet nothing more will be.
	var move kadm.AlterPartitionAssignmentsReq
	move.Assign(moved.topic, 0, []int32{2})
	_, err := r.kafka.Admin.AlterPartitionAssignments(t.Context(), move)
	require.NoError(t, err)
	waitFor(t, "broker 2 is doubted", func() bool {
		return strings.Contains(r.coverage().lines[moved.String()].Reason, "Nothing has been uploaded from broker 2")
	})

	// A heartbeat settles that. Broker 1 now leads nothing, and its agent still counts.
	r.writeHeartbeat(2, 0)
	settled := r.coverage()
	settled.is(false, want)
	require.Contains(t, settled.lines[alone.String()].Reason, "broker 2 runs")
	onlyMoved := *r
	onlyMoved.prefix = moved.topic
	onlyMoved.plainCoverage().is(true, moved.inState(coverage.Covered))
	agent.stop()
	idle := onlyMoved.plainCoverage()
	idle.is(false, moved.inState(coverage.Covered))
	require.Contains(t, idle.stderr, "no-agent: broker 1")

	r.kafka.Broker(2).Stop()
	want[moved.String()], want[alone.String()] = coverage.Offline, coverage.Offline
	r.waitCoverage(want).is(false, want)
}
