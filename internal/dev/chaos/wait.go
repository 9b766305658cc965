package chaos

import (
	"context"
	"fmt"
	"time"
)

const (
	// waitTimeout bounds every wait. Only a run that fails spends it.
	waitTimeout  = 4 * time.Minute
	tryTimeout   = 30 * time.Second
	pollInterval = 200 * time.Millisecond
)

// waitUntil calls try until it succeeds. If it gives up, it returns the last error.
func waitUntil(ctx context.Context, what string, try func(context.Context) error) error {
	for deadline := time.Now().Add(waitTimeout); ; sleep(ctx, pollInterval) {
		attempt, cancel := context.WithTimeout(ctx, tryTimeout)
		err := try(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("gave up waiting until %s: %w", what, err)
		}
	}
}

// repeat calls do until it fails, and a last time once done is closed.
func repeat(ctx context.Context, interval time.Duration, done <-chan struct{}, do func(context.Context) error) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-done:
			return do(ctx)
		case <-time.After(interval):
		}
		if err := do(ctx); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
