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

// conn handles one request at a time, but for [produces]. That keeps responses in
// order, and lets the relay put its own questions under the client's identity.
type conn struct {
	*Relay
	client, broker net.Conn

	// responses is closed, and brokerErr set, when the broker has no more.
	responses chan *message
	brokerErr error
	produces  produces

	// current is the header of the request in hand.
	current wire.Header
	// bare counts the SASL messages still to come without a request around them.
	bare int
	// versions has the newest version that the broker speaks, once it was asked.
	versions map[kmsg.Key]int16

	logs map[layout.Partition]brokerLog
	cold *coldread.Poller[want, outcome]
	// neededArchive is when a fetch last had a partition that the broker refused.
	neededArchive time.Time
	// owed means that a response put such a partition off, and no fetch has had one since.
	owed bool
	// served holds the turn at which each partition last got archived records.
	served map[layout.Partition]int64
	turn   int64
	// crowdedOut means that the last response had no room for the tier that its
	// mode asks second. That tier has the next one to itself.
	crowdedOut bool
}

func newConn(r *Relay, client, broker net.Conn) *conn {
	cold := coldread.New(r.read)
	cold.MaxAge, cold.Clock = coldMaxAge, r.source.clock
	return &conn{
		Relay: r, client: client, broker: broker, responses: make(chan *message), produces: newProduces(),
		logs: map[layout.Partition]brokerLog{}, cold: cold, served: map[layout.Partition]int64{},
	}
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
	return err
}

func (c *conn) answerRequests(ctx context.Context, requests <-chan *message) (err error) {
	defer survive(&err)
	for err == nil {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case _, open := <-c.responses:
			err = c.unasked(open)
		case r := <-requests:
			err = c.answer(ctx, r)
		}
	}
	return err
}

// survive, when deferred, makes a bug end only its own connection.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v\n%s", errPanic, cause, debug.Stack())
	}
}

// unasked returns the error for an answer, or their end, that came while none was awaited.
func (c *conn) unasked(answered bool) error {
	if answered {
		return errors.New("the broker answered when nothing was asked")
	}
	return c.brokerErr
}

// begin sends a request, and waits for the start of the response.
func (c *conn) begin(ctx context.Context, r *message) (*message, error) {
	if err := r.passTo(c.broker); err != nil {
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

// exchange sends a request, and returns the whole response.
func (c *conn) exchange(ctx context.Context, r *message) ([]byte, error) {
	m, err := c.begin(ctx, r)
	if err != nil {
		return nil, err
	}
	err = m.complete(maxResponse)
	return m.frame, err
}

func (c *conn) reply(resp kmsg.Response) error { return wire.WriteResponse(c.client, c.current, resp) }
