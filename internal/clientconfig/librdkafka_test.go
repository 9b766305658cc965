package clientconfig

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func plainHello(t *testing.T, lines ...string) string {
	_, hello, err := parse(t, lines...).mechanism.Authenticate(t.Context(), "")
	require.NoError(t, err)
	return string(hello)
}

func TestLibrdkafkaPasswordsHaveNoEscapes(t *testing.T) {
	const password = `é\u\n#=${a:b}\`
	require.Equal(t, "\x00ann\x00"+password, plainHello(t,
		"# sasl.username=bob", "sasl.password="+password, " sasl.username = ann\rsasl.mechanisms=PLAIN", useSASL))
}

func TestAnEmptyKeyOfLibrdkafkasLeavesAFileToJavasRules(t *testing.T) {
	p, err := parseProperties([]byte(rdUsername + "=\n" + keyStorePassword + `=a\:b`))
	require.NoError(t, err)
	require.Equal(t, "a:b", p[keyStorePassword])
}

func TestLibrdkafkaTLS(t *testing.T) {
	authority := testenv.NewAuthority(t)
	url, ann := serveTLS(t, authority, tellName), authority.Issue(t, "ann")
	trust, cert, key := rdCALocation+"="+authority.CertPath, rdCertLocation+"="+ann.CertPath, rdKeyLocation+"="+ann.Path
	files := parse(t, "security.protocol=ssl", trust, cert, key)
	requireSeenAs(t, "ann", url, files.TLS())
	requireSeenAs(t, "", url, files.AnonymousTLS())
	requireSeenAs(t, "ann", url, parse(t, useSSL, rdCAPEM+"="+inline(read(t, authority.CertPath)),
		rdCertPEM+"="+inline(read(t, ann.CertPath)), rdKeyPEM+"="+inline(read(t, ann.Path))).TLS())
	require.Nil(t, parse(t, useSSL, rdCALocation+"=probe").TLS().RootCAs)

	misnamed := parse(t, useSSL, trust, keyIdentification+"=none").TLS()
	misnamed.ServerName = "other.invalid"
	requireSeenAs(t, "", url, misnamed)

	requireRefused(t, "needs its private key in ssl.key.location", useSSL, cert)
	requireRefused(t, "needs its certificate in ssl.certificate.location", useSSL, key)
	requireRefused(t, "no certificate for its private key", useSSL, cert, rdKeyLocation+"="+authority.Path)
	requireRefused(t, "ssl.ca.location is librdkafka's key for what ssl.truststore.location says too",
		useSSL, trust, keyTrustLocation+"="+authority.CertPath)
}

func TestLibrdkafkaOAuth(t *testing.T) {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, password, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"%s.%s.%s"}`, id, password, r.FormValue("scope"))
	}))
	defer endpoint.Close()
	good := strings.Join([]string{
		useSASL, "sasl.mechanisms=OAUTHBEARER", rdOAuthMethod + "=oidc", keyTokenURL + "=" + endpoint.URL,
		rdClientID + "=ann", rdClientSecret + "=" + secret, keyScope + "=read", rdExtensions + "=pool=p1",
	}, "\n")
	require.Equal(t, "n,,\x01auth=Bearer ann."+secret+".read\x01pool=p1\x01\x01", plainHello(t, good))
	requireRefused(t, "are both needed", good, rdClientID+"=")
	requireRefused(t, "write one of oidc", good, rdOAuthMethod+"=default")
	requireRefused(t, "is not written as name=value", good, rdExtensions+"="+secret)
}

func TestOnlyAKeyThatNoClientHasIsCalledMisspelt(t *testing.T) {
	const msk = "software.amazon.msk.auth.iam."
	for text, want := range map[string]string{
		"sasl.mechanism=AWS_MSK_IAM\n" + keyJAAS + "=" + msk + "IAMLoginModule required;\n" +
			"sasl.client.callback.handler.class=" + msk + "IAMClientCallbackHandler": "sasl.mechanism asks for Amazon MSK's IAM",
		"sasl.mechanism=OAUTHBEARER\n" + keyLoginHandler + "=" + msk + "IAMOAuthBearerLoginCallbackHandler": "turn on SASL/SCRAM",

		"sasl.client.callback.handler.class=a.B":      "cannot load Java classes",
		"ssl.engine.location=a.so":                    "does not use OpenSSL",
		"ssl.cipher.suites=A":                         "Go's secure defaults",
		"ssl.crl.location=a.crl":                      "no revocation list",
		"ssl.client.auth=required":                    "a broker's key",
		"sasl.oauthbearer.config=principal=" + secret: "tokens come only from",
		"SASL.Mechanism=PLAIN":                        "lower case",
		"sasl.mechanisms=PLAIN\nsasl.username=ann":    "sasl.username and sasl.password are both needed",
		"sasl.mechanisms=PLAIN\nsasl.mechanism=NTLM":  "sasl.mechanisms differs from sasl.mechanism",
		"sasl.mechanisms=NTLM":                        "sasl.mechanisms=NTLM is not supported",
	} {
		requireRefused(t, want, useSASL, text)
		_, err := Parse([]byte(useSASL + text))
		require.NotContains(t, err.Error(), "spelling")
	}
	requireRefused(t, "sasl.mechansim is not supported; check its spelling", useSASL, "sasl.mechansim=PLAIN")
}

// FuzzLibrdkafka takes its input as a password.
func FuzzLibrdkafka(f *testing.F) {
	f.Add(`a\u=b\`)
	f.Fuzz(func(t *testing.T, password string) {
		all := parseLibrdkafka([]byte(rdPassword + "=" + password + "\n" + rdUsername + "=ann"))
		if password == strings.TrimSpace(password) && !strings.ContainsAny(password, "\r\n") && !strings.Contains(password, "BEGIN") {
			require.Equal(t, map[string]string{rdPassword: password, rdUsername: "ann"}, all)
		}
	})
}
