package e2e

import (
	"cmp"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/status"
)

// tierFrom is what the broker wrote from an offset on, as a client decodes it.
func (p *partition) tierFrom(offset int64) *status.Tier {
	tier := &status.Tier{}
	for _, written := range batches(p.written(p.end)) {
		if written.first < offset {
			continue
		}
		var batch kmsg.RecordBatch
		require.NoError(p.t, batch.ReadFrom(written.data))
		tier.Bytes += int64(len(written.data))
		tier.OldestTimestamp, tier.NewestTimestamp = cmp.Or(tier.OldestTimestamp, &batch.FirstTimestamp), &batch.MaxTimestamp
	}
	return tier
}

func TestStatusOfAnAgentWithAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	whole, holed := r.newPartition("a", nil), r.newPartition("b", nil)
	r.archiveAndStop(whole, holed)
	first := holed.rolled()
	holed.expire()
	holed.configure("retention.ms", "-1")
	holed.age = time.Hour
	holed.produce(150)
	holed.age = -time.Minute
	holed.produce(1)

	agent := r.startAgent("--max-upload-interval", "100ms")
	var report status.Report
	agent.waitFor("status shows all archived", func() bool {
		report = decode[status.Report](t, []byte(sediment(t, "status", "--http", agent.address, "--json").ok(t)))
		ps := report.Partitions
		return len(ps) == 2 && ps[0].ArchiveEnd == holed.end && ps[1].ArchiveEnd == whole.end &&
			ps[0].BrokerTier != nil && ps[1].BrokerTier != nil
	})
	require.Equal(t, holed.tierFrom(holed.logStart()), report.Partitions[0].BrokerTier)
	require.Equal(t, whole.tierFrom(0), report.Partitions[1].BrokerTier)
	require.Equal(t, whole.tierFrom(0), report.Partitions[1].ArchiveTier)
	archived := holed.tierFrom(0)
	archived.Bytes -= int64(len(holed.written(holed.logStart())) - len(holed.written(first)))
	require.Equal(t, archived, report.Partitions[0].ArchiveTier)
	require.Equal(t, [][2]int64{{first, holed.logStart()}}, report.Partitions[0].Gaps)
	require.Regexp(t, `MARGIN\n`+holed.topic+` +0 +gaps .*\n`+whole.topic+` +0 +ok `, sediment(t, "status", "--http", agent.address).ok(t))
	require.Contains(t, agent.waitStatus("/status", http.StatusOK), `<rect class="gap" x=`)
}
