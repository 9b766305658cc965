package s3

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// This file names the URL parameter that a service other than Amazon's may need.

var (
	// Services agree on no code for a header that they do not take, and some give none.
	refusesHeader = regexp.MustCompile(`(?i)^(BadRequest|Invalid(Argument|Request|Part|Digest)|NotImplemented|Unknown\w*)\b` +
		`|^$|checksum|crc|md5|header`)
	otherCause = regexp.MustCompile(`(?i)kms|encrypt|storage.?class|worm`)

	errKMSKeyIgnored = remote.WithAdvice(remote.NewStatusError(http.StatusOK, "with no sign that it used kms_key"),
		"remove kms_key from the store's URL, and set encrypt_to to have Sediment encrypt the records")
)

// mayRefuseHeader reports whether err may be the service's answer to a header that it does not take.
func (s *service) mayRefuseHeader(err error) bool {
	failure, ok := errors.AsType[*remote.StatusError](err)
	return ok && s.hasEndpoint && failure.Kind == nil && !failure.Transient &&
		(failure.Status == http.StatusBadRequest || failure.Status == http.StatusNotImplemented) &&
		refusesHeader.MatchString(failure.Reason) && !otherCause.MatchString(failure.Reason)
}

// explainChecksum is for the failure of a request that carried a checksum of this kind.
func (s *service) explainChecksum(err error, sent Checksum) error {
	switch {
	case sent == ChecksumNone || !s.mayRefuseHeader(err):
		return err
	case sent == ChecksumMD5:
		return remote.WithAdvice(err, "if the service refuses Content-MD5, set checksum=none in the store's URL")
	}
	return remote.WithAdvice(err, "if the service refuses x-amz-checksum headers, set checksum=md5 in the store's URL")
}

// explainIfMatch tells a lost race from a service that misreads If-Match, which looks like losing every race.
// It costs a request, and is only for a service that has accepted no If-Match yet.
func (s *service) explainIfMatch(ctx context.Context, err error, key string, expected store.Version) error {
	advice := "if the service takes If-Match only without quotes, set if_match=unquoted in the store's URL"
	if s.unquotedIfMatch {
		advice = "if the service takes If-Match only with quotes, remove if_match=unquoted from the store's URL"
	}
	switch {
	case s.mayRefuseHeader(err):
		return remote.WithAdvice(err, advice)
	case s.hasEndpoint && errors.Is(err, store.ErrConflict) && s.isAt(ctx, key, expected):
		refusal := remote.NewStatusError(http.StatusPreconditionFailed, "to an If-Match with the object's current ETag")
		return remote.WithAdvice(refusal, advice)
	}
	return err
}

// isAt is false if the service does not say.
func (s *service) isAt(ctx context.Context, key string, version store.Version) bool {
	output, err := s.client.Get().HeadObject(ctx, &s3.HeadObjectInput{Bucket: s.bucket, Key: &key})
	return err == nil && unquote(aws.ToString(output.ETag)) == unquote(string(version))
}

func unquote(etag string) string { return strings.Trim(etag, `"`) }
