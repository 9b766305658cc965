package uploader

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/layout"
)

const (
	// longestTierPass is how long a reader goes on starting reads after one request.
	// Those that it has started get tierReadGrace more, or a slow store would never answer.
	longestTierPass = 3 * time.Second
	tierReadGrace   = 10 * time.Second
	// A reader rests tierRestFactor times as long as it has worked, so that
	// a script that asks without pause cannot keep the broker's disk busy.
	tierRestFactor = 3
	// tierRetry is how long a query that has failed is not tried again.
	tierRetry = 10 * time.Second
	// tierStandIn is how long an answer stands in for that to a later query. A
	// busy partition would otherwise have none whenever a pass outlasts the wait.
	tierStandIn = 30 * time.Second
)

// tierQuery is a question about one partition that takes a disk or the store. Equal ones share an answer.
type tierQuery interface {
	read(ctx context.Context) (tierUsage, error)
	// lifetime is how long the answer stays true.
	lifetime() time.Duration
}

type tierQueries map[layout.Partition]tierQuery

type tierAnswer struct {
	query  tierQuery
	usage  tierUsage
	failed bool
	at     time.Time
}

// settles reports whether there is no point in reading for q.
func (a tierAnswer) settles(q tierQuery, now time.Time) bool {
	if a.failed {
		return a.query == q && now.Sub(a.at) < tierRetry
	}
	return a.query == q && now.Sub(a.at) < q.lifetime()
}

// tierReader answers queries in a goroutine of its own, and keeps the answers. It
// reads nothing unless it is asked. It is safe for concurrent use.
type tierReader struct {
	parallel int
	wake     chan struct{}

	mu      sync.Mutex
	answers map[layout.Partition]tierAnswer
	// wanted is for the next pass, which closes done.
	wanted tierQueries
	done   chan struct{}
}

func newTierReader(parallel int) *tierReader {
	return &tierReader{
		parallel: parallel, wake: make(chan struct{}, 1), answers: map[layout.Partition]tierAnswer{}, done: make(chan struct{}),
	}
}

// request asks for answers, and forgets those about other partitions. The channel closes
// once they are there, or once a pass has ended without reaching them all.
func (r *tierReader) request(queries tierQueries) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.answers, func(id layout.Partition, _ tierAnswer) bool { return queries[id] == nil })
	if len(r.unsettled(queries)) == 0 {
		done := make(chan struct{})
		close(done)
		return done
	}
	r.wanted = queries
	select {
	case r.wake <- struct{}{}:
	default:
	}
	return r.done
}

// unsettled needs the lock.
func (r *tierReader) unsettled(queries tierQueries) tierQueries {
	left, now := tierQueries{}, time.Now()
	for id, q := range queries {
		if !r.answers[id].settles(q, now) {
			left[id] = q
		}
	}
	return left
}

// answersTo returns what is known now.
func (r *tierReader) answersTo(queries tierQueries) map[layout.Partition]tierUsage {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, now := make(map[layout.Partition]tierUsage, len(queries)), time.Now()
	for id, q := range queries {
		if a, found := r.answers[id]; found && !a.failed && (a.settles(q, now) || now.Sub(a.at) < tierStandIn) {
			known[id] = a.usage
		}
	}
	return known
}

// run makes a pass after each request, until ctx ends.
func (r *tierReader) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		}
		began := time.Now()
		r.pass(ctx)
		sleep(ctx, tierRestFactor*time.Since(began))
	}
}

// pass begins with the partitions that have no answer or the oldest, so that each has its turn.
func (r *tierReader) pass(ctx context.Context) {
	r.mu.Lock()
	queries, done := r.unsettled(r.wanted), r.done
	order := slices.SortedFunc(maps.Keys(queries), func(a, b layout.Partition) int {
		return r.answers[a].at.Compare(r.answers[b].at)
	})
	r.wanted, r.done = nil, make(chan struct{})
	r.mu.Unlock()
	defer close(done)

	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, longestTierPass+tierReadGrace)
	defer cancel()
	var reads errgroup.Group
	reads.SetLimit(r.parallel)
	for _, id := range order {
		reads.Go(func() error {
			if ctx.Err() == nil && time.Since(began) < longestTierPass {
				r.answer(ctx, id, queries[id])
			}
			return nil
		})
	}
	_ = reads.Wait() // none fails
}

// answer keeps no error: the worker and its jobs report a disk or a store that fails.
func (r *tierReader) answer(ctx context.Context, id layout.Partition, q tierQuery) {
	var usage tierUsage
	err := panics.Recover(func() (err error) {
		usage, err = q.read(ctx)
		return err
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answers[id] = tierAnswer{query: q, usage: usage, failed: err != nil, at: time.Now()}
}
