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

// wrongRegionError is a refusal that names the bucket's region.
type wrongRegionError struct {
	region  string
	refusal *remote.Refusal
}

func (e *wrongRegionError) Error() string {
	return fmt.Sprintf("%v; the bucket needs region=%s", e.refusal, e.region)
}

func (e *wrongRegionError) Unwrap() error { return e.refusal }

// translate turns an answer of the service into a refusal.
func translate(err error) error {
	answer, answered := errors.AsType[*smithyhttp.ResponseError](err)
	api, explained := errors.AsType[smithy.APIError](err)
	if !answered || !explained {
		return err
	}
	refusal := refuse(answer.HTTPStatusCode(), api.ErrorCode(), api.ErrorMessage())
	region := answer.Response.Header.Get("X-Amz-Bucket-Region")
	if region != "" && (refusal.Status == http.StatusMovedPermanently || api.ErrorCode() == "AuthorizationHeaderMalformed") {
		return &wrongRegionError{region: region, refusal: refusal}
	}
	return refusal
}

// refuse goes by the code, because a bare 404 could come from any web server.
func refuse(status int, code, message string) *remote.Refusal {
	refusal := remote.Refuse(status, code, message)
	switch code {
	case "NoSuchKey":
		refusal.Kind = store.ErrNotFound
	case "NoSuchBucket":
		refusal.Kind = store.ErrNoBucket
	case "NoSuchUpload":
		refusal.Kind = store.ErrAborted
	case "QuotaExceeded", "XMinioAdminBucketQuotaExceeded":
		refusal.Kind = store.ErrFull
	case "AccessDenied", "ExpiredToken", "InvalidToken":
		refusal.Kind = store.ErrDenied
	case "RequestTimeTooSkewed":
		// The SDK signs the next attempt by the clock of this answer.
		refusal.Kind, refusal.Transient = nil, true
	case "ConditionalRequestConflict", "OperationAborted", "RequestTimeout", "InternalError", "SlowDown",
		"BadDigest", "XAmzContentChecksumMismatch", "IncompleteBody":
		refusal.Transient = true
	}
	return refusal
}
