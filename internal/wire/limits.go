package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"
)

// An item is an element of any array in a request, such as a topic or a partition,
// or a tag. Decoding and answering one takes a few hundred bytes, though it can be
// sent in one. docs/reading.md and docs/tiering.md state these limits.
const (
	// MaxItems is the most that one request may have.
	MaxItems = 100_000
	// Requests of up to freeItems never wait. Those of up to mediumItems share
	// one budget and the rest another, so that the largest cannot crowd out the usual ones.
	freeItems    = 256
	mediumItems  = 4096
	mediumBudget = 50_000
	// A Fetch keeps its share while it waits for records, for as long as its client likes. So those that
	// wait have a budget of their own. One that does not fit takes a turn in the others, of briefWait at most.
	waitingBudget = 100_000
	briefWait     = 100 * time.Millisecond
)

// ErrLimit marks a request or a response that was refused to bound a server's memory.
var ErrLimit = errors.New("too much to hold in memory")

// Budget is an amount that the connections of a server share.
type Budget struct {
	what       string
	free, size int64
	wait       time.Duration
	taken      *semaphore.Weighted
}

// NewBudget returns a budget of a size, in which an amount of up to free does not
// count. what names those that use it, for the error of one that waits in vain.
func NewBudget(what string, free, size int64, wait time.Duration) *Budget {
	return &Budget{what: what, free: free, size: size, wait: wait, taken: semaphore.NewWeighted(size)}
}

// Take waits for an amount. One that is larger than the budget waits for all of it.
func (b *Budget) Take(ctx context.Context, amount int64) (release func(), _ error) {
	if amount <= b.free {
		return func() {}, nil
	}
	amount = min(amount, b.size)
	waiting, cancel := context.WithTimeout(ctx, b.wait)
	defer cancel()
	switch err := b.taken.Acquire(waiting, amount); {
	case err == nil:
		return func() { b.taken.Release(amount) }, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, fmt.Errorf("%w: %s left no room for %s", ErrLimit, b.what, b.wait)
}

// Limiter bounds what a server's requests expand to, each and all together. It is safe for concurrent use.
type Limiter struct {
	medium, large *Budget
	waiting       *semaphore.Weighted

	mu     sync.Mutex
	shapes map[shapeKey]*shape
}

type shapeKey struct {
	key      kmsg.Key
	version  int16
	response bool
}

// NewLimiter returns a limiter for all the connections of one server.
func NewLimiter() *Limiter {
	return &Limiter{
		medium:  NewBudget("other requests of many items", freeItems, mediumBudget, StallTimeout),
		large:   NewBudget("other requests of very many items", 0, MaxItems, StallTimeout),
		waiting: semaphore.NewWeighted(waitingBudget),
		shapes:  map[shapeKey]*shape{},
	}
}

// Admit waits until there is room for [ParseRequest] with the same arguments, and
// for the answer. kmsg must know the key and the version. Call release once the
// response has been sent. Admit may shorten the wait of a Fetch, in rest's own bytes.
func (l *Limiter) Admit(ctx context.Context, h Header, rest kbin.Reader) (release func(), _ error) {
	if len(rest.Src) <= freeItems { // an item takes at least a byte
		return func() {}, nil
	}
	s := l.shape(shapeKey{h.Key, h.Version, false})
	if s.flexible {
		kmsg.SkipTags(&rest)
	}
	var e expansion
	body := rest.Src
	s.measure(&rest, &e)
	switch {
	case !rest.Ok():
		return nil, fmt.Errorf("a malformed %s request: %w", h.Key.Name(), kbin.ErrNotEnoughData)
	case e.items > MaxItems:
		return nil, fmt.Errorf("%w: a %s request lists %d topics, partitions, groups or other items, and the most is %d",
			ErrLimit, h.Key.Name(), e.items, MaxItems)
	case h.Key == kmsg.Fetch && e.items > freeItems:
		if l.waiting.TryAcquire(e.items) {
			return func() { l.waiting.Release(e.items) }, nil
		}
		shortenWait(body, h.Version)
	}
	if e.items > mediumItems {
		return l.large.Take(ctx, e.items)
	}
	return l.medium.Take(ctx, e.items)
}

// shortenWait changes the bytes of a whole Fetch, so that it also holds for one that is passed on as it came.
func shortenWait(body []byte, version int16) {
	const lastWithReplicaID = 14
	if version <= lastWithReplicaID {
		body = body[4:]
	}
	asked := int32(binary.BigEndian.Uint32(body))
	binary.BigEndian.PutUint32(body, uint32(min(asked, int32(briefWait.Milliseconds()))))
}

// DecodedSize returns about how much memory [ParseResponse] takes with the same arguments.
func (l *Limiter) DecodedSize(h Header, frame []byte) (int64, error) {
	s, rest := l.shape(shapeKey{h.Key, h.Version, true}), &kbin.Reader{Src: frame}
	rest.Int32()
	if s.flexible && h.Key != kmsg.ApiVersions {
		kmsg.SkipTags(rest)
	}
	var e expansion
	s.measure(rest, &e)
	return e.bytes, rest.Complete()
}

func (l *Limiter) shape(k shapeKey) *shape {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shapes[k] == nil {
		var m message = k.key.Request()
		if k.response {
			m = k.key.Response()
		}
		m.SetVersion(k.version)
		l.shapes[k] = new(shapeOf(m))
	}
	return l.shapes[k]
}
