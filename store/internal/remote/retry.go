package remote

import (
	"context"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sediment-kafka/sediment/store"
)

// Patience says how long a store waits. The default turns a silent network
// into an error in about 30 seconds, and a refusing one in about 10.
type Patience struct {
	// Stall is how long a request may go without moving a byte.
	Stall time.Duration
	// Backoff is the mean of the first pause. Later ones double, up to 32 times it.
	Backoff time.Duration
	// Attempts is the most that a request gets.
	Attempts int
	// Budget is how long after the first failure an attempt may still start.
	Budget time.Duration
}

const cleanupTimeout = 5 * time.Second

type patienceKey struct{}

// WithPatience changes the patience of stores that are opened with the returned
// context. It lets tests wait less without a setting in the public API.
func WithPatience(ctx context.Context, p Patience) context.Context {
	return context.WithValue(ctx, patienceKey{}, p)
}

// PatienceOf returns the patience of a store that is opened with ctx.
func PatienceOf(ctx context.Context) Patience {
	if p, ok := ctx.Value(patienceKey{}).(Patience); ok {
		return p
	}
	return Patience{Stall: 15 * time.Second, Backoff: 75 * time.Millisecond, Attempts: 10, Budget: 15 * time.Second}
}

// Retry calls attempt until it succeeds, fails for good, or patience runs out.
func (p Patience) Retry(ctx context.Context, attempt func() error) error {
	pauses := backoff.ExponentialBackOff{
		InitialInterval: p.Backoff, MaxInterval: 32 * p.Backoff, Multiplier: 2, RandomizationFactor: 0.5,
	}
	var deadline time.Time
	for n := 1; ; n++ {
		err := attempt()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		retryable, err := judge(err)
		if !retryable {
			return err
		}
		if n == 1 {
			deadline = time.Now().Add(p.Budget)
		}
		if n >= p.Attempts || time.Now().After(deadline) {
			return fmt.Errorf("%w: gave up after %d attempts: %w", store.ErrUnavailable, n, err)
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return fmt.Errorf("%w after: %w", context.Cause(ctx), err)
		}
	}
}

// Fetch is [Patience.Retry] for an attempt that returns a value.
func Fetch[T any](ctx context.Context, p Patience, attempt func() (T, error)) (T, error) {
	var result T
	err := p.Retry(ctx, func() (err error) {
		result, err = attempt()
		return err
	})
	return result, err
}

// CleanUp tries briefly to undo a failed upload, even if ctx has ended. What it
// misses stays listed as unfinished, so its own failure is not reported.
func (p Patience) CleanUp(ctx context.Context, undo func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	p.Attempts = 3
	_ = p.Retry(ctx, func() error { return undo(ctx) })
}
