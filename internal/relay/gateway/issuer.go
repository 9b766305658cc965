package gateway

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// An issued certificate serves one handshake. It is valid for this long on either
	// side of that moment, only because a broker's clock may differ.
	clockSkew = 5 * time.Minute

	// ownName is the common name under which the relay asks its own questions.
	ownName = "sediment-relay"
)

var subjectAltName = asn1.ObjectIdentifier{2, 5, 29, 17}

// Issuer signs the certificates with which the relay connects to brokers in its clients' names.
// It keeps none: each connection gets a new one, with a new key.
type Issuer struct {
	// Authority returns the current certificate authority, with its Leaf and its key.
	Authority func() *tls.Certificate
}

// CheckAuthority returns why a certificate cannot sign others now.
func CheckAuthority(authority *x509.Certificate) error {
	switch now := time.Now(); {
	case !authority.IsCA:
		return errors.New("its first certificate is not an authority's; it needs basicConstraints CA:TRUE")
	case authority.KeyUsage != 0 && authority.KeyUsage&x509.KeyUsageCertSign == 0:
		return errors.New("its first certificate may not sign others; it needs keyUsage keyCertSign")
	case now.Before(authority.NotBefore), now.After(authority.NotAfter):
		return fmt.Errorf("its certificate is valid only from %s to %s",
			authority.NotBefore.Format(time.RFC3339), authority.NotAfter.Format(time.RFC3339))
	}
	return nil
}

// Own returns a certificate for the relay's own questions, and never for a client's connection.
func (i *Issuer) Own() (*tls.Certificate, error) {
	return i.sign(&x509.Certificate{Subject: pkix.Name{CommonName: ownName}}, nil)
}

// impersonate returns a certificate that names the same client as a verified chain. Of the extensions, only
// the alternative names are copied, since custom principal builders read them. Others could grant powers.
func (i *Issuer) impersonate(chain []*x509.Certificate) (*tls.Certificate, error) {
	client := chain[0]
	// The bytes are copied, since parsing loses the order, the grouping and the string types of a name's parts.
	template := &x509.Certificate{RawSubject: client.RawSubject}
	noSubject := len(client.Subject.Names) == 0
	for _, extension := range client.Extensions {
		if extension.Id.Equal(subjectAltName) {
			extension.Critical = extension.Critical || noSubject // as RFC 5280 and Java demand
			template.ExtraExtensions = []pkix.Extension{extension}
		}
	}
	if noSubject && len(template.ExtraExtensions) == 0 {
		return nil, errors.New("the client's certificate has neither a subject nor an alternative name")
	}
	return i.sign(template, chain)
}

// sign makes a client's certificate that is valid only while the authority and all of within are.
func (i *Issuer) sign(template *x509.Certificate, within []*x509.Certificate) (*tls.Certificate, error) {
	authority, now := i.Authority(), time.Now()
	if err := CheckAuthority(authority.Leaf); err != nil {
		return nil, fmt.Errorf("%w by --impersonation-ca-cert: %w", errNotIssued, err)
	}
	template.NotBefore, template.NotAfter = now.Add(-clockSkew), now.Add(clockSkew)
	for _, limit := range slices.Concat(within, []*x509.Certificate{authority.Leaf}) {
		if limit.NotAfter.Before(template.NotAfter) {
			template.NotAfter = limit.NotAfter
		}
	}
	if now.After(template.NotAfter) {
		return nil, errors.New("the client's certificate has expired")
	}
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	template.BasicConstraintsValid = true
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotIssued, err)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("%w by --impersonation-ca-key: %w", errNotIssued, err)
	}
	return &tls.Certificate{Certificate: slices.Concat([][]byte{der}, authority.Certificate), PrivateKey: key}, nil
}

var errNotIssued = errors.New("no certificate for the brokers can be issued")
