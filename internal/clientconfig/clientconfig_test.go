package clientconfig

import (
	"crypto/tls"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	useSASL    = "security.protocol=SASL_PLAINTEXT\n"
	plainLogin = keyJAAS + "=" + securityPackage + `plain.PlainLoginModule required username="ann" password="` + secret + `";`
	usePlain   = useSASL + "sasl.mechanism=PLAIN\n" + plainLogin + "\n"
)

func TestProtocols(t *testing.T) {
	for protocol, options := range map[string]int{plaintext: 0, ssl: 1, saslPlaintext: 1, saslSSL: 2} {
		c := parse(t, usePlain, "group.id=audit", keyProtocol+" : "+protocol+" ")
		require.Len(t, c.Options(), options, protocol)
		require.Equal(t, protocol+" "+protocol, fmt.Sprintf("%+v %#v", c, c))
	}
	require.Nil(t, parse(t, "bootstrap.servers=a:1").AnonymousTLS())
}

func TestEnabledProtocols(t *testing.T) {
	require.EqualValues(t, tls.VersionTLS13, parse(t, useSSL, keyVersions+"=TLSv1.3").TLS().MinVersion)
	require.EqualValues(t, tls.VersionTLS12, parse(t, useSSL, keyVersions+"=TLSv1.2,TLSv1.1,TLSv1").TLS().MaxVersion)
}

func TestPlainSendsWhatTheFileSays(t *testing.T) {
	_, hello, err := parse(t, usePlain).mechanism.Authenticate(t.Context(), "")
	require.NoError(t, err)
	require.Equal(t, "\x00ann\x00"+secret, string(hello))
}

func TestRefusalsNameTheKeyAndNoSecret(t *testing.T) {
	const swallow = "\\\nssl.key.password=" + secret
	for text, want := range map[string]string{
		plainLogin:                                  "security.protocol is not set",
		useSASL + plainLogin:                        "sasl.mechanism is not set",
		useSASL + "sasl.mechanism=PLAIN":            "sasl.jaas.config is not set",
		usePlain + "sasl.mechanism=NTLM":            "sasl.mechanism=NTLM is not supported",
		usePlain + "sasl.mechanism=PLAIN" + swallow: "sasl.mechanism has a value that is not supported",
		usePlain + "sasl.mechanism=OAUTHBEARER":     "PlainLoginModule is not supported",
		usePlain + keyLoginHandler + "=a.B":         keyLoginHandler + " is not supported",
		usePlain + "sasl.password=" + secret:        "sasl.password is librdkafka's key for what sasl.jaas.config says too",
		usePlain + keyJAAS + "=a.B required;":       "module=a.B is not supported",

		usePlain + "config.providers=env\nssl.key.password=${env:" + secret + "}":       "config.providers is not supported",
		usePlain + keyJAAS + "=" + securityPackage + "plain.PlainLoginModule optional;": "needs username",

		useSSL + "\nssl.keystore.type=PKCS11":             "ssl.keystore.type=PKCS11 is not supported",
		useSSL + "\nssl.cipher.suites=A":                  "ssl.cipher.suites is not supported",
		useSSL + "\nssl.enabled.protocols=TLSv1.1":        "neither TLSv1.2 nor TLSv1.3",
		useSSL + "\n" + keyIdentification + "=ldaps":      "algorithm=ldaps is not supported",
		useSSL + "\nssl.keystore.location=no" + swallow:   "no such file",
		useSSL + "\nssl.keystore.location=" + t.TempDir(): "is a directory",

		useSSL + "\nssl.truststore.location=" + save(t, []byte(secret)):             "is not PEM, JKS, or PKCS12",
		useSSL + "\nssl.truststore.location=" + save(t, []byte("\xce\xce\xce\xce")): "JCEKS is not supported",
		useSSL + "\nssl.truststore.location=" + save(t, []byte("\xfe\xed\xfe\xed")): "damaged",
	} {
		requireRefused(t, want, text)
	}
}
