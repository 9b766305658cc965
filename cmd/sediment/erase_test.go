package main

import (
	"context"
	"encoding/base64"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const binaryKey = "\x00\xff\n"

// people is the keys of each partition of users, by offset. A record's value is its offset, and its header its key.
var people = []string{"ann-secret", "bob,secret", binaryKey, "bob", "ann-secret"}

func peopleLog(t *testing.T) string {
	dir := st.NewDir(t, st.ClusterID, 1)
	for index := range int32(2) {
		p, batch := dir.Partition("users", index, st.TopicID), st.Encoded{Magic: 2}
		for offset, key := range people {
			batch.Records = append(batch.Records, kgo.Record{
				Offset: int64(offset), Key: []byte(key), Value: []byte{'0' + byte(offset)}, Timestamp: time.UnixMilli(st.BaseTime),
				Headers: []kgo.RecordHeader{{Key: "owner", Value: []byte("=" + key)}},
			})
		}
		p.Append(0, batch)
		p.SetHighWatermark(int64(len(people)))
	}
	return dir.Path
}

func peopleArchive(t *testing.T) string {
	dir := backfilled(t, peopleLog(t))
	sediment(t, "upgrade", "--store", dir, "--yes").ok(t)
	return dir
}

func openProd(t *testing.T, dir string) *manifest.Archive {
	s, err := storeurl.Open(t.Context(), dir, storeurl.Options{Write: true})
	require.NoError(t, err)
	a, err := manifest.Open(t.Context(), s, "prod")
	require.NoError(t, err)
	return a
}

// eraseUsers requires that no output shows a key.
func eraseUsers(t *testing.T, dir string, args ...string) result {
	t.Helper()
	r := sediment(t, append([]string{"erase", "--store", dir, "--topic", "users", "--log-level", "trace"}, args...)...)
	require.NotContains(t, r.stdout+r.stderr, "secret")
	return r
}

func usersLeft(t *testing.T, dir, partition string) string {
	return strings.Join(strings.Fields(consumeFrom(t, dir, "users", "--partition", partition).ok(t)), "")
}

func keysFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "keys.txt")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestEraseTakesEachWayToNameRecords(t *testing.T) {
	encode := func(key string) string { return base64.StdEncoding.EncodeToString([]byte(key)) }
	for left, args := range map[string][]string{
		"23":   {"--key", "ann-secret", "--key", "bob,secret"},
		"0134": {"--key", encode(binaryKey), "--key-encoding", "BASE64"},
		"12":   {"--keys-file", keysFile(t, "\uFEFFann-secret\r\n\r\n"), "--keys-file", keysFile(t, "bob")},
		"024":  {"--header", "owner==bob", "--header", "owner==bob,secret", "--header", "other==ann-secret"},
		"123":  {"--header", "owner=" + encode("=ann-secret"), "--key-encoding", "base64"},
	} {
		dir := peopleArchive(t)
		require.Contains(t, eraseUsers(t, dir, append(args, "--yes")...).ok(t), "The erasure is complete.")
		require.Equal(t, []string{left, left}, []string{usersLeft(t, dir, "0"), usersLeft(t, dir, "1")}, args)
		sediment(t, "verify", "--store", dir, "--deep").ok(t)
	}
}

func TestEraseShowsWhatWouldGoAndThenReportsIt(t *testing.T) {
	dir := peopleArchive(t)
	before := contents(t, dir)
	shown := eraseUsers(t, dir, "--key", "ann-secret").ok(t)
	require.Regexp(t, `Would erase: +4 records, by rewriting 2 entries(?s:.*)Add --yes`, shown)
	require.Contains(t, eraseUsers(t, dir, "--key", "nobody-secret").ok(t), "No record matches")
	require.Equal(t, before, contents(t, dir))

	report := jsonLines[eraseReportJSON](t, eraseUsers(t, dir, "--key", "ann-secret", "--json", "--yes").ok(t))[0]
	require.True(t, report.Complete)
	require.Equal(t, []string{"prod", "users", st.TopicID, "keys"}, []string{report.Cluster, report.Topic, report.TopicID, report.MatchBy})
	require.Equal(t, []int64{1, 10, 4, 2}, []int64{report.MatchCount, report.SearchedRecords, report.ErasedRecords, report.RewrittenEntries})
	require.Equal(t, [2]int64{0, 5}, report.Partitions[1].Offsets)
	require.FileExists(t, filepath.Join(dir, report.ErasureRecords[0]))

	text := eraseUsers(t, dir, "--key", "bob", "--shard", "0/2", "--yes").ok(t)
	for _, part := range []string{"1 record, by", "brokers' own copy", "not yet archived", "versioned", "exports", "serve", "shard 0/2"} {
		require.Contains(t, text, part)
	}
	require.ElementsMatch(t, []string{"12", "123"}, []string{usersLeft(t, dir, "0"), usersLeft(t, dir, "1")})
}

