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

// Refusal is an error that the service answered with. It stands in for the
// SDK's own error, which may quote a signed URL.
type Refusal struct {
	Status int
	// Reason is the service's code and message.
	Reason string
	// Kind is the error that callers match, if there is one.
	Kind error
	// Transient asks for a retry that the status alone would not get.
	Transient bool
}

// Refuse returns a refusal with the kind that status has in every service.
func Refuse(status int, reason ...string) *Refusal {
	r := &Refusal{Status: status, Reason: strings.Trim(strings.Join(reason, ": "), ": ")}
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		r.Kind = store.ErrDenied
	case http.StatusPreconditionFailed:
		r.Kind = store.ErrConflict
	case http.StatusInsufficientStorage:
		r.Kind = store.ErrFull
	case http.StatusRequestedRangeNotSatisfiable:
		r.Kind = io.ErrUnexpectedEOF
	}
	return r
}

func (r *Refusal) Error() string {
	answer := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.Status, r.Reason))
	if r.Kind == nil {
		return "the store answered " + answer
	}
	return fmt.Sprintf("%v (%s)", r.Kind, answer)
}

func (r *Refusal) Unwrap() error { return r.Kind }

func (r *Refusal) retryable() bool {
	switch r.Status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented, http.StatusInsufficientStorage:
		return false
	}
	return r.Transient || r.Status >= http.StatusInternalServerError
}

// wireError is a failure of the connection. It has no Unwrap, so that a cut
// body cannot pass for io.ErrUnexpectedEOF, which means a short object.
type wireError struct {
	host  string
	cause error
}

func (e *wireError) Error() string { return fmt.Sprintf("connection to %s: %v", e.host, e.cause) }

func (e *wireError) retryable() bool {
	if dns, ok := errors.AsType[*net.DNSError](e.cause); ok {
		return !dns.IsNotFound
	}
	_, notTLS := errors.AsType[tls.RecordHeaderError](e.cause)
	return !untrusted(e) && !notTLS
}

func untrusted(err error) bool {
	wire, ok := errors.AsType[*wireError](err)
	if ok {
		_, ok = errors.AsType[*tls.CertificateVerificationError](wire.cause)
	}
	return ok
}

// judge strips the SDK's wrapping from err, and says whether another attempt
// could succeed. Unknown errors, such as a garbled answer, get one.
func judge(err error) (retryable bool, cause error) {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.retryable(), err
	}
	if wire, ok := errors.AsType[*wireError](err); ok {
		return wire.retryable(), wire
	}
	return true, err
}
