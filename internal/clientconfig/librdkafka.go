package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/clientconfig/kerberos"
)

// The keys that librdkafka has, and the Java client has not. kcat and Confluent's Python, Go and .NET clients use them.
const (
	rdCALocation   = "ssl.ca.location"
	rdCAPEM        = "ssl.ca.pem"
	rdCertLocation = "ssl.certificate.location"
	rdCertPEM      = "ssl.certificate.pem"
	rdKeyLocation  = "ssl.key.location"
	rdKeyPEM       = "ssl.key.pem"

	rdMechanisms   = "sasl.mechanisms"
	rdUsername     = "sasl.username"
	rdPassword     = "sasl.password"
	rdKeytab       = "sasl.kerberos.keytab"
	rdPrincipal    = "sasl.kerberos.principal"
	rdOAuthMethod  = "sasl.oauthbearer.method"
	rdClientID     = "sasl.oauthbearer.client.id"
	rdClientSecret = "sasl.oauthbearer.client.secret"
	rdExtensions   = "sasl.oauthbearer.extensions"
)

func isLibrdkafkaKey(key string) bool {
	switch key {
	case rdCALocation, rdCAPEM, rdCertLocation, rdCertPEM, rdKeyLocation, rdKeyPEM, rdMechanisms, rdUsername,
		rdPassword, rdKeytab, rdPrincipal, rdOAuthMethod, rdClientID, rdClientSecret, rdExtensions:
		return true
	}
	return false
}

var librdkafkaLine = regexp.MustCompile(`^([\w.-]+)\s*[=:\s]\s*(.*)$`)

// parseLibrdkafka reads a file as kcat does, with no escapes and in UTF-8, since only the same reading gives the
// same passwords. It returns nil for a file that is meant for Java, or has PEM text over several lines.
func parseLibrdkafka(text []byte) map[string]string {
	all, isOwn := map[string]string{}, false
	for line := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' || r == '\r' }) {
		pair := librdkafkaLine.FindStringSubmatch(strings.TrimSpace(line))
		if pair == nil {
			continue
		}
		key, value := pair[1], pair[2]
		if key == keyJAAS || strings.HasPrefix(key, "ssl.truststore.") || strings.Contains(value, "-----BEGIN ") {
			return nil
		}
		all[key], isOwn = value, isOwn || isLibrdkafkaKey(key) && value != ""
	}
	if !isOwn {
		return nil
	}
	return all
}

// checkDialects refuses a file that says one thing in both clients' keys, since either might be the stale one.
func (p properties) checkDialects() error {
	var errs []error
	for _, same := range []struct{ librdkafka, java []string }{
		{[]string{rdCALocation, rdCAPEM}, []string{keyTrustLocation, keyTrustCertificates}},
		{[]string{rdCertLocation, rdCertPEM, rdKeyLocation, rdKeyPEM}, []string{keyStoreLocation, keyStoreKey, keyStoreChain}},
		{[]string{rdUsername, rdPassword, rdKeytab, rdPrincipal, rdClientID, rdClientSecret, rdExtensions}, []string{keyJAAS}},
	} {
		if one, other := p.firstSet(same.librdkafka...), p.firstSet(same.java...); one != "" && other != "" {
			errs = append(errs, fmt.Errorf("%s is librdkafka's key for what %s says too; remove one", one, other))
		}
	}
	if p[rdMechanisms] != "" && p[keyMechanism] != "" && !strings.EqualFold(p[rdMechanisms], p[keyMechanism]) {
		errs = append(errs, fmt.Errorf("%s differs from %s; remove one", rdMechanisms, keyMechanism))
	}
	return errors.Join(errs...)
}

// firstSet returns the first of the keys that has a value, or "".
func (p properties) firstSet(keys ...string) string {
	if i := slices.IndexFunc(keys, func(key string) bool { return p[key] != "" }); i >= 0 {
		return keys[i]
	}
	return ""
}

// openLibrdkafkaIdentity is [properties.open] for a key and a certificate that are given apart.
func (p properties) openLibrdkafkaIdentity(options openOptions) (source string, found storeContents, _ error) {
	keySource, key, err := p.open(rdKeyLocation, options, rdKeyPEM)
	if err != nil {
		return keySource, found, err
	}
	source, found, err = p.open(rdCertLocation, openOptions{}, rdCertPEM)
	switch {
	case err != nil:
		return source, found, err
	case keySource == "":
		return source, found, fmt.Errorf("needs its private key in %s", rdKeyLocation)
	case source == "":
		return keySource, found, fmt.Errorf("needs its certificate in %s", rdCertLocation)
	}
	found.key = key.key
	return keySource + " with " + source, found, nil
}

func (p properties) librdkafkaKerberos() (kerberos.Login, error) {
	login := kerberos.Login{Principal: p[rdPrincipal], Keytab: p[rdKeytab], Service: cmp.Or(p[keyService], "kafka")}
	switch {
	case login.Keytab == "":
		return login, fmt.Errorf("%s needs %s: only a keytab is supported, and not kinit's cache", rdPrincipal, rdKeytab)
	case login.Principal == "":
		return login, fmt.Errorf("%s needs %s", rdKeytab, rdPrincipal)
	}
	return login, nil
}

// librdkafkaOAuth returns what the options of sasl.jaas.config would be.
func (p properties) librdkafkaOAuth() (map[string]string, error) {
	if p[rdClientID] == "" || p[rdClientSecret] == "" {
		return nil, fmt.Errorf("%s and %s are both needed for %s", rdClientID, rdClientSecret, mechanismOAuth)
	}
	options := map[string]string{"clientId": p[rdClientID], "clientSecret": p[rdClientSecret]}
	for extension := range strings.FieldsFuncSeq(p[rdExtensions], func(r rune) bool { return r == ',' }) {
		name, value, ok := strings.Cut(strings.TrimSpace(extension), "=")
		if !ok {
			return nil, fmt.Errorf("%s is not written as name=value,name=value", rdExtensions)
		}
		options["extension_"+name] = value
	}
	_, err := p.choice(rdOAuthMethod, "oidc")
	return options, err
}
