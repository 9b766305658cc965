// Package gcs is a store in Google Cloud Storage. It signs in with application
// default credentials, or not at all at an http:// endpoint.
package gcs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"cloud.google.com/go/storage"
	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

const defaultEndpoint = "https://storage.googleapis.com"

// Config says where a store is. Only Bucket is required.
type Config struct {
	Bucket string
	// Prefix is the directory of the bucket that holds the store.
	Prefix string
	// Endpoint is the service's URL, by default https://storage.googleapis.com.
	Endpoint string
	// CAFile holds, as PEM, the only authorities to trust for the endpoint.
	// CredentialsFile is a JSON key or configuration. Both are read again when they change.
	CAFile, CredentialsFile string
	// StorageClass is for the objects that Put writes under keys that end in
	// ClassSuffix, with or without .zst and .age after it.
	StorageClass, ClassSuffix string
	// KMSKey encrypts every object that is written.
	KMSKey string
	// CreateBucket creates a missing bucket, in Project.
	CreateBucket bool
	// Project defaults to GOOGLE_CLOUD_PROJECT, and then to the credentials' project.
	Project string
	// MaxMemory is for all uploads; their parts get half. Zero means 96 MiB.
	MaxMemory int64
}

type service struct {
	bucket   *storage.BucketHandle
	client   *http.Client
	endpoint string
	project  string
	class    remote.Class
	kmsKey   string
	retries  remote.RetryPolicy
}

// Open returns the store, after checking that its bucket can be listed.
func Open(ctx context.Context, c Config) (store.Store, error) {
	name := "gs://" + c.Bucket
	endpoint := strings.TrimSuffix(strings.TrimRight(cmp.Or(c.Endpoint, defaultEndpoint), "/"), "/storage/v1")
	s := &service{endpoint: endpoint, retries: remote.RetryPolicyOf(ctx)}
	s.project = cmp.Or(c.Project, os.Getenv("GOOGLE_CLOUD_PROJECT"))
	s.class, s.kmsKey = remote.Class{Name: c.StorageClass, Suffix: c.ClassSuffix}, c.KMSKey
	transport, err := remote.NewTransport(ctx, c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	s.client = remote.NewClient(transport)
	if !strings.HasPrefix(endpoint, "http://") {
		if err := s.authenticate(ctx, c.CredentialsFile); err != nil {
			return nil, fmt.Errorf("open %s: %w: %w; check %s", name, store.ErrDenied, err, credentialsHint)
		}
	}
	// The HTTP client signs requests, so the SDK need not look for credentials.
	client, err := storage.NewClient(ctx, option.WithHTTPClient(s.client), option.WithoutAuthentication(),
		option.WithEndpoint(endpoint+"/storage/v1/"), storage.WithJSONReads())
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	client.SetRetry(storage.WithPolicy(storage.RetryNever))
	s.bucket = client.Bucket(c.Bucket)
	return remote.Open(ctx, s, remote.Config{
		Name: name, Prefix: c.Prefix, CreateBucket: c.CreateBucket, MaxMemory: c.MaxMemory,
		DeleteBatch: 1, Credentials: credentialsHint, WritesCold: c.StorageClass != "" && isCold(c.StorageClass),
	})
}

func (s *service) CreateBucket(ctx context.Context) error {
	err := translate(s.bucket.Create(ctx, s.project, nil))
	if err != nil && s.project == "" {
		return fmt.Errorf("%w; neither project= nor GOOGLE_CLOUD_PROJECT is set", err)
	}
	return err
}

// translate turns an answer into a [remote.StatusError], and drops the request's URL from
// other errors, since that of an upload session is a credential.
func translate(err error) error {
	if reply, ok := errors.AsType[*googleapi.Error](err); ok {
		return statusError(reply)
	}
	// The SDK's error quotes what it could not parse, which is meant to be a token.
	if err != nil && strings.Contains(err.Error(), "externalaccount: unable to parse") {
		return remote.NewStatusError(http.StatusUnauthorized, "the output of the credentials' executable cannot be parsed")
	}
	if login, ok := errors.AsType[*oauth2.RetrieveError](err); ok && login.Response.StatusCode < http.StatusTooManyRequests {
		return remote.NewStatusError(http.StatusUnauthorized, "the credentials got no token", login.ErrorCode)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}

// statusError goes by the reason, because a policy's refusal is a 412 too.
func statusError(reply *googleapi.Error) *remote.StatusError {
	var reasons []string
	for _, item := range reply.Errors {
		reasons = append(reasons, item.Reason)
	}
	reasons = slices.Compact(reasons)
	failure := remote.NewStatusError(reply.Code, strings.Join(reasons, ", "), reply.Message)
	if reply.Code == http.StatusPreconditionFailed && slices.Equal(reasons, []string{"conditionNotMet"}) {
		failure.Kind = store.ErrConflict
	}
	// A checksum mismatch has no reason of its own.
	failure.Transient = reply.Code == http.StatusBadRequest && strings.Contains(reply.Message, "CRC32C")
	return failure
}
