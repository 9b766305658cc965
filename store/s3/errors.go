package s3

import (
	"errors"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// translate turns an answer of the service into a [remote.StatusError].
func translate(err error) error {
	answer, isResponse := errors.AsType[*smithyhttp.ResponseError](err)
	api, isAPIError := errors.AsType[smithy.APIError](err)
	if !isResponse || !isAPIError {
		return err
	}
	failure := statusError(answer.HTTPStatusCode(), api.ErrorCode(), api.ErrorMessage())
	return explainRegion(failure, api.ErrorCode(), answer.Response.Header)
}

// statusError goes by the code, because a bare 404 could come from any web server.
func statusError(status int, code, message string) *remote.StatusError {
	failure := remote.NewStatusError(status, code, message)
	switch code {
	case "NoSuchKey":
		failure.Kind = store.ErrNotFound
	case "PreconditionFailed":
		failure.Kind = store.ErrConflict
	case "NoSuchBucket":
		failure.Kind = store.ErrNoBucket
	case "NoSuchUpload":
		failure.Kind = store.ErrAborted
	case "QuotaExceeded", "XMinioAdminBucketQuotaExceeded":
		failure.Kind = store.ErrFull
	case "AccessDenied", "ExpiredToken", "InvalidToken":
		failure.Kind = store.ErrDenied
	case "ExistingObjectIsDirectory":
		// versitygw says so when a delete removes the emptied folder into which this object is being moved.
		failure.Transient = true
	case "RequestTimeTooSkewed":
		// The SDK signs the next attempt by the clock of this answer.
		failure.Kind, failure.Transient = nil, true
	case "ConditionalRequestConflict", "OperationAborted", "RequestTimeout", "InternalError", "SlowDown",
		"BadDigest", "XAmzContentChecksumMismatch", "XAmzContentSHA256Mismatch", "IncompleteBody":
		failure.Transient = true
	}
	return failure
}
