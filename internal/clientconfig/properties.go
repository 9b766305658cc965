package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	javaproperties "github.com/magiconair/properties"
)

const (
	keyProtocol = "security.protocol"

	keyTrustType         = "ssl.truststore.type"
	keyTrustLocation     = "ssl.truststore.location"
	keyTrustPassword     = "ssl.truststore.password"
	keyTrustCertificates = "ssl.truststore.certificates"
	keyStoreType         = "ssl.keystore.type"
	keyStoreLocation     = "ssl.keystore.location"
	keyStorePassword     = "ssl.keystore.password"
	keyStoreKey          = "ssl.keystore.key"
	keyStoreChain        = "ssl.keystore.certificate.chain"
	keyKeyPassword       = "ssl.key.password"
	keyIdentification    = "ssl.endpoint.identification.algorithm"
	keyVersions          = "ssl.enabled.protocols"

	keyMechanism    = "sasl.mechanism"
	keyJAAS         = "sasl.jaas.config"
	keyService      = "sasl.kerberos.service.name"
	keyLoginHandler = "sasl.login.callback.handler.class"
	keyRetriever    = "sasl.oauthbearer.jwt.retriever.class"
	keyTokenURL     = "sasl.oauthbearer.token.endpoint.url"
	keyClientID     = "sasl.oauthbearer.client.credentials.client.id"
	keyClientSecret = "sasl.oauthbearer.client.credentials.client.secret"
	keyScope        = "sasl.oauthbearer.scope"
)

var (
	// securityKey leaves out the keys that tune a producer or a consumer. It is
	// strict, since a line that lost its backslash turns a secret into a key.
	securityKey = regexp.MustCompile(`^(?i:ssl|sasl|security)\.[A-Za-z0-9._-]+$`)
	placeholder = regexp.MustCompile(`\$\{[^}]*:[^}]*\}`)
)

// properties has the keys about security, and no others.
type properties map[string]string

func parseProperties(text []byte) (properties, error) {
	all := parseLibrdkafka(text)
	if all == nil {
		// Kafka reads the file as Latin-1, and only the same reading gives the same passwords.
		loader := javaproperties.Loader{Encoding: javaproperties.ISO_8859_1, DisableExpansion: true}
		parsed, err := loader.LoadBytes(text)
		if err != nil {
			return nil, err
		}
		all = parsed.Map()
	}
	p := properties{}
	for key, value := range all {
		if securityKey.MatchString(key) {
			p[key] = strings.TrimSpace(value)
		}
	}
	_, hasProviders := all["config.providers"]
	return p, cmp.Or(p.checkNotMSKIAM(), p.check(hasProviders), p.checkDialects())
}

func (p properties) check(hasProviders bool) error {
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(p)) {
		switch {
		case p[key] != "" && !isSupported(key):
			errs = append(errs, unsupported(key))
		case hasProviders && placeholder.MatchString(p[key]):
			errs = append(errs,
				fmt.Errorf("%s has a placeholder, and config.providers is not supported; write the value itself", key))
		}
	}
	return errors.Join(errs...)
}

func isSupported(key string) bool {
	switch key {
	case keyProtocol, keyTrustType, keyTrustLocation, keyTrustPassword, keyTrustCertificates,
		keyStoreType, keyStoreLocation, keyStorePassword, keyStoreKey, keyStoreChain, keyKeyPassword,
		keyIdentification, keyVersions,
		keyMechanism, keyJAAS, keyService, keyLoginHandler,
		keyRetriever, keyTokenURL, keyClientID, keyClientSecret, keyScope:
		return true
	// The rest tune Java's machinery, and change neither who is trusted nor who signs in.
	case "ssl.protocol", "ssl.keymanager.algorithm", "ssl.trustmanager.algorithm", "ssl.secure.random.implementation",
		"sasl.login.connect.timeout.ms", "sasl.login.read.timeout.ms", "sasl.oauthbearer.header.urlencode",
		"sasl.kerberos.kinit.cmd", "sasl.kerberos.min.time.before.relogin",
		"sasl.kerberos.ticket.renew.jitter", "sasl.kerberos.ticket.renew.window.factor":
		return true
	}
	return isLibrdkafkaKey(key) ||
		strings.HasPrefix(key, "sasl.login.refresh.") || strings.HasPrefix(key, "sasl.login.retry.")
}

func (p properties) protocol() (string, error) {
	if p[keyProtocol] == "" && len(p) > 0 {
		// Kafka would fall back on PLAINTEXT, which nobody who sets these keys wants.
		return "", fmt.Errorf("%s is not set, so the ssl and sasl keys would do nothing; set it to SSL, SASL_SSL, "+
			"SASL_PLAINTEXT or PLAINTEXT", keyProtocol)
	}
	return p.choice(keyProtocol, plaintext, ssl, saslPlaintext, saslSSL)
}

// choice returns the word that a key has, in any letter case. The first is the default.
func (p properties) choice(key string, words ...string) (string, error) {
	for _, word := range words {
		if p[key] == "" || strings.EqualFold(p[key], word) {
			return word, nil
		}
	}
	return "", fmt.Errorf("%s%s is not supported; write one of %s, with no quotes or comment", key, safeToQuote(p[key]),
		strings.Join(words, ", "))
}

var oneWord = regexp.MustCompile(`^[A-Za-z0-9._-]{1,120}$`)

// safeToQuote gives a value for an error only if it is one word. A stray backslash
// joins it with the next line, which may hold a secret.
func safeToQuote(value string) string {
	if oneWord.MatchString(value) {
		return "=" + value
	}
	return " has a value that"
}
