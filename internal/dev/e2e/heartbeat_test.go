package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// agentLine is one line of "sediment agents --json".
type agentLine struct {
	Node        int32
	State       string
	Version     string
	Problems    []string
	BrokerLive  bool   `json:"broker_live"`
	RulesDigest string `json:"rules_digest"`
}

func TestAgentsFollowsAnAgentFromStartToStop(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	p := r.newPartition("orders", nil)
	p.produce(250)
	r.startBackfill().wait()
	agents := func() (result, agentLine) {
		ended := r.read("agents", "--json", "--brokers", strings.Join(r.kafka.Bootstrap(), ","))
		return ended, decode[agentLine](t, []byte(ended.stdout))
	}
	node := r.kafka.Brokers[0].ID
	ended, line := agents()
	ended.failed(t, 1, fmt.Sprint("missing on broker ", node))
	require.Equal(t, agentLine{Node: node, State: "missing", Problems: []string{}, BrokerLive: true}, line)

	path := filepath.Join(t.TempDir(), "sediment.yaml")
	settings, err := os.ReadFile(r.settings())
	require.NoError(t, err)
	overwrite(t, path, string(settings))
	agent := r.startAgent("--config", path)
	agent.waitFor("its heartbeat is there", func() bool { ended, line = agents(); return line.State == "ok" })
	ended.ok(t)
	require.NotEmpty(t, line.Version)
	require.NotEmpty(t, line.RulesDigest)
	require.Zero(t, agent.metric("agents_with_other_rules"))

	// One heartbeat shows both a reload that worked and one that was refused.
	first := line.RulesDigest
	overwrite(t, path, string(settings)+"local_retention: 1d\n")
	agent.waitLog("reloaded the rules")
	overwrite(t, path, "no_such_setting: 1\n")
	agent.waitFor("its heartbeat is failing", func() bool { ended, line = agents(); return line.State == "failing" })
	ended.failed(t, 1, fmt.Sprint("failing on broker ", node))
	require.Contains(t, line.Problems[0], "the new settings were refused")
	require.NotEqual(t, first, line.RulesDigest)

	agent.stop()
	r.read("agents").failed(t, 1, fmt.Sprint("stopped on broker ", node))
}
