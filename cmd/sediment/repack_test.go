package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// smallEntries returns an archive of format 1 in which orders-0 and orders-1 have three entries each.
func smallEntries(t *testing.T) encrypted {
	dir := st.NewDir(t, st.ClusterID, 1)
	e := encrypted{t: t, store: t.TempDir()}
	partitions := []*st.Partition{dir.Partition("orders", 0, st.TopicID), dir.Partition("orders", 1, st.TopicID)}
	for first := int64(0); first < 30; first += 10 {
		for _, p := range partitions {
			p.Append(first, compressible(first, first+10))
			p.SetHighWatermark(first + 10)
		}
		e.run("backfill --cluster prod --log-dir " + dir.Path).ok(t)
	}
	return e
}

func TestRepackShowsWhatItWouldDoAndThenDoesItOnce(t *testing.T) {
	e := smallEntries(t)
	e.run("repack").failed(t, exitFailed, "repack needs format 2", "sediment upgrade")
	e.run("upgrade --yes").ok(t)
	before, records := contents(t, e.store), e.run("consume --topic orders --partition 1").ok(t)

	shown := e.run("repack --compression zstd").ok(t)
	require.Regexp(t, `orders +6 +0 +18 +~6 +6\d KiB +~\d.*\nWould turn 18 objects .* Add --yes`, shown)
	require.Equal(t, before, contents(t, e.store))

	first := jsonLines[repackJSON](t, e.run("repack --compression zstd --shard 0/2 --json --yes").ok(t))[0]
	require.Equal(t, []int64{3, 9, 3}, []int64{first.Merged, first.Before.Objects, first.After.Objects})
	require.Less(t, 10*first.After.Bytes, first.Before.Bytes)
	require.Contains(t, e.run("repack --compression zstd --yes").ok(t), "Turned 12 objects")
	require.Equal(t, records, e.run("consume --topic orders --partition 1").ok(t))
	e.run("verify --deep").ok(t)

	before = contents(t, e.store)
	require.Contains(t, e.run("repack --yes").ok(t), "Nothing to repack among 6 objects")
	require.Equal(t, before, contents(t, e.store))
	e.run("repack --topic clicks").failed(t, exitFailed, "no topic that matches clicks")
}

func TestRepackTakesATopicsRuleAndLeavesAHeldTopic(t *testing.T) {
	e := smallEntries(t)
	e.run("upgrade --yes").ok(t)
	config := writeSettings(t, filepath.Join(t.TempDir(), "sediment.yaml"), "topics:", "- match: ord*", "  compression: zstd")
	e.run("hold --topic orders").ok(t)
	before := contents(t, e.store)
	require.Contains(t, e.run("repack --yes --config "+config).ok(t), "orders: left alone: deletion is on hold")
	require.Equal(t, before, contents(t, e.store))

	e.run("hold --release --topic orders").ok(t)
	e.run("repack --yes --config " + config).ok(t)
	require.Equal(t, ".zst", filepath.Ext(e.object("00")))
}

func TestRepackRetiresAKey(t *testing.T) {
	e := newEncrypted(t)
	records := e.run("consume --topic orders", e.old, e.current).ok(t)
	e.run("repack --yes", e.old, e.current).failed(t, exitFailed, "the topic is encrypted", "set encrypt_to")
	require.Contains(t, e.run("repack --encrypt-to "+e.wrong.Public, e.old, e.current).stderr,
		"no identity file has the key of "+e.wrong.Public)

	repack := "repack --encrypt-to " + e.current.Public
	for _, command := range []string{repack, repack + " --yes"} {
		partly := e.run(command, e.current)
		e.needsKey(partly, "10", e.old)
		require.Contains(t, partly.stdout, "may still need the key of "+e.old.Public)
	}
	require.Equal(t, ".age", filepath.Ext(e.object("00")), "it goes on with the rest")

	done := e.run(repack+" --yes", e.old, e.current)
	require.Contains(t, done.ok(t), "needs the key of "+e.old.Public+" any more")
	require.NotContains(t, done.stderr, "warning")
	require.Equal(t, records, e.run("consume --topic orders", e.current).ok(t))
}

func TestRepackNamesADamagedEntry(t *testing.T) {
	e := smallEntries(t)
	e.run("upgrade --yes").ok(t)
	require.NoError(t, os.Remove(e.object("00")))
	got := e.run("repack --yes")
	got.failed(t, exitFailed, "orders-0: offsets [0, 10) stay as they are", "1 entry cannot be read")
	require.Regexp(t, `orders +5 `, got.stdout)
}

func TestAnInterruptedRepackCallsNoTopicOK(t *testing.T) {
	e := smallEntries(t)
	e.run("upgrade --yes").ok(t)
	var stdout, stderr strings.Builder
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		args := []string{"repack", "--store", e.store, "--upload-rate", "1KiB", "--json", "--yes"}
		require.Equal(t, exitFailed, execute(ctx, args, &stdout, &stderr))
		time.Sleep(time.Hour) // for the store to return its memory
	})
	require.Contains(t, stderr.String(), "interrupted")
	report := jsonLines[repackJSON](t, stdout.String())[0]
	require.False(t, report.OK)
	require.Len(t, report.Problems, 1)
}
