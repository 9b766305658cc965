package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Admission is how the brokers take the connections that the relay makes for its clients.
// A broker that cannot be reached counts nowhere.
type Admission struct {
	// Admitted counts the addresses that take them, and Unasked those among them that ask for no certificate.
	Admitted, Unasked int
	// Refusal is an [ErrCertificateRefused], or nil.
	Refusal error
}

// Probe connects to each seed and each known broker as it would for a client, so that
// a refusal is known before any client meets it. It returns when ctx ends, at the latest.
func (g *Gateway) Probe(ctx context.Context) (a Admission) {
	if g.options.BrokerTLS == nil {
		return a
	}
	var certificate *tls.Certificate
	if g.options.Issuer != nil {
		var err error
		if certificate, err = g.options.Issuer.Own(); err != nil {
			return Admission{Refusal: fmt.Errorf("%w: %w", ErrCertificateRefused, err)}
		}
	}
	addresses := g.brokersFrom(0)
	asked, errs := make([]bool, len(addresses)), make([]error, len(addresses))
	var probes sync.WaitGroup
	for i, address := range addresses {
		probes.Go(func() { asked[i], errs[i] = g.probe(ctx, address, certificate) })
	}
	probes.Wait()
	for i, err := range errs {
		switch {
		case err == nil && asked[i]:
			a.Admitted++
		case err == nil:
			a.Admitted++
			a.Unasked++
		case a.Refusal == nil && errors.Is(err, ErrCertificateRefused):
			a.Refusal = err
		}
	}
	return a
}

// probe reports whether a broker asks for a certificate, and fails unless it takes the connection.
func (g *Gateway) probe(ctx context.Context, address string, certificate *tls.Certificate) (asked bool, _ error) {
	broker, err := g.dialTLS(ctx, address, certificate)
	if err != nil {
		return false, err
	}
	defer broker.Close()
	if !broker.undecided {
		return false, nil
	}
	defer context.AfterFunc(ctx, func() { _ = broker.Close() })()
	// Every listener answers ApiVersions, also before SASL. If the write fails, the read says why.
	_, _ = broker.Write(new(kmsg.RequestFormatter).AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), 0))
	_, err = broker.Read(make([]byte, 16<<10)) // a whole TLS record, so that closing resets nothing
	return true, err
}
