//go:build linux

package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/uploader"
)

// bareHarness has no server.
func bareHarness(t *testing.T) *harness {
	t.Helper()
	r := &harness{dir: t.TempDir()}
	t.Cleanup(r.close)
	return r
}

func TestProxyDelaysEachRequestOnce(t *testing.T) {
	echo := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	defer echo.Close()
	l, err := bareHarness(t).newProxy(t.Context(), echo.URL, remoteLatency)
	require.NoError(t, err)
	const requests, handshake = 3, 2
	body := bytes.Repeat(newValue(valueBytes), 3000)
	for range requests {
		began := time.Now()
		response, err := echo.Client().Post(l.endpoint, "", bytes.NewReader(body))
		require.NoError(t, err)
		answer, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.True(t, bytes.Equal(body, answer))
		assert.GreaterOrEqual(t, time.Since(began), remoteLatency)
	}
	assert.LessOrEqual(t, l.delays.Load(), int64(requests+handshake))
	assert.InEpsilon(t, requests*len(body), l.sent.Load(), 0.01)
	assert.InEpsilon(t, requests*len(body), l.received.Load(), 0.01)
}

func TestDestinationAcceptsOnlyAWholeBackfill(t *testing.T) {
	r := bareHarness(t)
	d, err := r.newLogDir(segments(2, 2, 1))
	require.NoError(t, err)
	archive, err := storeurl.Open(t.Context(), filepath.Join(r.dir, "run"), storeurl.Options{Write: true})
	require.NoError(t, err)
	results, err := uploader.Backfill(t.Context(), uploader.BackfillOptions{Options: uploader.Options{LogDirs: []string{d.path}, Store: archive}})
	require.NoError(t, err)
	assert.Equal(t, d.records, results[0].Records+results[1].Records)

	at := destination{server: &server{bucket: testenv.Bucket{URL: r.dir}.Open(t)}, prefix: "run"}
	stored, err := at.checkObjects(t.Context(), len(d.files), d.logBytes)
	require.NoError(t, err)
	assert.InEpsilon(t, d.logBytes, stored, 0.01)
	logs, err := filepath.Glob(filepath.Join(r.dir, "run/*/*/*/*/*/*.log"))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(logs[0], 1))
	_, err = at.checkObjects(t.Context(), len(d.files), d.logBytes)
	assert.ErrorContains(t, err, "bytes of log")
}

func TestDownloadMustSucceedAndPrintAll(t *testing.T) {
	r := bareHarness(t)
	for script, want := range map[string]string{"printf 1234": "printed 4 bytes, not 5", "printf 12345; echo broken >&2; exit 1": "exit status 1\nbroken"} {
		_, err := r.download(t.Context(), &logDir{}, 5, "sh", "-c", script)
		assert.ErrorContains(t, err, want)
	}
	_, err := r.download(t.Context(), &logDir{}, 5, "sh", "-c", "printf 12345")
	assert.NoError(t, err)
}
