package e2e

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func testFormerLeaderFillsGapFromActiveSegment(t *testing.T, r *rig) {
	const archived, logStart = 10, 30
	p := r.newPartitionOn("orders", nil, 1)
	formerProxy := r.proxy()
	former := r.startAgentOn(1, "--max-upload-interval", "500ms")
	nextProxy := r.proxy()
	r.startAgentOn(2, "--max-upload-interval", "500ms")
	p.produce(archived)
	former.waitMetric("archived_records_total", archived)

	formerProxy.Inject(testenv.Rule{Fault: testenv.Outage})
	nextProxy.Inject(testenv.Rule{Fault: testenv.Outage})
	p.produce(logStart - archived)
	p.produce(20)
	former.waitMetric("lag_offsets", p.end-archived)
	p.deleteRecords(logStart)
	p.assign(2, 1)
	require.Equal(t, []int64{0}, p.basesOn(1), "the former leader has only its active segment")
	require.Equal(t, []int64{logStart}, p.basesOn(2), "the next one lacks the deleted offsets")
	former.waitMetric("partitions_led", 0)

	nextProxy.Heal()
	p.waitEnd(p.end)
	require.Equal(t, [][2]int64{{archived, logStart}}, p.archived().Gaps)

	formerProxy.Heal()
	former.waitFor("it has filled the gap", func() bool { return len(p.archived().Gaps) == 0 })
	p.requireAcknowledged(0, p.end)
}

func testFormerLeaderReleasesArchivedSegments(t *testing.T, r *rig) {
	p := r.newPartitionOn("orders", nil, 1, 2)
	former := r.startAgentOn(1, "--max-held-bytes", "150000") // one whole segment
	r.startAgentOn(2)
	p.produce(150)
	p.waitRolledOn(1)

	p.assign(2, 1)
	former.waitMetric("partitions_led", 0)
	// The first deletion takes records from the former leader's own time, and the second only later ones.
	var end int64
	for range 2 {
		p.produce(400)
		end = p.waitRolledOn(2)
		p.deleteRecords(end)
		waitFor(t, "the former leader has unlinked the archived segments", func() bool {
			return slices.Min(p.basesOn(1)) > end-200 && len(glob(t, p.dirOn(1), "*.deleted")) == 0
		})
		former.waitFor("it holds no deleted segment", func() bool {
			require.False(t, former.logged("will be a gap"), "a false alarm")
			return former.metric("held_files") <= int64(len(p.basesOn(1))) && former.metric("held_bytes") == 0
		})
	}
	require.Zero(t, former.metric("held_evictions_total"))
	former.waitStatus("/healthz", http.StatusOK)
	former.stop()
	require.False(t, former.logged("will be a gap"), "a false alarm")
	p.requireAcknowledged(0, end)
}
