package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
)

func (e encrypted) consumed(flags string, keys ...keystest.Key) (offsets []int64) {
	e.t.Helper()
	output := e.run("consume --topic orders --format json "+flags, keys...).ok(e.t)
	for _, record := range jsonLines[struct{ Offset int64 }](e.t, output) {
		offsets = append(offsets, record.Offset)
	}
	require.Equal(e.t, 64*len(offsets), strings.Count(output, "ann@example.com"))
	return offsets
}

func TestConsumeNeedsTheKeysOfWhatItReads(t *testing.T) {
	e := newEncrypted(t)
	fromTime := fmt.Sprint("--from-time ", second(25))
	require.Equal(t, offsetRange(0, 30), e.consumed("", e.wrong, e.old, e.current))
	require.Equal(t, offsetRange(0, 10), e.consumed("--count 10"))
	require.Equal(t, offsetRange(23, 30), e.consumed("--offset 23", e.current))
	require.Equal(t, offsetRange(25, 30), e.consumed(fromTime, e.current))

	for _, keys := range [][]keystest.Key{nil, {e.wrong}} {
		e.needsKey(e.run("consume --topic orders", keys...), "10", e.old)
		e.needsKey(e.run("consume --topic orders --on-gap skip --follow --offset 23", keys...), "20", e.current)
		e.needsKey(e.run("consume --topic orders "+fromTime, keys...), "20", e.current)
	}
}

func TestServeTakesUpAKeyWhileItRuns(t *testing.T) {
	t.Parallel()
	e := newEncrypted(t)
	settings := writeSettings(t, filepath.Join(t.TempDir(), "s.yaml"), "store: "+e.store)
	server := startDaemon(t, "serve", "--config", settings, "--state-dir", t.TempDir(), "--listen", "127.0.0.1:0")
	fetch := func(offset int64) kgo.Fetches {
		client, err := kgo.NewClient(kgo.SeedBrokers(server.address("serving the archive")), kgo.FetchMaxWait(10*time.Millisecond),
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"orders": {0: kgo.NewOffset().At(offset)}}))
		require.NoError(t, err)
		defer client.Close()
		return client.PollRecords(t.Context(), 1)
	}
	require.ErrorIs(t, fetch(10).Err(), kerr.PolicyViolation, "a client does not retry it")
	server.await(server.logged, filepath.Base(e.object("10"))+".*"+e.old.Public+".*a client cannot read on")
	server.await(server.page("/metrics"), `sediment_serve_read_errors_total\{cause="key"\} [1-9]`)

	writeSettings(t, settings, "store: "+e.store, "identity_file: "+e.old.File)
	server.await(server.logged, "reloaded")
	require.EqualValues(t, 10, fetch(10).Records()[0].Offset)
	require.ErrorIs(t, fetch(20).Err(), kerr.PolicyViolation)

	writeSettings(t, e.old.File, e.old.Secret, e.current.Secret[:70])
	server.await(server.page("/healthz"), "the old ones stay.*line 2")
	writeSettings(t, e.old.File, e.old.Secret, e.current.Secret)
	server.await(server.logged, "(?s)the old ones stay.*reloaded")
	require.EqualValues(t, 20, fetch(20).Records()[0].Offset)
}

func TestRestoreFindsAMissingKeyBeforeItWrites(t *testing.T) {
	e, dir := newEncrypted(t), newBrokerDir(t, "orders", 1)
	restore := "restore --topic orders --to-log-dir " + dir
	archived, empty := contents(t, e.store), contents(t, filepath.Join(dir, "orders-0"))
	e.needsKey(e.run(restore+" --dry-run", e.current), "10", e.old)
	e.needsKey(e.run(restore+" --dry-run", e.old), "20", e.current)
	e.needsKey(e.run(restore+" --dry-run --rename orders=absent", e.old), "20", e.current)
	e.run(fmt.Sprint(restore, " --dry-run --from-time ", second(20)), e.current).ok(t)
	require.Equal(t, archived, contents(t, e.store))

	e.needsKey(e.run(restore+" --on-gap skip", e.old), "20", e.current)
	require.Equal(t, empty, contents(t, filepath.Join(dir, "orders-0")))

	e.run(restore, e.old, e.current).ok(t)
	require.Equal(t, offsetRange(0, 30), consumedOffsets(t, backfilled(t, dir), "orders"))
	require.Contains(t, e.run(restore).ok(t), "An earlier run has restored")
}

