package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"math"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func (k securedKafka) impersonating(authority testenv.Identity) []string {
	return []string{
		"--tls-client-ca", k.Authority.CertPath,
		"--impersonation-ca-cert", authority.Path, "--impersonation-ca-key", authority.Path,
	}
}

func (k securedKafka) presenting(client testenv.Identity) kgo.Opt {
	return kgo.DialTLSConfig(&tls.Config{RootCAs: k.Authority.Pool(), Certificates: []tls.Certificate{client.Certificate}})
}

// withSubject returns a client whose name has these parts in this order, each in an RDN of its own.
func (k securedKafka) withSubject(t *testing.T, parts ...[]pkix.AttributeTypeAndValue) testenv.Identity {
	var name pkix.RDNSequence
	for _, part := range parts {
		name = append(name, part)
	}
	raw, err := asn1.Marshal(name)
	require.NoError(t, err)
	return k.Authority.IssueLike(t, func(c *x509.Certificate) { c.RawSubject = raw })
}

func (k securedKafka) testServeMutualTLS(t *testing.T) {
	r := newRigOn(t, k.Cluster, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.spreadOverTiers() // the first 100 records are only in the archive
	topics, err := k.Admin.ListTopics(t.Context(), p.topic)
	require.NoError(t, err)

	// Go would write this name's parts in another order, and apart.
	person := []pkix.AttributeTypeAndValue{
		{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: "ann"}, {Type: asn1.ObjectIdentifier{2, 5, 4, 11}, Value: "audit"},
	}
	firm := []pkix.AttributeTypeAndValue{{Type: asn1.ObjectIdentifier{2, 5, 4, 10}, Value: "Müller, Inc"}}
	k.Allow(t, kadm.NewACLs().Topics(p.topic).ResourcePatternType(kadm.ACLPatternLiteral).
		Allow(`User:O=Müller\, Inc,CN=ann+OU=audit`).Operations(kadm.OpRead))
	readers := []testenv.Identity{k.Authority.Issue(t, readerUser), k.withSubject(t, person, firm)}
	others := map[string]testenv.Identity{
		"may only describe": k.Authority.Issue(t, describeOnlyUser), "has no ACL": k.Authority.Issue(t, noACLUser),
		"has the same parts in another order": k.withSubject(t, firm, person),
		"has only an alternative name": k.Authority.IssueLike(t, func(c *x509.Certificate) {
			c.Subject, c.URIs = pkix.Name{}, []*url.URL{{Scheme: "spiffe", Host: "sediment.test", Path: "/reader"}}
		}),
	}

	for mode, own := range map[string][]string{
		// The relay's own Read must not rub off. It can also do with no key store.
		"kafka-preferred":   k.byCertificate(t, readerUser),
		"archive-preferred": k.flags(t, k.SSL, "security.protocol=SSL", keyEnabledProtocols+"TLSv1.2"),
	} {
		s, trust := k.startRelay(t, r, slices.Concat(own, k.impersonating(k.RelayAuthority), []string{"--mode", mode})...)
		s.waitStatus("/healthz", http.StatusOK)
		// The readers go first, so that the others meet a warm cache.
		for _, reader := range readers {
			client := newClient(t, s.bootstrap, k.presenting(reader), kgo.ConsumeTopics(p.topic))
			require.Equal(t, countUp(0, 300), pollOffsets(t, 300, client), reader.Leaf.Subject)
			client.Close()
		}
		served := s.metric("serve_fetched_bytes_total")
		require.Positive(t, served)
		for who, other := range others {
			client := newClient(t, s.bootstrap, k.presenting(other))
			for _, offset := range []int64{0, 150, 250, math.MaxInt64} {
				answer, err := fetchOnce(t, client, p.topic, topics[p.topic].ID, offset)
				require.NoError(t, err, who)
				require.ErrorIs(t, kerr.ErrorForCode(answer.ErrorCode), kerr.TopicAuthorizationFailed, "%s, at %d", who, offset)
				require.Empty(t, answer.RecordBatches)
			}
		}
		require.Error(t, s.ping(trust), "a client with no certificate")
		require.Error(t, s.ping(k.presenting(testenv.NewAuthority(t).Issue(t, readerUser))), "one from another authority")
		require.Equal(t, served, s.metric("serve_fetched_bytes_total"))

		printed := kcat(t, "-C", "-b", s.bootstrap, "-t", p.topic, "-e", "-f", `%o\n`, "-X", "security.protocol=SSL",
			"-X", "ssl.ca.location="+k.Authority.CertPath, "-X", "ssl.certificate.location="+readers[0].CertPath,
			"-X", "ssl.key.location="+readers[0].Path).ok(t)
		require.Len(t, strings.Fields(printed), 300)
		s.stop()
	}
}

const keyEnabledProtocols = "ssl.enabled.protocols="

// testServeRefusedAtStart tries both versions, since in TLS 1.3 a broker refuses only after the handshake.
func (k securedKafka) testServeRefusedAtStart(t *testing.T) {
	r, own := newRigOn(t, k.Cluster, testenv.Directory(t)), k.Authority.Issue(t, "relay")
	serve := func(flags ...string) result {
		return r.read(append([]string{
			"serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--tls-cert", own.Path, "--tls-key", own.Path,
		}, flags...)...)
	}
	untrusted := k.impersonating(testenv.NewAuthority(t))
	for _, version := range []string{"TLSv1.2", "TLSv1.3"} {
		for _, keyStore := range []string{"ssl.keystore.location=" + own.Path, ""} {
			lines := []string{"security.protocol=SSL", keyEnabledProtocols + version, keyStore}
			serve(k.flags(t, k.SSL, lines...)...).failed(t, 2, k.SSL+" requires client certificates", "--impersonation-ca-cert")
			for _, listener := range []string{k.SSL, k.Requested} {
				serve(append(k.flags(t, listener, lines...), untrusted...)...).
					failed(t, 2, listener+" refuses a certificate from the authority in --impersonation-ca-cert")
			}
		}
	}
}

// testServeCertificateRequested knows an anonymous client by its power: it is this broker's super user.
func (k securedKafka) testServeCertificateRequested(t *testing.T) {
	r := newRigOn(t, k.Cluster, testenv.Directory(t))
	p, client := r.newPartition("orders", nil), k.presenting(k.Authority.Issue(t, noACLUser))
	describe := func(s *server) error {
		s.waitStatus("/healthz", http.StatusOK)
		_, err := kadm.NewClient(newClient(t, s.bootstrap, client)).ListTopics(t.Context(), p.topic)
		return err
	}
	own := append(k.flags(t, k.Requested, "security.protocol=SSL", "ssl.keystore.location="+k.Authority.Issue(t, noACLUser).Path),
		"--mode", "kafka-only")
	s, _ := k.startRelay(t, r, own...)
	require.NoError(t, describe(s), "neither the client's subject nor the relay's reaches the broker")
	s, _ = k.startRelay(t, r, append(own, k.impersonating(k.RelayAuthority)...)...)
	require.ErrorIs(t, describe(s), kerr.TopicAuthorizationFailed)
}

func (k securedKafka) testServeAuthorityRotates(t *testing.T) {
	r, reader := newRigOn(t, k.Cluster, testenv.Directory(t)), k.presenting(k.Authority.Issue(t, readerUser))
	path := tempFile(t, string(readFile(t, k.RelayAuthority.Path)))
	s, _ := k.startRelay(t, r,
		slices.Concat(k.byCertificate(t, noACLUser), k.impersonating(testenv.Identity{Path: path}), []string{"--mode", "kafka-only"})...)

	require.NoError(t, os.WriteFile(path, []byte("half written"), 0o600))
	require.NoError(t, s.ping(reader))
	require.NoError(t, os.Rename(testenv.NewAuthority(t).Path, path))
	require.Error(t, s.ping(reader))
	s.waitLog("refuses a certificate from the authority in --impersonation-ca-cert")
	require.False(t, s.logged("a client could not be served"), "the client is not blamed")
	require.NoError(t, os.WriteFile(path, readFile(t, k.Authority.Path), 0o600))
	require.NoError(t, s.ping(reader))
}
