package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/manifest"
)

// newBrokerDir returns the log directory of a stopped broker that has just created a topic.
func newBrokerDir(t *testing.T, topic string, partitions int32) string {
	dir := segmenttest.NewDir(t, "new-cluster-id-000000A", 1)
	for index := range partitions {
		dir.Partition(topic, index, segmenttest.OtherTopicID).Append(0)
	}
	return dir.Path
}

func TestRestoreUsage(t *testing.T) {
	const files = "--topic orders --to-log-dir /nowhere "
	const seeded = files + "--to-brokers 127.0.0.1:1 "
	for flags, message := range map[string]string{
		"--to-log-dir /nowhere":                  "[topic topic-id]",
		"--topic orders":                         "[to-log-dir to-brokers]",
		"--topic orders --to-brokers kafka":      `--to-brokers: "kafka" is not HOST:PORT`,
		"--topic orders --to-brokers=":           "--to-brokers is empty",
		"--topic orders --to-log-dir=":           "--to-log-dir is empty",
		files + "--check":                        "[to-log-dir check]",
		files + "--groups":                       "--groups needs running brokers",
		files + "--from-time soon":               `--from-time: "soon" is not a time`,
		files + "--until-time=":                  "it is empty",
		files + "--from-time 1h --until-time 2h": "must be before",
		files + "--rename orders":                "is not OLD=NEW",
		files + "--rename orders=../x":           "is not a legal topic name",
		files + "--rename a=b --rename a=c":      "names a twice",
		files + "--adopt":                        "--adopt needs both --to-log-dir and --to-brokers",
		files + "--acls":                         "--acls needs both",
		files + "--exclude [":                    "--exclude:",
		seeded + "--adopt --clone":               "[adopt clone]",
		seeded + "--local 1h":                    "--local needs --adopt or --clone",
		seeded + "--adopt --local soon":          `--local: "soon" is not a duration`,
		seeded + "--adopt --from-time 1h":        "takes no --from-time",
		seeded + "--clone --diverged":            "diverged records are no history",
		seeded + "--adopt --to-cluster a/b":      "--to-cluster:",
		seeded + "--wait 0":                      "at least 1s",
		files + "--replication-factor 0":         "at least 1",
	} {
		sediment(t, append([]string{"restore", "--store", t.TempDir()}, strings.Fields(flags)...)...).failed(t, exitUsage, message)
	}
}

func TestRestoreChoosesTopics(t *testing.T) {
	store, dir := recordedArchive(t), newBrokerDir(t, "other", 1)
	restore := func(flags string) result {
		return sediment(t, append([]string{"restore", "--store", store, "--to-log-dir", dir}, strings.Fields(flags)...)...)
	}
	restore("--topic nothing").failed(t, exitFailed, "no topic that matches nothing")
	restore("--topic orders --topic-id "+segmenttest.TopicID).failed(t, exitFailed, "no topic that matches")
	restore("--topic orders --rename order=x").failed(t, exitFailed, "--rename names order, which is not among")
	restore("--topic * --rename orders=payments").failed(t, exitFailed, "would both be restored as payments")
	restore("--topic orders --rename orders=__consumer_offsets").failed(t, exitFailed, "one of Kafka's own")
	restore("--topic orders --diverged --dry-run").failed(t, exitFailed, "nothing of topic orders has diverged")
	chosen := restore("--topic * --exclude p* --dry-run").ok(t)
	require.Contains(t, chosen, "--topic orders ")
	require.NotContains(t, chosen, "payments")
	require.NotContains(t, restore("--topic orders --dry-run").ok(t), "has a hold")
	restore("--topic orders --replication-factor 3").failed(t, exitFailed, "its source has a hold",
		"--create --topic orders --partitions 2 --replication-factor 3 --config retention.bytes=-1 --config retention.ms=-1\n")
}

