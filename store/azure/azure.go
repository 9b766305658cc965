// Package azure is a store in Azure Blob Storage. Credentials come from the
// environment: AZURE_STORAGE_CONNECTION_STRING, or AZURE_STORAGE_ACCOUNT with
// AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN or a Microsoft Entra identity.
package azure

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// Config says where a store is. Only Container is required.
type Config struct {
	Container string
	// Prefix is the directory of the container that holds the store.
	Prefix string
	// Account takes the place of AZURE_STORAGE_ACCOUNT. A secret that the environment has for another is not used.
	Account string
	// Endpoint is the account's URL, by default https://<account>.blob.core.windows.net.
	Endpoint string
	// CAFile holds, as PEM, the only authorities to trust for the endpoint.
	// CredentialsFile holds a connection string. Both are read again when they change.
	CAFile, CredentialsFile string
	// AccessTier is for the blobs that Put writes under keys that end in
	// TierSuffix, with or without .zst and .age after it. It must be one that can be read at once.
	AccessTier, TierSuffix string
	// EncryptionScope encrypts every blob that is written.
	EncryptionScope string
	// CreateBucket creates the container if it is missing.
	CreateBucket bool
	// MaxMemory is for all uploads; their parts get half. Zero means 96 MiB.
	MaxMemory int64
}

type service struct {
	client  *remote.Rotating[*container.Client]
	tier    remote.Class
	scope   *blob.CPKScopeInfo
	retries remote.RetryPolicy
}

// Open returns the store, after checking that its container can be listed.
func Open(ctx context.Context, c Config) (store.Store, error) {
	name := "azblob://" + c.Container
	s := &service{
		retries: remote.RetryPolicyOf(ctx), tier: remote.Class{Name: c.AccessTier, Suffix: c.TierSuffix},
		scope: &blob.CPKScopeInfo{EncryptionScope: remote.Optional(c.EncryptionScope)},
	}
	transport, err := remote.NewTransport(ctx, c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	s.client, err = newClients(ctx, c, transport)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w; check %s", name, err, credentialsHint)
	}
	return remote.Open(ctx, s, remote.Config{
		Name: name, Prefix: c.Prefix, CreateBucket: c.CreateBucket, MaxMemory: c.MaxMemory,
		DeleteBatch: 1, Credentials: credentialsHint, WritesCold: isCold(c.AccessTier),
	})
}

func (s *service) CreateBucket(ctx context.Context) error {
	_, err := s.client.Get().Create(ctx, nil)
	return translate(err)
}

// translate keeps only the status and code of an answer, and the cause of a
// failed request: the SDK's errors quote the URL, which may hold a SAS.
func translate(err error) error {
	if answer, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return statusError(answer.StatusCode, bloberror.Code(answer.ErrorCode))
	}
	if request, ok := errors.AsType[*url.Error](err); ok && !errors.Is(err, store.ErrDenied) {
		return request.Err
	}
	return err
}

// statusError goes by the code, because a bare 404 could come from any web server.
func statusError(status int, code bloberror.Code) *remote.StatusError {
	failure := remote.NewStatusError(status, string(code))
	switch code {
	case bloberror.BlobNotFound:
		failure.Kind = store.ErrNotFound
	case bloberror.ContainerNotFound, bloberror.ContainerBeingDeleted:
		failure.Kind = store.ErrNoBucket
	case bloberror.BlobAlreadyExists, bloberror.ConditionNotMet:
		failure.Kind = store.ErrConflict
	case bloberror.InvalidBlockList: // The list names blocks that were discarded.
		failure.Kind = store.ErrAborted
	case bloberror.CRC64Mismatch:
		failure.Transient = true
	default:
	}
	return failure
}
