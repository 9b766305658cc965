package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Identity is a certificate for 127.0.0.1, and its key.
type Identity struct {
	tls.Certificate
	// CertPath is a PEM file with the certificate, and Path one with the key too.
	CertPath, Path string
}

// NewAuthority returns a private certificate authority.
func NewAuthority(tb testing.TB) Identity {
	tb.Helper()
	return Identity{}.Issue(tb, "authority "+rand.Text())
}

// Issue returns an identity that the authority has signed. Kafka calls it User:CN=name.
func (a Identity) Issue(tb testing.TB, name string) Identity {
	tb.Helper()
	issued, err := a.IssueInto(tb.TempDir(), name)
	require.NoError(tb, err)
	return issued
}

// IssueLike returns an identity that the authority has signed, as changed by edit.
func (a Identity) IssueLike(tb testing.TB, edit func(template *x509.Certificate)) Identity {
	tb.Helper()
	template := newTemplate("unnamed")
	edit(template)
	issued, err := a.issue(tb.TempDir(), template)
	require.NoError(tb, err)
	return issued
}

// IssueInto is Issue for programs that are not tests. It writes the files in
// dir. The zero Identity issues an authority, which signs for itself.
func (a Identity) IssueInto(dir, name string) (Identity, error) {
	return a.issue(dir, newTemplate(name))
}

func newTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), BasicConstraintsValid: true,
	}
}

func (a Identity) issue(dir string, template *x509.Certificate) (Identity, error) {
	cert, key, err := a.sign(template)
	if err != nil {
		return Identity{}, fmt.Errorf("make a certificate: %w", err)
	}
	issued := Identity{CertPath: filepath.Join(dir, "cert.pem"), Path: filepath.Join(dir, "identity.pem")}
	issued.Certificate, err = tls.X509KeyPair(cert, key)
	return issued, errors.Join(err, os.WriteFile(issued.CertPath, cert, 0o600),
		os.WriteFile(issued.Path, append(key, cert...), 0o600))
}

func (a Identity) sign(template *x509.Certificate) (certPEM, keyPEM []byte, _ error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if a.Leaf == nil {
		template.IsCA, a.Leaf, a.PrivateKey = true, template, key
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, a.Leaf, key.Public(), a.PrivateKey)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), err
}

// Pool returns a pool that trusts the authority alone.
func (a Identity) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.Leaf)
	return pool
}

// TrustStore returns the path of a PEM file with the authorities' certificates.
func TrustStore(tb testing.TB, authorities ...Identity) string {
	tb.Helper()
	var text []byte
	for _, a := range authorities {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Leaf.Raw})...)
	}
	path := filepath.Join(tb.TempDir(), "authorities.pem")
	require.NoError(tb, os.WriteFile(path, text, 0o600))
	return path
}
