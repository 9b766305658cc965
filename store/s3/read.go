package s3

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

func (s *service) Read(ctx context.Context, key string, span remote.Span) (remote.Content, error) {
	input := &s3.GetObjectInput{Bucket: s.bucket, Key: &key}
	if span.Length > 0 {
		input.Range = new(fmt.Sprintf("bytes=%d-%d", span.Offset, span.Offset+span.Length-1))
	}
	output, err := s.client.Get().GetObject(ctx, input)
	if err != nil {
		return remote.Content{}, translate(err)
	}
	return remote.Content{
		Body:    output.Body,
		Version: store.Version(aws.ToString(output.ETag)),
		Span:    remote.SpanOf(output.ContentRange, output.ContentLength),
	}, nil
}

func (s *service) List(ctx context.Context, query remote.Query) (remote.Page[store.Object], error) {
	var page remote.Page[store.Object]
	output, err := s.client.Get().ListObjectsV2(ctx, &s3.ListObjectsV2Input{
		Bucket: s.bucket, Prefix: &query.Prefix, MaxKeys: &query.Limit, ContinuationToken: remote.Optional(query.Token),
		Delimiter: remote.Optional(query.Delimiter),
	})
	if err != nil {
		return page, translate(err)
	}
	page.Next = aws.ToString(output.NextContinuationToken)
	// The SDK reads any web page as an empty listing.
	if output.IsTruncated == nil || *output.IsTruncated && page.Next == "" {
		return page, remote.NewStatusError(http.StatusOK, "with something other than an S3 listing")
	}
	if answer, ok := awsmiddleware.GetRawResponse(output.ResultMetadata).(*smithyhttp.Response); ok {
		s.isMinIO.Store(strings.HasPrefix(answer.Header.Get("Server"), "MinIO"))
	}
	for _, object := range output.Contents {
		if query.OnlyCold && !isCold(string(object.StorageClass)) {
			continue
		}
		page.Items = append(page.Items, store.Object{Key: aws.ToString(object.Key), Size: aws.ToInt64(object.Size)})
	}
	for _, folder := range output.CommonPrefixes {
		page.Items = append(page.Items, store.Object{Key: aws.ToString(folder.Prefix)})
	}
	return page, nil
}

// isCold is false only for the classes that have no minimum storage duration.
func isCold(class string) bool {
	return !slices.Contains([]string{"STANDARD", "REDUCED_REDUNDANCY", "INTELLIGENT_TIERING"}, class)
}
