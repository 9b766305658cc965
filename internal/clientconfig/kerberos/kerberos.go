// Package kerberos signs in to brokers by SASL GSSAPI, and to HDFS by SPNEGO. It gets
// tickets when a connection needs them, so nothing has to be renewed in the background.
package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/sasl"
	gssapi "github.com/twmb/franz-go/pkg/sasl/kerberos"
	"golang.org/x/sync/singleflight"

	"github.com/sediment-kafka/sediment/internal/panics"
)

const (
	// refreshAfter is far less than a ticket's life. So new keys, ours or a broker's,
	// are soon in use, and an outage of the KDC finds tickets that have hours left.
	refreshAfter = time.Minute
	// A connection waits for the KDC for less than a request's time-out, so that the error names
	// the KDC, and only briefly if its old tickets will do.
	kdcWait, refreshWait = 8 * time.Second, time.Second
	// expiryMargin lets a ticket reach the broker.
	expiryMargin = 10 * time.Second
)

var (
	// ErrNoTicket is in each failure to get a ticket for a server.
	ErrNoTicket = errors.New("cannot get a Kerberos ticket")
	// ErrNoKDC is in a failure of [Mechanism.Negotiate] that may pass.
	ErrNoKDC = errors.New("no KDC")
)

// Login says who signs in, and to what.
type Login struct {
	// Principal has the default realm of krb5.conf, unless it names one. Keytab is a path.
	Principal, Keytab string
	// TicketCache, in place of those two, is the path of a file that kinit keeps fresh.
	TicketCache string
	// Service is the first part of the servers' principals.
	Service string
	// Config is the path of krb5.conf, or a list of them as in PATH.
	Config string
}

// ConfigPath returns where krb5.conf is, as other Kerberos programs find it.
func ConfigPath() string { return cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf") }

// Mechanism is a [sasl.Mechanism], and is safe for concurrent use.
type Mechanism struct {
	login   Login
	log     zerolog.Logger
	now     func() time.Time
	fetches singleflight.Group

	mu    sync.Mutex
	hosts map[string]hostState
}

type hostState struct {
	tickets *tickets
	// asked is when the KDC last answered, or failed to.
	asked  time.Time
	failed bool
}

// New checks the files, and connects to nothing. Log is told when old tickets have to serve.
func New(login Login, log zerolog.Logger) (*Mechanism, error) {
	if _, _, err := login.newClient(); err != nil {
		return nil, err
	}
	return &Mechanism{login: login, log: log, now: time.Now, hosts: map[string]hostState{}}, nil
}

// Name returns Kafka's name for Kerberos.
func (*Mechanism) Name() string { return "GSSAPI" }

// Authenticate begins to sign in to the broker at HOST:PORT.
func (m *Mechanism) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, nil, err
	}
	host = principalHost(host)
	cl, err := m.clientFor(ctx, host)
	if err != nil {
		// The cause is not wrapped: a Kafka client would take the KDC's network error for the broker's.
		return nil, nil, fmt.Errorf("%w: %s", ErrNoTicket, err.Error())
	}
	return gssapi.Auth{Client: cl, Service: m.login.Service}.AsMechanism().Authenticate(ctx, net.JoinHostPort(host, port))
}

func principalHost(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

// clientFor returns a client that has its tickets, and knows no KDC.
func (m *Mechanism) clientFor(ctx context.Context, host string) (*client.Client, error) {
	t, err := m.ticketsFor(ctx, host)
	if err != nil {
		return nil, err
	}
	return client.NewFromCCache(t.cache, config.New())
}

func (m *Mechanism) ticketsFor(ctx context.Context, host string) (*tickets, error) {
	state, wait := m.state(host), kdcWait
	if m.usable(state.tickets) {
		if m.now().Sub(state.asked) < refreshAfter {
			return state.tickets, nil
		}
		wait = refreshWait
	}
	// gokrb5 cannot be interrupted. It ends by its own time-outs, and a late answer serves the next connection.
	fetched := m.fetches.DoChan(host, func() (any, error) { return nil, m.refresh(host) })
	var err error
	select {
	case result := <-fetched:
		err = result.Err
	case <-time.After(wait):
		err = fmt.Errorf("%w has answered for %s; check that one runs, and the kdc lines of %s",
			ErrNoKDC, wait, m.login.Config)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if t := m.state(host).tickets; err == nil || m.usable(t) {
		return t, nil
	}
	return nil, err
}

func (m *Mechanism) refresh(host string) error {
	var fresh *tickets
	err := panics.Recover(func() (err error) { // gokrb5 trusts the shape of a KDC's answer
		fresh, err = m.login.fetch(host)
		return err
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.hosts[host]
	if err == nil {
		m.hosts[host] = hostState{tickets: fresh, asked: m.now()}
		return nil
	}
	if !old.failed && m.usable(old.tickets) {
		m.log.Warn().Err(err).Str(m.login.serverKind(), host).Time("expires", old.tickets.expires).
			Msg("cannot get a new Kerberos ticket; going on with the last one")
	}
	m.hosts[host] = hostState{tickets: old.tickets, asked: m.now(), failed: true}
	return err
}

func (m *Mechanism) state(host string) hostState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.hosts[host]
}

func (m *Mechanism) usable(t *tickets) bool {
	return t != nil && m.now().Add(expiryMargin).Before(t.expires)
}
