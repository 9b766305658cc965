package relay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/coldread"
	"github.com/sediment-kafka/sediment/internal/wire"
	"github.com/sediment-kafka/sediment/layout"
)

var errPanic = errors.New("a bug in Sediment")

// conn handles one request at a time, but for [inflightProduces]. That keeps responses in
// order, and lets the relay put its own questions under the client's identity.
type conn struct {
	*Relay
	client, broker net.Conn

	// responses is closed, and brokerErr set, when the broker has no more.
	responses chan *message
	brokerErr error
	produces  inflightProduces

	// current is the header of the current request.
	current wire.Header
	// rawSASLMessages counts the SASL messages still to come without a request around them.
	rawSASLMessages int
	// versions has the newest version that the broker speaks, once it was asked.
	versions map[kmsg.Key]int16

	bounds  map[layout.Partition]brokerBounds
	session archiveSession
	cold    *coldread.Poller[readKey, readResult]
	// neededArchive is when a fetch last had a partition that the broker refused.
	neededArchive time.Time
	// archiveDeferred means that a response put such a partition off, and no fetch has had one since.
	archiveDeferred bool
	// lastServed has the serveCount at which each partition last got an answer from the archive.
	lastServed map[layout.Partition]int64
	serveCount int64
	// secondTierStarved means that the last response had no room for the tier that its
	// mode asks second. That tier has the next one to itself.
	secondTierStarved bool
}

func newConn(r *Relay, client, broker net.Conn) *conn {
	c := &conn{
		Relay: r, client: client, broker: broker, responses: make(chan *message), produces: newInflightProduces(),
		bounds: map[layout.Partition]brokerBounds{}, lastServed: map[layout.Partition]int64{},
	}
	c.cold = coldread.New(c.read)
	c.cold.MaxAge, c.cold.Clock = coldMaxAge, r.source.clock
	return c
}

// serve lets neither side's hang-up close the other at once: a last Produce
// without acks, and the reason for a failed sign-in, must still get through.
func (c *conn) serve(outer context.Context) error {
	hangUp := func() { _, _ = c.client.Close(), c.broker.Close() }
	defer context.AfterFunc(outer, hangUp)()
	ctx, end := context.WithCancelCause(outer)

	var reading sync.WaitGroup
	requests := make(chan *message)
	reading.Go(func() { end(c.readRequests(ctx, requests)) })
	reading.Go(func() {
		c.brokerErr = c.readResponses(ctx)
		close(c.responses)
	})
	err := c.answerRequests(ctx, requests)
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	end(err)
	hangUp()
	reading.Wait()
	c.cold.Wait()
	c.session.close()
	return err
}

func (c *conn) answerRequests(ctx context.Context, requests <-chan *message) (err error) {
	defer recoverPanic(&err)
	for err == nil {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case _, open := <-c.responses:
			err = c.unexpectedResponse(open)
		case r := <-requests:
			err = c.answer(ctx, r)
		}
	}
	return err
}

// recoverPanic, when deferred, makes a bug end only its own connection.
func recoverPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v\n%s", errPanic, cause, debug.Stack())
	}
}

// unexpectedResponse returns the error for an answer, or their end, that came while none was awaited.
func (c *conn) unexpectedResponse(answered bool) error {
	if answered {
		return errors.New("the broker answered when nothing was asked")
	}
	return c.brokerErr
}

// startRoundTrip sends a request, and waits for the start of the response.
func (c *conn) startRoundTrip(ctx context.Context, r *message) (*message, error) {
	if err := r.forwardTo(c.broker); err != nil {
		return nil, err
	}
	select {
	case m, open := <-c.responses:
		if !open {
			return nil, c.brokerErr
		}
		return m, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// roundTrip sends a request, and returns the whole response.
func (c *conn) roundTrip(ctx context.Context, r *message) ([]byte, error) {
	m, err := c.startRoundTrip(ctx, r)
	if err != nil {
		return nil, err
	}
	err = m.readRest(maxResponse)
	return m.frame, err
}

func (c *conn) reply(resp kmsg.Response) error { return wire.WriteResponse(c.client, c.current, resp) }
