package remote

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/sediment-kafka/sediment/store"
)

// StatusError is an error that the service answered with. It stands in for the
// SDK's own error, which may quote a signed URL.
type StatusError struct {
	Status int
	// Reason is the service's code and message.
	Reason string
	// Kind is the error that callers match, if there is one.
	Kind error
	// Transient asks for a retry that the status alone would not get.
	Transient bool
}

// NewStatusError returns an error with the kind that status has in every service. A 412 has none:
// services also answer so for a lease or a policy, and a writer would try again for ever.
func NewStatusError(status int, reason ...string) *StatusError {
	e := &StatusError{Status: status, Reason: strings.Trim(strings.Join(reason, ": "), ": ")}
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		e.Kind = store.ErrDenied
	case http.StatusInsufficientStorage:
		e.Kind = store.ErrFull
	case http.StatusRequestedRangeNotSatisfiable:
		e.Kind = io.ErrUnexpectedEOF
	}
	return e
}

func (e *StatusError) Error() string {
	answer := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.Status, e.Reason))
	if e.Kind == nil {
		return "the store answered " + answer
	}
	return fmt.Sprintf("%v (%s)", e.Kind, answer)
}

func (e *StatusError) Unwrap() error { return e.Kind }

func (e *StatusError) retryable() bool {
	switch e.Status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented, http.StatusInsufficientStorage:
		return false
	}
	return e.Transient || e.Status >= http.StatusInternalServerError
}

// connectionError is a failure of the connection. It has no Unwrap, so that a truncated
// body cannot pass for io.ErrUnexpectedEOF, which means a short object.
type connectionError struct {
	host  string
	cause error
}

func (e *connectionError) Error() string { return fmt.Sprintf("connection to %s: %v", e.host, e.cause) }

func (e *connectionError) retryable() bool {
	if dns, ok := errors.AsType[*net.DNSError](e.cause); ok {
		return !dns.IsNotFound
	}
	_, notTLS := errors.AsType[tls.RecordHeaderError](e.cause)
	return !isUntrusted(e) && !notTLS
}

func isUntrusted(err error) bool {
	connection, ok := errors.AsType[*connectionError](err)
	if ok {
		_, ok = errors.AsType[*tls.CertificateVerificationError](connection.cause)
	}
	return ok
}

// classify strips the SDK's wrapping from err, and says whether another attempt
// could succeed. Unknown errors, such as a garbled answer, get one.
func classify(err error) (retryable bool, cause error) {
	if failure, ok := errors.AsType[*StatusError](err); ok {
		return failure.retryable(), err
	}
	if connection, ok := errors.AsType[*connectionError](err); ok {
		return connection.retryable(), connection
	}
	return true, err
}
