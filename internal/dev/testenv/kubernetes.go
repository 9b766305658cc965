package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const kubernetesTimeout = 3 * time.Minute

// Kubernetes starts a real API server that ends with the test, and returns the
// path of its kubeconfig. There is no controller and no kubelet, so no pod runs.
func Kubernetes(tb testing.TB) string {
	tb.Helper()
	bin, dir := filepath.Join(toolDir(tb, "kubernetes"), "bin"), tb.TempDir()
	ports, err := freePorts(3)
	require.NoError(tb, err)
	write := func(name, text string) string {
		require.NoError(tb, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	start := func(name string, args ...string) *process {
		p, err := startProcess(exec.Command(filepath.Join(bin, name), args...), filepath.Join(dir, name+".log"))
		require.NoError(tb, err)
		tb.Cleanup(p.kill)
		return p
	}
	authority, token := NewAuthority(tb), rand.Text()
	identity := authority.Issue(tb, "kube-apiserver")
	etcd, peer := "http://"+loopback(ports[0]), "http://"+loopback(ports[1])
	start("etcd", "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	server := start("kube-apiserver", "--etcd-servers", etcd, "--secure-port", strconv.Itoa(ports[2]),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file", identity.CertPath, "--tls-private-key-file", identity.Path, "--cert-dir", dir,
		"--token-auth-file", write("tokens", token+",admin,admin,system:masters\n"),
		"--service-cluster-ip-range=10.0.0.0/24",
		"--service-account-issuer=test", "--service-account-key-file", identity.CertPath,
		"--service-account-signing-key-file", identity.Path)
	kubeconfig := write("kubeconfig", fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: admin, user: {token: %s}}]
`, loopback(ports[2]), authority.CertPath, token))

	ctx, cancel := context.WithTimeout(tb.Context(), kubernetesTimeout)
	defer cancel()
	require.NoError(tb, server.waitReady(ctx, func(ctx context.Context) error {
		if err := dials(ctx, loopback(ports[2])); err != nil {
			return err
		}
		return exec.CommandContext(ctx, filepath.Join(bin, "kubectl"), "--kubeconfig", kubeconfig, "get", "--raw", "/readyz").Run()
	}))
	return kubeconfig
}

func dials(ctx context.Context, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// FreeAddress returns a loopback HOST:PORT that was free a moment ago.
func FreeAddress(tb testing.TB) string {
	tb.Helper()
	ports, err := freePorts(1)
	require.NoError(tb, err)
	return loopback(ports[0])
}
