package main

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// storeThatBreaksItsKeys returns the URL of a store that spoils the credentials
// file at the first request and asks for a retry. It denies all later requests.
func storeThatBreaksItsKeys(t *testing.T) (url, address string) {
	keys, ca := filepath.Join(t.TempDir(), "keys"), filepath.Join(t.TempDir(), "ca.pem")
	var broken atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if broken.Swap(true) {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		assert.NoError(t, os.WriteFile(keys, []byte("aws_secret_access_key=hunter2"), 0o600))
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(server.Close)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	require.NoError(t, os.WriteFile(ca, certificate, 0o600))
	require.NoError(t, os.WriteFile(keys, []byte("aws_access_key_id=a\naws_secret_access_key=b\n"), 0o600))
	url = fmt.Sprintf("s3://archive?region=us-east-1&endpoint=%s&ca_file=%s&credentials_file=%s", server.URL, ca, keys)
	return url, server.Listener.Addr().String()
}

func TestABrokenCredentialsFileIsReportedInTheCommandsLog(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	for _, command := range []string{"run", "serve"} {
		t.Run(command, func(t *testing.T) {
			url, address := storeThatBreaksItsKeys(t)
			args := []string{command, "--store", url, "--log-format", "text", "--http", "127.0.0.1:0", "--state-dir", t.TempDir()}
			if command == "run" {
				dir := segmenttest.NewDir(t, segmenttest.ClusterID, 1)
				args = append(args, "--log-dir", dir.Path, "--brokers", address, "--retention", "forever")
			}
			r := sediment(t, args...)
			require.Contains(t, r.stderr, "WRN cannot load the store's credentials")
			require.NotContains(t, r.stderr, "hunter2")
		})
	}
}
