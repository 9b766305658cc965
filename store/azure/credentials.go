package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

const credentialsHint = "credentials_file, AZURE_STORAGE_CONNECTION_STRING, or AZURE_STORAGE_ACCOUNT with AZURE_STORAGE_KEY, " +
	"AZURE_STORAGE_SAS_TOKEN or an identity that has a Storage Blob Data role"

// account is how to reach a storage account and sign in to it.
type account struct {
	name, endpoint, key, sas string
	// protocol and suffix make the usual endpoint in a cloud, by default the public one.
	protocol, suffix string
}

func newClients(ctx context.Context, c Config, transport *remote.Transport) (*remote.Rotating[*container.Client], error) {
	if c.CredentialsFile == "" {
		client, err := accountFromEnv(c.Account).newClient(c, transport)
		return remote.Fixed(client), err
	}
	var first string
	return remote.NewRotating(ctx, c.CredentialsFile, func(content []byte) (*container.Client, error) {
		a := parseConnectionString(string(content))
		if a.key == "" && a.sas == "" {
			return nil, fmt.Errorf("%w: it is no connection string with AccountKey or SharedAccessSignature", store.ErrDenied)
		}
		if !a.mayBe(c.Account) {
			return nil, errors.New("it is for another account than account=" + c.Account)
		}
		a = a.named(c.Account)
		// A new secret must not move an open store to another account.
		first = cmp.Or(first, a.endpoint)
		if c.Endpoint == "" && a.endpoint != first {
			return nil, errors.New("it names another account than it did")
		}
		return a.newClient(c, transport)
	})
}

func (a account) newClient(c Config, transport *remote.Transport) (*container.Client, error) {
	address, err := a.containerURL(c)
	if err != nil {
		return nil, err
	}
	options := &container.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport:       remote.NewClient(transport),
		Retry:           policy.RetryOptions{MaxRetries: -1},
		PerCallPolicies: []policy.Policy{versionPolicy{}}, // These run before the request is signed.
	}}
	switch {
	case a.key != "":
		credential, err := container.NewSharedKeyCredential(a.name, a.key)
		if err != nil || a.name == "" {
			return nil, fmt.Errorf("%w: a key must be base64, and needs an account name", store.ErrDenied)
		}
		return container.NewClientWithSharedKeyCredential(address.String(), credential, options)
	case a.sas != "":
		address.RawQuery = strings.TrimPrefix(a.sas, "?")
		if _, err := url.Parse(address.String()); err != nil { // Its text quotes the token.
			return nil, fmt.Errorf("%w: the SAS token is malformed", store.ErrDenied)
		}
		return container.NewClientWithNoCredential(address.String(), options)
	}
	identity, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", store.ErrDenied, err)
	}
	return container.NewClient(address.String(), tokenSource{identity}, options)
}

// tokenSource marks a failure to get a token, which would otherwise read as a
// fault of the endpoint. It stays open to retries.
type tokenSource struct{ azcore.TokenCredential }

func (e tokenSource) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := e.TokenCredential.GetToken(ctx, options)
	if err != nil {
		return token, fmt.Errorf("%w: get a token: %w", store.ErrDenied, err)
	}
	return token, nil
}

// accountFromEnv leaves out the secrets of any account but the named one, since
// a process may have stores in two. An account with no secret uses the identity.
func accountFromEnv(name string) account {
	connection := os.Getenv("AZURE_STORAGE_CONNECTION_STRING")
	if a := parseConnectionString(connection); connection != "" && a.mayBe(name) {
		return a.named(name)
	}
	a := account{
		name: os.Getenv("AZURE_STORAGE_ACCOUNT"),
		key:  strings.TrimSpace(os.Getenv("AZURE_STORAGE_KEY")),
		sas:  strings.TrimSpace(os.Getenv("AZURE_STORAGE_SAS_TOKEN")),
	}
	if !a.mayBe(name) {
		a = account{}
	}
	return a.named(name)
}

// mayBe is false if a is known to be another account. A connection string with a SAS may have only an endpoint.
func (a account) mayBe(name string) bool {
	switch {
	case name == "":
		return true
	case a.name != "":
		return a.name == name
	}
	return a.endpoint == "" || strings.Contains(a.endpoint, "://"+name+".") ||
		strings.HasSuffix(strings.TrimRight(a.endpoint, "/"), "/"+name)
}

// parseConnectionString is not left to the SDK, so that the store's own
// endpoint can take precedence.
func parseConnectionString(connection string) account {
	fields := map[string]string{}
	for field := range strings.FieldsFuncSeq(connection, func(r rune) bool { return r == ';' || r == '\n' }) {
		name, value, _ := strings.Cut(field, "=")
		fields[strings.ToLower(strings.TrimSpace(name))] = strings.TrimSpace(value)
	}
	return account{
		name: fields["accountname"], endpoint: fields["blobendpoint"],
		key: fields["accountkey"], sas: fields["sharedaccesssignature"],
		protocol: fields["defaultendpointsprotocol"], suffix: fields["endpointsuffix"],
	}
}

// named gives the account this name if it has none, and its usual endpoint if it has none.
func (a account) named(name string) account {
	a.name = cmp.Or(a.name, name)
	if a.endpoint == "" && a.name != "" {
		a.endpoint = fmt.Sprintf("%s://%s.blob.%s", cmp.Or(a.protocol, "https"), a.name, cmp.Or(a.suffix, "core.windows.net"))
	}
	return a
}

func (a account) containerURL(c Config) (*url.URL, error) {
	endpoint, err := url.Parse(cmp.Or(c.Endpoint, a.endpoint))
	if err != nil || endpoint.Host == "" {
		return nil, errors.New("no valid account name or endpoint is set: add account= to the URL")
	}
	return endpoint.JoinPath(c.Container), nil
}
