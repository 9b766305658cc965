package azure

import (
	"context"
	"net/http"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

func (s *service) Read(ctx context.Context, key string, span remote.Span) (remote.Content, error) {
	answer, err := s.client.Get().NewBlobClient(key).DownloadStream(ctx,
		&blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: span.Offset, Count: span.Length}})
	if err != nil {
		return remote.Content{}, translate(err)
	}
	if answer.Body == nil {
		return remote.Content{}, remote.NewStatusError(http.StatusNotModified)
	}
	return remote.Content{
		Body: answer.Body, Version: versionOf(answer.ETag), Span: remote.SpanOf(answer.ContentRange, answer.ContentLength),
	}, nil
}

const notAListing = "with something other than a listing of blobs"

func (s *service) List(ctx context.Context, query remote.Query) (remote.Page[store.Object], error) {
	if query.Delimiter != "" {
		return s.listFolder(ctx, query)
	}
	blobs, next, err := s.list(ctx, query, container.ListBlobsInclude{})
	if query.OnlyCold {
		blobs = slices.DeleteFunc(blobs, func(b *container.BlobItem) bool { return !isCold(string(value(b.Properties.AccessTier))) })
	}
	return remote.Page[store.Object]{Items: objectsOf(blobs), Next: next}, err
}

// isCold is false only for the tiers that have no minimum storage duration. A listing names the tier
// that a blob has from its account's default too, so it names none only where the account has no tiers.
func isCold(tier string) bool { return !slices.Contains([]string{"", "Hot", "Premium"}, tier) }

func (s *service) list(
	ctx context.Context, query remote.Query, include container.ListBlobsInclude,
) (blobs []*container.BlobItem, next string, err error) {
	answer, err := s.client.Get().NewListBlobsFlatPager(&container.ListBlobsFlatOptions{
		Prefix: &query.Prefix, MaxResults: &query.Limit, Marker: remote.Optional(query.Token),
		Include: include, ResponseFormat: container.StorageResponseFormatXML,
	}).NextPage(ctx)
	if err != nil {
		return nil, "", translate(err)
	}
	if answer.Segment == nil {
		return nil, "", remote.NewStatusError(http.StatusOK, notAListing)
	}
	return withoutDirectories(answer.Segment.BlobItems), value(answer.NextMarker), nil
}

func (s *service) listFolder(ctx context.Context, query remote.Query) (remote.Page[store.Object], error) {
	var page remote.Page[store.Object]
	answer, err := s.client.Get().NewListBlobsHierarchyPager(query.Delimiter, &container.ListBlobsHierarchyOptions{
		Prefix: &query.Prefix, MaxResults: &query.Limit, Marker: remote.Optional(query.Token),
		ResponseFormat: container.StorageResponseFormatXML,
	}).NextPage(ctx)
	if err != nil {
		return page, translate(err)
	}
	if answer.Segment == nil {
		return page, remote.NewStatusError(http.StatusOK, notAListing)
	}
	page.Items, page.Next = objectsOf(withoutDirectories(answer.Segment.BlobItems)), value(answer.NextMarker)
	for _, folder := range answer.Segment.BlobPrefixes {
		page.Items = append(page.Items, store.Object{Key: value(folder.Name)})
	}
	return page, nil
}

// withoutDirectories leaves out what an account with a hierarchical namespace lists beside its blobs.
func withoutDirectories(items []*container.BlobItem) []*container.BlobItem {
	return slices.DeleteFunc(items, func(b *container.BlobItem) bool {
		return b.Name == nil || b.Properties == nil || value(b.Properties.ResourceType) == "directory"
	})
}

func objectsOf(blobs []*container.BlobItem) (objects []store.Object) {
	for _, b := range blobs {
		if value(b.Properties.ContentType) != abortedType {
			objects = append(objects, store.Object{Key: *b.Name, Size: value(b.Properties.ContentLength)})
		}
	}
	return objects
}

func value[T comparable](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
