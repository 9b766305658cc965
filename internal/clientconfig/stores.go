package clientconfig

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// maxStoreSize stops a path that names a segment or a device by mistake.
const maxStoreSize = 16 << 20

// storeContents are what a key store or a trust store holds.
type storeContents struct {
	key          crypto.PrivateKey
	certificates []*x509.Certificate
}

// openOptions says how to open a store.
type openOptions struct {
	password string
	// wantKey asks for the private key and its chain, and not for what is trusted.
	wantKey     bool
	keyPassword string
}

// authorities returns nil, which means the system's, where the file names none.
func (p properties) authorities() (*x509.CertPool, error) {
	if _, err := p.choice(keyTrustType, "JKS", "PKCS12", "PEM"); err != nil {
		return nil, err
	}
	source, found, err := p.open(keyTrustLocation, openOptions{password: p[keyTrustPassword]}, keyTrustCertificates)
	if source == "" && p[rdCALocation] != "probe" { // librdkafka's word for the system's
		source, found, err = p.open(rdCALocation, openOptions{}, rdCAPEM)
	}
	if source == "" {
		return nil, nil
	}
	if err == nil && len(found.certificates) == 0 {
		err = errors.New("holds no certificate")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return poolOf(found.certificates), nil
}

// identity returns nil where the file gives the client no certificate.
func (p properties) identity() (identity *tls.Certificate, _ error) {
	if _, err := p.choice(keyStoreType, "JKS", "PKCS12", "PEM"); err != nil {
		return nil, err
	}
	options := openOptions{
		password: p[keyStorePassword], wantKey: true,
		keyPassword: cmp.Or(p[keyKeyPassword], p[keyStorePassword]),
	}
	source, found, err := p.open(keyStoreLocation, options, keyStoreKey, keyStoreChain)
	if source == "" {
		source, found, err = p.openLibrdkafkaIdentity(options)
	}
	if source == "" {
		return nil, nil
	}
	if err == nil {
		identity, err = found.identity()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return identity, nil
}

// open reads a store from a file or from inline PEM. The source names it, and is "" if there is neither.
func (p properties) open(
	locationKey string, options openOptions, inlineKeys ...string,
) (source string, found storeContents, err error) {
	var inline string
	for _, key := range inlineKeys {
		inline += p[key]
	}
	source = strings.Join(inlineKeys, " and ")
	switch path := p[locationKey]; {
	case path == "" && inline == "":
		return "", found, nil
	case path == "":
		found, err = decodePEM([]byte(inline), options)
		return source, found, err
	case inline != "":
		return locationKey, found, fmt.Errorf("cannot be given together with %s; remove one", source)
	default:
		found, err = readStore(path, options)
		// As in shown, the path may have swallowed the next line.
		before, _, _ := strings.Cut(path, "=")
		return locationKey + " " + before, found, err
	}
}

func readStore(path string, options openOptions) (storeContents, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxStoreSize))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return storeContents{}, failure.Err
	}
	// The content decides, since Java opens JKS and PKCS12 under either type.
	switch {
	case bytes.HasPrefix(data, []byte{0xfe, 0xed, 0xfe, 0xed}):
		return decodeJKS(data, options)
	case bytes.HasPrefix(data, []byte{0xce, 0xce, 0xce, 0xce}):
		return storeContents{}, errors.New("JCEKS is not supported; convert it to PKCS12 with keytool -importkeystore")
	case bytes.Contains(data, []byte("-----BEGIN ")):
		return decodePEM(data, options)
	}
	return decodePKCS12(data, options)
}

func decodePKCS12(data []byte, options openOptions) (storeContents, error) {
	if !options.wantKey {
		if trusted, err := pkcs12.DecodeTrustStore(data, options.password); err == nil {
			return storeContents{certificates: trusted}, nil
		}
	}
	// A key store can serve as a trust store too.
	key, first, rest, err := pkcs12.DecodeChain(data, options.password)
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return storeContents{}, options.wrongPassword()
	}
	if err != nil {
		return storeContents{}, fmt.Errorf("is not PEM, JKS, or PKCS12 with one password and at most one key: %w", err)
	}
	return storeContents{key, append([]*x509.Certificate{first}, rest...)}, nil
}

func (u openOptions) wrongPassword() error {
	key := keyTrustPassword
	if u.wantKey {
		key = keyStorePassword
	}
	return fmt.Errorf("%s does not open it, or it is damaged", key)
}

// identity puts the key's own certificate first, wherever the store had it.
func (c storeContents) identity() (*tls.Certificate, error) {
	signer, ok := c.key.(crypto.Signer)
	if !ok {
		return nil, errors.New("holds no RSA, ECDSA or Ed25519 private key")
	}
	own := slices.IndexFunc(c.certificates, func(certificate *x509.Certificate) bool {
		public, ok := certificate.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if own < 0 {
		return nil, errors.New("holds no certificate for its private key")
	}
	identity := &tls.Certificate{PrivateKey: signer, Leaf: c.certificates[own], Certificate: [][]byte{c.certificates[own].Raw}}
	for _, certificate := range c.certificates {
		// Java refuses a chain that has a certificate twice.
		if !slices.ContainsFunc(identity.Certificate, func(raw []byte) bool { return bytes.Equal(raw, certificate.Raw) }) {
			identity.Certificate = append(identity.Certificate, certificate.Raw)
		}
	}
	return identity, nil
}
