package memstoretest

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"unicode"
)

// Op is a kind of request.
type Op string

// The kinds of request, one for each method of a store.
const (
	Put        Op = "put"
	PutIf      Op = "put-if"
	Get        Op = "get"
	GetRange   Op = "get-range"
	List       Op = "list"
	Delete     Op = "delete"
	Unfinished Op = "unfinished"
	Abort      Op = "abort"
	Now        Op = "now"
)

// Hook is told of a request and its key, or prefix. It runs on the caller's
// goroutine with no lock held, so it may block, and may use the store.
type Hook func(ctx context.Context, op Op, key string) error

// Before sets the hook that runs before each request. Its error fails the
// request, which then has no effect. nil removes the hook.
func (s *Store) Before(hook Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.before = hook
}

// After sets the hook that runs after each request that succeeded. Its error
// takes the place of the answer, and the effect stays. nil removes the hook.
func (s *Store) After(hook Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.after = hook
}

// Fail returns a hook that fails every request of a kind whose key ends in suffix.
func Fail(op Op, suffix string, err error) Hook {
	return func(_ context.Context, got Op, key string) error {
		if got == op && strings.HasSuffix(key, suffix) {
			return err
		}
		return nil
	}
}

// Once returns a hook that runs do for the first request of a kind whose key
// ends in suffix. Requests that do itself makes pass.
func Once(op Op, suffix string, do func() error) Hook {
	var done atomic.Bool
	return func(_ context.Context, got Op, key string) error {
		if got == op && strings.HasSuffix(key, suffix) && !done.Swap(true) {
			return do()
		}
		return nil
	}
}

// Count returns how many requests of these kinds were made, failed ones
// included. With no kind it counts all.
func (s *Store) Count(ops ...Op) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, op := range ops {
		n += s.counts[op]
	}
	if len(ops) == 0 {
		for _, count := range s.counts {
			n += count
		}
	}
	return n
}

// ResetCounts starts counting from zero.
func (s *Store) ResetCounts() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.counts)
}

func (s *Store) request(ctx context.Context, op Op, keys []string, do func() error) error {
	for _, key := range keys {
		if op != List && op != Unfinished && op != Now && !validKey(key) {
			return fmt.Errorf("invalid key %q", key)
		}
	}
	s.mu.Lock()
	s.counts[op]++
	before, after := s.before, s.after
	s.mu.Unlock()
	for _, step := range []func() error{
		ctx.Err,
		func() error { return before.run(ctx, op, keys) },
		ctx.Err,
		do,
		func() error { return after.run(ctx, op, keys) },
	} {
		if err := step(); err != nil {
			return fmt.Errorf("%s %s: %w", op, strings.Join(keys, " "), err)
		}
	}
	return nil
}

func (h Hook) run(ctx context.Context, op Op, keys []string) error {
	for i := 0; h != nil && i < len(keys); i++ {
		if err := h(ctx, op, keys[i]); err != nil {
			return err
		}
	}
	return nil
}

func validKey(key string) bool {
	return key != "." && fs.ValidPath(key) && !strings.ContainsFunc(key, func(r rune) bool { return r == '\\' || unicode.IsControl(r) })
}
