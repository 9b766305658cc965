package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"
)

const dialTimeout = 5 * time.Second

// ErrCertificateRefused means that a broker wants a client certificate which the relay's
// settings cannot give it. No client can mend that.
var ErrCertificateRefused = errors.New("mutual TLS with the brokers fails")

var errUnreachable = errors.New("cannot reach the broker")

// dialAny connects to the first of the addresses that answers. The certificate may be nil.
func (g *Gateway) dialAny(ctx context.Context, addresses []string, certificate *tls.Certificate) (net.Conn, error) {
	var failures []error
	for _, address := range addresses {
		broker, err := g.dial(ctx, address, certificate)
		if err == nil {
			return broker, nil
		}
		if !errors.Is(err, ErrCertificateRefused) {
			err = fmt.Errorf("%w at %s: %w", errUnreachable, address, err)
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func (g *Gateway) dial(ctx context.Context, address string, certificate *tls.Certificate) (net.Conn, error) {
	if g.options.BrokerTLS == nil {
		return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	}
	return g.dialTLS(ctx, address, certificate)
}

func (g *Gateway) dialTLS(ctx context.Context, address string, certificate *tls.Certificate) (*brokerConn, error) {
	broker := &brokerConn{address: address, certificate: certificate}
	config := g.options.BrokerTLS.Clone()
	// A resumed session would have the identity of whoever began it.
	config.Certificates, config.ClientSessionCache, config.GetClientCertificate = nil, nil, broker.present
	socket, err := (&tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, broker.explain(err)
	}
	broker.Conn = socket
	return broker, nil
}

// brokerConn is a TLS connection that says so when the broker refuses its certificate, or the lack of one.
// In TLS 1.3 that comes after the handshake, as the first read's error.
type brokerConn struct {
	net.Conn
	address     string
	certificate *tls.Certificate
	// undecided lasts from the broker's request for a certificate until its first answer.
	undecided bool
}

// present sends the certificate whichever authorities the broker names. Held back,
// it would make the client anonymous on a listener that only requests one.
func (c *brokerConn) present(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	c.undecided = true
	if c.certificate == nil {
		return &tls.Certificate{}, nil
	}
	return c.certificate, nil
}

func (c *brokerConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.undecided = false
	}
	return n, c.explain(err)
}

// explain takes only a TLS alert for a refusal. A broker that just hangs up may be stopping.
func (c *brokerConn) explain(err error) error {
	if !c.undecided {
		return err
	}
	alert, ok := errors.AsType[*net.OpError](err)
	switch {
	case !ok || alert.Op != "remote error":
		return err
	case c.certificate == nil:
		return fmt.Errorf("%w: the listener at %s requires client certificates (%w), and a client's own cannot pass "+
			"through the relay; set --impersonation-ca-cert, --impersonation-ca-key and --tls-client-ca, "+
			"or give --brokers a listener with SASL", ErrCertificateRefused, c.address, alert.Err)
	}
	return fmt.Errorf("%w: the broker at %s refuses a certificate from the authority in --impersonation-ca-cert (%w); "+
		"add that authority to the listener's ssl.truststore, and check the broker's clock",
		ErrCertificateRefused, c.address, alert.Err)
}
