package archivebroker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/sediment-kafka/sediment/internal/wire"
)

var errIdle = errors.New("idle")

func (c *conn) readFrames(ctx context.Context, frames chan<- []byte) error {
	for {
		frame, err := c.readFrame()
		if err != nil {
			return wrapStall(err, "sending a request")
		}
		select {
		case frames <- frame:
		case <-ctx.Done():
			c.releaseRequest(len(frame))
			return nil
		}
	}
}

// readFrame waits for ever for a first byte, and stallTimeout for the rest.
func (c *conn) readFrame() ([]byte, error) {
	size, err := wire.ReadSize(c.socket)
	if err != nil {
		return nil, err
	}
	if err := c.reserveRequest(size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(c.socket, frame); err != nil {
		c.releaseRequest(len(frame))
		return nil, err
	}
	return frame, nil
}

func (c *conn) reserveRequest(size uint32) error {
	switch {
	case size <= smallRequest:
		return nil
	case wire.IsTLS(size):
		return errors.New("the client speaks TLS, and this connection does not; turn TLS off in the client")
	case size > maxRequest:
		return fmt.Errorf("%w: a request of %d bytes is over %d", ErrLimit, size, maxRequest)
	case !c.authenticated.Load():
		return fmt.Errorf("%w: a request of %d bytes before signing in", ErrLimit, size)
	case !c.largeRequests.TryAcquire(int64(size)):
		return fmt.Errorf("%w: large requests already take %d MiB", ErrLimit, largeRequestBudget>>20)
	}
	return nil
}

func (c *conn) releaseRequest(size int) {
	if size > smallRequest {
		c.largeRequests.Release(int64(size))
	}
}

// writeFrame puts the size into the first four bytes of frame.
func (c *conn) writeFrame(frame []byte) error {
	return wrapStall(wire.WriteFrame(c.socket, frame), "taking a response")
}

func wrapStall(err error, doing string) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%w: the client stalled for %s while %s", ErrLimit, stallTimeout, doing)
	}
	return err
}
