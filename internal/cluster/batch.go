package cluster

import (
	"context"
	"sync"
)

// batcher lets calls that overlap share one request. Each answer was asked for
// after its call began.
type batcher[Query comparable, Answer any] struct {
	ask func(context.Context, map[Partition]Query) (map[Partition]Answer, error)

	asking  sync.Mutex // locked while a batch is with the broker
	mu      sync.Mutex
	waiting *batch[Query, Answer]
}

type batch[Query comparable, Answer any] struct {
	queries map[Partition]Query
	asked   bool
	answers map[Partition]Answer
	err     error
}

func (b *batcher[Query, Answer]) call(ctx context.Context, p Partition, q Query) (answer Answer, _ error) {
	b.mu.Lock()
	if b.waiting == nil {
		b.waiting = &batch[Query, Answer]{queries: map[Partition]Query{}}
	}
	current := b.waiting
	current.queries[p] = q
	b.mu.Unlock()

	b.asking.Lock()
	defer b.asking.Unlock()
	if !current.asked {
		b.mu.Lock()
		b.waiting, current.asked = nil, true
		b.mu.Unlock()
		// The answer is for the other callers too.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		defer cancel()
		current.answers, current.err = b.ask(ctx, current.queries)
	}
	answer, answered := current.answers[p]
	if current.err == nil && (!answered || current.queries[p] != q) {
		return answer, ErrNotReady
	}
	return answer, current.err
}
