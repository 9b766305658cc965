package s3

import (
	"context"
	"errors"
	"io"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/parts"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

var (
	errTooManyParts = errors.New("the body needs more parts than S3 allows")
	errForeignPart  = errors.New("the upload manager sent a part that it was not given")
	errUnconfirmed  = errors.New("the answer does not confirm the upload")
)

// multipart is the client that the manager drives for one object. It adds
// checksums and retries, and leaves out the placeholder's parts past the body's end.
type multipart struct {
	*s3.Client
	service  *service
	checksum Checksum
	rest     *parts.Stream
	filled   int
	fail     context.CancelCauseFunc
}

// managerPart is a part as the manager carries it. It is empty past the body's end.
type managerPart struct {
	io.ReadSeeker
	*parts.Part
}

// nextPart returns the next part. A failure cancels the upload, since the manager
// takes no error from here.
func (m *multipart) nextPart(ctx context.Context, first *parts.Part) *managerPart {
	part := parts.Of(nil)
	if m.filled == 0 {
		part = first
	} else if !m.rest.Done() {
		if next, err := m.rest.Next(ctx); err != nil {
			m.fail(err)
		} else {
			part = next
		}
	}
	if part.Len() > 0 {
		m.filled++
	}
	return &managerPart{ReadSeeker: part.Open(), Part: part}
}

// translate allows for a service that takes a checksum of an object, but none of a part.
func (m *multipart) translate(err error) error {
	return m.service.explainChecksum(translate(err), m.checksum)
}

func (m *multipart) CreateMultipartUpload(
	ctx context.Context, input *s3.CreateMultipartUploadInput, options ...func(*s3.Options),
) (*s3.CreateMultipartUploadOutput, error) {
	input.StorageClass = types.StorageClass(m.service.class.Of(*input.Key))
	input.ServerSideEncryption, input.SSEKMSKeyId = m.service.encryption()
	if m.checksum == ChecksumCRC32C {
		input.ChecksumAlgorithm = types.ChecksumAlgorithmCrc32c
	}
	return remote.Retry(ctx, m.service.retries, func() (*s3.CreateMultipartUploadOutput, error) {
		output, err := m.service.client.Get().CreateMultipartUpload(ctx, input, options...)
		if err == nil && output.UploadId == nil {
			err = errUnconfirmed
		}
		return output, m.translate(err)
	})
}

func (m *multipart) UploadPart(
	ctx context.Context, input *s3.UploadPartInput, options ...func(*s3.Options),
) (*s3.UploadPartOutput, error) {
	data, ok := input.Body.(*managerPart)
	if !ok {
		return nil, errForeignPart
	}
	if data.Len() == 0 {
		return &s3.UploadPartOutput{}, context.Cause(ctx)
	}
	input.ContentLength = new(data.Len())
	input.ChecksumCRC32C, input.ContentMD5 = m.checksum.headers(data.Part)
	options = append([]func(*s3.Options){m.checksum.signing(data.Part)}, options...)
	output, err := remote.Retry(ctx, m.service.retries, func() (*s3.UploadPartOutput, error) {
		input.Body = data.Open()
		output, err := m.service.client.Get().UploadPart(ctx, input, options...)
		return output, m.translate(err)
	})
	if err != nil {
		m.fail(err)
		return nil, err
	}
	// The completion repeats what was computed here, not what came back.
	return &s3.UploadPartOutput{ETag: output.ETag, ChecksumCRC32C: input.ChecksumCRC32C}, nil
}

func (m *multipart) CompleteMultipartUpload(
	ctx context.Context, input *s3.CompleteMultipartUploadInput, options ...func(*s3.Options),
) (*s3.CompleteMultipartUploadOutput, error) {
	if !m.rest.Done() {
		return nil, errTooManyParts
	}
	input.MultipartUpload.Parts = input.MultipartUpload.Parts[:m.filled]
	return remote.Retry(ctx, m.service.retries, func() (*s3.CompleteMultipartUploadOutput, error) {
		output, err := m.service.client.Get().CompleteMultipartUpload(ctx, input, options...)
		if err == nil && output.ETag == nil {
			err = errUnconfirmed // S3 sends its 200 before it knows the outcome.
		}
		return output, m.translate(err)
	})
}

func (m *multipart) AbortMultipartUpload(
	ctx context.Context, input *s3.AbortMultipartUploadInput, _ ...func(*s3.Options),
) (*s3.AbortMultipartUploadOutput, error) {
	m.service.retries.CleanUp(ctx, func(ctx context.Context) error {
		return m.service.Abort(ctx, store.Upload{Key: *input.Key, ID: *input.UploadId})
	})
	return &s3.AbortMultipartUploadOutput{}, nil
}
