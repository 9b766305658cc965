package testenv

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"time"
)

const (
	storeStartTimeout = time.Minute
	storeStartTries   = 3
)

// storeServer says how to run an object store.
type storeServer struct {
	// command gets a directory for data and two free ports, of which the first
	// must serve the store.
	command   func(dir string, ports []int) *exec.Cmd
	readyPath string
	// roots trust a server that speaks TLS.
	roots *x509.CertPool
}

// start returns the server's endpoint. It tries again because another process
// can take a free port first.
func (s storeServer) start(dir string) (endpoint string, stop func(), err error) {
	for range storeStartTries {
		endpoint, stop, err = s.startOnce(dir)
		if err == nil {
			break
		}
	}
	return endpoint, stop, err
}

func (s storeServer) startOnce(dir string) (string, func(), error) {
	ports, err := freePorts(2)
	if err != nil {
		return "", nil, err
	}
	cmd := s.command(dir, ports)
	cmd.Dir = dir
	server, err := startProcess(cmd, filepath.Join(dir, "server.log"))
	if err != nil {
		return "", nil, err
	}
	endpoint := "http://" + loopback(ports[0])
	if s.roots != nil {
		endpoint = "https://" + loopback(ports[0])
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeStartTimeout)
	defer cancel()
	ready := func(ctx context.Context) error { return s.answers(ctx, endpoint+s.readyPath) }
	if err := server.waitReady(ctx, ready); err != nil {
		server.kill()
		return "", nil, err
	}
	return endpoint, server.kill, nil
}

func (s storeServer) answers(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return err
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: s.roots}, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusInternalServerError {
		return fmt.Errorf("%s answered %s", address, response.Status)
	}
	return nil
}
