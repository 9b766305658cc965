package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "SEDIMENT_") {
			_ = os.Unsetenv(name) // the name is valid: it was set
		}
	}
	testenv.Main(m)
}

type result struct {
	status         int
	stdout, stderr string
}

func sediment(t *testing.T, args ...string) result {
	var stdout, stderr strings.Builder
	status := execute(t.Context(), args, &stdout, &stderr)
	return result{status, stdout.String(), stderr.String()}
}

// ok requires that the command succeeded, and returns its standard output.
func (r result) ok(t *testing.T) string {
	t.Helper()
	require.Zero(t, r.status, "%s%s", r.stdout, r.stderr)
	return r.stdout
}

// failed requires an exit status, and each of these parts in either output.
func (r result) failed(t *testing.T, status int, parts ...string) {
	t.Helper()
	require.Equal(t, status, r.status, "%s%s", r.stdout, r.stderr)
	for _, part := range parts {
		require.Contains(t, r.stdout+r.stderr, part)
	}
}

// backfilled returns a store, which is a directory, with an archive of logDir.
func backfilled(t *testing.T, logDir string) string {
	dir := t.TempDir()
	sediment(t, "backfill", "--log-dir", logDir, "--store", dir, "--cluster", "prod").ok(t)
	return dir
}

func recordedArchive(t *testing.T) string { return backfilled(t, testenv.RecordedLogDir(t)) }

// archiveWithAGap has offsets 0 to 9 and 20 to 29 of orders-0.
func archiveWithAGap(t *testing.T) string {
	dir := segmenttest.NewDir(t, segmenttest.ClusterID, 1)
	p := dir.Partition("orders", 0, segmenttest.TopicID)
	p.Append(0, segmenttest.Records(0, 10))
	p.Append(20, segmenttest.Records(20, 30))
	p.SetHighWatermark(30)
	return backfilled(t, dir.Path)
}

// only returns the one file of a store that matches a pattern.
func only(t *testing.T, dir, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	require.NoError(t, err)
	require.Len(t, paths, 1, pattern)
	return paths[0]
}

func rewrite(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, change(data), 0o600))
}

func jsonLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}
