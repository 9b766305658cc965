package e2e

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestAThrottledAgentShowsItsMarginAndTakesANewRate(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("slow", configs{"retention.ms": "7200000"})
	p.produce(1000)
	var size int
	for _, s := range p.segments() {
		info, err := os.Stat(s.path)
		require.NoError(t, err)
		size += int(info.Size())
	}
	path := filepath.Join(t.TempDir(), "sediment.yaml")
	set := func(rate string) {
		overwrite(t, path, fmt.Sprintf("store: %q\nupload_rate: %s\ntopics:\n  - {match: %q}\n  - {match: \"*\", upload: false}\n", r.storeURL, rate, p.topic))
	}
	set("1KiB/s")
	agent := r.startAgent("--config", path, "--rescan-interval", "200ms")
	agent.waitFor("it is throttled", func() bool { return agent.metric("throttled_seconds_total") >= 1 })
	agent.waitFor("the margin follows the topic's retention", func() bool { return math.Abs(float64(agent.metric("margin_seconds"))-7200) < 600 })
	require.EqualValues(t, size, agent.metric("lag_bytes"))
	require.EqualValues(t, size, agent.metric(fmt.Sprintf(`partition_lag_bytes{partition="0",topic=%q}`, p.topic)))
	agent.waitMetric("healthy", 1)

	set("100MiB/s")
	p.waitArchived(p.rolled())
	agent.waitMetric("lag_offsets", 1000-p.rolled())
	require.False(t, agent.logged("only at a restart"))
}

func TestRetryStartOutlastsADirectoryThatIsNotThereYet(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	late, actual := filepath.Join(t.TempDir(), "logs"), r.logDirs[0]
	r.logDirs = []string{late}
	start(t, r.agentCommand()).wait().failed(t, 1, late)

	agent := &agent{process: start(t, r.agentCommand("--retry-start"))}
	agent.waitLog("cannot start; trying again")
	require.NoError(t, os.Symlink(actual, late))
	agent.waitLog("agent started")
	addresses := servedAddress.FindAllStringSubmatch(agent.stderr.String(), -1)
	agent.address = addresses[len(addresses)-1][1]
	agent.waitStatus("/readyz", http.StatusOK)
	agent.waitStatus("/livez", http.StatusOK)
	agent.stop()
}
