package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/layout"
)

// waitOffloaded waits until the log starts at an offset, and the broker has deleted exactly the segments below it.
func (p *partition) waitOffloaded(logStart int64) {
	p.t.Helper()
	var bases []int64
	for _, s := range p.segments() {
		if s.base >= logStart {
			bases = append(bases, s.base)
		}
	}
	waitEqual(p.t, fmt.Sprint("the segments of ", p), func() (want, got []int64) { return bases, p.basesOn(1) })
	require.Equal(p.t, logStart, p.logStart())
}

// keeping returns the highest base from which on the partition's segments below end have at least so many bytes.
func (p *partition) keeping(size int, end int64) int64 {
	for _, s := range slices.Backward(p.segments()) {
		if s.base < end {
			size -= len(readFile(p.t, s.path))
		}
		if size <= 0 {
			return s.base
		}
	}
	return 0
}

// produceAged fills segments of their own with records of each age, and returns where each age starts.
func (p *partition) produceAged(ages ...time.Duration) (starts []int64) {
	for _, p.age = range ages {
		p.produce(1) // segment.ms rolls here, since it goes by the records' timestamps
		starts = append(starts, p.end-1)
		p.produce(249)
	}
	return starts
}

func (a *agent) waitBlocked(cause string) {
	a.t.Helper()
	a.waitFor("offloading is blocked by "+cause, func() bool { return a.metric(`offload_blocked_bytes{cause="`+cause+`"}`) > 0 })
}

func TestLocalAndArchiveLimitsLeaveTheExpectedSegmentsAndEntries(t *testing.T) {
	t.Parallel()
	const day, all = 24 * time.Hour, 1 << 62
	r := newRig(t, testenv.MinIO(t))
	var rules []string
	expectations := map[*partition]func() (logStart, archiveStart int64){}
	topic := func(name, rule string, expect func(p *partition, starts []int64) (logStart, archiveStart int64)) {
		p := r.newPartition(name, configs{"segment.ms": "3600000"})
		starts := p.produceAged(30*day, 3*day, 0)
		rules = append(rules, fmt.Sprintf("match: %q, %s", p.topic, rule))
		expectations[p] = func() (int64, int64) { return expect(p, starts) }
	}
	topic("age", "local_retention: 1d", func(_ *partition, starts []int64) (int64, int64) { return starts[2], 0 })
	topic("size", "local_retention_bytes: 300KB", func(p *partition, _ []int64) (int64, int64) { return p.keeping(300e3, all), 0 })
	topic("age-first", "local_retention: 1d, local_retention_bytes: 600KB",
		func(_ *partition, starts []int64) (int64, int64) { return starts[2], 0 })
	topic("size-first", "local_retention: 7d, local_retention_bytes: 120KB",
		func(p *partition, _ []int64) (int64, int64) { return p.keeping(120e3, all), 0 })
	topic("both-ages", "local_retention: 1d, retention: 7d", func(_ *partition, starts []int64) (int64, int64) { return starts[2], starts[1] })
	topic("both-sizes", "local_retention_bytes: 120KB, retention: 90d, retention_bytes: 400KB",
		func(p *partition, _ []int64) (int64, int64) {
			return p.keeping(120e3, all), p.keeping(400e3, p.rolled())
		})
	topic("size-and-age", "local_retention_bytes: 120KB, retention: 7d",
		func(p *partition, starts []int64) (int64, int64) { return p.keeping(120e3, all), starts[1] })
	topic("age-and-size", "local_retention: 1d, retention: 90d, retention_bytes: 400KB",
		func(p *partition, starts []int64) (int64, int64) { return starts[2], p.keeping(400e3, p.rolled()) })
	topic("off", "local_retention: off", func(*partition, []int64) (int64, int64) { return 0, 0 })
	r.firstRule = strings.Join(rules, "}\n  - {")

	agent, offloaded := r.startRetentionAgent(), 0
	for p, expect := range expectations {
		logStart, archiveStart := expect()
		p.waitRange(archiveStart, p.rolled())
		p.waitOffloaded(logStart)
		offloaded += len(p.written(logStart))
	}
	agent.waitMetric("offloaded_bytes_total", int64(offloaded))
	agent.requireStatus("/healthz", http.StatusOK)
}

func TestTheLogStartWaitsAtDamageAGapAndATransaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	proxy := r.proxy()
	p := r.newPartition("orders", nil)
	producer := r.kafka.NewClient(t, kgo.TransactionalID(p.topic), kgo.TransactionTimeout(2*waitTimeout))
	p.produce(450)
	beforeTransaction := p.rolled()
	require.NoError(t, producer.BeginTransaction())
	p.produceWith(producer, 1)
	p.produce(250)
	r.archiveAndStop(p)
	entries := p.entries()
	target, whole := r.archive().Store(), r.object(entries[1].Key)
	require.NoError(t, target.Put(t.Context(), entries[2].Key, strings.NewReader("cut short"), 9))
	require.NoError(t, target.Delete(t.Context(), entries[1].Key))

	agent := r.startRetentionAgent("--local-retention", "1ms")
	agent.waitBlocked("damage")
	p.waitOffloaded(entries[1].Start)
	agent.waitLog(entries[1].Key + " is missing")
	require.NoError(t, target.Put(t.Context(), entries[1].Key, bytes.NewReader(whole), int64(len(whole))))
	p.waitOffloaded(entries[2].Start)

	// A repair makes a gap of the damaged entry. The agent fills that from its broker, once it can upload.
	noUploads := testenv.Rule{Fault: testenv.Answer(http.StatusForbidden, ""), Match: func(r testenv.Request) bool {
		return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, layout.LogSuffix)
	}}
	proxy.Inject(noUploads)
	r.read("repair", "--yes").ok(t)
	require.NotEmpty(t, p.archived().Gaps)
	agent.waitBlocked("gap")
	require.Equal(t, entries[2].Start, p.logStart())
	proxy.Heal()
	p.produce(100) // the next sync finds the gap
	agent.waitBlocked("transaction")
	p.waitOffloaded(beforeTransaction)

	// The transaction ends on the broker, but its marker cannot be uploaded.
	proxy.Inject(noUploads)
	require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	p.waitMarkers()
	p.produce(250)
	agent.waitFor("the marker's segment is due too", func() bool {
		return agent.metric(`offload_blocked_bytes{cause="transaction"}`) == int64(len(p.written(p.rolled()))-len(p.written(beforeTransaction)))
	})
	require.Equal(t, beforeTransaction, p.logStart())

	proxy.Heal()
	p.waitOffloaded(p.rolled())
	offsets, values := p.consumed("--brokers", r.kafka.Brokers[0].Address)
	require.Len(t, offsets, len(p.acknowledged))
	p.requireValues(values)
}

