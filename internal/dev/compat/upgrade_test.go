package compat

import (
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// format1Release is a release that knows only format 1.
const format1Release release = "testdata/0bdd176"

// refusal is how that release names what it cannot read.
const refusal = "_catalog/prod/archive.json has format 2, and this release knows format 1"

func TestAReleaseSharesTheArchiveUntilItIsUpgraded(t *testing.T) {
	t.Parallel()
	if !testenv.KafkaAtLeast(4, 4) {
		t.Skip("KAFKA_VERSION is older than the broker whose files were recorded")
	}
	binary := format1Release.build(t)
	today := unpackInstallation(t, format1Release, testenv.Program(t))
	today.kafka = testenv.ResumeKafka(t, today.path(kafkaDir))
	today.editSettings("topics:\n", "topics:\n  - {match: expiring, retention: topic, delete_grace: 0}\n")
	released := today.with(binary)

	writeInTurn(released, today)
	before := today.records()
	require.Equal(t, before, released.records())
	requireReleaseReadsANewArchive(released, today)

	untouched := today.storedBytes()
	_, complaint, status := today.try("backfill", "--compression", "zstd")
	require.Equal(t, 1, status)
	require.Contains(t, complaint, "sediment upgrade")
	today.run("upgrade")
	require.Equal(t, untouched, today.storedBytes())

	upgradeBesideARunningAgent(released, today)
	requireEveryCommandRefuses(released, today)

	after := today.records()
	for name, lines := range before { // More may follow, once the broker has aborted the transaction that was left open.
		require.True(t, strings.HasPrefix(after[name], lines), "%s was:\n%s\nand is:\n%s", name, lines, after[name])
	}
	requireEncodedEntriesFollowOldOnes(today, before[recordsPrefix+"orders-0.jsonl"])
}

func (s *installation) editSettings(old, replacement string) {
	text, err := os.ReadFile(s.path(configFile))
	require.NoError(s.t, err)
	require.Contains(s.t, string(text), old)
	require.NoError(s.t, os.WriteFile(s.path(configFile), []byte(strings.Replace(string(text), old, replacement, 1)), 0o600))
}

// digests returns that of every object, by key.
func digests(t *testing.T, objects store.Store) map[string]string {
	t.Helper()
	all := map[string]string{}
	for object, err := range objects.List(t.Context(), "") {
		require.NoError(t, err)
		data, _, err := objects.Get(t.Context(), object.Key)
		require.NoError(t, err)
		all[object.Key] = fmt.Sprintf("%x", sha256.Sum256(data))
	}
	return all
}

func (s *installation) storedBytes() map[string]string { return digests(s.t, s.openArchive().Store()) }

// writeInTurn has each binary go on from the other's manifests and checkpoint, and sweep after it.
func writeInTurn(released, today *installation) {
	for turn, s := range []*installation{today, released, today} {
		s.produce("orders", 100+3*turn, 3)
		agent := s.startAgent()
		s.waitArchived("orders", "clicks", "payments")
		agent.stop()
		s.run("gc")
	}
	released.requireRecordsKept(format1Release)
	require.Equal(today.t, manifest.Format1, today.openArchive().Format())
}

func requireReleaseReadsANewArchive(released, today *installation) {
	other := []string{"--store", today.t.TempDir(), "--topic", "clicks"}
	today.run(append([]string{"backfill"}, other...)...)
	released.run(append([]string{"verify", "--deep"}, other...)...)
	consumed := released.run(append([]string{"consume"}, other...)...)
	require.Contains(today.t, consumed, "record 48 of clicks-0")
}

// upgradeBesideARunningAgent gives an agent of the release something to delete and to upload after the upgrade.
func upgradeBesideARunningAgent(released, today *installation) {
	t := today.t
	start := func() int64 { return today.list("--topic", "expiring")[0].Start }
	today.createTopic("expiring", 1, oneBatch)
	today.produce("expiring", 0, 6)
	agent := released.start("run", "--brokers", today.brokers(), "--retention-interval", "200ms", "--log-level", "debug")
	today.waitFor("the agent has archived the topic", func() bool {
		lines, _, _ := today.try("ls", "--json", "--topic", "expiring")
		return strings.Contains(lines, `"end_offset":6,`)
	})
	today.deleteRecords("expiring", 2)
	today.waitFor("the agent has followed Kafka's deletion", func() bool { return start() == 2 })

	today.run("upgrade", "--yes")
	today.deleteRecords("expiring", 4)
	today.waitFor("the agent is refused a deletion", func() bool { return agent.refusals("cannot delete") > 0 })
	// It reads the archive's record before each deletion, but for uploads only every ten seconds.
	next := 6
	today.waitFor("the agent is refused an upload", func() bool {
		today.produce("expiring", next, 1)
		next++
		return agent.refusals("cannot archive") > 0
	})
	untouched, tries := today.storedBytes(), agent.refusals("trying again")
	today.produce("expiring", next, 3)
	today.waitFor("the agent has tried again", func() bool { return agent.refusals("trying again") > tries })
	agent.child.Stop(waitTimeout)
	require.Equal(t, untouched, today.storedBytes())
	require.EqualValues(t, 2, start(), "the release has deleted after the upgrade")

	today.run("gc", "--brokers", today.brokers(), "--topic", "expiring")
	require.EqualValues(t, 4, start(), "those records should have been due")
}

// refusals counts the lines of the log that have both the refusal and a text.
func (d daemon) refusals(text string) (count int) {
	log, err := os.ReadFile(d.logPath)
	require.NoError(d.installation.t, err)
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, refusal) && strings.Contains(line, text) {
			count++
		}
	}
	return count
}

