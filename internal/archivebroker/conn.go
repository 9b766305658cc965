package archivebroker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/archivebroker/group"
	"github.com/sediment-kafka/sediment/internal/archivebroker/sasl"
	"github.com/sediment-kafka/sediment/internal/coldread"
	"github.com/sediment-kafka/sediment/internal/wire"
)

var errPanic = errors.New("a bug in Sediment")

// conn handles one request at a time, which keeps responses in order.
type conn struct {
	*Broker
	socket net.Conn
	client group.Client
	// host and port are what this client is told of the broker.
	host string
	port int32

	authenticated atomic.Bool
	exchange      sasl.Exchange
	// rawSASL means that SASL messages come without a request around them.
	rawSASL bool

	session *archive.Session
	cold    *coldread.Poller[readKey, readResult]
	// lastServed has the serveCount at which each partition last got an answer.
	lastServed map[topicPartition]int64
	serveCount int64
	// ownUnsent is this connection's part of Broker.unsent.
	ownUnsent int64
	// held gives back the current request's shares of the limits.
	held []func()
}

func (b *Broker) newConn() *conn {
	c := &conn{Broker: b, session: b.reader.NewSession(), lastServed: map[topicPartition]int64{}}
	c.cold = coldread.New(c.read)
	return c
}

func (b *Broker) newSocketConn(socket net.Conn) *conn {
	c := b.newConn()
	c.socket = socket
	c.client.Host, _, _ = net.SplitHostPort(socket.RemoteAddr().String()) // a pipe has none
	c.host, c.port = "localhost", 9092
	if reached, ok := socket.LocalAddr().(*net.TCPAddr); ok {
		c.host, c.port = reached.IP.String(), int32(reached.Port)
	}
	c.host, c.port = cmp.Or(b.options.Host, c.host), cmp.Or(b.options.Port, c.port)
	c.authenticated.Store(b.options.Users == nil)
	return c
}

// serve reads in a goroutine of its own, so that a hang-up ends a request that waits.
func (c *conn) serve(ctx context.Context) error {
	ctx, end := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	authTimer := time.AfterFunc(stallTimeout, func() {
		if !c.authenticated.Load() {
			end(fmt.Errorf("%w: not signed in after %s", ErrLimit, stallTimeout))
		}
	})
	defer authTimer.Stop()

	var reading sync.WaitGroup
	frames := make(chan []byte)
	if err := c.handshakeTLS(ctx); err != nil {
		end(err)
	} else {
		reading.Go(func() { end(c.readFrames(ctx, frames)) })
		end(c.answerFrames(ctx, frames))
	}
	reading.Wait()
	c.stopReading()
	return context.Cause(ctx)
}

// stopReading waits for the cold reads, which must have been canceled.
func (c *conn) stopReading() {
	c.cold.Wait()
	c.session.Close()
}

func (c *conn) releaseUnsent() {
	c.unsent.Add(-c.ownUnsent)
	c.ownUnsent = 0
}

func (c *conn) handshakeTLS(ctx context.Context) error {
	secure, ok := c.socket.(*tls.Conn)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	return nil
}

func (c *conn) answerFrames(ctx context.Context, frames <-chan []byte) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(idleTimeout):
			return errIdle
		case frame := <-frames:
			if err := c.answer(ctx, frame); err != nil {
				return err
			}
		}
	}
}

func (c *conn) answer(ctx context.Context, frame []byte) (err error) {
	defer func() {
		c.releaseRequest(len(frame))
		c.releaseHeld()
		c.releaseUnsent()
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v\n%s", errPanic, cause, debug.Stack())
		}
	}()
	if c.rawSASL {
		return c.authenticateRaw(frame)
	}
	return c.answerRequest(ctx, frame)
}

// answerRequest sends a response even with an error, which then ends the connection.
func (c *conn) answerRequest(ctx context.Context, frame []byte) error {
	head, body, err := wire.ParseHeader(frame)
	if err != nil {
		return err
	}
	c.client.ID = head.ClientID
	resp, err := c.dispatchWithinLimits(ctx, head, body)
	if resp == nil {
		return err
	}
	sendErr := wrapStall(wire.WriteResponse(c.socket, head, resp), "taking a response")
	if err != nil {
		return err
	}
	return sendErr
}
