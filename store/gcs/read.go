package gcs

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"

	"cloud.google.com/go/storage"
	"google.golang.org/api/iterator"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

func (s *service) Read(ctx context.Context, key string, span remote.Span) (remote.Content, error) {
	if span.Length == 0 {
		span.Length = -1
	}
	// The SDK would reopen a truncated body at once and for ever.
	reading, stop := remote.CancelOnBodyError(ctx)
	reader, err := s.bucket.Object(key).NewRangeReader(reading, span.Offset, span.Length)
	if err != nil {
		stop()
		return remote.Content{}, s.translateObject(ctx, key, err)
	}
	return remote.Content{
		Body:    &body{reader: reader, cause: func() error { return context.Cause(reading) }, stop: stop},
		Version: versionOf(reader.Attrs.Generation),
		Span:    remote.Span{Offset: reader.Attrs.StartOffset, Length: reader.Remain()},
	}, nil
}

type body struct {
	reader io.ReadCloser
	cause  func() error
	stop   func()
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.reader.Read(p)
	if errors.Is(err, context.Canceled) {
		err = b.cause()
	}
	return n, err
}

func (b *body) Close() error {
	defer b.stop()
	return b.reader.Close()
}

func versionOf(generation int64) store.Version {
	if generation <= 0 {
		return store.Absent
	}
	return store.Version(strconv.FormatInt(generation, 10))
}

// translateObject asks for a listing after a 404, which is the same for a
// missing object and a missing bucket.
func (s *service) translateObject(ctx context.Context, key string, err error) error {
	if !errors.Is(err, storage.ErrObjectNotExist) {
		return translate(err)
	}
	if _, err := s.List(ctx, remote.Query{Prefix: key, Limit: 1}); err != nil {
		return err
	}
	return &remote.StatusError{Status: http.StatusNotFound, Kind: store.ErrNotFound}
}

// translateBucket is for requests in which only the bucket can be missing.
func translateBucket(err error) error {
	failure, ok := errors.AsType[*remote.StatusError](translate(err))
	if errors.Is(err, storage.ErrBucketNotExist) || ok && failure.Status == http.StatusNotFound {
		return &remote.StatusError{Status: http.StatusNotFound, Kind: store.ErrNoBucket}
	}
	return translate(err)
}

func (s *service) List(ctx context.Context, query remote.Query) (remote.Page[store.Object], error) {
	var page remote.Page[store.Object]
	ask := &storage.Query{Prefix: query.Prefix, Delimiter: query.Delimiter, Projection: storage.ProjectionNoACL}
	if err := ask.SetAttrSelection([]string{"Name", "Size", "StorageClass"}); err != nil {
		return page, err
	}
	var objects []*storage.ObjectAttrs
	next, err := iterator.NewPager(s.bucket.Objects(ctx, ask), int(query.Limit), query.Token).NextPage(&objects)
	if err != nil {
		return page, translateBucket(err)
	}
	page.Next = next
	for _, object := range objects {
		if query.OnlyCold && !isCold(object.StorageClass) {
			continue
		}
		// The SDK gives a folder as an object with only a prefix.
		page.Items = append(page.Items, store.Object{Key: cmp.Or(object.Prefix, object.Name), Size: object.Size})
	}
	return page, nil
}

// isCold is false only for the classes that have no minimum storage duration: Standard, and its forerunners.
func isCold(class string) bool {
	return !slices.Contains([]string{"STANDARD", "MULTI_REGIONAL", "REGIONAL", "DURABLE_REDUCED_AVAILABILITY"}, class)
}

// Unfinished finds nothing: GCS neither lists nor bills an upload session, and
// drops it after a week. The request still shows a missing bucket.
func (s *service) Unfinished(ctx context.Context, query remote.Query) (remote.Page[store.Upload], error) {
	_, err := s.List(ctx, remote.Query{Prefix: query.Prefix, Limit: 1})
	return remote.Page[store.Upload]{}, err
}

func (s *service) Abort(context.Context, store.Upload) error { return nil }