func TestRestoreSkipsADamagedHeaderOnRequest(t *testing.T) {
	e := newEncrypted(t)
	rewrite(t, e.object("10"), flipAt(40))
	restore := "restore --topic orders --to-log-dir " + newBrokerDir(t, "orders", 1)
	e.run(restore, e.old, e.current).failed(t, exitFailed, "is damaged", "--on-gap skip")
	require.Contains(t, e.run(restore+" --on-gap skip", e.old, e.current).ok(t), "[10, 20)")
}

func TestTrimByTimeWithoutAKeyRemovesWholeEntries(t *testing.T) {
	e := newEncrypted(t)
	trim := fmt.Sprint("trim --topic orders --yes --before-time ", second(25))
	e.needsKey(e.run(trim, e.wrong), "20", e.current)
	require.Zero(t, startOfOrders(t, e.store))

	require.Regexp(t, `offsets \[20, 30\) are encrypted, so they stay, and may have records before .*`+e.current.Public, e.run(trim).ok(t))
	require.EqualValues(t, 20, startOfOrders(t, e.store))
	require.NotContains(t, e.run(trim, e.current).ok(t), "encrypted")
	require.Equal(t, offsetRange(25, 30), e.consumed("", e.current))
}

func TestUpkeepNeedsNoKeyAndReadsNone(t *testing.T) {
	e := newEncrypted(t)
	shared := " --config " + writeSettings(t, filepath.Join(t.TempDir(), "s.yaml"), "identity_file: /missing")
	for _, command := range []string{"ls", "verify", "hold --topic orders", "hold --topic orders --release", "gc"} {
		e.run(command + shared).ok(t)
	}
	e.run("verify --deep"+shared).failed(t, exitUsage, "identity_file", "/missing")
	e.run("trim --topic orders --before-offset 20 --yes" + shared).ok(t)
	require.EqualValues(t, 20, startOfOrders(t, e.store))

	setPolicy(t, e.store, "orders", keepingDays(1))
	last := e.object("20")
	require.Contains(t, e.run("gc"+shared).ok(t), "offsets [20, 30)")
	left, err := os.ReadDir(filepath.Dir(last))
	require.NoError(t, err)
	require.Len(t, left, 1, "only the manifest")
}

func TestNoCommandLineErrorShowsASecretKey(t *testing.T) {
	secret := keystest.New(t).Secret
	for _, line := range []string{
		"KEY", "ls KEY", "ls --KEY", "ls --store KEY", "ls --config KEY", "consume --offset KEY", "trim --partition KEY",
		"verify --deep --identity-file KEY", "backfill --encrypt-to KEY",
	} {
		r := sediment(t, strings.Fields(strings.ReplaceAll(line, "KEY", secret))...)
		r.failed(t, exitUsage, "secret key")
		requireNoSecret(t, r.stdout+r.stderr)
	}
}

func TestARestoreThatGoesOnTakesALostObjectForDamage(t *testing.T) {
	e := newEncrypted(t)
	restore := "restore --topic orders --to-log-dir "
	e.run(restore+newBrokerDir(t, "orders", 1), e.old, e.current).ok(t)
	require.NoError(t, os.Remove(e.object("10")))
	restore += newBrokerDir(t, "orders", 1)
	e.run(restore, e.old, e.current).failed(t, exitFailed, "is damaged", "--on-gap skip")
	require.Contains(t, e.run(restore+" --on-gap skip", e.old, e.current).ok(t), "[10, 20)")
}
