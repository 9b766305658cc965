package keys

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// failureLife lets all who waited share a failure. It is short, so that a caller's next try does ask again.
	failureLife = 100 * time.Millisecond
	// refusalLife is longer, since a check with no key meets one at each entry, and finding no credentials takes seconds.
	refusalLife = time.Minute
	// maxMemos is about 8 MiB, and a few hours of the largest cluster's keys.
	maxMemos = 8192
)

// memo keeps the answers of AWS. Callers that want the same one make one request. The zero value is ready.
type memo[T any] struct {
	mu    sync.Mutex
	items map[string]*memoItem[T]
}

type memoItem[T any] struct {
	// loading has a value while a caller loads. Unlike a mutex, it lets the others give up.
	loading chan struct{}
	answer  atomic.Pointer[memoAnswer[T]]
}

type memoAnswer[T any] struct {
	value   T
	err     error
	expires time.Time
}

// current returns nil if there is no answer, or it has expired.
func (i *memoItem[T]) current() *memoAnswer[T] {
	if answer := i.answer.Load(); answer != nil && time.Now().Before(answer.expires) {
		return answer
	}
	return nil
}

// get returns what load does, and keeps a value for life.
func (m *memo[T]) get(ctx context.Context, key string, life time.Duration, load func() (T, error)) (none T, _ error) {
	item := m.item(key)
	select {
	case item.loading <- struct{}{}:
		defer func() { <-item.loading }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if answer := item.current(); answer != nil {
		return answer.value, answer.err
	}
	began := time.Now()
	value, err := load()
	switch {
	case err != nil && ctx.Err() != nil: // this caller's own failure, which the others must not get
		return none, ctx.Err()
	case isRefusal(err):
		life = refusalLife
	case err != nil: // An upload waits in its slot, so a KMS that hangs must leave most of the time to other topics.
		life = max(failureLife, 3*time.Since(began))
	}
	item.answer.Store(&memoAnswer[T]{value, err, time.Now().Add(life)})
	return value, err
}

// peek returns a value if it is there without loading or waiting.
func (m *memo[T]) peek(key string) (none T, ok bool) {
	if answer := m.item(key).current(); answer != nil && answer.err == nil {
		return answer.value, true
	}
	return none, false
}

func (m *memo[T]) item(key string) *memoItem[T] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.items[key] != nil {
		return m.items[key]
	}
	if m.items == nil {
		m.items = map[string]*memoItem[T]{}
	}
	for other := range m.items { // in random order
		if len(m.items) < maxMemos {
			break
		}
		delete(m.items, other)
	}
	m.items[key] = &memoItem[T]{loading: make(chan struct{}, 1)}
	return m.items[key]
}
