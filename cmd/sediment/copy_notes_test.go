package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func inStore(t *testing.T, dir, command string) result {
	return sediment(t, append(strings.Fields(command), "--store", dir)...)
}

// upgradedArchive has format 2, and three small entries of orders-0.
func upgradedArchive(t *testing.T) string {
	dir := st.NewDir(t, st.ClusterID, 1)
	p := dir.Partition("orders", 0, st.TopicID)
	for first := int64(0); first < 30; first += 10 {
		p.Append(first, st.Batch{First: first, End: first + 10, Time: daysAgo(10).UnixMilli()})
	}
	p.SetHighWatermark(30)
	source := backfilled(t, dir.Path)
	inStore(t, source, "upgrade --yes").ok(t)
	return source
}

func TestLsSaysThatAnArchiveIsACopy(t *testing.T) {
	source, target := agedArchive(t), t.TempDir()
	copyTo(t, source, target, "--topic orders --expiry-delay 0").ok(t)
	require.Equal(t, "Archive prod is a copy, which no single run has brought up to date in full. Expiry reaches it at once.\n",
		inStore(t, target, "ls").stderr)
	copyTo(t, source, target, "--expiry-delay 36h").ok(t)
	for _, command := range []string{"ls", "ls --json", "ls --entries"} {
		ofSource, ofCopy := inStore(t, source, command), inStore(t, target, command)
		require.Regexp(t, `^Archive prod is a copy, as of 20\S+Z \(.+ ago\)\. Expiry reaches it after a delay of 36h\.\n$`, ofCopy.stderr)
		require.Empty(t, ofSource.stderr)
		require.Equal(t, ofSource.ok(t), ofCopy.ok(t))
	}
	trimOrders(t, target, "--partition 1 --all --yes").ok(t)
	require.Contains(t, inStore(t, target, "ls").stderr, "another command has written to orders-1, so")
}

func TestCommandsSayThatTheyEndTheCopyingBeforeTheyDo(t *testing.T) {
	const warning = "is a copy. Once this command changes it, 'sediment copy' refuses it for good. Run the command on the source"
	source := upgradedArchive(t)
	for _, command := range []string{"trim --topic orders --all", "erase --topic orders --key k7", "repack"} {
		target := copied(t, source)
		before := contents(t, target)
		require.True(t, strings.HasPrefix(inStore(t, target, command).ok(t), "Archive prod "+warning), command)
		require.NotContains(t, inStore(t, source, command).ok(t), "copy.")
		require.Equal(t, before, contents(t, target))

		done := inStore(t, target, command+" --yes")
		require.NotContains(t, done.ok(t), warning)
		require.Contains(t, done.stderr, "warning: archive prod "+warning)
		copyTo(t, source, target, "").failed(t, exitFailed, "has since written")
	}

	target := copied(t, source)
	for _, command := range []string{"repack --json", "erase --topic orders --key k7 --json"} {
		plan := inStore(t, target, command)
		require.Len(t, jsonLines[struct{}](t, plan.ok(t)), 1)
		require.Contains(t, plan.stderr, warning)
	}
	require.Contains(t, inStore(t, target, "gc --dry-run").ok(t), warning)
	require.Contains(t, inStore(t, target, "gc").stderr, warning)
}

func TestUpgradeSaysThatACopyFollowsItsSource(t *testing.T) {
	source := agedArchive(t)
	target := copied(t, source)
	require.Regexp(t, "^Archive prod is a copy.*on the source instead", inStore(t, target, "upgrade").ok(t))
	require.Regexp(t, "warning: archive prod is a copy.*on the source instead", inStore(t, target, "upgrade --yes").stderr)
	copyTo(t, source, target, "").ok(t) // it has changed no manifest

	target = copied(t, source)
	inStore(t, source, "upgrade --yes").ok(t)
	copyTo(t, source, target, "").ok(t)
	require.Contains(t, inStore(t, target, "upgrade").ok(t), "already has format 2")
}

func TestALinkingRestoreWarnsOfACopyBeforeItReachesTheBrokers(t *testing.T) {
	target := copied(t, upgradedArchive(t))
	restore := "restore --topic orders --to-log-dir " + t.TempDir() + " --to-brokers " + deadBroker(t)
	require.Regexp(t, "^Archive prod is a copy.*refuses it for good", inStore(t, target, restore+" --adopt --dry-run").stdout)
	require.Regexp(t, "warning: archive prod is a copy.*refuses it for good", inStore(t, target, restore+" --adopt").stderr)
	require.Regexp(t, "warning: archive prod is a copy. A clone adds", inStore(t, target, restore+" --clone").stderr)
	require.NotContains(t, inStore(t, target, restore).stderr, "is a copy")
}

func TestABackfillLogsThatItTakesACopyOver(t *testing.T) {
	logDir := agedLog(t, st.TopicID)
	source := backfilled(t, logDir)
	target, backfill := copied(t, source), "backfill --log-dir "+logDir
	require.Contains(t, inStore(t, target, backfill+" --dry-run").stderr, "would take over this copy")
	copyTo(t, source, target, "").ok(t)
	require.Contains(t, inStore(t, target, backfill).stderr, "taking over a copy")
	require.Empty(t, inStore(t, target, backfill).stderr+inStore(t, target, "ls").stderr)
	copyTo(t, source, target, "").failed(t, exitFailed, "was a copy, and an agent")
}

func TestAHoldOnACopyStopsExpiryAndNotTheCopying(t *testing.T) {
	for _, hold := range []string{"hold", "hold --topic orders"} {
		t.Run(hold, func(t *testing.T) {
			s := newTenSegments(t)
			s.archiveUpTo(50)
			// The copy gets a hold of its own while it has the source's, which then ends.
			inStore(t, s.store, hold).ok(t)
			target := copied(t, s.store)
			require.Contains(t, inStore(t, target, hold).ok(t), "The copying goes on")
			inStore(t, s.store, hold+" --release").ok(t)

			trimOrders(t, s.store, "--before-offset 30 --yes").ok(t)
			s.archiveUpTo(100)
			require.Contains(t, copyTo(t, s.store, target, "--expiry-delay 0").ok(t), "[0, 30)")
			require.Equal(t, offsetRange(0, 100), consumedOffsets(t, target, "orders"))
			inStore(t, target, hold+" --release").ok(t)
			copyTo(t, s.store, target, "").ok(t)
			require.Equal(t, offsetRange(30, 100), consumedOffsets(t, target, "orders"))
		})
	}
}

func TestReadersAndDryRunsLeaveACopyAsItIs(t *testing.T) {
	source := upgradedArchive(t)
	target := copied(t, source)
	trimOrders(t, source, "--before-offset 10 --yes").ok(t)
	copyTo(t, source, target, "").ok(t)
	// An interrupted run leaves such an object, which a sweep would take up.
	folder := filepath.Dir(only(t, target, manifestPattern))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "00000000000000000030.0-0123456789abcdef.index"), nil, 0o600))
	before := contents(t, target)
	for _, command := range []string{
		"ls --entries", "verify", "verify --deep", "consume --topic orders", "repair", "upgrade", "gc --dry-run --confirm",
		"hold --dry-run", "hold --topic orders --dry-run", "restore --topic orders --dry-run --to-log-dir " + st.NewDir(t, st.ClusterID, 2).Path,
	} {
		inStore(t, target, command).ok(t)
		require.Equal(t, before, contents(t, target), command)
	}
}
