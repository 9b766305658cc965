package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// takeStoreDown lets the broker write and delete 500 records that the agent cannot upload.
func takeStoreDown(proxy *testenv.Proxy, agent *agent, p *partition) {
	proxy.Inject(testenv.Rule{Fault: testenv.Outage})
	before := p.rolled()
	p.produce(500)
	var unarchived int64
	for _, s := range p.segments() {
		if s.base >= before {
			unarchived++
		}
	}
	agent.waitMetric("held_files", unarchived)
	p.expire()
}

func TestOutageLongerThanRetentionLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	proxy := r.proxy()
	p := r.newPartition("orders", nil)
	agent := r.startAgent()
	p.produce(150)
	done := p.rolled()
	p.waitArchived(done)
	agent.waitMetric("archived_records_total", done)
	require.Equal(t, "ok\n", agent.waitStatus("/healthz", http.StatusOK))

	takeStoreDown(proxy, agent, p)
	require.Contains(t, agent.waitStatus("/healthz", http.StatusServiceUnavailable), p.String())
	agent.waitMetric("partitions_failing", 1)
	agent.waitMetric("lag_offsets", p.end-done)
	agent.waitMetric("held_bytes", int64(len(p.written(p.end))-len(p.written(done))))
	require.Positive(t, agent.metric("sync_failures_total"))
	require.Equal(t, done, agent.metric("archived_records_total"))
	agent.waitLog("cannot archive this partition")

	proxy.Heal()
	p.waitArchived(p.end)
	p.requireCopy(p.end)
	agent.waitStatus("/healthz", http.StatusOK)
	archived := p.archived()
	for name, want := range map[string]int64{
		"archived_records_total": p.end, "archived_bytes_total": archived.Bytes, "archived_entries_total": archived.Entries,
		"partitions_led": 1, "partitions_failing": 0, "lag_offsets": 0, "held_bytes": 0, "gaps_total": 0, "held_evictions_total": 0,
	} {
		agent.waitMetric(name, want)
	}
}

func TestOutagePastMaxHeldBytesIsARecordedGap(t *testing.T) {
	t.Parallel()
	const limit = 250_000
	r := newRig(t, testenv.MinIO(t))
	proxy := r.proxy()
	p := r.newPartition("orders", nil)
	agent := r.startAgent("--max-held-bytes", "250000")
	p.produce(150)
	done := p.rolled()
	p.waitArchived(done)
	agent.waitMetric("archived_records_total", done)

	takeStoreDown(proxy, agent, p)
	// The oldest go first, so the archive resumes at the oldest segment that leaves the rest within the limit.
	var resumes, evicted int64
	for _, s := range p.segments() {
		resumes = s.base
		if len(p.written(p.end))-len(p.written(s.base)) <= limit {
			break
		} else if s.base >= done {
			evicted++
		}
	}
	agent.waitMetric("held_evictions_total", evicted)
	require.LessOrEqual(t, agent.metric("held_bytes"), int64(limit))

	proxy.Heal()
	p.waitArchived(p.end)
	require.Equal(t, [][2]int64{{done, resumes}}, p.archived().Gaps)
	agent.waitMetric("gap_offsets_total", resumes-done)
	require.EqualValues(t, 1, agent.metric("gaps_total"))
	agent.waitLog("recorded a gap")
	require.Contains(t, r.read("verify", "--deep").ok(t), "has gaps")
}

func TestWhatExpiresWhileNoAgentRunsIsARecordedGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.produce(150)
	done := p.rolled()
	agent := r.startAgent()
	p.waitArchived(done)
	agent.stop()

	p.produce(200)
	p.expire()
	agent = r.startAgent()
	p.waitArchived(p.end)
	require.Equal(t, [][2]int64{{done, p.end}}, p.archived().Gaps)
	agent.waitMetric("gap_offsets_total", p.end-done)
}
