package relay

import (
	"context"
	"errors"
	"fmt"

	"github.com/sediment-kafka/sediment/internal/wire"
)

func (c *conn) readRequests(ctx context.Context, requests chan<- *message) error {
	for {
		r, err := c.readRequest()
		if err != nil || sendAndWait(ctx, r, requests) != nil {
			return err
		}
	}
}

// sendAndWait returns once the message has been read to its end.
func sendAndWait(ctx context.Context, m *message, to chan<- *message) error {
	select {
	case to <- m:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-m.fullyRead:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// readRequest leaves the limit on a request's size to the broker.
func (c *conn) readRequest() (*message, error) {
	size, err := wire.ReadSize(c.client)
	if err != nil {
		return nil, err
	}
	if wire.IsTLS(size) {
		return nil, errors.New("the client speaks TLS, and this connection does not; turn TLS off in the client, " +
			"and give it to the relay")
	}
	return readMessage(c.client, size)
}

func (c *conn) readResponses(ctx context.Context) (err error) {
	defer recoverPanic(&err)
	for err == nil {
		var m *message
		m, err = c.readResponse()
		if err != nil {
			break
		}
		select {
		case h := <-c.produces.sent:
			err = c.forwardResponse(ctx, h, m)
			c.produces.answered <- struct{}{}
		default:
			err = sendAndWait(ctx, m, c.responses)
		}
	}
	return err
}

func (c *conn) readResponse() (*message, error) {
	size, err := wire.ReadSize(c.broker)
	switch {
	case err != nil:
		return nil, err
	case wire.IsTLS(size):
		return nil, errors.New("the broker speaks TLS, and the relay was not told to")
	case size > maxResponse:
		return nil, fmt.Errorf("a response of %d bytes is over the limit of %d; is that a Kafka broker?", size, maxResponse)
	}
	return readMessage(c.broker, size)
}