// freezeInProof stops the agent when it lists a partition's objects, after it has read the manifest.
func freezeInProof(proxy *testenv.Proxy, agent *agent) (frozen func() int) {
	isProof := func(r testenv.Request) bool { return strings.Contains(r.URL.Query().Get("prefix"), "/0000000000") }
	return proxy.Inject(testenv.Rule{Match: isProof, Times: 1, Fault: func(e *testenv.Exchange) {
		_ = agent.cmd.Process.Signal(syscall.SIGSTOP) // if the agent has gone, the test fails anyway
		e.Pass()
	}})
}

// reloadWith replaces the rig's rules in a running agent's file.
func (r *rig) reloadWith(agent *agent, rules ...string) {
	r.rules = rules
	path := agent.cmd.Args[slices.Index(agent.cmd.Args, "--config")+1]
	require.NoError(r.t, os.WriteFile(path, readFile(r.t, r.settings()), 0o600))
}

func TestAnAgentThatWasFrozenDeletesNothingOfATopicThatWasCreatedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	proxy := r.proxy()
	old := r.newPartition("orders", nil)
	old.age = 48 * time.Hour
	old.produce(350)
	agent := r.startRetentionAgent()
	old.waitEnd(old.rolled())
	frozen := freezeInProof(proxy, agent)
	r.reloadWith(agent, "local_retention: 1d")
	waitFor(t, "the agent is frozen", func() bool { return frozen() > 0 })

	old.deleteTopic()
	p := r.newPartition("orders", nil)
	p.produce(350)
	require.NoError(t, agent.cmd.Process.Signal(syscall.SIGCONT))
	p.waitEnd(p.rolled())
	r.waitForARound(agent)
	require.Zero(t, p.logStart())
}

// waitForARound waits until the agent has offloaded a new topic, and so has ended any earlier round.
func (r *rig) waitForARound(agent *agent) {
	witness := r.newPartitionOn("witness", nil, 1)
	witness.age = 48 * time.Hour
	witness.produce(150)
	agent.waitFor("it has offloaded another topic", func() bool { return witness.logStart() > 0 })
}

// The broker leads again when its agent wakes, so it would obey the request.
func testOffloadingFrozenPastAHandover(t *testing.T, r *rig) {
	proxy := r.proxy()
	p := r.newPartitionOn("orders", nil, 1, 2)
	p.age = 48 * time.Hour
	p.produce(350)
	agent := r.startAgentOn(1, "--retention-interval", "200ms")
	p.waitRolledOn(1)
	frozen := freezeInProof(proxy, agent)
	r.reloadWith(agent, "local_retention: 1d")
	waitFor(t, "the agent is frozen", func() bool { return frozen() > 0 })

	p.assign(2, 1)
	p.assign(1, 2)
	// Only a new proof could see this.
	lost := p.entries()[0].Key
	require.NoError(t, r.archive().Store().Delete(t.Context(), lost))
	require.NoError(t, agent.cmd.Process.Signal(syscall.SIGCONT))
	agent.waitBlocked("damage")
	require.Zero(t, p.logStart())
}

func TestRetentionTopicWaitsForAnOperatorAfterOffloading(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	start(t, r.agentCommand("--retention", "topic", "--local-retention", "1h")).wait().failed(t, 2, "the retention is topic")
	start(t, r.agentCommand("--retention", "1h", "--local-retention", "60m")).wait().failed(t, 2, "must be shorter")

	p, compacted := r.newPartition("orders", nil), r.newTopic("profiles", 2, configs{"cleanup.policy": "compact"})[0]
	compacted.keys = 1000
	p.produce(350)
	compacted.produce(350)
	r.rules = []string{"local_retention: 1ms"}
	agent := r.startRetentionAgent("--delete-grace", "0")
	p.waitOffloaded(p.rolled())
	compacted.waitEnd(compacted.rolled())
	agent.waitLog("not offloading this topic")

	r.reloadWith(agent, "retention: topic")
	agent.waitFor("the catalog has the new retention", func() bool { return strings.Contains(r.read("ls").ok(t), "until gc --confirm") })
	require.Contains(t, r.gc().ok(t), p.topic+": it was offloaded")
	require.Contains(t, r.gc("--confirm", "--dry-run").ok(t), p.topic+": it was offloaded, and --confirm lets")
	p.waitRange(0, p.rolled())
	r.gc("--confirm", "--topic", p.topic).ok(t)
	p.waitRange(p.rolled(), p.rolled())
	require.Equal(t, 1, strings.Count(agent.stderr.String(), "not offloading this topic"))
}
