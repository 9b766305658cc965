package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/heartbeat"
	"github.com/sediment-kafka/sediment/internal/inspect/coverage"
	"github.com/sediment-kafka/sediment/internal/offload"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

type coverageLine struct {
	Topic         string
	Partition     int32
	State         coverage.State
	Reason        string
	Gaps          [][2]int64
	LagOffsets    *int64 `json:"lag_offsets"`
	LagSeconds    *int64 `json:"lag_seconds"`
	MarginSeconds *int64 `json:"margin_seconds"`
	offloadLine
}

type offloadLine struct {
	Offloaded        bool
	NotOffloaded     string   `json:"not_offloaded"`
	NewLogStart      int64    `json:"new_log_start"`
	Freed            int64    `json:"freed_bytes"`
	FreedAllReplicas int64    `json:"freed_bytes_all_replicas"`
	Blocked          string   `json:"offload_blocked"`
	GroupsBehind     []string `json:"groups_behind"`
}

// coverageReport is what coverage said, by partition.
type coverageReport struct {
	result
	t     *testing.T
	lines map[string]coverageLine
}

// forgetStoppedAgents leaves the archive as agents that write no heartbeats would. Tests stop
// an agent to hold the archive still, and its last heartbeat would hide every other state.
func (r *rig) forgetStoppedAgents() {
	ctx, objects := r.t.Context(), r.bucket.Open(r.t)
	for object, err := range objects.List(ctx, layout.AgentsPrefix(r.kafka.ID)) {
		require.NoError(r.t, err)
		if decode[heartbeat.Beat](r.t, r.object(object.Key)).Stopped {
			require.NoError(r.t, objects.Delete(ctx, object.Key))
		}
	}
}

// coverageCommand asks about the rig's topics, as if no agent had said that it stopped.
func (r *rig) coverageCommand(flags ...string) *exec.Cmd {
	r.forgetStoppedAgents()
	return r.plainCoverageCommand(flags...)
}

// plainCoverageCommand leaves the heartbeats as they are. Flags that name brokers replace the rig's.
func (r *rig) plainCoverageCommand(flags ...string) *exec.Cmd {
	if !slices.Contains(flags, "--brokers") {
		flags = append(flags, "--brokers", r.kafka.Brokers[0].Address)
	}
	return command(r.t, append([]string{"coverage", "--config", r.settings(), "--topic", r.prefix + "*"}, flags...)...)
}

func (r *rig) coverage(flags ...string) coverageReport {
	r.forgetStoppedAgents()
	return r.plainCoverage(flags...)
}

func (r *rig) plainCoverage(flags ...string) coverageReport {
	v := coverageReport{start(r.t, r.plainCoverageCommand(append(flags, "--json")...)).wait(), r.t, map[string]coverageLine{}}
	for text := range strings.Lines(v.stdout) {
		line := decode[coverageLine](r.t, []byte(text))
		v.lines[fmt.Sprint(line.Topic, "-", line.Partition)] = line
	}
	return v
}

func (v coverageReport) states() map[string]coverage.State {
	states := map[string]coverage.State{}
	for name, line := range v.lines {
		states[name] = line.State
	}
	return states
}

func (v coverageReport) is(safe bool, states map[string]coverage.State) {
	v.t.Helper()
	require.Equal(v.t, states, v.states(), v.stdout+v.stderr)
	require.Equal(v.t, map[bool]int{true: 0, false: 1}[safe], v.status, v.stderr)
}

func (p *partition) inState(state coverage.State) map[string]coverage.State {
	return map[string]coverage.State{p.String(): state}
}

// checkCoverage asks in this process, as if some time had passed.
func (r *rig) checkCoverage(later time.Duration, client ...kgo.Opt) coverage.Report {
	brokers, err := cluster.New(r.kafka.Bootstrap(), client...)
	require.NoError(r.t, err)
	defer brokers.Close()
	report, err := coverage.Check(r.t.Context(), coverage.Options{
		Brokers: brokers, Store: r.bucket.Open(r.t), Now: func() time.Time { return time.Now().Add(later) },
		Match: func(name, _ string) bool { return strings.HasPrefix(name, r.prefix) },
		Rule: func(string) coverage.Rule {
			return coverage.Rule{Upload: true, MaxUploadInterval: time.Hour, Local: offload.Retention{Age: time.Hour}}
		},
	})
	require.NoError(r.t, err)
	return report
}

func TestCoverageFromNoArchiveToSafe(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	p := r.newPartition("orders", nil)
	p.age = 3 * time.Hour
	p.produce(150)
	nothing := r.coverage()
	nothing.is(false, p.inState(coverage.NoAgent))
	require.Contains(t, nothing.stderr, "no archive of cluster id "+r.kafka.ID)

	p.waitCheckpointed()
	r.startBackfill().wait().ok(t)
	r.coverage().is(false, p.inState(coverage.NoAgent)) // all is archived, and nothing will be

	agent := r.startAgent("--max-upload-interval", "100ms")
	p.produce(1)
	p.waitEnd(p.end)
	agent.stop()
	require.Contains(t, start(t, r.coverageCommand("--local-retention", "6h")).wait().ok(t), "Safe to cut retention to 6h: 1 covered. Uploads could stop for 6h")

	// The oldest unarchived record is dated, and not the log's first or last.
	p.age = 2 * time.Hour
	p.produce(10)
	p.age = 0
	p.produce(10)
	behind := r.coverage("--local-retention", "6h")
	behind.is(true, p.inState(coverage.Covered))
	require.EqualValues(t, 20, *behind.lines[p.String()].LagOffsets)
	require.InDelta(t, 2*3600, *behind.lines[p.String()].LagSeconds, 600)
	require.InDelta(t, 4*3600, *behind.lines[p.String()].MarginSeconds, 600)
	r.coverage("--local-retention", "3h").is(false, p.inState(coverage.AtRisk))
	require.Equal(t, coverage.NoAgent, r.checkCoverage(2 * time.Hour).Partitions[0].State)

	// A topic of the same name is not covered by its predecessor's archive.
	p.deleteTopic()
	r.newPartition("orders", nil)
	r.coverage().is(false, p.inState(coverage.NoAgent))
}