func requireEveryCommandRefuses(released, today *installation) {
	t, brokers := today.t, today.brokers()
	commands := [][]string{
		{"backfill"},
		{"consume", "--topic", "orders"},
		{"coverage", "--brokers", brokers},
		{"doctor", "--brokers", brokers, "--http", today.freeAddress()},
		{"gc", "--brokers", brokers, "--confirm"},
		{"hold"},
		{"ls"},
		{"restore", "--topic", "clicks", "--rename", "clicks=clicks-again", "--to-brokers", brokers},
		{"run", "--brokers", brokers, "--http", today.freeAddress()},
		{"serve", "--listen", today.freeAddress(), "--http", today.freeAddress()},
		{"trim", "--topic", "orders", "--all", "--yes"},
		{"verify", "--deep"},
	}
	for _, match := range regexp.MustCompile(`(?m)^sediment (\w+) --store$`).FindAllStringSubmatch(format1Release.read(t, flagsFile), -1) {
		require.True(t, slices.ContainsFunc(commands, func(args []string) bool { return args[0] == match[1] }), match[0])
	}
	untouched := today.storedBytes()
	refuseAll := func() {
		for _, args := range commands {
			stdout, stderr, status := released.try(args...)
			require.Equal(t, 1, status, "%v\n%s%s", args, stdout, stderr)
			require.Contains(t, strings.Join(strings.Fields(stdout+stderr), " "), refusal, args)
			require.Equal(t, untouched, today.storedBytes(), args)
		}
	}
	refuseAll()
	// A writer that looks for its cluster's archive must not take the upgraded one for none, and start another.
	today.editSettings("cluster: prod\n", "")
	refuseAll()
}

func requireEncodedEntriesFollowOldOnes(s *installation, oldOrders string) {
	key := keystest.New(s.t)
	s.produce("orders", 200, 3)
	// A merge would encrypt the old entries too.
	agent := s.start("run", "--brokers", s.brokers(), "--compression", "zstd", "--encrypt-to", key.Public, "--merge", "off")
	s.waitArchived("orders")
	agent.stop()
	require.Contains(s.t, s.run("ls", "--entries", "--json", "--topic", "orders"), `.age"`)
	orders := s.run("consume", "--topic", "orders", "--partition", "0", "--format", "json", "--identity-file", key.File)
	added, kept := strings.CutPrefix(orders, oldOrders)
	require.True(s.t, kept, "the old records should come first")
	require.Equal(s.t, 3, strings.Count(added, "\n"))
	s.run("verify", "--deep", "--identity-file", key.File)
}
