// Package iotimeout puts a time-out on file system calls, so that a disk that
// hangs fails its callers instead of blocking them.
package iotimeout

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/panics"
)

const (
	// DefaultTimeout is far longer than a busy disk takes for one call.
	DefaultTimeout = 15 * time.Second
	// maxPause lets a directory hang for months before its calls use up the process's threads.
	maxPause = 30 * time.Minute
)

// ErrTimeout means that a call has not returned in time, or that an earlier one still has not.
var ErrTimeout = errors.New("does not answer")

// Guard remembers the directories in which calls hang. Nothing can cancel such a
// call, and each keeps a thread. So later calls there fail at once, until a hung
// one returns or a pause has passed. The pause doubles each time that calls hang again.
//
// The zero value is ready. It is safe for concurrent use.
type Guard struct {
	// Timeout is DefaultTimeout if it is zero.
	Timeout time.Duration

	mu   sync.Mutex
	hung map[string]hungCalls // by directory
}

type hungCalls struct {
	count   int
	pause   time.Duration
	retryAt time.Time
}

// Call returns the result of f, which uses files in dir. After a time-out f goes
// on running, so it must change nothing that the caller uses.
func Call[T any](g *Guard, dir string, f func() (T, error)) (T, error) {
	return call(g, dir, f, func(T) {})
}

// Open is [Call] for something that has to be closed if it comes too late.
func Open[T io.Closer](g *Guard, dir string, open func() (T, error)) (T, error) {
	return call(g, dir, open, func(late T) { _ = late.Close() })
}

// Do is [Call] for a function with no result.
func (g *Guard) Do(dir string, f func()) error {
	_, err := Call(g, dir, func() (struct{}, error) {
		f()
		return struct{}{}, nil
	})
	return err
}

func call[T any](g *Guard, dir string, f func() (T, error), discard func(T)) (T, error) {
	var value, none T
	if g.paused(dir) {
		return none, g.timeoutError(dir)
	}
	returned := make(chan error, 1)
	go func() {
		returned <- panics.Recover(func() (err error) {
			value, err = f()
			return err
		})
	}()
	timer := time.NewTimer(g.timeout())
	defer timer.Stop()
	select {
	case err := <-returned:
		return value, err
	case <-timer.C:
	}
	g.noteHung(dir)
	go func() {
		if <-returned == nil {
			discard(value)
		}
		g.noteReturned(dir)
	}()
	return none, g.timeoutError(dir)
}

// Hung returns an error for each directory whose calls fail at once now.
func (g *Guard) Hung() (errs []error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for dir, hung := range g.hung {
		if time.Now().Before(hung.retryAt) {
			errs = append(errs, g.timeoutError(dir))
		}
	}
	return errs
}

func (g *Guard) timeout() time.Duration { return cmp.Or(g.Timeout, DefaultTimeout) }

func (g *Guard) timeoutError(dir string) error {
	return fmt.Errorf("%s %w: a read has taken over %s; check its disk or mount", dir, ErrTimeout, g.timeout())
}

func (g *Guard) paused(dir string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	hung, found := g.hung[dir]
	return found && time.Now().Before(hung.retryAt)
}

func (g *Guard) noteHung(dir string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.hung == nil {
		g.hung = map[string]hungCalls{}
	}
	hung := g.hung[dir]
	hung.count++
	if now := time.Now(); !now.Before(hung.retryAt) { // calls that hang together make one pause
		hung.pause = min(2*max(hung.pause, g.timeout()), maxPause)
		hung.retryAt = now.Add(hung.pause)
	}
	g.hung[dir] = hung
}

func (g *Guard) noteReturned(dir string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if count := g.hung[dir].count - 1; count > 0 {
		g.hung[dir] = hungCalls{count: count}
	} else {
		delete(g.hung, dir)
	}
}
