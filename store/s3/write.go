package s3

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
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
	if expected == store.Absent {
		return s.put(ctx, &s3.PutObjectInput{Key: &key, IfNoneMatch: new("*")}, data)
	}
	etag := string(expected)
	if s.unquotedIfMatch {
		etag = unquote(etag)
	}
	version, err := s.put(ctx, &s3.PutObjectInput{Key: &key, IfMatch: &etag}, data)
	if err == nil {
		s.tookIfMatch.Store(true)
	} else if !s.tookIfMatch.Load() {
		err = s.explainIfMatch(ctx, err, key, expected)
	}
	return version, err
}

func (s *service) put(ctx context.Context, input *s3.PutObjectInput, data *parts.Part) (store.Version, error) {
	if s.ignoresKMSKey.Load() {
		return store.Absent, errKMSKeyIgnored
	}
	checksum := s.checksum()
	input.Bucket, input.Body, input.ContentLength = s.bucket, data.Open(), new(data.Len())
	input.ChecksumCRC32C, input.ContentMD5 = checksum.headers(data)
	input.ServerSideEncryption, input.SSEKMSKeyId = s.encryption()
	output, err := s.client.Get().PutObject(ctx, input, checksum.signing(data))
	switch {
	case err != nil && s.tookChecksum.Load():
		return store.Absent, translate(err)
	case err != nil:
		return store.Absent, s.explainChecksum(translate(err), checksum)
	case s.kmsKey != nil && s.hasEndpoint && output.ServerSideEncryption == "":
		// This is the probe's object, since writers probe first. No record may follow it.
		s.ignoresKMSKey.Store(true)
		return store.Absent, errKMSKeyIgnored
	case checksum == ChecksumCRC32C && output.ChecksumCRC32C == nil:
		// A service that checks a CRC32C repeats it. The others all check MD5,
		// which costs ten times the CPU.
		s.ignoresCRC32C.Store(true)
	default:
		s.tookChecksum.Store(true)
	}
	return store.Version(aws.ToString(output.ETag)), nil
}

func (s *service) encryption() (types.ServerSideEncryption, *string) {
	if s.kmsKey == nil {
		return "", nil
	}
	return types.ServerSideEncryptionAwsKms, s.kmsKey
}
