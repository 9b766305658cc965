package testenv

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

var sharedGCS shared[string]

// GCS returns a new bucket on an emulator of Google Cloud Storage.
func GCS(tb testing.TB) Bucket {
	tb.Helper()
	program := filepath.Join(toolDir(tb, "fake-gcs-server"), "bin", "fake-gcs-server")
	server := storeServer{readyPath: "/_internal/healthcheck", command: func(_ string, ports []int) *exec.Cmd {
		return exec.Command(program, "-scheme", "http", "-host", "127.0.0.1", "-port", strconv.Itoa(ports[0]),
			"-backend", "memory", "-log-level", "error",
			"-external-url", "http://"+loopback(ports[0]), "-public-host", loopback(ports[0]))
	}}
	return newBucket(tb, "gs", sharedGCS.get(tb, server.start))
}
