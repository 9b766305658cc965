// Package times compares and spreads out times.
package times

import (
	"math/rand/v2"
	"time"
)

// Earlier returns the earlier of two times. The zero time stands for none.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Jittered returns a time between a half and one and a half periods from now.
func Jittered(period time.Duration) time.Time { return time.Now().Add(period/2 + rand.N(period)) }
