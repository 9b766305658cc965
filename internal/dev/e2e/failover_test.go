package e2e

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// These share two brokers. The first needs one of them empty, and the last takes a log directory offline.
func TestFailover(t *testing.T) {
	t.Parallel()
	kafka := testenv.NewKafka(t, testenv.KafkaOptions{Brokers: 2, LogDirs: 2})
	run := func(name string, test func(*testing.T, *rig)) {
		t.Run(name, func(t *testing.T) { test(t, newRigOn(t, kafka, testenv.MinIO(t))) })
	}
	run("an empty broker takes over", testEmptyBrokerTakesOver)
	run("the next leader rolled elsewhere", testHandover)
	run("a commit arrives after the handover", testLateCommit)
	run("the leader moves after an erasure and after a merge", testFailoverAfterARewrite)
	run("an agent that offloads is frozen past a handover", testOffloadingFrozenPastAHandover)
	run("a partition moves between directories", testMoveBetweenDirectories)
	run("another replica fills a gap", testGapFilledFromAnotherReplica)
	run("another replica repairs damage", testDamageRepairedFromAnotherReplica)
	run("the former leader fills a gap from its active segment", testFormerLeaderFillsGapFromActiveSegment)
	run("the former leader releases archived segments", testFormerLeaderReleasesArchivedSegments)
	run("a log directory hangs", testHungLogDirectory)
	run("an unclean election", testUncleanElection)
	run("agents without a key encrypt to every store", testEncryptedOnEveryStore)
	run("the cluster is put back from a snapshot", testRewoundCluster)
	run("a log directory fails", testFailedLogDirectory)
}

func testEmptyBrokerTakesOver(t *testing.T, r *rig) {
	proxy := r.proxy()
	p := r.newPartitionOn("orders", nil, 1)
	former := r.startAgentOn(1)
	next := r.startAgentOn(2)
	p.produce(1050)
	p.waitRolledOn(1)
	former.stop() // or it would save its tail when its replica goes, in a race with the next leader's upload
	p.configure("retention.bytes", "200000")
	waitFor(t, "the first broker keeps only its retention, and the second nothing", func() bool {
		return p.logStart() > 700 && p.dirOn(2) == ""
	})
	retained := p.logStart()

	p.assign(2)
	require.GreaterOrEqual(t, p.basesOn(2)[0], retained, "it copies only what the leader still has")
	p.produce(200)
	archived := p.waitRolledOn(2)
	require.Greater(t, archived, int64(1050))
	next.waitMetric("gaps_total", 0)
	requireEachUploadedOnce(t, proxy, p)
	p.requireAcknowledged(0, archived)
	p.requireAcknowledged(0, p.end, "--brokers", strings.Join(r.kafka.Bootstrap(), ","))
}

// archiveMidSegment leaves the archive's end inside a segment of any replica
// that is made from now on, since that joins the present ones in pairs.
func (p *partition) archiveMidSegment() (end int64) {
	p.produce(350)
	end = p.waitRolledOn(1)
	p.configure("segment.bytes", "250000")
	return end
}

func testHandover(t *testing.T, r *rig) {
	proxy := r.proxy()
	p := r.newPartitionOn("orders", nil, 1)
	first, second := r.startAgentOn(1), r.startAgentOn(2)
	end := p.archiveMidSegment()

	p.assign(2, 1)
	require.NotContains(t, p.basesOn(2), end)
	first.waitMetric("partitions_led", 0)
	p.produce(300)
	handedBack := p.waitRolledOn(2)
	second.waitMetric("archived_records_total", handedBack-end)

	p.assign(1, 2)
	p.produce(300)
	p.requireAcknowledged(0, p.waitRolledOn(1))
	requireEachUploadedOnce(t, proxy, p)
}

func testLateCommit(t *testing.T, r *rig) {
	p := r.newPartitionOn("orders", nil, 1, 2)
	next := r.startAgentOn(2)
	proxy := r.proxy()
	former := r.startAgentOn(1)
	p.waitEnd(0)
	handedOver, answer := make(chan struct{}), make(chan int, 1)
	held := proxy.Inject(testenv.Rule{Match: isCommit, Times: 1, Fault: func(e *testenv.Exchange) {
		select {
		case <-handedOver:
		case <-t.Context().Done():
		}
		response := e.Forward()
		answer <- response.Status
		e.Reply(response)
	}})
	p.produce(150)
	former.waitFor("it commits", func() bool { return held() > 0 })
	require.NoError(t, former.cmd.Process.Signal(syscall.SIGSTOP))

	p.assign(2, 1)
	p.produce(200)
	end := p.waitRolledOn(2)
	close(handedOver)
	require.Equal(t, http.StatusPreconditionFailed, <-answer)
	require.NoError(t, former.cmd.Process.Signal(syscall.SIGCONT))
	former.waitMetric("partitions_led", 0)
	former.stop()
	next.waitMetric("archived_records_total", end)

	require.Contains(t, r.read("gc").ok(t), "no manifest names them")
	r.waitOnlyNamed()
	p.requireAcknowledged(0, end)
}

func testMoveBetweenDirectories(t *testing.T, r *rig) {
	proxy := r.proxy()
	p := r.newPartitionOn("orders", nil, 1)
	agent := r.startAgentOn(1)
	p.archiveMidSegment()
	broker := r.kafka.Broker(1)
	for range 2 {
		other := broker.LogDirs[1-slices.Index(broker.LogDirs, filepath.Dir(p.dir()))]
		require.NoError(t, r.kafka.MoveToDir(t.Context(), broker, p.topic, p.index, other))
		p.produce(300)
		p.waitRolledOn(1)
	}
	p.requireAcknowledged(0, p.waitRolledOn(1))
	requireEachUploadedOnce(t, proxy, p)
	agent.waitStatus("/healthz", http.StatusOK)
	agent.waitMetric("held_bytes", 0)
}
