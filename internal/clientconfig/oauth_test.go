package clientconfig

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const (
	useOAuth   = useSASL + "sasl.mechanism=OAUTHBEARER"
	oauthLogin = keyJAAS + "=" + securityPackage + "oauthbearer.OAuthBearerLoginModule required "
)

// signIn returns a function that gives the first message to a broker, with tokens from handler.
func signIn(t *testing.T, handler http.HandlerFunc) func() (string, error) {
	authority := testenv.NewAuthority(t)
	c := parse(t, useOAuth, keyTokenURL+"="+serveTLS(t, authority, handler)+"/token?key="+secret, oauthLogin+
		fmt.Sprintf(`clientId=ann clientSecret=%q scope="a b" extension_pool=p1 ssl.truststore.location=%q;`, secret, authority.CertPath))
	return func() (string, error) {
		_, hello, err := c.mechanism.Authenticate(t.Context(), "")
		return string(hello), err
	}
}

func TestTokenIsKeptOnlyWhileItLasts(t *testing.T) {
	for life, second := range map[int]string{3600: "t1", -1: "t2", 0: "t2"} {
		var issued atomic.Int32
		hello := signIn(t, func(w http.ResponseWriter, r *http.Request) {
			id, password, _ := r.BasicAuth()
			if id == "ann" && password == secret && r.FormValue("scope") == "a b" && r.FormValue("grant_type") == "client_credentials" {
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"access_token":"t%d","expires_in":%d}`, issued.Add(1), life)
			}
		})
		for _, token := range []string{"t1", second} {
			got, err := hello()
			require.NoError(t, err)
			require.Equal(t, "n,,\x01auth=Bearer "+token+"\x01pool=p1\x01\x01", got, "a life of %d s", life)
		}
	}
}

func TestTokenFailuresShowNoSecret(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"it answered 401, invalid_client": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, secret)
		},
		"it answered 307": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/next", http.StatusTemporaryRedirect)
		},
		"holds no token": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, secret) },
		"EOF":            func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		_, err := signIn(t, handler)()
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), secret)
	}
}

func TestOAuthRefusals(t *testing.T) {
	const endpoint, client = keyTokenURL + "=https://login.invalid", oauthLogin + "clientId=ann clientSecret=" + secret
	requireRefused(t, "must be an https or http URL", useOAuth, client+";", keyTokenURL+"=file:///token")
	requireRefused(t, "needs clientId", useOAuth, endpoint, oauthLogin+";")
	requireRefused(t, "class=a.B is not supported", useOAuth, endpoint, client+";", keyLoginHandler+"=a.B")
	requireRefused(t, "ssl.provider is not supported", useOAuth, endpoint, client+" ssl.provider=a;")
	require.Equal(t, mechanismOAuth, parse(t, useOAuth, endpoint, oauthLogin+";", keyClientID+"=ann", keyClientSecret+"="+secret).mechanism.Name())
}
