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
type account struct{ name, endpoint, key, sas string }

func newClients(ctx context.Context, c Config, transport *remote.Transport) (*remote.Rotating[*container.Client], error) {
	if c.CredentialsFile == "" {
		client, err := accountFromEnv().newClient(c, transport)
		return remote.Fixed(client), err
	}
	var first string
	return remote.NewRotating(ctx, c.CredentialsFile, func(content []byte) (*container.Client, error) {
		a := parseConnectionString(string(content))
		if a.key == "" && a.sas == "" {
			return nil, fmt.Errorf("%w: it is no connection string with AccountKey or SharedAccessSignature", store.ErrDenied)
		}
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
		Transport: remote.NewClient(transport),
		Retry:     policy.RetryOptions{MaxRetries: -1},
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

func accountFromEnv() account {
	if connection := os.Getenv("AZURE_STORAGE_CONNECTION_STRING"); connection != "" {
		return parseConnectionString(connection)
	}
	return account{
		name: os.Getenv("AZURE_STORAGE_ACCOUNT"),
		key:  strings.TrimSpace(os.Getenv("AZURE_STORAGE_KEY")),
		sas:  strings.TrimSpace(os.Getenv("AZURE_STORAGE_SAS_TOKEN")),
	}.withDefaultEndpoint("", "")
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
	}.withDefaultEndpoint(fields["defaultendpointsprotocol"], fields["endpointsuffix"])
}

// withDefaultEndpoint gives the account its usual endpoint in a cloud, by default the public one.
func (a account) withDefaultEndpoint(protocol, suffix string) account {
	if a.endpoint == "" && a.name != "" {
		a.endpoint = fmt.Sprintf("%s://%s.blob.%s", cmp.Or(protocol, "https"), a.name, cmp.Or(suffix, "core.windows.net"))
	}
	return a
}

func (a account) containerURL(c Config) (*url.URL, error) {
	endpoint, err := url.Parse(cmp.Or(c.Endpoint, a.endpoint))
	if err != nil || endpoint.Host == "" {
		return nil, errors.New("no valid account name or endpoint is set")
	}
	return endpoint.JoinPath(c.Container), nil
}
