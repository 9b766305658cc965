// Package failure keeps track of what keeps failing in a long-running command:
// when to try it again, when to log it, and when it is a problem for health.
package failure

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

const (
	// MaxPause is the longest time between two attempts.
	MaxPause = 30 * time.Second
	// Tolerance is how long a failure that is part of normal life may last before it is a problem.
	Tolerance = 30 * time.Second
	// restoreTolerance is how long agents wait for a restore to link a topic. It is twice a restore's default --wait.
	restoreTolerance = 10 * time.Minute
	// reminder is how often a lasting problem is logged again.
	reminder = 5 * time.Minute
)

// ErrNoProgress means that a sync found nothing where the broker says there are records.
var ErrNoProgress = errors.New("the active segment does not have the records that the broker has committed")

// State is a run of failures of one thing. The zero value has none.
type State struct {
	Err     error
	Since   time.Time
	RetryAt time.Time

	pauses backoff.ExponentialBackOff
	logged time.Time
}

// Fail notes a failure, and reports whether to log it.
func (s *State) Fail(err error, now time.Time) bool {
	if s.Err == nil {
		// The pauses double from about 75 ms, and their random part keeps them under MaxPause.
		s.Since, s.pauses = now, backoff.ExponentialBackOff{
			InitialInterval: 75 * time.Millisecond, Multiplier: 2, RandomizationFactor: 1.0 / 3, MaxInterval: MaxPause * 3 / 4,
		}
	}
	s.Err, s.RetryAt = err, now.Add(s.pauses.NextBackOff())
	if !s.IsProblem(now) || now.Sub(s.logged) < reminder {
		return false
	}
	s.logged = now
	return true
}

// Clear ends the run, and reports whether it had been logged.
func (s *State) Clear() bool {
	logged := !s.logged.IsZero()
	*s = State{}
	return logged
}

// IsProblem reports whether an operator should know.
func (s *State) IsProblem(now time.Time) bool {
	if errors.Is(s.Err, manifest.ErrRestoring) {
		return now.Sub(s.Since) > restoreTolerance
	}
	for _, routine := range []error{manifest.ErrStale, cluster.ErrNotLeader, cluster.ErrNotReady, watcher.ErrGone, ErrNoProgress} {
		if errors.Is(s.Err, routine) {
			return now.Sub(s.Since) > Tolerance
		}
	}
	return s.Err != nil
}

// Set has the failures of several subjects, and logs them. It is safe for concurrent use.
type Set struct {
	Log zerolog.Logger

	mu       sync.Mutex
	failures map[string]*State
}

// Note records how a subject has fared. If it failed, Note returns when to try it again.
func (s *Set) Note(subject string, err error) (retryAt time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := cmp.Or(s.failures[subject], &State{})
	if err == nil {
		if state.Clear() {
			s.Log.Info().Msgf("%s is no longer a problem", subject)
		}
		delete(s.failures, subject)
		return time.Time{}
	}
	if s.failures == nil {
		s.failures = map[string]*State{}
	}
	s.failures[subject] = state
	if state.Fail(err, time.Now()) {
		s.Log.Error().Err(err).Msgf("a problem with %s; trying again", subject)
	}
	return state.RetryAt
}

// Problems returns the failures that an operator should know of, sorted.
func (s *Set) Problems(now time.Time) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	problems := map[string]bool{}
	for _, state := range s.failures {
		if state.IsProblem(now) {
			problems[state.Err.Error()] = true
		}
	}
	return slices.Sorted(maps.Keys(problems))
}