// writeHeartbeat stands in for an agent that was last heard of some time ago.
func (r *rig) writeHeartbeat(node int32, age time.Duration) {
	text, err := json.Marshal(heartbeat.Beat{Format: 1, Node: node, Time: time.Now().Add(-age), RunID: "test", Ready: true})
	require.NoError(r.t, err)
	key := layout.AgentKey(r.kafka.ID, node)
	require.NoError(r.t, r.bucket.Open(r.t).Put(r.t.Context(), key, bytes.NewReader(text), int64(len(text))))
}

func TestCoverageSeesADeadAgentOfAnIdlePartition(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.produce(10)
	agent := r.startAgent("--max-upload-interval", "100ms")
	p.waitEnd(p.end)
	r.plainCoverage().is(true, p.inState(coverage.Covered))

	agent.stop()
	stopped := r.plainCoverage()
	stopped.is(false, p.inState(coverage.NoAgent))
	require.Contains(t, stopped.stderr, "The agent of broker 1 stopped at")

	r.writeHeartbeat(1, time.Minute)
	r.plainCoverage().is(true, p.inState(coverage.Covered))
	r.writeHeartbeat(1, 2*time.Minute)
	silent := r.plainCoverage()
	silent.is(false, p.inState(coverage.NoAgent))
	require.Contains(t, silent.stderr, "has written no heartbeat since")
}

func TestCoverageOfTopicsThatACutWouldHarm(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	r.firstRule = fmt.Sprintf("match: %sscratch, upload: false", r.prefix)
	scratch, small, compacted := r.newPartition("scratch", nil), r.newPartition("small", configs{"retention.bytes": "1000000"}), r.newPartition("profiles", configs{"cleanup.policy": "compact"})
	r.archiveAndStop(small)
	want := map[string]coverage.State{scratch.String(): coverage.LeftOut, small.String(): coverage.Covered, compacted.String(): coverage.Covered}
	r.coverage().is(true, want)
	r.coverage("--local-retention", "6h").is(false, want)
	accepted := r.coverage("--local-retention", "6h", "--accept", "Left_Out")
	accepted.is(true, want)
	require.Equal(t, new(int64(24*60*60)), accepted.lines[compacted.String()].MarginSeconds, "only delete.retention.ms limits it")
	require.Less(t, *accepted.lines[small.String()].MarginSeconds, int64(3600), "retention.bytes bites first")

	small.produce(600)
	want[small.String()] = coverage.AtRisk
	full := r.coverage()
	full.is(false, want)
	require.Contains(t, full.lines[small.String()].Reason, "retention.bytes")
}

func TestCoverageOfAnArchiveThatFollowsItsTopic(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	r.rules = []string{"retention: topic"}
	p := r.newPartition("orders", nil)
	r.archiveAndStop(p)
	r.coverage().is(true, p.inState(coverage.Covered))
	r.coverage("--local-retention", "6h").is(false, p.inState(coverage.Shortened))
}

func TestCoverageOfABrokenArchive(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	r.archiveAndStop(p)
	end := p.rolled()
	p.produce(100)
	p.expire()
	r.coverage("--accept", "lost").is(false, p.inState(coverage.Incomplete))

	p.configure("retention.ms", "-1")
	r.archiveAndStop(p)
	gap := r.coverage()
	gap.is(false, p.inState(coverage.Lost))
	require.Equal(t, [][2]int64{{end, p.logStart()}}, gap.lines[p.String()].Gaps)
	r.coverage("--accept", "lost").is(true, p.inState(coverage.Lost))

	p.pin()
	key := r.archive().Partition(layout.Partition{Topic: p.topic, TopicID: p.id}).Key(layout.ManifestName)
	require.NoError(t, r.bucket.Open(t).Put(t.Context(), key, strings.NewReader("{"), 1))
	r.coverage("--accept", "lost").is(false, p.inState(coverage.Unknown))

	_, err := r.archive().Update(t.Context(), func(record *manifest.ArchiveRecord) error { record.Rewound = "an older epoch"; return nil })
	require.NoError(t, err)
	r.coverage().failed(t, 1, "ahead of its cluster")
}

type requestCounter struct{ atomic.Int64 }

func (c *requestCounter) OnBrokerE2E(kgo.BrokerMetadata, int16, kgo.BrokerE2E) { c.Add(1) }

func TestCoverageAsksNothingForEachPartition(t *testing.T) {
	t.Parallel()
	const topics, partitions = 20, 2
	r := newRig(t, testenv.Directory(t))
	for i := range topics {
		r.newTopic(fmt.Sprint("t", i), partitions, nil)[0].produce(1)
	}
	var requests requestCounter
	report := r.checkCoverage(0, kgo.WithHooks(&requests))
	require.Len(t, report.Partitions, topics*partitions)
	require.Positive(t, requests.Load())
	require.Less(t, requests.Load(), int64(topics))
}
