package main

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/heartbeat"
	"github.com/sediment-kafka/sediment/layout"
)

func writeHeartbeat(t *testing.T, dir string, beat heartbeat.Beat, age time.Duration) (path string) {
	beat.Format, beat.RunID, beat.Time = 1, "run", time.Now().Add(-age)
	data, err := json.Marshal(beat)
	require.NoError(t, err)
	path = filepath.Join(dir, layout.AgentKey("prod", beat.Node))
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestAgents(t *testing.T) {
	dir := archiveWithAGap(t)
	sediment(t, "agents").failed(t, exitUsage, "store")
	sediment(t, "agents", "--store", t.TempDir()).failed(t, exitFailed, "no archive")
	sediment(t, "agents", "--store", dir, "--json").failed(t, exitFailed, "has no heartbeat")

	first := heartbeat.Beat{Node: 1, Ready: true, Version: "v9", RulesDigest: "aaa", LagBytes: 2048, LagSeconds: 30}
	writeHeartbeat(t, dir, first, 0)
	writeHeartbeat(t, dir, heartbeat.Beat{Node: 2, Ready: true}, 0)
	output := sediment(t, "agents", "--store", dir).ok(t)
	require.Regexp(t, `(?m)^1 +ok +\S+ ago +v9 +aaa +2.0 KiB, 30s +-$`, output)
	require.NotContains(t, output, "differ")

	writeHeartbeat(t, dir, heartbeat.Beat{Node: 3, Ready: true, RulesDigest: "bbb"}, 0)
	writeHeartbeat(t, dir, heartbeat.Beat{Node: 10, Ready: true, RulesDigest: "bbb"}, 0)
	require.Contains(t, sediment(t, "agents", "--store", dir).ok(t), "  bbb on brokers 3, 10\n  aaa on broker 1\n")

	writeHeartbeat(t, dir, heartbeat.Beat{Node: 4, Ready: true, RulesDigest: "ccc"}, 2*time.Minute)
	writeHeartbeat(t, dir, heartbeat.Beat{Node: 5, Stopped: true}, 0)
	writeHeartbeat(t, dir, heartbeat.Beat{Node: 6, Ready: true, Problems: []string{"disk\x1b[2J"}, ProblemCount: 8}, 0)
	rewrite(t, writeHeartbeat(t, dir, heartbeat.Beat{Node: 7}, 0), func(data []byte) []byte { return data[:9] })
	all := sediment(t, "agents", "--store", dir)
	all.failed(t, exitFailed, `broker 6: "disk\x1b[2J"`, "and 7 more", "7.json is damaged", "pass --brokers",
		"missing on broker 7; silent on broker 4; stopped on broker 5; failing on broker 6")
	require.NotContains(t, all.stdout, "ccc on")

	asJSON := sediment(t, "agents", "--store", dir, "--json")
	asJSON.failed(t, exitFailed, "rules differ")
	var states []string
	for _, line := range jsonLines[struct{ State string }](t, asJSON.stdout) {
		states = append(states, line.State)
	}
	require.Equal(t, []string{"ok", "ok", "ok", "silent", "stopped", "failing", "missing", "ok"}, states)
}

func TestAgentsPassesOverOnlyThoseThatWentWithTheirBroker(t *testing.T) {
	now := time.Now()
	r := agentsReport{live: []int32{1}, agents: heartbeat.Agents{Now: now, ByNode: map[int32]heartbeat.Agent{
		1: {Beat: &heartbeat.Beat{Time: now, Ready: true}},
		2: {Beat: &heartbeat.Beat{Time: now.Add(-time.Hour)}},
		3: {Beat: &heartbeat.Beat{Time: now, Stopped: true}},
	}}}
	require.NoError(t, r.verdict())
	r.live = []int32{1, 2, 4}
	r.agents.ByNode[5] = heartbeat.Agent{Beat: &heartbeat.Beat{Time: now}}
	require.EqualError(t, r.verdict(), "the agent is missing on broker 4; silent on broker 2; failing on broker 5")
}

func TestAgentsPrintsTheHeartbeatsWhenTheBrokersAreUnreachable(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	dir, brokers := archiveWithAGap(t), listener.Addr().String()
	writeHeartbeat(t, dir, heartbeat.Beat{Node: 1, Ready: true}, 0)
	ended := sediment(t, "agents", "--store", dir, "--brokers", brokers)
	ended.failed(t, exitFailed, brokers)
	require.Regexp(t, `(?m)^1 +ok `, ended.stdout)
}
