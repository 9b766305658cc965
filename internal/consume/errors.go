package consume

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/archive"
)

// storeTries is how often in a row the store may fail, each time after its own retries.
const storeTries = 3

// retriableError is worth finding the leaders and asking again.
type retriableError struct{ error }

func (e retriableError) Unwrap() error { return e.error }

// storeError is a failure of the store that may be temporary.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// readCauses keeps the latest error behind each of the error codes that say too little.
type readCauses struct{ permanent, temporary atomic.Pointer[error] }

func (c *readCauses) record(err error) {
	if archive.Lasting(err) {
		c.permanent.Store(&err)
	} else {
		c.temporary.Store(&err)
	}
}

// errorForCode returns the error behind a code in the response about a topic or partition, or nil for none.
func (s *session) errorForCode(name string, code int16) error {
	temporary := s.causes.temporary.Load()
	switch cause := cmp.Or(s.causes.permanent.Load(), temporary); {
	case code == 0:
		return nil
	case code == kerr.PolicyViolation.Code && cause != nil:
		return *cause
	case code == kerr.KafkaStorageError.Code && temporary != nil:
		return storeError{*temporary}
	case code == kerr.UnknownTopicOrPartition.Code && !s.hasBrokers():
		return fmt.Errorf("%s is no longer in the archive", name)
	}
	err := fmt.Errorf("%s: %w", name, kerr.ErrorForCode(code))
	if kerr.IsRetriable(err) {
		return retriableError{err}
	}
	return err
}

// countDiscoverFailure gives discovery as many tries at the store as a fetch has.
func (s *session) countDiscoverFailure(err error) error {
	if !is[storeError](err) {
		s.discoverFailures = 0
		return err
	}
	s.discoverFailures++
	if s.Follow || s.discoverFailures < storeTries {
		return retriableError{err}
	}
	return err
}

// logStoreError logs a failure of the store, and returns any other error.
func (s *session) logStoreError(err error) error {
	if !is[storeError](err) {
		return err
	}
	s.Log.Warn().Err(err).Msg("the store failed; trying again")
	return nil
}
