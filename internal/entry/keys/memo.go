package keys

import (
	"context"
	"sync"
	"time"
)

const (
	// keyLife is how long an answer of KMS is used, and so how soon a disabled key or a withdrawn permission shows.
	keyLife = time.Hour
	// failureLife keeps a thousand partitions from each asking for the same refusal.
	failureLife = 5 * time.Second
	// maxMemos is about 8 MiB, and a few hours of the largest cluster's keys.
	maxMemos = 8192
)

// memo keeps the answers of KMS. Callers that want the same one make one request. The zero value is ready.
type memo[T any] struct {
	mu    sync.Mutex
	items map[string]*memoItem[T]
}

type memoItem[T any] struct {
	// busy has a value while a caller uses the other fields.
	busy    chan struct{}
	value   T
	err     error
	expires time.Time
}

func (m *memo[T]) get(ctx context.Context, key string, load func() (T, error)) (none T, _ error) {
	item := m.item(key)
	select {
	case item.busy <- struct{}{}:
		defer func() { <-item.busy }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if time.Now().Before(item.expires) {
		return item.value, item.err
	}
	value, err := load()
	switch {
	case err == nil:
		item.value, item.err, item.expires = value, nil, time.Now().Add(keyLife)
	case ctx.Err() == nil:
		item.value, item.err, item.expires = none, err, time.Now().Add(failureLife)
	}
	return value, err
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
	m.items[key] = &memoItem[T]{busy: make(chan struct{}, 1)}
	return m.items[key]
}
