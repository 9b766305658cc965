package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func copyTo(t *testing.T, source, target, flags string) result {
	return sediment(t, append([]string{"copy", "--store", source, "--to", target}, strings.Fields(flags)...)...)
}

// copied returns a new copy of an archive.
func copied(t *testing.T, source string) string {
	target := filepath.Join(t.TempDir(), "copy")
	copyTo(t, source, target, "").ok(t)
	return target
}

func TestCopyOnlyReadsItsSourceAndThenAddsWhatIsNew(t *testing.T) {
	s := newTenSegments(t)
	s.archiveUpTo(60)
	before, target := contents(t, s.store), filepath.Join(t.TempDir(), "new", "copy")
	out := copyTo(t, s.store, target, "--rate 1GiB").ok(t)
	require.Regexp(t, `orders-0 +18 `, out)
	require.Contains(t, out, "after a delay of 7d.")
	require.Equal(t, before, contents(t, s.store))
	require.Contains(t, copyTo(t, s.store, target, "").ok(t), "Copied 0 objects")

	s.archiveUpTo(100)
	lines := jsonLines[copyJSON](t, copyTo(t, s.store, target, "--json").ok(t))
	require.Len(t, lines, 1)
	require.EqualValues(t, 12, lines[0].Objects)
	require.True(t, lines[0].Current)
	sediment(t, "verify", "--deep", "--store", target).ok(t)
	require.Equal(t, offsetRange(0, 100), consumedOffsets(t, target, "orders"))
}

func TestCopyRemembersItsExpiryDelayAndShowsWhatItDelays(t *testing.T) {
	source, target := agedArchive(t), t.TempDir()
	copyTo(t, source, target, "--expiry-delay 30d").ok(t)
	trimOrders(t, source, "--partition 1 --before-offset 20 --yes").ok(t)
	out := copyTo(t, source, target, "").ok(t)
	require.Regexp(t, `orders-1 .*\[0, 20\)`, out)
	require.Contains(t, out, "after a delay of 30d; in 1 partition")
	require.Contains(t, copyTo(t, source, target, "--json").ok(t), `"expiry_delay_ms":2592000000,"delayed":[[0,20]]`)
	requireStarts(t, target, 0, 0, 0)

	require.Contains(t, copyTo(t, source, target, "--expiry-delay 0").ok(t), "Expiry reaches the copy at once.")
	requireStarts(t, target, 0, 0, 20)
}

func TestCopyTakesEveryTopicAndShardThatIsGiven(t *testing.T) {
	source := agedArchive(t)
	copiedNow := func(target, flags string) (topics []string) {
		for _, line := range jsonLines[copyJSON](t, copyTo(t, source, target, "--json "+flags).ok(t)) {
			require.Positive(t, line.Objects)
			topics = append(topics, line.Topic)
		}
		return topics
	}
	all := []string{"clicks", "orders", "orders"}
	require.Equal(t, all[:1], copiedNow(t.TempDir(), "--topic cl*"))
	require.ElementsMatch(t, all, copiedNow(t.TempDir(), "--topic cl* --topic orders"))
	target := t.TempDir()
	require.ElementsMatch(t, all, append(copiedNow(target, "--shard 1/2"), copiedNow(target, "--shard 0/2")...))
	requireStarts(t, target, 0, 0, 0)
}

func TestCopyNeedsNoKeyAndIgnoresTheIdentityFilesOfSharedSettings(t *testing.T) {
	e, target := newEncrypted(t), t.TempDir()
	settings := writeSettings(t, filepath.Join(t.TempDir(), "shared.yaml"), "store: "+e.store, "identity_file: [/no/such.key]")
	sediment(t, "copy", "--config", settings, "--to", target).ok(t)
	e.store = target
	e.run("verify --deep", e.old, e.current).ok(t)
}

func TestARefusedCopyCreatesNothing(t *testing.T) {
	source, target := agedArchive(t), filepath.Join(t.TempDir(), "copy")
	for flags, part := range map[string]string{
		"--expiry-delay 7":       "--expiry-delay: \"7\" is not a duration",
		"--expiry-delay=-1d":     "--expiry-delay",
		"--expiry-delay=":        "it is empty",
		"--rate 0":               "--rate",
		"--shard 2/2":            "shards count from 0",
		"--topic [":              "--topic",
		"--interval 1m":          "--interval needs --follow",
		"--listen 127.0.0.1:0":   "--listen needs --follow",
		"--follow --interval 0":  "longer than zero",
		"--follow --listen 9310": "HOST:PORT",
		"--to " + target + "2":   "--to is given more than once",
	} {
		copyTo(t, source, target, flags).failed(t, exitUsage, part)
	}
	sediment(t, "copy", "--store", source).failed(t, exitUsage, `"to"`)
	copyTo(t, source, "s3:/bucket", "").failed(t, exitUsage, "invalid store URL")
	for _, follow := range []string{"", "--follow "} {
		copyTo(t, source, target, follow+"--topic payments").failed(t, exitFailed, "no topic that matches payments")
		copyTo(t, source, target, follow+"--cluster test").failed(t, exitFailed, `no archive named "test"`)
		copyTo(t, t.TempDir(), target, follow).failed(t, exitFailed, "no archive")
		copyTo(t, source+"-typo", target, follow).failed(t, exitFailed, "the source", "does not exist")
	}
	require.NoDirExists(t, target)
}

func TestCopyRefusesItsOwnSourceUnderAnySpelling(t *testing.T) {
	source, link := agedArchive(t), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(source, link))
	before := contents(t, source)
	for _, same := range []string{source, source + "/", "file://" + source, source + "/prod/..", link} {
		copyTo(t, source, same, "").failed(t, exitFailed, "onto itself")
	}
	copyTo(t, source, link+"/backup/new", "").failed(t, exitFailed, "lies inside the source")
	copyTo(t, source, filepath.Dir(source), "").failed(t, exitFailed, "contains the source")
	require.NoDirExists(t, source+"/backup")
	require.Equal(t, before, contents(t, source))
	copyTo(t, source, source+"-copy", "").ok(t)
}

func TestCopyRefusesAnotherArchive(t *testing.T) {
	other := agedArchive(t)
	before := contents(t, other)
	copyTo(t, agedArchive(t), other, "").failed(t, exitFailed, "another archive")
	require.Equal(t, before, contents(t, other))
}

func TestCopyNamesEachLossWithACommandToPaste(t *testing.T) {
	source := filepath.Join(t.TempDir(), "my archive")
	require.NoError(t, os.Rename(agedArchive(t), source))
	target := copied(t, source)
	require.NoError(t, os.Remove(only(t, source, "*/prod/orders/*/1/manifest.json")))
	got := copyTo(t, source, target, "")
	got.failed(t, exitFailed, "in 1 of 3 partitions")
	require.Regexp(t, "^orders-1: .*"+regexp.QuoteMeta("sediment repair --store '"+source+"' --cluster=prod --from "+target), got.stderr)
	require.NotContains(t, got.stdout, "current as of")
	require.NotRegexp(t, "SOURCE|COPY", copyTo(t, source, target, "--json").stdout)
	requireStarts(t, target, 0, 0, 0)
}
