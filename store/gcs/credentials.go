package gcs

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"os"

	"cloud.google.com/go/storage"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/option"
	htransport "google.golang.org/api/transport/http"

	"github.com/sediment-kafka/sediment/store/internal/remote"
)

const credentialsHint = "credentials_file, GOOGLE_APPLICATION_CREDENTIALS " +
	"or the workload's service account, and its role on the bucket"

// identity sends requests under one set of credentials.
type identity struct {
	http.RoundTripper
	project string
}

// signer sends each request under the newest credentials.
type signer struct{ *remote.Rotating[identity] }

func (s signer) RoundTrip(request *http.Request) (*http.Response, error) {
	return s.Get().RoundTrip(request)
}

func (s *service) authenticate(ctx context.Context, file string) error {
	// The credentials keep this context, and refresh their token with it. They
	// trust the system's authorities, whichever the store's endpoint has.
	tokens, err := remote.NewTransport(ctx, "")
	if err != nil {
		return err
	}
	ctx = context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, remote.NewClient(tokens))
	identities, err := findIdentity(ctx, s.client.Transport, cmp.Or(file, os.Getenv("GOOGLE_APPLICATION_CREDENTIALS")))
	if err != nil {
		return err
	}
	s.client, s.project = remote.NewClient(signer{identities}), cmp.Or(s.project, identities.Get().project)
	return nil
}

func findIdentity(ctx context.Context, base http.RoundTripper, file string) (*remote.Rotating[identity], error) {
	use := func(credentials *google.Credentials, err error) (identity, error) {
		if err != nil {
			return identity{}, err
		}
		transport, err := htransport.NewTransport(ctx, base, option.WithCredentials(credentials), option.WithTelemetryDisabled())
		return identity{transport, credentials.ProjectID}, err
	}
	if file == "" {
		found, err := use(google.FindDefaultCredentials(ctx, storage.ScopeReadWrite))
		return remote.Fixed(found), err
	}
	return remote.NewRotating(ctx, file, func(content []byte) (identity, error) {
		var head struct {
			Type       google.CredentialsType
			PrivateKey string `json:"private_key"`
		}
		if json.Unmarshal(content, &head) != nil || head.Type == "" {
			return identity{}, errors.New(`it is not JSON with a "type"`)
		}
		// The SDK parses the key only for the first token, when the last good file would be gone.
		if block, _ := pem.Decode([]byte(head.PrivateKey)); head.Type == google.ServiceAccount && block == nil {
			return identity{}, errors.New(`its "private_key" is not PEM`)
		}
		return use(google.CredentialsFromJSONWithType(ctx, content, head.Type, storage.ScopeReadWrite))
	})
}
