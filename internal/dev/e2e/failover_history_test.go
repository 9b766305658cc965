package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func testUncleanElection(t *testing.T, r *rig) {
	const shared = 250
	p := r.newPartitionOn("orders", nil, 1, 2)
	first, second := r.kafka.Broker(1), r.kafka.Broker(2)
	agents := []*agent{r.startAgentOn(1), r.startAgentOn(2, "--max-upload-interval", "500ms")}
	p.produce(shared)
	second.Stop()
	p.produce(300)
	lostEnd := p.waitRolledOn(1)
	require.NotContains(t, p.basesOn(1), int64(shared), "the cut will fall inside an entry")
	lost := *p
	lost.acknowledged = maps.Clone(p.acknowledged)
	readers := startElectionReaders(t, p, lostEnd)

	first.Kill()
	require.NoError(t, second.Start(t.Context()))
	require.NoError(t, r.kafka.ElectUnclean(t.Context(), p.topic, p.index, 2))
	agents[1].waitLog("kept as diverged")
	p.produceWith(r.kafka.NewClient(t), 100) // the other client would notice the loss
	require.EqualValues(t, shared+100, p.end)
	p.waitEnd(p.end)
	p.requireAcknowledged(0, p.end)
	require.JSONEq(t, fmt.Sprintf("[[%d,%d]]", shared, lostEnd), string(p.archived().Diverged))
	lost.requireAcknowledged(shared, lostEnd, "--diverged")

	// The old leader truncates its log, and leads again. Nothing of its old tail comes back.
	require.NoError(t, first.Start(t.Context()))
	p.assign(1, 2)
	agents[1].waitMetric("partitions_led", 0)
	p.produceWith(r.kafka.NewClient(t), 300)
	end := p.waitRolledOn(1)
	p.requireAcknowledged(0, end)
	readers.requireWentBack(shared, end)
	for _, agent := range agents {
		agent.waitStatus("/healthz", http.StatusOK)
	}

	require.Contains(t, r.read("trim", "--topic", p.topic, "--all", "--diverged", "--yes").ok(t), "diverged")
	require.Empty(t, p.archived().Diverged)
	r.waitOnlyNamed()
	p.requireAcknowledged(0, end)
}

func testRewoundCluster(t *testing.T, r *rig) {
	const advice = "choose a new --cluster"
	p := r.newPartitionOn("orders", nil, 1, 2)
	p.produce(250)
	snapshot := t.TempDir()
	r.kafka.Stop()
	require.NoError(t, os.CopyFS(snapshot, os.DirFS(r.kafka.Dir)))
	require.NoError(t, r.kafka.Start(t.Context()))

	agents := []*agent{r.startAgentOn(1), r.startAgentOn(2)}
	for range 2 { // more elections than a restart causes
		p.assign(2, 1)
		p.assign(1, 2)
	}
	p.produce(300)
	end := p.waitRolledOn(1)
	before := p.entries()

	r.kafka.Close()
	require.NoError(t, os.RemoveAll(r.kafka.Dir))
	require.NoError(t, os.Rename(snapshot, r.kafka.Dir))
	require.NoError(t, r.kafka.Start(t.Context()))
	p.assign(1, 2)
	agents[0].waitFor("health gives the reason", func() bool {
		status, problems := agents[0].get("/healthz")
		return status == http.StatusServiceUnavailable && strings.Contains(problems, advice)
	})

	// The other broker's agent stops too, even for a topic that the archive is not ahead of.
	other := r.newPartition("other", nil)
	agents[1].waitFor("it has read the mark", func() bool { p.assign(2, 1); return agents[1].logged(advice) })
	other.assign(2)
	other.produce(250)
	agents[1].waitFor("it refuses the other topic", func() bool {
		_, problems := agents[1].get("/healthz")
		return strings.Contains(problems, other.String())
	})
	require.Contains(t, r.read("ls").stderr, advice)
	r.read("trim", "--topic", p.topic, "--all", "--yes").failed(t, 1, "ahead of its cluster")
	agents[0].kill()
	agents[1].kill()
	start(t, r.on(2).agentCommand()).wait().failed(t, 1, advice)
	require.Equal(t, before, p.entries()[:len(before)])
	require.Empty(t, p.archived().Diverged)
	p.requireAcknowledged(0, max(end, p.extent()[1]))

	r.startAgentOn(2, "--cluster", "restored", "--max-upload-interval", "500ms")
	waitFor(t, "the new archive has the restored log", func() bool {
		listing := r.read("ls", "--json", "--cluster", "restored", "--topic", p.topic)
		return strings.Contains(listing.stdout, `"end_offset":250`)
	})
}
