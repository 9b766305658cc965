package s3

import (
	"context"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

func (s *service) Delete(ctx context.Context, keys []string) error {
	if s.chosenChecksum == ChecksumNone { // A batch needs a checksum, so it has one key.
		_, err := s.client.Get().DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: s.bucket, Key: &keys[0]})
		return translate(err)
	}
	objects := make([]types.ObjectIdentifier, len(keys))
	for i := range keys {
		objects[i].Key = &keys[i]
	}
	output, err := s.client.Get().DeleteObjects(ctx, &s3.DeleteObjectsInput{
		Bucket: s.bucket, Delete: &types.Delete{Objects: objects, Quiet: new(true)},
	}, s3.WithAPIOptions(useContentMD5))
	if err != nil {
		return s.explainChecksum(translate(err), ChecksumMD5)
	}
	for _, failure := range output.Errors {
		if code := aws.ToString(failure.Code); code != "NoSuchKey" {
			err := statusError(http.StatusOK, code, aws.ToString(failure.Message))
			return fmt.Errorf("key %s: %w", aws.ToString(failure.Key), err)
		}
	}
	return nil
}

// useContentMD5 replaces the SDK's CRC32 with the only checksum of a batch
// delete that every service accepts.
func useContentMD5(stack *middleware.Stack) error {
	if _, err := stack.Initialize.Remove("AWSChecksum:SetupInputContext"); err != nil {
		return fmt.Errorf("turn off the SDK's checksum: %w", err)
	}
	return smithyhttp.AddContentChecksumMiddleware(stack)
}
