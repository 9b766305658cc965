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
	toolDir(tb, "fake-gcs-server")
	return newBucket(tb, "gs", sharedGCS.get(tb, GCSOptions{}.Start))
}

// GCSOptions describes a server. The zero value speaks plain HTTP.
type GCSOptions struct {
	// TLS is the server's identity.
	TLS *Identity
}

// Start starts a server that keeps its objects in memory, and takes any token.
func (o GCSOptions) Start(dir string) (endpoint string, stop func(), err error) {
	tool, err := findTool("fake-gcs-server")
	if err != nil {
		return "", nil, err
	}
	scheme, args := "http", []string{"-host", "127.0.0.1", "-backend", "memory", "-log-level", "error"}
	server := storeServer{readyPath: "/_internal/healthcheck", command: func(_ string, ports []int) *exec.Cmd {
		cmd := exec.Command(filepath.Join(tool, "bin", "fake-gcs-server"), args...)
		cmd.Args = append(cmd.Args, "-scheme", scheme, "-port", strconv.Itoa(ports[0]),
			"-external-url", scheme+"://"+loopback(ports[0]), "-public-host", loopback(ports[0]))
		return cmd
	}}
	if o.TLS != nil {
		server.roots, scheme = o.TLS.Pool(), "https"
		args = append(args, "-cert-location", o.TLS.CertPath, "-private-key-location", o.TLS.Path)
	}
	return server.start(dir)
}
