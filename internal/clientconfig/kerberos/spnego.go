package kerberos

import (
	"context"
	"encoding/base64"
	"fmt"

	"github.com/jcmturner/gokrb5/v8/spnego"
)

// HTTPService is the [Login.Service] of web servers.
const HTTPService = "HTTP"

// Negotiate returns an Authorization header that is good for one request to host.
func (m *Mechanism) Negotiate(ctx context.Context, host string) (string, error) {
	token, err := m.spnegoToken(ctx, principalHost(host))
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrNoTicket, err)
	}
	return "Negotiate " + base64.StdEncoding.EncodeToString(token), nil
}

func (m *Mechanism) spnegoToken(ctx context.Context, host string) ([]byte, error) {
	cl, err := m.clientFor(ctx, host)
	if err != nil {
		return nil, err
	}
	ticket, key, err := cl.GetServiceTicket(m.login.Service + "/" + host)
	if err != nil {
		return nil, err
	}
	first, err := spnego.NewNegTokenInitKRB5(cl, ticket, key)
	if err != nil {
		return nil, err
	}
	return (&spnego.SPNEGOToken{Init: true, NegTokenInit: first}).Marshal()
}

// serverKind is the log's name for a host.
func (l Login) serverKind() string {
	if l.Service == HTTPService {
		return "server"
	}
	return "broker"
}
