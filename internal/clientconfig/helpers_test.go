package clientconfig

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// secret is every password, so that one look finds a leak.
const secret = "hunter2hunter2"

func parse(t *testing.T, lines ...string) Config {
	t.Helper()
	c, err := Parse([]byte(strings.Join(lines, "\n")))
	require.NoError(t, err)
	return c
}

func requireRefused(t *testing.T, want string, lines ...string) {
	t.Helper()
	_, err := Parse([]byte(strings.Join(lines, "\n")))
	require.ErrorContains(t, err, want)
	require.NotContains(t, err.Error(), secret)
}

func save(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "store")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// serveTLS asks clients for a certificate, and admits those without one too.
func serveTLS(t *testing.T, authority testenv.Identity, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{authority.Issue(t, "server").Certificate},
		ClientCAs:    authority.Pool(), ClientAuth: tls.VerifyClientCertIfGiven,
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

func tellName(w http.ResponseWriter, r *http.Request) {
	if len(r.TLS.PeerCertificates) > 0 {
		_, _ = io.WriteString(w, r.TLS.PeerCertificates[0].Subject.CommonName)
	}
}

// seenAs returns the name by which a server of tellName knows a client.
func seenAs(url string, config *tls.Config) (string, error) {
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}).Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	name, err := io.ReadAll(response.Body)
	return string(name), err
}

func requireSeenAs(t *testing.T, want, url string, config *tls.Config) {
	t.Helper()
	name, err := seenAs(url, config)
	require.NoError(t, err)
	require.Equal(t, want, name)
}
