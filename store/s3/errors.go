package s3

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// wrongRegionError is an answer that names the bucket's region.
type wrongRegionError struct {
	region  string
	failure *remote.StatusError
}

func (e *wrongRegionError) Error() string {
	return fmt.Sprintf("%v; the bucket needs region=%s", e.failure, e.region)
}

func (e *wrongRegionError) Unwrap() error { return e.failure }

// translate turns an answer of the service into a [remote.StatusError].
func translate(err error) error {
	answer, isResponse := errors.AsType[*smithyhttp.ResponseError](err)
	api, isAPIError := errors.AsType[smithy.APIError](err)
	if !isResponse || !isAPIError {
		return err
	}
	failure := statusError(answer.HTTPStatusCode(), api.ErrorCode(), api.ErrorMessage())
	region := answer.Response.Header.Get("X-Amz-Bucket-Region")
	if region != "" && (failure.Status == http.StatusMovedPermanently || api.ErrorCode() == "AuthorizationHeaderMalformed") {
		return &wrongRegionError{region: region, failure: failure}
	}
	return failure
}

// statusError goes by the code, because a bare 404 could come from any web server.
func statusError(status int, code, message string) *remote.StatusError {
	failure := remote.NewStatusError(status, code, message)
	switch code {
	case "NoSuchKey":
		failure.Kind = store.ErrNotFound
	case "NoSuchBucket":
		failure.Kind = store.ErrNoBucket
	case "NoSuchUpload":
		failure.Kind = store.ErrAborted
	case "QuotaExceeded", "XMinioAdminBucketQuotaExceeded":
		failure.Kind = store.ErrFull
	case "AccessDenied", "ExpiredToken", "InvalidToken":
		failure.Kind = store.ErrDenied
	case "RequestTimeTooSkewed":
		// The SDK signs the next attempt by the clock of this answer.
		failure.Kind, failure.Transient = nil, true
	case "ConditionalRequestConflict", "OperationAborted", "RequestTimeout", "InternalError", "SlowDown",
		"BadDigest", "XAmzContentChecksumMismatch", "IncompleteBody":
		failure.Transient = true
	}
	return failure
}
