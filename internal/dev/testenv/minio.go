package testenv

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

var sharedMinIO shared[string]

// MinIO returns a new bucket on an S3 server.
func MinIO(tb testing.TB) Bucket {
	tb.Helper()
	toolDir(tb, "minio")
	return newBucket(tb, "s3", sharedMinIO.get(tb, MinIOOptions{KMS: true}.Start))
}

// MinIOOptions describes a server. The zero value speaks plain HTTP.
type MinIOOptions struct {
	// TLS is the server's identity.
	TLS *Identity
	// Nice gives the server the lowest CPU priority.
	Nice bool
	// KMS gives it the key "test-key", for the objects that ask to be encrypted.
	KMS bool
}

// Start starts a server, for programs that are not tests. It keeps its buckets
// in dir/data, and shows its metrics to anyone.
func (o MinIOOptions) Start(dir string) (endpoint string, stop func(), err error) {
	tool, err := findTool("minio")
	if err != nil {
		return "", nil, err
	}
	server := storeServer{readyPath: "/minio/health/cluster", command: func(dir string, ports []int) *exec.Cmd {
		args := []string{
			filepath.Join(tool, "bin", "minio"), "server", filepath.Join(dir, "data"), "--quiet",
			"--address", loopback(ports[0]), "--console-address", loopback(ports[1]),
			"--certs-dir", filepath.Join(dir, "certs"),
		}
		if o.Nice {
			args = append([]string{"nice", "-n", "19"}, args...)
		}
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env = append(os.Environ(), "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
			"MINIO_PROMETHEUS_AUTH_TYPE=public", "MINIO_ROOT_USER="+storeUser, "MINIO_ROOT_PASSWORD="+storePassword)
		if o.KMS {
			cmd.Env = append(cmd.Env, "MINIO_KMS_SECRET_KEY=test-key:"+base64.StdEncoding.EncodeToString(make([]byte, 32)))
		}
		return cmd
	}}
	if o.TLS != nil {
		server.roots = o.TLS.Pool()
		if err := writeMinIOCerts(filepath.Join(dir, "certs"), *o.TLS); err != nil {
			return "", nil, fmt.Errorf("give MinIO its certificate: %w", err)
		}
	}
	return server.start(dir)
}

// writeMinIOCerts keeps the key apart, since MinIO refuses a file that has more.
func writeMinIOCerts(dir string, identity Identity) error {
	der, err := x509.MarshalPKCS8PrivateKey(identity.PrivateKey)
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: identity.Leaf.Raw})
	return errors.Join(err, os.MkdirAll(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "public.crt"), cert, 0o600),
		os.WriteFile(filepath.Join(dir, "private.key"), key, 0o600))
}