func TestEraseRefusesBadInputBeforeAnyChange(t *testing.T) {
	dir := peopleArchive(t)
	before := contents(t, dir)
	for want, args := range map[string][]string{
		"at least one of the flags": {},
		"none of the others":        {"--key", "a-secret", "--deleted-keys"},
		"--key before each key":     {"--key", "bob", "ann-secret"},
		"number 2: it is empty":     {"--key", "bob", "--key", ""},
		"not base64":                {"--key", "secret!", "--key-encoding", "base64"},
		"not a choice":              {"--key", "bob", "--key-encoding", "hex"},
		"NAME=VALUE":                {"--header", "secret"},
		"the value of --header":     {"--header", "owner="},
		"only for --deleted-keys":   {"--key", "bob", "--brokers", "127.0.0.1:1"},
		"give --key":                {"--deleted-keys=false"},
	} {
		eraseUsers(t, dir, append(args, "--yes")...).failed(t, exitUsage, want)
	}
	for want, args := range map[string][]string{
		"no such file":          {"--keys-file", filepath.Join(t.TempDir(), "absent")},
		"is a directory":        {"--keys-file", t.TempDir()},
		"it has no keys":        {"--keys-file", keysFile(t, "\n \n")},
		"line 3":                {"--keys-file", keysFile(t, "bob\n\nann-secret \n")},
		"for compacted topics":  {"--deleted-keys"},
		"no topic that matches": {"--key", "bob", "--topic-id", "AAAAAAAAAAAAAAAAAAAAAQ"},
	} {
		eraseUsers(t, dir, append(args, "--yes")...).failed(t, exitFailed, want)
	}
	require.Equal(t, before, contents(t, dir))
	eraseUsers(t, backfilled(t, peopleLog(t)), "--key", "bob", "--yes").failed(t, exitFailed, "sediment upgrade")
}

func TestEraseFailsAndSaysWhatRemains(t *testing.T) {
	dir := peopleArchive(t)
	sediment(t, "hold", "--store", dir, "--topic", "users").ok(t)
	eraseUsers(t, dir, "--key", "bob").failed(t, exitFailed, "nothing was erased", "hold --release")
	held := eraseUsers(t, dir, "--key", "bob", "--json", "--yes")
	held.failed(t, exitFailed, `"complete":false`, `"remains":["nothing was erased`)
	sediment(t, "hold", "--store", dir, "--topic", "users", "--release").ok(t)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	var output strings.Builder
	require.Equal(t, exitFailed, execute(cancelled, []string{"erase", "--store", dir, "--topic=users", "--key=bob", "--yes"}, &output, &output))

	log := only(t, dir, "*/prod/users/*/0/*.log")
	data, err := os.ReadFile(log)
	require.NoError(t, err)
	data[len(data)-1]++
	require.NoError(t, os.WriteFile(log, data, 0o600))
	eraseUsers(t, dir, "--key", "bob").failed(t, exitFailed, "does not match; run 'sediment repair --cluster=prod'")

	require.NoError(t, os.Remove(log))
	damaged := eraseUsers(t, dir, "--key", "bob", "--yes")
	damaged.failed(t, exitFailed, "What remains:\n- users-0: stopped at offset 0", "sediment repair", "in 1 of 2 partitions")
	require.NotContains(t, damaged.stdout, "is complete")
	require.Equal(t, "0124", usersLeft(t, dir, "1"))
}

func TestEraseNeedsAnIdentityForEachKeyOfTheTopic(t *testing.T) {
	e := newEncrypted(t)
	before := contents(t, e.store)
	e.run("erase --topic orders --key a --yes").failed(t, exitFailed, "nothing was erased", "--identity-file")
	e.run("erase --topic orders --key a --yes", e.current).failed(t, exitFailed, "nothing was erased", e.old.Public)
	require.Equal(t, before, contents(t, e.store))
	e.run("erase --topic orders --key a --yes", e.current, e.old).ok(t)
}

func TestEraseInACloneGivesACommandForItsSource(t *testing.T) {
	dir := peopleArchive(t)
	source := openProd(t, dir)
	id := layout.Partition{Topic: "users", TopicID: st.TopicID}
	archivetest.Restore{From: source, To: archivetest.Open(t, source.Store(), "drill"), Source: id, Target: id, Clone: true}.Link(t)

	args := []string{"--cluster", "drill", "--keys-file", keysFile(t, "ann-secret"), "--yes"}
	inClone := eraseUsers(t, dir, args...)
	inClone.failed(t, exitFailed, "is unchanged", " 0 records, by rewriting")
	command := regexp.MustCompile(`: sediment (erase .*)`).FindStringSubmatch(inClone.stdout)[1]
	require.Regexp(t, "Erased: +4 records", sediment(t, strings.Fields(command+" --yes")...).ok(t))
	eraseUsers(t, dir, args...).ok(t)
}

func TestEraseAsksOnlyTheArchivesOwnClusterForDeletedKeys(t *testing.T) {
	dir := peopleArchive(t)
	a := openProd(t, dir)
	_, err := a.UpdateTopic(t.Context(), "users", st.TopicID, func(topic *manifest.Topic) error {
		topic.CleanupPolicy = "compact"
		return nil
	})
	require.NoError(t, err)
	archivetest.Open(t, a.Store(), "other")
	eraseWithBrokersOf := func(cluster string) result {
		server := startDaemon(t, "serve", "--store", dir, "--cluster", cluster, "--state-dir", t.TempDir(), "--listen", "127.0.0.1:0")
		return eraseUsers(t, dir, "--deleted-keys", "--cluster", "prod", "--brokers", server.address("serving the archive"), "--yes")
	}
	eraseWithBrokersOf("other").failed(t, exitFailed, "nothing was erased", "another Kafka cluster")
	require.Contains(t, eraseWithBrokersOf("prod").ok(t), "0 deleted keys, by tombstones and by the live topic")
}

func TestEraseReadsKeysFromStandardInput(t *testing.T) {
	dir, root := peopleArchive(t), newRoot()
	root.SetArgs([]string{"erase", "--store", dir, "--topic", "users", "--keys-file", "-", "--yes"})
	root.SetIn(strings.NewReader("bob\n"))
	root.SetOut(io.Discard)
	require.NoError(t, root.ExecuteContext(t.Context()))
	require.Equal(t, "0124", usersLeft(t, dir, "0"))
}
