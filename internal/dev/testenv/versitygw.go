package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

var sharedVersityGW shared[string]

// VersityGW returns a new bucket on an S3 server that shares no code with MinIO. It keeps each object as a file.
func VersityGW(tb testing.TB) Bucket {
	tb.Helper()
	program := Fetched(tb, "versitygw", "versitygw")
	return newBucket(tb, "s3", sharedVersityGW.get(tb, func(dir string) (string, func(), error) {
		data := filepath.Join(dir, "data")
		if err := os.Mkdir(data, 0o700); err != nil {
			return "", nil, err
		}
		return storeServer{readyPath: "/health", command: func(_ string, ports []int) *exec.Cmd {
			return exec.Command(program, "--port", loopback(ports[0]), "--access", storeUser, "--secret", storePassword,
				"--health", "/health", "--quiet", "--keep-alive", "posix", data)
		}}.start(dir)
	}))
}
