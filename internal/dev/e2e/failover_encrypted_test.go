package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
)

// encryptedSite is one store, with an agent of its own beside each broker.
type encryptedSite struct {
	*partition
	// suffix is what every entry's key must end with.
	suffix string
	agents map[int32]*agent
}

// encryptedScenario is one partition that is archived to each kind of store at once. No agent has a secret key.
type encryptedScenario struct {
	t     *testing.T
	p     *partition
	sites []*encryptedSite
	// The topic is encrypted to oldKey, and from offset rotatedAt on to newKey.
	oldKey, newKey keystest.Key
	rotatedAt      int64
	// committed is what a reader must get, and lost what the election took from offset cut to lostEnd.
	committed, lost []*kgo.Record
	cut, lostEnd    int64
	// loggers are the agents and servers that have run.
	loggers []*agent
}

func testEncryptedOnEveryStore(t *testing.T, r *rig) {
	s := &encryptedScenario{t: t, p: r.newPartitionOn("orders", nil, 2, 1), oldKey: keystest.New(t), newKey: keystest.New(t)}
	for _, site := range []struct {
		bucket testenv.Bucket
		suffix string
	}{
		{r.bucket, ".log.zst.age"},
		{testenv.Directory(t), ".log.age"},
		{testenv.Azurite(t), ".log.age"},
		{testenv.GCS(t), ".log.zst.age"},
	} {
		s.sites = append(s.sites, &encryptedSite{s.p.in(r.withStore(t, site.bucket)), site.suffix, map[int32]*agent{}})
	}

	s.startAgents(2, s.oldKey)
	s.produceUntilRoll()
	s.waitArchived(slices.Max(s.p.basesOn(2)))
	s.failOverToAgentsWithoutRecipients()
	s.changeRecipients()
	s.electUncleanLeader()
	s.offload()
	for _, site := range s.sites {
		site.agents[2].waitStatus("/healthz", http.StatusOK)
		site.agents[1].stop()
		site.agents[2].stop()
	}

	s.requireJavaReadsAll()
	for _, site := range s.sites {
		site.rig.requireNothingRevealed(s.oldKey, s.newKey)
		s.requireEachKeyOpensItsPart(site)
		s.requireHeadOutlivesDivergedEntry(site)
	}
	for _, logger := range s.loggers {
		requireDiscreet(t, "the log of "+logger.cmd.String(), logger.stderr.String(), s.oldKey, s.newKey)
	}
}

func (s *encryptedScenario) startAgents(broker int32, recipient keystest.Key, flags ...string) {
	for _, site := range s.sites {
		s.startAgent(site, broker, encodingRule(site.suffix, recipient), flags...)
	}
}

func (s *encryptedScenario) startAgent(site *encryptedSite, broker int32, rule string, flags ...string) {
	site.rig.rules = []string{rule}
	site.agents[broker] = site.rig.startAgentOn(broker, flags...)
	s.loggers = append(s.loggers, site.agents[broker])
}

// reload gives a broker's agents a recipient, and waits until they have taken it.
func (s *encryptedScenario) reload(broker int32, recipient keystest.Key) {
	reloads := func(a *agent) int { return strings.Count(a.stderr.String(), "reloaded the rules") }
	for _, site := range s.sites {
		a := site.agents[broker]
		before := reloads(a)
		site.rig.reloadWith(a, encodingRule(site.suffix, recipient))
		a.waitFor("it has reloaded", func() bool { return reloads(a) > before })
	}
}

func (s *encryptedScenario) waitArchived(end int64) {
	for _, site := range s.sites {
		site.waitEnd(end)
	}
}

// send writes a few records.
func (s *encryptedScenario) send(producer *kgo.Client) (records []*kgo.Record) {
	s.p.fill = func(r *kgo.Record) {
		writePrivate(r)
		records = append(records, r)
	}
	s.p.produceWith(producer, 5)
	return records
}

// transact commits one transaction and aborts another, and waits for their markers.
func (s *encryptedScenario) transact() {
	producer := s.p.rig.kafka.NewClient(s.t, kgo.TransactionalID(s.p.topic))
	defer producer.Close()
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		require.NoError(s.t, producer.BeginTransaction())
		records := s.send(producer)
		require.NoError(s.t, producer.EndTransaction(s.t.Context(), outcome))
		if outcome == kgo.TryCommit {
			s.committed = append(s.committed, records...)
		}
		s.p.end++
		waitFor(s.t, "the marker is committed", func() bool {
			stable, err := s.p.rig.kafka.Admin.ListCommittedOffsets(s.t.Context(), s.p.topic)
			return errors.Join(err, stable.Error()) == nil && stable[s.p.topic][0].Offset == s.p.end
		})
	}
}

