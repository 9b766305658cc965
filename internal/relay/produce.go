package relay

import (
	"context"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/wire"
)

// maxProduces is more than an idempotent producer has in flight.
const maxProduces = 8

// inflightProduces are the Produce requests that the broker has yet to answer. They
// follow each other without waiting, and the goroutine that reads responses
// answers them. Any other request waits for them all, which keeps the order.
type inflightProduces struct {
	sent     chan wire.Header
	answered chan struct{}
	// open counts those whose answer has not been taken from answered.
	open int
}

func newInflightProduces() inflightProduces {
	return inflightProduces{sent: make(chan wire.Header, maxProduces), answered: make(chan struct{}, maxProduces)}
}

func (c *conn) produce(ctx context.Context, r *message, body *kbin.Reader) error {
	if wantsAcks(c.current, body) {
		if err := c.awaitProduces(ctx, maxProduces-1); err != nil {
			return err
		}
		c.produces.open++
		c.produces.sent <- c.current
	}
	return r.forwardTo(c.broker)
}

// awaitProduces returns when at most so many are unanswered.
func (c *conn) awaitProduces(ctx context.Context, most int) error {
	for ; c.produces.open > most; c.produces.open-- {
		select {
		case <-c.produces.answered:
		case _, open := <-c.responses:
			return c.unexpectedResponse(open)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// wantsAcks reads no further into a Produce than it must. The broker judges a malformed one.
func wantsAcks(h wire.Header, body *kbin.Reader) bool {
	switch {
	case (&kmsg.ProduceRequest{Version: h.Version}).IsFlexible():
		kmsg.SkipTags(body)
		body.CompactNullableString()
	case h.Version >= 3:
		body.NullableString()
	}
	return body.Int16() != 0 || !body.Ok()
}
