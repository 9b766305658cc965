package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/status"
)

func TestStatusOfAnAgentWithAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	whole, holed := r.newPartition("a", nil), r.newPartition("b", nil)
	r.archiveAndStop(whole, holed)
	first := holed.rolled()
	holed.expire()
	holed.configure("retention.ms", "-1")
	holed.produce(150)

	agent := r.startAgent("--max-upload-interval", "100ms")
	var report status.Report
	agent.waitFor("status shows all archived", func() bool {
		report = decode[status.Report](t, []byte(sediment(t, "status", "--http", agent.address, "--json").ok(t)))
		ps := report.Partitions
		return len(ps) == 2 && ps[0].ArchiveEnd == holed.end && ps[1].ArchiveEnd == whole.end
	})
	require.Equal(t, [][2]int64{{first, holed.logStart()}}, report.Partitions[0].Gaps)
	require.Regexp(t, `MARGIN\n`+holed.topic+` +0 +gaps .*\n`+whole.topic+` +0 +ok `, sediment(t, "status", "--http", agent.address).ok(t))
	require.Contains(t, agent.waitStatus("/status", http.StatusOK), `<rect class="gap" x=`)
}
