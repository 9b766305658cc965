//nolint:staticcheck // AWS marks the manager deprecated; this is the only file that uses it.
package s3

import (
	"context"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/s3/manager"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sediment-kafka/sediment/store/internal/parts"
)

// WriteParts lets the SDK's manager run the upload, but not buffer it. Given the
// stream, the manager allocates outside any bound, and costs over a fifth more CPU
// (docs/performance.md has the figures). So it gets a placeholder as long as the
// body can be, and asks its buffer provider for the real bytes of each part.
func (s *service) WriteParts(ctx context.Context, key string, first *parts.Part, rest *parts.Stream) error {
	if s.ignoresKMSKey.Load() {
		return errKMSKeyIgnored
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	upload := &multipart{service: s, Client: s.client.Get(), checksum: s.checksum(), rest: rest, fail: fail}
	buffers := bufferProvider(func() *managerPart { return upload.nextPart(ctx, first) })
	uploader := manager.NewUploader(upload, func(u *manager.Uploader) {
		u.PartSize, u.Concurrency, u.BufferProvider = parts.Size, rest.Window(), buffers
		u.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	})
	maxParts := min(2+rest.Left()/parts.Size, int64(manager.MaxUploadParts)-1)
	placeholder := io.NewSectionReader(parts.Of(nil), 0, maxParts*parts.Size)
	_, err := uploader.Upload(ctx, &s3.PutObjectInput{Bucket: s.bucket, Key: &key, Body: placeholder})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx) // The first failure, not one that it caused.
	}
	return err
}

type bufferProvider func() *managerPart

func (next bufferProvider) GetWriteTo(io.ReadSeeker) (manager.ReadSeekerWriteTo, func()) {
	s := next()
	return s, s.Release
}
