package gateway

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func issuerOf(authority testenv.Identity) *Issuer {
	return &Issuer{Authority: func() *tls.Certificate { return &authority.Certificate }}
}

func impersonated(t *testing.T, authority testenv.Identity, chain ...*x509.Certificate) *x509.Certificate {
	t.Helper()
	issued, err := issuerOf(authority).impersonate(chain)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(issued.Certificate[0])
	require.NoError(t, err)
	require.NoError(t, leaf.CheckSignatureFrom(authority.Leaf))
	require.Equal(t, authority.Certificate.Certificate, issued.Certificate[1:], "the brokers may trust only its root")
	return leaf
}

func TestAnIssuedCertificateHasTheClientsNamesAndNoneOfItsPowers(t *testing.T) {
	commonName, unit := asn1.ObjectIdentifier{2, 5, 4, 3}, asn1.ObjectIdentifier{2, 5, 4, 11}
	subject, err := asn1.Marshal(pkix.RDNSequence{
		{{Type: commonName, Value: asn1.RawValue{Tag: asn1.TagBMPString, Bytes: []byte{0, 'a'}}}, {Type: unit, Value: "b"}},
		{{Type: unit, Value: asn1.RawValue{Tag: asn1.TagUTF8String, Bytes: []byte("c")}}},
	})
	require.NoError(t, err)
	client := testenv.NewAuthority(t).IssueLike(t, func(c *x509.Certificate) {
		c.RawSubject, c.URIs = subject, []*url.URL{{Scheme: "spiffe", Host: "a.test", Path: "/ann"}}
		c.IsCA, c.ExtKeyUsage = true, []x509.ExtKeyUsage{x509.ExtKeyUsageAny}
	}).Leaf

	issued := impersonated(t, testenv.NewAuthority(t), client)
	require.Equal(t, subject, issued.RawSubject)
	require.Equal(t, client.URIs, issued.URIs)
	require.False(t, issued.IsCA)
	require.Equal(t, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, issued.ExtKeyUsage)
}

func TestAClientWithNoSubjectNeedsAnAlternativeName(t *testing.T) {
	authority := testenv.NewAuthority(t)
	named := authority.IssueLike(t, func(c *x509.Certificate) {
		c.Subject, c.ExtraExtensions = pkix.Name{}, []pkix.Extension{{Id: subjectAltName, Value: []byte("\x30\x05\x82\x03ann")}}
	})
	issued := impersonated(t, authority, named.Leaf)
	require.Equal(t, named.Leaf.RawSubject, issued.RawSubject)
	require.Contains(t, issued.Extensions, pkix.Extension{Id: subjectAltName, Critical: true, Value: []byte("\x30\x05\x82\x03ann")})

	nameless := authority.IssueLike(t, func(c *x509.Certificate) { c.Subject, c.IPAddresses = pkix.Name{}, nil })
	_, err := issuerOf(authority).impersonate([]*x509.Certificate{nameless.Leaf})
	require.ErrorContains(t, err, "neither a subject nor an alternative name")
}

func TestAnIssuedCertificateOutlivesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		soon := time.Now().Add(time.Minute).UTC()
		long, short := testenv.NewAuthority(t), testenv.Identity{}.IssueLike(t, func(c *x509.Certificate) { c.NotAfter = soon })
		require.Equal(t, time.Now().Add(clockSkew).UTC(), impersonated(t, long, long.Leaf).NotAfter)
		require.Equal(t, soon, impersonated(t, long, short.Leaf, long.Leaf).NotAfter, "the client's")
		require.Equal(t, soon, impersonated(t, long, long.Leaf, short.Leaf).NotAfter, "that of the client's authority")
		require.Equal(t, soon, impersonated(t, short, long.Leaf).NotAfter, "that of the relay's")

		time.Sleep(2 * time.Minute)
		_, err := issuerOf(long).impersonate([]*x509.Certificate{short.Leaf})
		require.ErrorContains(t, err, "the client's certificate has expired")
		_, err = issuerOf(short).impersonate([]*x509.Certificate{long.Leaf})
		require.ErrorContains(t, err, "--impersonation-ca-cert: its certificate is valid only from")
	})
}

// BenchmarkImpersonate gives what each connection pays, since no certificate is kept.
func BenchmarkImpersonate(b *testing.B) {
	ecdsa := testenv.NewAuthority(b)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(b, err)
	withRSA := testenv.NewAuthority(b)
	withRSA.PrivateKey, withRSA.Leaf.PublicKey = key, key.Public()
	for name, authority := range map[string]testenv.Identity{"P-256": ecdsa, "RSA-2048": withRSA} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := issuerOf(authority).impersonate([]*x509.Certificate{ecdsa.Leaf})
				require.NoError(b, err)
			}
		})
	}
}
