package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func formatOf(t *testing.T, dir string) int {
	a, err := manifest.Open(t.Context(), testenv.Bucket{URL: dir}.Open(t), "")
	require.NoError(t, err)
	return a.Format()
}

func TestUpgradeChangesOneRecordOnce(t *testing.T) {
	dir := agedArchive(t)
	before, records := contents(t, dir), consumedOffsets(t, dir, "orders", "--partition", "0")
	require.Regexp(t, `(?s)Would upgrade archive prod from format 1 to format 2.*--yes`, sediment(t, "upgrade", "--store", dir).ok(t))
	require.Equal(t, before, contents(t, dir))

	require.Contains(t, sediment(t, "upgrade", "--store", dir, "--yes").ok(t), "Upgraded archive prod")
	require.Equal(t, manifest.Format2, formatOf(t, dir))
	after := contents(t, dir)
	require.Len(t, after, len(before))
	for path := range after {
		require.Equal(t, filepath.Base(path) == "archive.json", after[path] != before[path], path)
	}
	require.Equal(t, records, consumedOffsets(t, dir, "orders", "--partition", "0"))

	require.Contains(t, sediment(t, "upgrade", "--store", dir, "--yes").ok(t), "already has format 2")
	require.Equal(t, after, contents(t, dir))
	sediment(t, "upgrade", "--store", t.TempDir(), "--yes").failed(t, exitFailed, "no archive")
}

func TestANewArchiveHasTheOldestFormatThatItsSettingsAllow(t *testing.T) {
	logDir := agedLog(t, st.TopicID)
	const leftOut = "topics: [{match: orders, upload: false, compression: zstd}]"
	for _, test := range []struct {
		file, flags string
		format      int
	}{
		{"compression: off\nencrypt_to: off\nidentity_file: /missing", "", manifest.Format1},
		{"compression: zstd", "", manifest.Format2},
		{"topics: [{match: later, encrypt_to: " + keystest.New(t).Public + "}]", "", manifest.Format2},
		{leftOut, "", manifest.Format1},
		{leftOut, "--topic orders", manifest.Format2},
	} {
		dir, settings := t.TempDir(), writeSettings(t, filepath.Join(t.TempDir(), "s.yaml"), test.file)
		args := []string{"backfill", "--log-dir", logDir, "--store", dir, "--config", settings}
		sediment(t, append(args, strings.Fields(test.flags)...)...).ok(t)
		require.Equal(t, test.format, formatOf(t, dir), test)
	}
}

func TestAFormat1ArchiveRefusesAnEncodingByName(t *testing.T) {
	logDir := agedLog(t, st.TopicID)
	dir := backfilled(t, logDir)
	before := contents(t, dir)
	agent := "run --retention 1d --http off --state-dir " + t.TempDir() + " --brokers " + deadBroker(t)
	for _, command := range []string{"backfill", "backfill --dry-run", agent} {
		for _, flag := range []string{"--compression=zstd", "--encrypt-to=" + keystest.New(t).Public} {
			sediment(t, append(strings.Fields(command), flag, "--log-dir", logDir, "--store", dir)...).
				failed(t, exitFailed, "has format 1", "compression and encrypt_to need format 2", "sediment upgrade")
		}
	}
	require.Equal(t, before, contents(t, dir))
}

func TestAReloadThatNeedsAnUpgradeLeavesTheOldSettings(t *testing.T) {
	t.Parallel()
	logDir := agedLog(t, st.TopicID)
	dir, settings := backfilled(t, logDir), filepath.Join(t.TempDir(), "s.yaml")
	// The agent starts, although only the readers' hosts have this file.
	const shared = "retention: forever\nidentity_file: /missing"
	agent := startDaemon(t, "run", "--config", writeSettings(t, settings, shared),
		"--store", dir, "--log-dir", logDir, "--state-dir", t.TempDir(), "--brokers", deadBroker(t))
	agent.await(agent.page("/status.json"), `"cluster": ?"prod"`)
	agent.await(agent.page("/metrics"), `\nsediment_archived_stored_bytes_total 0`)

	writeSettings(t, settings, shared, "compression: zstd")
	agent.await(agent.page("/healthz"), "the old ones stay.*has format 1.*sediment upgrade")
	require.NotContains(t, agent.logged(), "reloaded")
	require.Equal(t, manifest.Format1, formatOf(t, dir))

	sediment(t, "upgrade", "--store", dir, "--yes").ok(t)
	writeSettings(t, settings, shared, "compression: zstd # again")
	agent.await(agent.logged, "reloaded the rules")
	require.NotContains(t, agent.page("/healthz")(), "the old ones stay")
}

func TestAWriterWithNoRecipientsIsRefused(t *testing.T) {
	e := newEncrypted(t)
	segment := filepath.Join(e.logDir, "orders-0", "00000000000000000030.log")
	require.NoError(t, os.WriteFile(segment, st.Records(30, 40).Bytes(), 0o600))
	before := contents(t, e.store)
	for _, flags := range []string{"--dry-run", "", "--encrypt-to off --compression zstd"} {
		e.run("backfill --include-uncommitted --log-dir "+e.logDir+" "+flags).failed(t, exitFailed, "in the clear", "encrypt_to", e.current.Public)
	}
	require.Equal(t, before, contents(t, e.store))
}
