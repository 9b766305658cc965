package clientconfig

import (
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/youmark/pkcs8"
)

// pemBlock needs no line ends, as encoding/pem does: a properties file drops
// them from a value that goes on over several lines.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

const reencrypt = "convert it with openssl pkcs8 -topk8 -v2 aes256"

func decodePEM(text []byte, options openOptions) (found storeContents, _ error) {
	blocks := pemBlock.FindAllStringSubmatch(string(text), -1)
	if len(blocks) == 0 {
		return found, errors.New("has no whole PEM block; in a properties file, " +
			"each line of one but the last ends with a backslash")
	}
	for _, block := range blocks {
		if err := found.addPEM(block[1], block[2], options); err != nil {
			return storeContents{}, err
		}
	}
	return found, nil
}

func (c *storeContents) addPEM(kind, body string, options openOptions) error {
	isKey := options.wantKey && strings.HasSuffix(kind, "PRIVATE KEY")
	if !isKey && kind != "CERTIFICATE" {
		return nil
	}
	if strings.Contains(body, "DEK-Info") {
		return errors.New("OpenSSL's traditional key encryption is not supported; " + reencrypt)
	}
	der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(body), ""))
	switch {
	case err != nil:
		return fmt.Errorf("its %s is damaged: %w", kind, err)
	case !isKey:
		return c.addCertificate(der)
	case c.key != nil:
		return errors.New("holds several private keys; leave the client's alone in it")
	}
	c.key, err = parseKey(kind, der, options.keyPassword)
	return err
}

func (c *storeContents) addCertificate(der []byte) error {
	certificate, err := x509.ParseCertificate(der)
	if err == nil {
		c.certificates = append(c.certificates, certificate)
	}
	return err
}

func parseKey(kind string, der []byte, password string) (crypto.PrivateKey, error) {
	switch kind {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(der)
	case "PRIVATE KEY":
		return x509.ParsePKCS8PrivateKey(der)
	case "ENCRYPTED PRIVATE KEY":
		return decryptKey(der, password)
	}
	return nil, fmt.Errorf("%s is not supported; give a PKCS8 key", kind)
}

func decryptKey(der []byte, password string) (crypto.PrivateKey, error) {
	if password == "" {
		return nil, fmt.Errorf("its key is encrypted, and %s is not set", keyKeyPassword)
	}
	key, err := pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
	if err != nil {
		return nil, fmt.Errorf("%s does not open its key (%w); if the password is right, %s", keyKeyPassword, err, reencrypt)
	}
	return key, nil
}
