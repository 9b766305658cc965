package serve

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/clientconfig"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// impersonating returns the settings of a relay whose every certificate is from one authority.
func impersonating(t *testing.T, authority testenv.Identity, broker string) *config.Settings {
	own := authority.Issue(t, "relay")
	client, err := clientconfig.Parse([]byte("security.protocol=SSL\nssl.truststore.location=" + authority.CertPath))
	require.NoError(t, err)
	return &config.Settings{
		Listen: "127.0.0.1:0", Brokers: []string{broker}, Client: client, Mode: config.KafkaOnly,
		TLSCert: own.Path, TLSKey: own.Path, TLSClientCA: authority.CertPath,
		ImpersonationCACert: authority.CertPath, ImpersonationCAKey: authority.Path,
	}
}

func TestMistakesInImpersonationAreNamed(t *testing.T) {
	authority := testenv.NewAuthority(t)
	signWith := func(i testenv.Identity) func(*config.Settings) {
		return func(s *config.Settings) { s.ImpersonationCACert, s.ImpersonationCAKey = i.Path, i.Path }
	}
	like := func(edit func(*x509.Certificate)) func(*config.Settings) {
		return signWith(testenv.Identity{}.IssueLike(t, edit))
	}
	for want, mistake := range map[string]func(*config.Settings){
		"needs both":               func(s *config.Settings) { s.ImpersonationCAKey = "" },
		"needs --tls-client-ca":    func(s *config.Settings) { s.TLSClientCA = "" },
		"needs TLS to the brokers": func(s *config.Settings) { s.Client = clientconfig.Config{} },
		"does not match":           func(s *config.Settings) { s.ImpersonationCAKey = s.TLSKey },
		"is not an authority's":    signWith(authority.Issue(t, "ann")),
		"may not sign others":      like(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageCRLSign }),
		"is valid only from":       like(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }),
	} {
		settings := impersonating(t, authority, "127.0.0.1:1")
		mistake(settings)
		_, err := newEndpoint(settings, zerolog.Nop())
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "--impersonation-ca-cert")
	}
}

func TestTheClientsAuthoritiesAreReadAgain(t *testing.T) {
	old, renewed := testenv.NewAuthority(t), testenv.NewAuthority(t)
	settings := impersonating(t, old, "127.0.0.1:1")
	server, err := serverTLS(settings, zerolog.Nop())
	require.NoError(t, err)
	trusts := func(authority testenv.Identity) bool {
		current, err := server.GetConfigForClient(nil)
		require.NoError(t, err)
		require.Equal(t, tls.RequireAndVerifyClientCert, current.ClientAuth)
		return current.ClientCAs.Equal(authority.Pool())
	}
	require.NoError(t, os.Truncate(settings.TLSClientCA, 0))
	require.True(t, trusts(old))
	require.NoError(t, os.Rename(renewed.CertPath, settings.TLSClientCA))
	require.True(t, trusts(renewed))
}
