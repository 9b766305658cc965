package e2e

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestServeTakesANewReadRateWithoutARestart(t *testing.T) {
	t.Parallel()
	store, path := t.TempDir(), filepath.Join(t.TempDir(), "sediment.yaml")
	sediment(t, "backfill", "--log-dir", testenv.RecordedLogDir(t), "--store", store).ok(t)
	overwrite(t, path, "read_rate: 1B/s\n")
	s := startServe(t, store, t.TempDir(), "--config", path)
	client := (&partition{t: t, topic: "orders"}).follow(s, 0)
	s.waitFor("a read is throttled", func() bool { return s.metric("serve_throttled_seconds_total") >= 1 })
	require.Zero(t, s.metric("serve_fetched_bytes_total"))

	overwrite(t, path, "read_rate: unlimited\n")
	requireReads(t, client, 0, 600)

	s.waitLog("reloaded")
	require.NoError(t, s.cmd.Process.Signal(syscall.SIGHUP))
	s.waitFor("the hang-up has reloaded", func() bool { return strings.Count(s.stderr.String(), "reloaded") == 2 })
	s.stop()
}
