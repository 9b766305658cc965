package amazon

import (
	"errors"
	"regexp"
)

// ErrDirectoryBucket refuses a kind of bucket whose listings would mislead a sweep.
var ErrDirectoryBucket = errors.New("S3 directory buckets (S3 Express One Zone) are not supported, " +
	"because they list keys out of order, and only by folder; use a general purpose bucket")

var (
	// The second suffix is that of a directory bucket's access point.
	directoryName     = regexp.MustCompile(`(?i)--xa?-s3$|^arn:aws[a-z-]*:s3express:`)
	directoryEndpoint = regexp.MustCompile(`(?i)^https?://([\w-]+\.)*s3express[\w-]*\.([\w-]+\.)*(amazon)?aws\b`)
)

// CheckBucket refuses a directory bucket, by its name, its ARN or its endpoint. The endpoint may be empty.
func CheckBucket(bucket, endpoint string) error {
	if directoryName.MatchString(bucket) || directoryEndpoint.MatchString(endpoint) {
		return ErrDirectoryBucket
	}
	return nil
}
