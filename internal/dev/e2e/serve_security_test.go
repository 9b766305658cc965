package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// identity is a PEM file with a key, and a certificate for 127.0.0.1 that is its own authority.
func identity(t *testing.T) (path string, _ tls.Certificate) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	pair, err := tls.X509KeyPair(text, text)
	require.NoError(t, err)
	return tempFile(t, string(text)), pair
}

func trusting(server tls.Certificate, own ...tls.Certificate) kgo.Opt {
	roots := x509.NewCertPool()
	roots.AddCert(server.Leaf)
	return kgo.DialTLSConfig(&tls.Config{RootCAs: roots, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return &append(own, tls.Certificate{})[0], nil // whatever authorities the server names
	}})
}

func recordedStore(t *testing.T, bucket testenv.Bucket) string {
	sediment(t, "backfill", "--log-dir", testenv.RecordedLogDir(t), "--store", bucket.URL).ok(t)
	return bucket.URL
}

func (s *server) ping(options ...kgo.Opt) error {
	return newClient(s.t, s.bootstrap, options...).Ping(s.t.Context())
}

func TestServeWithClientCertificates(t *testing.T) {
	t.Parallel()
	serverPath, server := identity(t)
	friendPath, friend := identity(t)
	_, untrusted := identity(t)
	s := startServe(t, recordedStore(t, testenv.Directory(t)), t.TempDir(), "--tls-cert", serverPath, "--tls-key", serverPath, "--tls-client-ca", friendPath)

	require.NoError(t, s.ping(trusting(server, friend)))
	require.Error(t, s.ping(trusting(server, untrusted)))
	require.Error(t, s.ping(trusting(server)))
	require.Error(t, s.ping())
	s.waitLog("TLS handshake")

	renewedPath, renewed := identity(t)
	require.NoError(t, os.WriteFile(serverPath, []byte("half written"), 0o600))
	require.NoError(t, s.ping(trusting(server, friend)))
	require.NoError(t, os.Rename(renewedPath, serverPath))
	require.NoError(t, s.ping(trusting(renewed, friend)))
}

func TestServeWithSASLOverTLS(t *testing.T) {
	t.Parallel()
	const password = "correct horse"
	path, server := identity(t)
	s := startServe(t, recordedStore(t, testenv.Directory(t)), t.TempDir(), "--tls-cert", path, "--tls-key", path, "--sasl-users", tempFile(t, "ann="+password))

	require.NoError(t, s.ping(trusting(server), kgo.SASL(scram.Auth{User: "ann", Pass: password}.AsSha512Mechanism())))
	require.ErrorIs(t, s.ping(trusting(server), kgo.SASL(scram.Auth{User: "ann", Pass: "wrong"}.AsSha512Mechanism())), kerr.SaslAuthenticationFailed)
	require.Error(t, s.ping(trusting(server)))
	s.waitLog("before signing in")
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		printed := kcat(t, "-C", "-b", s.bootstrap, "-t", "orders", "-e", "-f", `%o\n`, "-X", "security.protocol=SASL_SSL", "-X", "ssl.ca.location="+path,
			"-X", "sasl.mechanism="+mechanism, "-X", "sasl.username=ann", "-X", "sasl.password="+password).ok(t)
		require.Len(t, strings.Fields(printed), 1200, mechanism)
	}
	require.False(t, s.logged(password))
}

func TestServeOnlyReadsItsStoreAndShowsAnOutage(t *testing.T) {
	t.Parallel()
	bucket := testenv.MinIO(t)
	recordedStore(t, bucket)
	proxy := testenv.NewProxy(t, bucket)
	s := startServe(t, proxy.Bucket.URL, t.TempDir())

	proxy.Inject(testenv.Rule{Fault: testenv.Answer(http.StatusForbidden, "")})
	require.Contains(t, s.waitStatus("/healthz", http.StatusServiceUnavailable), "the store cannot be read")
	proxy.Heal()
	s.waitStatus("/healthz", http.StatusOK)

	client := newClient(t, s.bootstrap, kgo.ConsumeTopics("orders"))
	pollUntil(t, client, func(read []*kgo.Record) bool { return len(read) == 1200 })
	err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders"}).FirstErr()
	require.ErrorIs(t, err, kerr.PolicyViolation)
	s.stop() // with a fetch waiting
	for _, request := range proxy.Requests() {
		require.Contains(t, []string{http.MethodGet, http.MethodHead}, request.Method)
	}
}