// A restored directory is a broker's, so it can be archived, and must then read the same.
func TestRestoreKeepsWhatABrokerWrote(t *testing.T) {
	store := recordedArchive(t)
	for topic, partitions := range map[string]int32{"orders": 2, "payments": 1, "profiles": 1} {
		dir, source := newBrokerDir(t, topic, partitions), t.TempDir()
		require.NoError(t, os.CopyFS(source, os.DirFS(store)))
		restore := []string{"restore", "--store", source, "--topic", topic, "--to-log-dir", dir}
		require.Contains(t, sediment(t, append(restore, "--dry-run")...).ok(t), "Would restore")
		require.Contains(t, sediment(t, restore...).ok(t), "Restored")
		require.Contains(t, sediment(t, restore...).ok(t), "An earlier run has restored")
		read := func(store string) []string {
			return strings.Split(sediment(t, "consume", "--store", store, "--topic", topic, "--isolation", "read-uncommitted", "--format", "json").ok(t), "\n")
		}
		require.ElementsMatch(t, read(store), read(backfilled(t, dir)), topic)
	}
}

func TestRestoreDiverged(t *testing.T) {
	store, dir := t.TempDir(), newBrokerDir(t, "lost", 1)
	archiveAndCut(t, store, 1, 9)
	archiveAndCut(t, store, 2, 7)
	out := sediment(t, "restore", "--store", store, "--topic", "orders", "--rename", " orders = lost ", "--diverged", "--to-log-dir", dir).ok(t)
	require.Contains(t, out, "--diverged=2 restores those")
	log, err := os.ReadFile(filepath.Join(dir, "lost-0", "00000000000000000005.log"))
	require.NoError(t, err)
	require.Equal(t, segmenttest.Records(5, 9).Bytes(), log)
}

func TestRestoreShowsWhatItLeavesOut(t *testing.T) {
	restore := []string{"restore", "--store", archiveWithAGap(t), "--topic", "orders", "--to-log-dir", newBrokerDir(t, "orders", 1)}
	sediment(t, restore...).failed(t, exitFailed, "gap at offsets [10, 20)", "--on-gap skip")
	require.Contains(t, sediment(t, append(restore, "--on-gap", "skip")...).ok(t), "[10, 20)")
}

func changeOrders(t *testing.T, dir string, change func(*manifest.Topic)) {
	s, err := storeurl.Open(t.Context(), dir, storeurl.Options{Write: true})
	require.NoError(t, err)
	a, err := manifest.Open(t.Context(), s, "")
	require.NoError(t, err)
	topics, _, err := a.Topics(t.Context(), func(name, _ string) bool { return name == "orders" })
	require.NoError(t, err)
	_, err = a.UpdateTopic(t.Context(), "orders", topics[0].ID, func(topic *manifest.Topic) error {
		change(topic)
		return nil
	})
	require.NoError(t, err)
}

func TestRestorePrintsCommandsThatWork(t *testing.T) {
	store := recordedArchive(t)
	changeOrders(t, store, func(topic *manifest.Topic) {
		topic.State = manifest.Deleted
		topic.Configs = map[string]string{"segment.bytes": "100000", "message.format.version": "2.8", "retention.ms": "5000"}
	})
	restore := []string{"restore", "--store", store, "--to-log-dir", newBrokerDir(t, "payments", 1)}
	require.NotContains(t, sediment(t, append(restore, "--topic", "orders", "--dry-run")...).ok(t), "--exclude")
	out := sediment(t, append(restore, "--topic", "*")...).ok(t)
	for _, want := range []string{
		"--topic orders --partitions 2 --config retention.bytes=-1 --config retention.ms=-1 --config segment.bytes=1048576\n",
		"# left out message.format.version=2.8", "was originally retention.ms=5000",
		"--entity-name orders --add-config retention.ms=5000 --delete-config retention.bytes\n", "add:\n  --exclude orders\n",
	} {
		require.Contains(t, out, want)
	}

	// The new cluster's agents start a second archive.
	sediment(t, "backfill", "--store", store, "--log-dir", restore[4], "--cluster", "new").ok(t)
	sediment(t, "ls", "--store", store).failed(t, exitUsage, "--cluster")
	pasted := 0
	for line := range strings.Lines(out) {
		if command, found := strings.CutPrefix(line, "  sediment "); found {
			require.Regexp(t, "orders|payments|profiles", sediment(t, strings.Fields(command)...).ok(t))
			pasted++
		}
	}
	require.Equal(t, 4, pasted)
}
