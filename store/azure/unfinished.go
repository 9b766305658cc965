package azure

import (
	"context"
	"errors"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// abortedType marks the empty blob that exists midway through an Abort. One
// that a crash leaves is listed as an unfinished upload, not as an object.
const abortedType = "application/x-aborted-upload"

// Unfinished finds blobs that have only uncommitted blocks. They are the ones
// without a content type. Azure has no upload ids.
func (s *service) Unfinished(ctx context.Context, query remote.Query) (remote.Page[store.Upload], error) {
	blobs, next, err := s.list(ctx, query, container.ListBlobsInclude{UncommittedBlobs: true})
	page := remote.Page[store.Upload]{Next: next}
	for _, b := range blobs {
		kind := value(b.Properties.ContentType)
		if value(b.Properties.ContentLength) == 0 && (kind == "" || kind == abortedType) {
			page.Items = append(page.Items, store.Upload{Key: *b.Name})
		}
	}
	return page, err
}

// Abort commits none of the blocks, which discards them, and deletes the empty
// result. A plain delete would destroy an upload that has finished meanwhile.
func (s *service) Abort(ctx context.Context, upload store.Upload) error {
	client := s.client.Get().NewBlockBlobClient(upload.Key)
	_, err := client.CommitBlockList(ctx, nil, &blockblob.CommitBlockListOptions{
		HTTPHeaders:      &blob.HTTPHeaders{BlobContentType: new(abortedType)},
		AccessConditions: ifVersion(store.Absent), CPKScopeInfo: s.scope,
	})
	err = translate(err)
	if err != nil && !errors.Is(err, store.ErrConflict) {
		return err
	}
	found, err := client.GetProperties(ctx, nil)
	if err == nil && value(found.ContentType) == abortedType {
		_, err = client.Delete(ctx, &blob.DeleteOptions{AccessConditions: ifVersion(versionOf(found.ETag))})
	}
	err = translate(err)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}
