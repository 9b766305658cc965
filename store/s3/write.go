package s3

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/binary"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/parts"
)

func (s *service) Write(ctx context.Context, key string, data *parts.Part) error {
	_, err := s.put(ctx, &s3.PutObjectInput{Key: &key, StorageClass: types.StorageClass(s.class.Of(key))}, data)
	return err
}

func (s *service) WriteIf(ctx context.Context, key string, data *parts.Part, expected store.Version) (store.Version, error) {
	input := &s3.PutObjectInput{Key: &key}
	if expected == store.Absent {
		input.IfNoneMatch = new("*")
	} else {
		input.IfMatch = new(string(expected))
	}
	return s.put(ctx, input, data)
}

func (s *service) put(ctx context.Context, input *s3.PutObjectInput, data *parts.Part) (store.Version, error) {
	input.Bucket, input.Body, input.ContentLength = s.bucket, data.Open(), new(data.Len())
	input.ChecksumCRC32C, input.ContentMD5 = checksums(data, s.needsMD5.Load())
	input.ServerSideEncryption, input.SSEKMSKeyId = s.encryption()
	output, err := s.client.Get().PutObject(ctx, input, unsignedPayload)
	if err != nil {
		return store.Absent, translate(err)
	}
	// A service that checks a CRC32C repeats it. The others all check MD5,
	// which costs ten times the CPU.
	if output.ChecksumCRC32C == nil {
		s.needsMD5.Store(true)
	}
	return store.Version(aws.ToString(output.ETag)), nil
}

func (s *service) encryption() (types.ServerSideEncryption, *string) {
	if s.kmsKey == nil {
		return "", nil
	}
	return types.ServerSideEncryptionAwsKms, s.kmsKey
}

// checksums returns one of the two. Given a value, the SDK sends it as a header
// and not as a trailer, which many services refuse.
func checksums(data *parts.Part, needsMD5 bool) (crc32c, contentMD5 *string) {
	encode := func(sum []byte) *string { return new(base64.StdEncoding.EncodeToString(sum)) }
	if needsMD5 {
		return nil, encode(data.Sum(md5.New()))
	}
	return encode(binary.BigEndian.AppendUint32(nil, data.CRC32C())), nil
}

// unsignedPayload saves a pass of SHA-256. The signature covers the checksum.
func unsignedPayload(o *s3.Options) {
	o.APIOptions = append(o.APIOptions, v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
}
