package relay

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/wire"
)

// docs/tiering.md states these limits.
const (
	maxDecoded         = 2 << 20
	maxResponse        = 256 << 20
	maxDecodedResponse = 128 << 20

	// These are for all connections together. What fits in a chunk does not count, nor what decodes to freeDecoded,
	// so that no producer or consumer waits for a client that is slow to take its Metadata.
	requestFrameBudget, responseFrameBudget, decodedResponseBudget = 32 << 20, 16 << 20, 32 << 20
	freeDecoded                                                    = 1 << 20
)

// limits bound the memory of the messages that the relay holds whole. A connection
// takes them in this order, each at most once, so no two wait for each other.
type limits struct {
	requestFrames                    *wire.Budget
	requests                         *wire.Limiter
	responseFrames, decodedResponses *wire.Budget
}

func newLimits() limits {
	return limits{
		requestFrames:    wire.NewBudget("other large requests", chunkSize, requestFrameBudget, wire.StallTimeout),
		requests:         wire.NewLimiter(),
		responseFrames:   wire.NewBudget("other large responses", chunkSize, responseFrameBudget, wire.StallTimeout),
		decodedResponses: wire.NewBudget("other large responses", freeDecoded, decodedResponseBudget, wire.StallTimeout),
	}
}

// withWholeRequest reads a request to its end, and counts its bytes until use returns.
func (c *conn) withWholeRequest(ctx context.Context, r *message, use func() error) error {
	if r.size() > maxDecoded {
		return fmt.Errorf("a %s request of %d bytes is over the limit of %d", c.current.Key.Name(), r.size(), maxDecoded)
	}
	release, err := c.limits.requestFrames.Take(ctx, r.size())
	if err != nil {
		return err
	}
	defer release()
	// In one step, with one deadline, so that a client which trickles cannot keep its share.
	if err := r.readRest(maxDecoded); err != nil {
		return err
	}
	return use()
}

// withDecodedRequest counts a request's items too.
func (c *conn) withDecodedRequest(ctx context.Context, r *message, use func(kmsg.Request) error) error {
	return c.withWholeRequest(ctx, r, func() error {
		h, body, _ := wire.ParseHeader(r.frame[prefixLen:]) // it has been parsed before
		release, err := c.limits.requests.Admit(ctx, h, *body)
		if err != nil {
			return err
		}
		defer release()
		req, err := wire.ParseRequest(h, body)
		if err != nil {
			return fmt.Errorf("a malformed %s request: %w", h.Key.Name(), err)
		}
		return use(req)
	})
}

// withDecodedResponse counts a response until use returns.
func (c *conn) withDecodedResponse(ctx context.Context, h wire.Header, m *message, use func(kmsg.Response) error) error {
	counted := m.size()
	if h.Key == kmsg.Fetch || h.Key == kmsg.ShareFetch { // the request bounds its records, and they do not expand
		counted = 0
	}
	releaseFrame, err := c.limits.responseFrames.Take(ctx, counted)
	if err != nil {
		return err
	}
	defer releaseFrame()
	if err := m.readRest(maxResponse); err != nil {
		return err
	}
	size, err := c.limits.requests.DecodedSize(h, m.frame[prefixLen:])
	if err != nil {
		return malformedResponse(h, err)
	}
	if size > maxDecodedResponse {
		return fmt.Errorf("%w: the broker's %s response would take %d MiB to decode, and the most is %d",
			wire.ErrLimit, h.Key.Name(), size>>20, maxDecodedResponse>>20)
	}
	release, err := c.limits.decodedResponses.Take(ctx, size)
	if err != nil {
		return err
	}
	defer release()
	resp, err := parse(h, m.frame)
	if err != nil {
		return err
	}
	return use(resp)
}
