package s3

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"

	"github.com/sediment-kafka/sediment/store/internal/parts"
)

// Checksum is how a request lets the service check its body.
type Checksum string

// Each is for the services that refuse the one before it.
const (
	// ChecksumCRC32C sends x-amz-checksum-crc32c, and changes to ChecksumMD5 if the service ignores that.
	ChecksumCRC32C Checksum = "crc32c"
	// ChecksumMD5 sends Content-MD5, and no x-amz-checksum header.
	ChecksumMD5 Checksum = "md5"
	// ChecksumNone sends no checksum header. The signature then covers the body's SHA-256.
	ChecksumNone Checksum = "none"
)

// checksum returns the kind that the next upload uses.
func (s *service) checksum() Checksum {
	if s.chosenChecksum == ChecksumCRC32C && s.ignoresCRC32C.Load() {
		return ChecksumMD5
	}
	return s.chosenChecksum
}

// headers returns at most one of the two. Given a value, the SDK sends it as a header
// and not as a trailer, which many services refuse.
func (c Checksum) headers(data *parts.Part) (crc32c, contentMD5 *string) {
	encode := func(sum []byte) *string { return new(base64.StdEncoding.EncodeToString(sum)) }
	switch c {
	case ChecksumCRC32C:
		return encode(binary.BigEndian.AppendUint32(nil, data.CRC32C())), nil
	case ChecksumMD5:
		return nil, encode(data.Sum(md5.New()))
	default:
		return nil, nil
	}
}

// signing saves a pass of SHA-256 where the signature covers a checksum instead. The sum is
// computed here because the SDK leaves it out over TLS, and would read the body at the upload's rate.
func (c Checksum) signing(data *parts.Part) func(*s3.Options) {
	if c != ChecksumNone {
		return s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
	}
	sum := hex.EncodeToString(data.Sum(sha256.New()))
	setSum := func(
		ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
	) (middleware.InitializeOutput, middleware.Metadata, error) {
		return next.HandleInitialize(v4.SetPayloadHash(ctx, sum), in)
	}
	return s3.WithAPIOptions(func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("SetPayloadHash", setSum), middleware.After)
	})
}
