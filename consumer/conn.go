package consumer

import (
	"bytes"
	"errors"
	"net"
	"sync/atomic"
)

var errTLSHello = errors.New("consumer: the Kafka client speaks TLS, which hides its requests from the tier; " +
	"turn TLS off in the client, and set Options.TLS")

// clientConn is the client's end of a connection.
type clientConn struct {
	net.Conn
	address brokerAddress
	onError func(error)
	written atomic.Bool
}

// Write refuses a TLS hello here, where the client gets the reason. From the
// other end it would learn only that the connection was closed.
func (c *clientConn) Write(data []byte) (int, error) {
	if !c.written.Swap(true) && bytes.HasPrefix(data, []byte{0x16, 0x03}) {
		_ = c.Close()
		c.onError(errTLSHello)
		return 0, errTLSHello
	}
	return c.Conn.Write(data)
}

// RemoteAddr is what was dialled, since kafka-go takes a broker's host and port from it.
func (c *clientConn) RemoteAddr() net.Addr { return c.address }

type brokerAddress string

func (brokerAddress) Network() string  { return "tcp" }
func (a brokerAddress) String() string { return string(a) }
