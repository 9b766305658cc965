package remote

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sediment-kafka/sediment/store"
)

// RetryPolicy says how long a store waits. The default turns a silent network
// into an error in about 30 seconds, and a refusing one in about 10.
type RetryPolicy struct {
	// StallTimeout is how long a request may go without moving a byte.
	StallTimeout time.Duration
	// InitialBackoff is the mean of the first pause. Later ones double, up to 32 times it.
	InitialBackoff time.Duration
	MaxAttempts    int
	// MaxElapsed is how long after the first failure an attempt may still start.
	MaxElapsed time.Duration
}

const cleanupTimeout = 5 * time.Second

type retryPolicyKey struct{}

// WithRetryPolicy sets the policy of stores that are opened with the returned
// context. It lets tests wait less without a setting in the public API.
func WithRetryPolicy(ctx context.Context, p RetryPolicy) context.Context {
	return context.WithValue(ctx, retryPolicyKey{}, p)
}

// RetryPolicyOf returns the policy of a store that is opened with ctx.
func RetryPolicyOf(ctx context.Context) RetryPolicy {
	if p, ok := ctx.Value(retryPolicyKey{}).(RetryPolicy); ok {
		return p
	}
	return RetryPolicy{
		StallTimeout: 15 * time.Second, InitialBackoff: 75 * time.Millisecond, MaxAttempts: 10, MaxElapsed: 15 * time.Second,
	}
}

// Retry calls attempt until it succeeds, fails for good, or the policy gives up.
func Retry[T any](ctx context.Context, p RetryPolicy, attempt func() (T, error)) (T, error) {
	var failures int
	var deadline time.Time // The library's own counts from the start, and a rate-limited attempt can take minutes.
	var retrying error     // is set during a pause
	result, err := backoff.Retry(ctx, func() (T, error) {
		retrying = nil
		result, err := attempt()
		if err == nil {
			return result, nil
		}
		failures++
		if failures == 1 {
			deadline = time.Now().Add(p.MaxElapsed)
		}
		retryable, err := classify(err)
		switch {
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		case retryable && (failures >= p.MaxAttempts || time.Now().After(deadline)):
			err = fmt.Errorf("%w: gave up after %d attempts: %w", store.ErrUnavailable, failures, err)
		case retryable:
			retrying = err
			return result, err
		}
		return result, backoff.Permanent(err)
	}, backoff.WithMaxElapsedTime(0), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: p.InitialBackoff, MaxInterval: 32 * p.InitialBackoff, Multiplier: 2, RandomizationFactor: 0.5,
	}))
	if retrying != nil {
		err = fmt.Errorf("%w after: %w", err, retrying)
	}
	return result, err
}

// Do is [Retry] for an attempt that returns no value.
func (p RetryPolicy) Do(ctx context.Context, attempt func() error) error {
	_, err := Retry(ctx, p, func() (struct{}, error) { return struct{}{}, attempt() })
	return err
}

// CleanUp tries briefly to undo a failed upload, even if ctx has ended. What it
// misses stays listed as unfinished, so its own failure is not reported.
func (p RetryPolicy) CleanUp(ctx context.Context, undo func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	p.MaxAttempts = 3
	_ = p.Do(ctx, func() error { return undo(ctx) })
}