// produceUntilRoll writes transactions, and then other records until the leader has just begun a segment.
func (s *encryptedScenario) produceUntilRoll() {
	s.transact()
	producer := s.p.rig.kafka.NewClient(s.t) // an older client would notice the lost records
	defer producer.Close()
	now, err := s.p.rig.kafka.Replicas(s.t.Context(), s.p.topic, 0)
	require.NoError(s.t, err)
	for began := s.p.end; slices.Max(s.p.basesOn(now.Leader)) < began; {
		s.committed = append(s.committed, s.send(producer)...)
	}
}

// failOverToAgentsWithoutRecipients has Kafka delete what those agents are refused, so that only they still hold it.
func (s *encryptedScenario) failOverToAgentsWithoutRecipients() {
	archived := slices.Max(s.p.basesOn(2))
	for _, site := range s.sites {
		s.startAgent(site, 1, encodingRule(strings.TrimSuffix(site.suffix, ".age"), s.oldKey))
		site.agents[2].stop() // or it would save what its broker deletes
	}
	s.p.assign(1, 2)
	s.produceUntilRoll()
	rolled := slices.Max(s.p.basesOn(1))
	for _, site := range s.sites {
		refused := site.agents[1]
		refused.waitFor("health says why it is refused", func() bool {
			status, problems := refused.get("/healthz")
			return status == http.StatusServiceUnavailable && strings.Contains(problems, "set encrypt_to")
		})
		refused.waitMetric("lag_offsets", s.p.end-archived)
	}
	s.p.deleteRecords(rolled)
	waitFor(s.t, "the broker has unlinked those segments", func() bool { return len(glob(s.t, s.p.dirOn(1), "*.log*")) == 1 })
	for _, site := range s.sites {
		require.Equal(s.t, archived, site.extent()[1], "a refused agent has uploaded")
	}

	s.reload(1, s.oldKey)
	s.waitArchived(rolled)
	for _, site := range s.sites {
		site.agents[1].waitStatus("/healthz", http.StatusOK)
		require.Empty(s.t, site.archived().Gaps)
	}
}

func (s *encryptedScenario) changeRecipients() {
	s.rotatedAt = slices.Max(s.p.basesOn(1))
	s.reload(1, s.newKey)
	s.startAgents(2, s.newKey, "--max-upload-interval", "500ms", "--retention-interval", "200ms")
	s.produceUntilRoll()
}

// electUncleanLeader cuts inside an entry that has committed and aborted transactions on both sides of the cut.
func (s *encryptedScenario) electUncleanLeader() {
	kafka := s.p.rig.kafka
	s.transact()
	s.cut = s.p.end
	shared := len(s.committed)
	kafka.Broker(2).Stop()
	s.produceUntilRoll()
	s.lostEnd = slices.Max(s.p.basesOn(1))
	s.waitArchived(s.lostEnd)
	s.committed, s.lost = slices.Clone(s.committed[:shared]), between(s.committed, s.cut, s.lostEnd)

	kafka.Broker(1).Kill()
	require.NoError(s.t, kafka.Broker(2).Start(s.t.Context()))
	require.NoError(s.t, kafka.ElectUnclean(s.t.Context(), s.p.topic, 0, 2))
	for _, site := range s.sites {
		site.agents[2].waitLog("kept as diverged")
	}
	require.NoError(s.t, kafka.Broker(1).Start(s.t.Context()))
	s.p.assign(2, 1)
	s.produceUntilRoll()
	s.waitArchived(s.p.end)
}

// offload has one agent move the log start past the entry that was cut.
func (s *encryptedScenario) offload() {
	site := s.sites[0]
	require.Less(s.t, s.p.logStart(), s.cut)
	site.rig.reloadWith(site.agents[2], encodingRule(site.suffix, s.newKey), "local_retention: 1ms")
	site.agents[2].waitFor("it has offloaded", func() bool { return s.p.logStart() == slices.Max(s.p.basesOn(2)) })
	require.Greater(s.t, s.p.logStart(), s.cut)
}

func between(records []*kgo.Record, first, end int64) []*kgo.Record {
	return slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool { return r.Offset < first || r.Offset >= end })
}

