package clientconfig

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const useSSL = "security.protocol=SSL"

// inline writes PEM as Kafka's documentation does, which loses its line ends.
func inline(text []byte) string {
	return strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", " \\\n  ")
}

func TestPEM(t *testing.T) {
	authority := testenv.NewAuthority(t)
	url, ann := serveTLS(t, authority, tellName), authority.Issue(t, "ann")
	der, err := pkcs8.MarshalPrivateKey(ann.PrivateKey, []byte(secret), nil)
	require.NoError(t, err)
	encrypted := pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: der})
	inlineKey := keyStoreKey + "=" + inline(encrypted)
	// The key's own certificate need not be the first.
	inlineChain := keyStoreChain + "=" + inline(append(read(t, authority.CertPath), read(t, ann.CertPath)...))

	files := parse(t, useSSL, keyTrustLocation+"="+authority.CertPath, keyStoreLocation+"="+ann.Path)
	requireSeenAs(t, "ann", url, files.TLS())
	requireSeenAs(t, "", url, files.AnonymousTLS())
	requireSeenAs(t, "ann", url, files.TLS())
	requireSeenAs(t, "ann", url, parse(t, useSSL,
		keyTrustCertificates+"="+inline(read(t, authority.CertPath)), inlineKey, inlineChain, keyKeyPassword+"="+secret).TLS())

	requireRefused(t, "ssl.key.password is not set", useSSL, inlineKey, inlineChain)
	requireRefused(t, "ssl.key.password does not open", useSSL, inlineKey, inlineChain, keyKeyPassword+"=not "+secret)
	requireRefused(t, "no certificate for its private key", useSSL, inlineKey, keyKeyPassword+"="+secret)
	requireRefused(t, "holds no RSA", useSSL, keyStoreLocation+"="+ann.CertPath)
	requireRefused(t, "cannot be given together", useSSL, keyStoreLocation+"="+ann.Path, inlineKey)
	requireRefused(t, "ends with a backslash", useSSL, keyTrustCertificates+"="+string(read(t, authority.CertPath)))
}

func keytool(t *testing.T, args ...string) {
	t.Helper()
	testenv.NeedKafka(t) // for the Java that keytool comes with
	output, err := exec.Command("keytool", append(args, "-noprompt", "-J-XX:TieredStopAtLevel=1")...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestStoresThatKeytoolWrote(t *testing.T) {
	for kind, keyPassword := range map[string]string{"PKCS12": secret, "JKS": "another " + secret} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			authority := testenv.NewAuthority(t)
			url, ann := serveTLS(t, authority, tellName), authority.Issue(t, "ann")
			source, err := pkcs12.Modern.Encode(ann.PrivateKey, ann.Leaf, []*x509.Certificate{authority.Leaf}, secret)
			require.NoError(t, err)
			keys, trust := filepath.Join(t.TempDir(), "keys"), filepath.Join(t.TempDir(), "trust")
			keytool(t, "-importkeystore", "-srckeystore", save(t, source), "-srcstorepass", secret, "-srcalias", "1",
				"-destkeystore", keys, "-deststoretype", kind, "-deststorepass", secret, "-destkeypass", keyPassword)
			// Kafka's documentation has the authority imported into both.
			for _, store := range []string{keys, trust} {
				keytool(t, "-importcert", "-alias", "root", "-file", authority.CertPath, "-keystore", store, "-storetype", kind, "-storepass", secret)
			}
			good := strings.Join([]string{
				useSSL, keyStoreLocation + "=" + keys, keyStorePassword + "=" + secret, keyKeyPassword + "=" + keyPassword,
				keyTrustLocation + "=" + trust, keyTrustPassword + "=" + secret,
			}, "\n")

			requireSeenAs(t, "ann", url, parse(t, good).TLS())
			requireSeenAs(t, "ann", url, parse(t, good, keyTrustLocation+"="+keys).TLS())
			requireRefused(t, "ssl.keystore.password does not open", good, keyStorePassword+"=not "+secret)
			requireRefused(t, "ssl.truststore.password does not open", good, keyTrustPassword+"=not "+secret)
			if kind == "JKS" {
				requireSeenAs(t, "ann", url, parse(t, good, keyTrustPassword+"=").TLS())
				requireRefused(t, "ssl.key.password does not open", good, keyKeyPassword+"=")
			}
		})
	}
}

func TestWithoutHostNamesTheChainIsStillChecked(t *testing.T) {
	authority := testenv.NewAuthority(t)
	url := serveTLS(t, authority, tellName)
	misnamed := func(trusted testenv.Identity, more string) error {
		config := parse(t, useSSL, keyTrustLocation+"="+trusted.CertPath, more).AnonymousTLS()
		config.ServerName = "other.invalid"
		_, err := seenAs(url, config)
		return err
	}
	require.ErrorAs(t, misnamed(authority, ""), &x509.HostnameError{})
	require.ErrorAs(t, misnamed(authority, keyIdentification+"=HTTPS"), &x509.HostnameError{})
	require.NoError(t, misnamed(authority, keyIdentification+"="))
	require.ErrorAs(t, misnamed(testenv.NewAuthority(t), keyIdentification+"="), &x509.UnknownAuthorityError{})
}

func TestRenewedCertificateIsTakenUp(t *testing.T) {
	authority := testenv.NewAuthority(t)
	url, path := serveTLS(t, authority, tellName), authority.Issue(t, "old").Path
	config := parse(t, useSSL, keyTrustLocation+"="+authority.CertPath, keyStoreLocation+"="+path).TLS()

	require.NoError(t, os.WriteFile(path, []byte("half written"), 0o600))
	requireSeenAs(t, "old", url, config)
	require.NoError(t, os.Rename(authority.Issue(t, "new").Path, path))
	requireSeenAs(t, "new", url, config)
}

func TestAKeyStoreThatNoLongerParsesIsLoggedOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "client.pem")
	require.NoError(t, os.WriteFile(path, []byte("half written"), 0o600))
	var log strings.Builder
	last := &tls.Certificate{}
	certificate := properties{keyStoreLocation: path}.reloadingCertificate(last, zerolog.New(&log))
	for range 2 {
		got, err := certificate(nil)
		require.NoError(t, err)
		require.Same(t, last, got)
	}
	require.Equal(t, 1, strings.Count(log.String(), "cannot load Kafka's key store"))
	require.Contains(t, log.String(), path)
}
