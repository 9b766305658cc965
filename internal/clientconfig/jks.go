package clientconfig

import (
	"bytes"
	"crypto/sha1"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
)

func decodeJKS(data []byte, options openOptions) (found storeContents, _ error) {
	if options.password == "" && !options.wantKey {
		data = withEmptyPassword(data)
	}
	store := keystore.New(keystore.WithOrderedAliases())
	if err := store.Load(bytes.NewReader(data), latin1(options.password)); err != nil {
		return found, options.wrongPassword()
	}
	if options.wantKey {
		return keyOfJKS(store, options.keyPassword)
	}
	for _, alias := range store.Aliases() {
		entry, err := store.GetTrustedCertificateEntry(alias)
		if err != nil {
			// Java trusts a key's own certificate too.
			chain, _ := store.GetPrivateKeyEntryCertificateChain(alias)
			entry.Certificate = append(chain, keystore.Certificate{})[0]
		}
		// The JDK's own trust store has a few that Go cannot parse, which must not spoil the rest.
		_ = found.addCertificate(entry.Certificate.Content)
	}
	return found, nil
}

func keyOfJKS(store keystore.KeyStore, password string) (found storeContents, _ error) {
	aliases := slices.DeleteFunc(store.Aliases(), store.IsTrustedCertificateEntry)
	switch {
	case len(aliases) == 0:
		return found, nil
	case len(aliases) > 1:
		return found, fmt.Errorf("holds several private keys (%s); leave the client's alone in it", strings.Join(aliases, ", "))
	}
	entry, err := store.GetPrivateKeyEntry(aliases[0], latin1(password))
	if err != nil {
		return found, fmt.Errorf("%s does not open its key", keyKeyPassword)
	}
	for _, certificate := range entry.CertificateChain {
		if err := found.addCertificate(certificate.Content); err != nil {
			return found, err
		}
	}
	found.key, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey)
	return found, err
}

// withEmptyPassword replaces the closing checksum. In a trust store the password
// keys nothing else, and Java skips the check without one; the library cannot.
func withEmptyPassword(data []byte) []byte {
	body := data[:max(len(data)-sha1.Size, 0)]
	sum := sha1.Sum(slices.Concat([]byte("Mighty Aphrodite"), body)) // the format's fixed salt
	return slices.Concat(body, sum[:])
}

// latin1 is the form in which the library takes Java's characters.
func latin1(password string) (narrow []byte) {
	for _, r := range password {
		narrow = append(narrow, byte(r))
	}
	return narrow
}
