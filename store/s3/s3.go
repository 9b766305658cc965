// Package s3 is a store in Amazon S3, or in a service that speaks its protocol.
// Credentials come from the AWS SDK's usual chain.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

const deleteBatch = 1000

// Config says where a store is. Only Bucket is required.
type Config struct {
	Bucket string
	// Prefix is the directory of the bucket that holds the store.
	Prefix string
	// Endpoint is the URL of a service other than Amazon's. It implies path style.
	Endpoint string
	// Region defaults to the SDK's setting, and then to the EC2 host's. Such a default gives way to
	// where the bucket says it is.
	Region string
	// Profile takes the place of AWS_PROFILE, and comes before any keys in the environment.
	Profile string
	// Checksum defaults to [ChecksumCRC32C].
	Checksum Checksum
	// UnquotedIfMatch is for a service that takes an ETag in If-Match only without its quotes.
	UnquotedIfMatch bool
	// CAFile holds, as PEM, the only authorities to trust for the endpoint.
	// CredentialsFile is in the format of ~/.aws/credentials. Both are read again when they change.
	CAFile, CredentialsFile string
	// StorageClass is for the objects that Put writes under keys that end in
	// ClassSuffix, with or without .zst and .age after it. It must be one that can be read at once.
	StorageClass, ClassSuffix string
	// KMSKey encrypts every object that is written.
	KMSKey string
	// CreateBucket creates the bucket if it is missing.
	CreateBucket bool
	// MaxMemory is for all uploads; their parts get half. Zero means 96 MiB.
	MaxMemory int64
}

type service struct {
	client  *remote.Rotating[*s3.Client]
	class   remote.Class
	kmsKey  *string
	bucket  *string
	retries remote.RetryPolicy

	chosenChecksum  Checksum
	unquotedIfMatch bool
	// hasEndpoint means that the service may not be Amazon's.
	hasEndpoint bool

	// ignoresCRC32C is set once the service has ignored one.
	ignoresCRC32C atomic.Bool
	// ignoresKMSKey is set once the service has stored an object without using the key.
	ignoresKMSKey atomic.Bool
	// tookChecksum and tookIfMatch are set once a write with that header has succeeded.
	tookChecksum, tookIfMatch atomic.Bool
	// isMinIO is set once the service has said so.
	isMinIO atomic.Bool
}

// Open returns the store, after checking that its bucket can be listed.
func Open(ctx context.Context, c Config) (store.Store, error) {
	c.Checksum = cmp.Or(c.Checksum, ChecksumCRC32C)
	if !slices.Contains([]Checksum{ChecksumCRC32C, ChecksumMD5, ChecksumNone}, c.Checksum) {
		return nil, fmt.Errorf("open s3://%s: unknown checksum %q", c.Bucket, c.Checksum)
	}
	settings, err := loadSettings(ctx, c)
	if err == nil && c.CredentialsFile == "" {
		c.CredentialsFile, err = settings.checkCredentials(ctx, c.profile())
	}
	if err != nil {
		return nil, fmt.Errorf("open s3://%s: %w", c.Bucket, err)
	}
	c.CAFile = cmp.Or(c.CAFile, settings.caBundle()) // so that it rotates too
	s, err := open(ctx, c, settings)
	if moved, ok := errors.AsType[*wrongRegionError](err); ok && c.Region == "" {
		settings.Region = moved.region
		return open(ctx, c, settings)
	}
	if settings.endpoint == "" && !errors.Is(err, store.ErrNoBucket) {
		err = settings.explainGuess(err)
	}
	return s, err
}

func open(ctx context.Context, c Config, settings settings) (store.Store, error) {
	name := "s3://" + c.Bucket
	s := &service{
		bucket: &c.Bucket, retries: remote.RetryPolicyOf(ctx),
		class: remote.Class{Name: c.StorageClass, Suffix: c.ClassSuffix}, kmsKey: remote.Optional(c.KMSKey),
		chosenChecksum: c.Checksum, unquotedIfMatch: c.UnquotedIfMatch, hasEndpoint: settings.endpoint != "",
	}
	transport, err := remote.NewTransport(ctx, c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	settings.HTTPClient = remote.NewClient(transport)
	s.client, err = newClients(ctx, c, settings.Config)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w: read the credentials file: %w", name, store.ErrDenied, err)
	}
	batch := deleteBatch
	if c.Checksum == ChecksumNone {
		batch = 1
	}
	return remote.Open(ctx, s, remote.Config{
		Name: name, Prefix: c.Prefix, CreateBucket: c.CreateBucket, MaxMemory: c.MaxMemory,
		DeleteBatch: batch, Credentials: credentialsHint, WritesCold: c.StorageClass != "" && isCold(c.StorageClass),
	})
}

// newClients makes a whole new client for new keys, because the SDK's signer
// goes on using an old secret for as long as the key's id stays the same.
func newClients(ctx context.Context, c Config, settings aws.Config) (*remote.Rotating[*s3.Client], error) {
	if c.CredentialsFile == "" {
		return remote.Fixed(newClient(c, settings)), nil
	}
	return remote.NewRotating(ctx, c.CredentialsFile, func(content []byte) (*s3.Client, error) {
		keys, err := parseKeys(string(content), c.profile())
		if err != nil {
			return nil, err
		}
		settings.Credentials = staticKeys(keys)
		return newClient(c, settings), nil
	})
}

func newClient(c Config, settings aws.Config) *s3.Client {
	return s3.NewFromConfig(settings, func(o *s3.Options) {
		if c.Endpoint != "" {
			o.BaseEndpoint = &c.Endpoint
		}
		o.UsePathStyle = o.BaseEndpoint != nil
		o.Retryer = aws.NopRetryer{}
		o.RetryMaxAttempts = 0
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1
	})
}

func (s *service) CreateBucket(ctx context.Context) error {
	input := &s3.CreateBucketInput{Bucket: s.bucket}
	// S3 refuses to be told its default region.
	if region := s.client.Get().Options().Region; region != defaultRegion {
		input.CreateBucketConfiguration = &types.CreateBucketConfiguration{LocationConstraint: types.BucketLocationConstraint(region)}
	}
	_, err := s.client.Get().CreateBucket(ctx, input)
	return translate(err)
}
