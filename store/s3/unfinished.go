package s3

import (
	"context"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// S3 pages uploads by two markers, which travel as one token.
const markerSeparator = "\x00"

func (s *service) Unfinished(ctx context.Context, query remote.Query) (remote.Page[store.Upload], error) {
	if s.isMinIO.Load() {
		return s.unfinishedInMinIO(ctx, query)
	}
	return s.listUploads(ctx, query.Prefix, query.Token)
}

// unfinishedInMinIO works around two quirks. MinIO takes a prefix for a whole
// key; without one, it lists the uploads that it remembers, of every bucket.
// So that listing only suggests keys, and each is then asked for by name.
func (s *service) unfinishedInMinIO(ctx context.Context, query remote.Query) (remote.Page[store.Upload], error) {
	suggested, err := s.listUploads(ctx, "", query.Token)
	if err != nil {
		return suggested, err
	}
	page := remote.Page[store.Upload]{Next: suggested.Next}
	asked := map[string]bool{}
	for _, upload := range suggested.Items {
		if asked[upload.Key] || !strings.HasPrefix(upload.Key, query.Prefix) {
			continue
		}
		asked[upload.Key] = true
		confirmed, err := s.listUploads(ctx, upload.Key, "")
		if err != nil {
			return page, err
		}
		page.Items = append(page.Items, confirmed.Items...)
	}
	return page, nil
}

func (s *service) listUploads(ctx context.Context, prefix, token string) (remote.Page[store.Upload], error) {
	var page remote.Page[store.Upload]
	key, id, _ := strings.Cut(token, markerSeparator)
	input := &s3.ListMultipartUploadsInput{
		Bucket: s.bucket, Prefix: remote.Optional(prefix),
		KeyMarker: remote.Optional(key), UploadIdMarker: remote.Optional(id),
	}
	output, err := s.client.Get().ListMultipartUploads(ctx, input)
	if err != nil {
		return page, translate(err)
	}
	for _, upload := range output.Uploads {
		page.Items = append(page.Items, store.Upload{Key: aws.ToString(upload.Key), ID: aws.ToString(upload.UploadId)})
	}
	if aws.ToBool(output.IsTruncated) {
		page.Next = aws.ToString(output.NextKeyMarker) + markerSeparator + aws.ToString(output.NextUploadIdMarker)
	}
	return page, nil
}

func (s *service) Abort(ctx context.Context, upload store.Upload) error {
	input := &s3.AbortMultipartUploadInput{Bucket: s.bucket, Key: &upload.Key, UploadId: &upload.ID}
	_, err := s.client.Get().AbortMultipartUpload(ctx, input)
	err = translate(err)
	if errors.Is(err, store.ErrAborted) {
		return nil
	}
	return err
}
