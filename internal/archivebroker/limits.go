package archivebroker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/wire"
)

// docs/reading.md states these limits.
const (
	maxRequest = 2 << 20
	// smallRequest is the most that a client may send before it has signed in.
	// Larger requests share largeRequestBudget, so that they cannot crowd out the usual ones.
	smallRequest       = 64 << 10
	largeRequestBudget = 32 << 20

	maxFetch = 8 << 20
	// While responses of unsentBudget wait for slow clients, fetches shrink to smallFetch.
	unsentBudget = 128 << 20
	smallFetch   = 64 << 10

	// Responses other than Fetch that are larger than smallResponse share largeResponseBudget until they are taken.
	smallResponse       = 64 << 10
	largeResponseBudget = 32 << 20
	// maxDescribing is how many answers are put together at once whose size the request does not bound.
	maxDescribing = 8
	// turnTime is how long one of those keeps the next waiting, and how long a response waits for room.
	turnTime = time.Second

	// stallTimeout is the time to sign in, to finish a request, and to take a piece of a response.
	stallTimeout = wire.StallTimeout
	idleTimeout  = 10 * time.Minute

	// lookupTimeout bounds the store's part in requests other than Fetch. Clients give up after 30s.
	lookupTimeout = 20 * time.Second
)

// limits bound what requests expand to, for all connections together.
type limits struct {
	requests       *wire.Limiter
	describing     *semaphore.Weighted
	largeResponses *wire.Budget
}

func newLimits() limits {
	return limits{
		requests: wire.NewLimiter(), describing: semaphore.NewWeighted(maxDescribing),
		largeResponses: wire.NewBudget("large responses that other clients have not taken",
			smallResponse, largeResponseBudget, turnTime),
	}
}

// describes reports whether a few bytes of a request can ask for all that is known of a topic or a group.
func describes(key kmsg.Key) bool {
	switch key {
	case kmsg.Metadata, kmsg.OffsetFetch, kmsg.DescribeGroups, kmsg.ListGroups, kmsg.DescribeConfigs:
		return true
	}
	return false
}

// dispatchWithinLimits is dispatch, once there is room for the request and then
// for its response. That room is kept until the connection's releaseHeld.
func (c *conn) dispatchWithinLimits(ctx context.Context, h wire.Header, body *kbin.Reader) (kmsg.Response, error) {
	if api, known := c.apis[h.Key]; !known || h.Version < api.oldest || h.Version > api.newest {
		return c.dispatch(ctx, h, body) // it decodes nothing
	}
	if err := c.hold(c.limits.requests.Admit(ctx, h, *body)); err != nil {
		return nil, err
	}
	if describes(h.Key) {
		if err := c.limits.describing.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		// One that takes longer is waiting for the store, and must not hold up those that need not.
		endTurn := sync.OnceFunc(func() { c.limits.describing.Release(1) })
		defer endTurn()
		defer time.AfterFunc(turnTime, endTurn).Stop()
	}
	resp, err := c.dispatch(ctx, h, body)
	if resp == nil || h.Key == kmsg.Fetch { // records have a budget of their own
		return resp, err
	}
	if err := c.hold(c.limits.largeResponses.Take(ctx, wire.EncodedSize(resp))); err != nil {
		return nil, err
	}
	return resp, err
}

func (c *conn) hold(release func(), err error) error {
	if errors.Is(err, wire.ErrLimit) {
		return fmt.Errorf("%w: %w", ErrLimit, err)
	}
	if err == nil {
		c.held = append(c.held, release)
	}
	return err
}

func (c *conn) releaseHeld() {
	for _, release := range c.held {
		release()
	}
	c.held = c.held[:0]
}
