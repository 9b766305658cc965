package clientconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const tokenTimeout = 10 * time.Second

// tokenSource gets tokens by the client credentials grant.
type tokenSource struct {
	grant      clientcredentials.Config
	client     *http.Client
	host       string
	extensions map[string]string
	cached     atomic.Pointer[cachedToken]
}

type cachedToken struct {
	text    string
	renewAt time.Time
}

func (p properties) oauth() (sasl.Mechanism, error) {
	const handler, kafka = "OAuthBearerLoginCallbackHandler", securityPackage + "oauthbearer."
	_, handlerErr := p.choice(keyLoginHandler, kafka+handler, kafka+"secured."+handler)
	_, retrieverErr := p.choice(keyRetriever, kafka+"ClientCredentialsJwtRetriever", kafka+"DefaultJwtRetriever")
	options, err := p.oauthOptions()
	if err := cmp.Or(handlerErr, retrieverErr, err); err != nil {
		return nil, err
	}
	endpoint, err := url.Parse(p[keyTokenURL])
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, fmt.Errorf("%s must be an https or http URL; "+
			"tokens from a file and unsecured tokens are not supported", keyTokenURL)
	}
	source := &tokenSource{
		host: endpoint.Host, extensions: trimKeyPrefix(options, "extension_"),
		grant: clientcredentials.Config{
			TokenURL:     p[keyTokenURL],
			ClientID:     cmp.Or(p[keyClientID], options["clientId"]),
			ClientSecret: cmp.Or(p[keyClientSecret], options["clientSecret"]),
			Scopes:       strings.Fields(cmp.Or(p[keyScope], options["scope"])),
		},
	}
	if source.grant.ClientID == "" || source.grant.ClientSecret == "" {
		return nil, fmt.Errorf(`%s needs clientId="..." and clientSecret="..." for %s`, keyJAAS, mechanismOAuth)
	}
	source.client, err = endpointClient(options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", keyJAAS, err)
	}
	return oauth.Oauth(source.auth), nil
}

func (p properties) oauthOptions() (map[string]string, error) {
	if p[keyJAAS] == "" && p.firstSet(rdMechanisms, rdOAuthMethod, rdClientID, rdClientSecret) != "" {
		return p.librdkafkaOAuth()
	}
	return p.loginOptions(securityPackage + "oauthbearer.OAuthBearerLoginModule")
}

func trimKeyPrefix(options map[string]string, prefix string) map[string]string {
	found := map[string]string{}
	for name, value := range options {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			found[rest] = value
		}
	}
	return found
}

// endpointClient takes its TLS settings from the login's own options, as Kafka does.
func endpointClient(options map[string]string) (*http.Client, error) {
	p := properties{}
	for name, value := range options {
		if securityKey.MatchString(name) {
			p[name] = value
		}
	}
	config, err := p.tlsConfig()
	return &http.Client{
		Timeout:   tokenTimeout,
		Transport: &http.Transport{TLSClientConfig: config, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		// A redirect would take the secret to a host that the file does not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, cmp.Or(p.check(false), err)
}

// auth renews a token after four fifths of its life. One of unknown life is used once.
func (s *tokenSource) auth(ctx context.Context) (oauth.Auth, error) {
	cached := s.cached.Load()
	if cached == nil || !time.Now().Before(cached.renewAt) {
		token, err := s.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, s.client))
		if err != nil {
			return oauth.Auth{}, fmt.Errorf("get an OAuth token from %s: %w", s.host, withoutSecrets(err))
		}
		cached = &cachedToken{text: token.AccessToken}
		if !token.Expiry.IsZero() {
			cached.renewAt = token.Expiry.Add(-time.Until(token.Expiry) / 5)
		}
		s.cached.Store(cached)
	}
	return oauth.Auth{Token: cached.text, Extensions: s.extensions}, nil
}

// withoutSecrets drops the URL, and the body of a refusal, which may repeat the request.
func withoutSecrets(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return errors.New("its answer holds no token")
	}
	switch refusal.ErrorCode {
	case "invalid_request", "invalid_client", "invalid_grant", "invalid_scope", "unauthorized_client", "unsupported_grant_type":
		return fmt.Errorf("it answered %d, %s", refusal.Response.StatusCode, refusal.ErrorCode)
	}
	return fmt.Errorf("it answered %d", refusal.Response.StatusCode)
}