func (s *encryptedScenario) requireJavaReadsAll() {
	var want []string
	for _, r := range s.committed {
		want = append(want, fmt.Sprintf("Offset:%d\t%s:%s\t%s\t%s\n", r.Offset, r.Headers[0].Key, r.Headers[0].Value, r.Key, r.Value))
	}
	var consumers []*process
	for _, site := range s.sites {
		server := startServe(s.t, site.rig.bucket.URL, s.t.TempDir(), append(identityFlags(s.oldKey, s.newKey), "--log-level", "debug")...)
		s.loggers = append(s.loggers, server.agent)
		consumers = append(consumers, start(s.t, testenv.KafkaToolCommand(s.t, consoleConsumer,
			"--bootstrap-server", server.bootstrap, "--topic", s.p.topic, "--partition", "0", "--offset", "earliest",
			"--isolation-level", "read_committed", "--max-messages", fmt.Sprint(len(want)),
			"--property", "print.offset=true", "--property", "print.headers=true", "--property", "print.key=true")))
	}
	for i, consumer := range consumers {
		got := slices.Collect(strings.Lines(consumer.wait().ok(s.t)))
		got = slices.DeleteFunc(got, func(line string) bool { return !strings.HasPrefix(line, "Offset:") }) // its own warnings
		require.Equal(s.t, want, got, s.sites[i].rig.bucket.URL)
	}
}

// requireConsumes requires that "sediment consume" prints exactly these records.
func (site *encryptedSite) requireConsumes(want []*kgo.Record, flags ...string) {
	site.t.Helper()
	require.NotEmpty(site.t, want)
	offsets, values := site.consumed(flags...)
	require.Len(site.t, offsets, len(want))
	for i, r := range want {
		require.Equal(site.t, r.Offset, offsets[i])
		require.Equal(site.t, string(r.Value), string(values[r.Offset]))
	}
}

func (s *encryptedScenario) requireEachKeyOpensItsPart(site *encryptedSite) {
	require.Contains(s.t, site.suffixes(), site.suffix)
	for _, e := range site.entries() {
		// An upload of the active segment can have as little as one marker, which does not shrink.
		if tooSmall := e.Bytes < 2<<10 && e.suffix() == ".log.age"; e.Kind == "data" && !tooSmall {
			require.Equal(s.t, site.suffix, e.suffix(), "the entry at offset %d", e.Start)
		}
	}
	before, after := between(s.committed, 0, s.rotatedAt), between(s.committed, s.rotatedAt, s.p.end)
	site.requireConsumes(before, append(identityFlags(s.oldKey), "--count", fmt.Sprint(len(before)))...)
	site.requireConsumes(after, append(identityFlags(s.newKey), "--offset", fmt.Sprint(s.rotatedAt))...)

	entries := site.entries()
	rotated := entries[slices.IndexFunc(entries, func(e line) bool { return e.Start == s.rotatedAt })]
	for _, flags := range [][]string{nil, identityFlags(s.oldKey)} {
		args := []string{"consume", "--topic", site.topic, "--offset", fmt.Sprint(s.rotatedAt), "--log-level", "debug"}
		refused := site.rig.read(append(args, flags...)...)
		refused.failed(s.t, 1, rotated.Key, s.newKey.Public)
		requireDiscreet(s.t, "the refusal", refused.stdout+refused.stderr, s.oldKey, s.newKey)
	}
	site.rig.read("verify", "--deep").ok(s.t)
}

func (s *encryptedScenario) requireHeadOutlivesDivergedEntry(site *encryptedSite) {
	require.JSONEq(s.t, fmt.Sprintf("[[%d,%d]]", s.cut, s.lostEnd), string(site.archived().Diverged))
	entries := site.entries()
	head := slices.IndexFunc(entries, func(e line) bool { return e.Diverged == nil && e.End == s.cut })
	diverged := slices.IndexFunc(entries, func(e line) bool { return e.Diverged != nil && e.Start < s.cut && s.cut < e.End })
	require.True(s.t, head >= 0 && diverged >= 0, "the cut should fall inside an entry: %v", entries)
	require.Equal(s.t, entries[diverged].Key, entries[head].Key, "the two should share one object")

	secrets := identityFlags(s.oldKey, s.newKey)
	site.requireConsumes(s.lost, append(identityFlags(s.newKey), "--diverged")...)
	site.rig.read(append([]string{"verify", "--deep"}, secrets...)...).ok(s.t)

	site.rig.read("trim", "--topic", site.topic, "--all", "--diverged", "--yes").ok(s.t)
	require.Empty(s.t, site.archived().Diverged)
	site.rig.read("gc").ok(s.t)
	site.rig.waitOnlyNamed()
	site.requireConsumes(s.committed, secrets...)
}
