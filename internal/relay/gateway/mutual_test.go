package gateway

import (
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// mutual has an authority for the clients and the servers, and one for the relay. Brokers trust only the second's clients.
type mutual struct {
	t             *testing.T
	common, relay testenv.Identity
}

func newMutual(t *testing.T) mutual {
	return mutual{t, testenv.NewAuthority(t), testenv.NewAuthority(t)}
}

func (m mutual) config(name string) *tls.Config {
	return &tls.Config{RootCAs: m.common.Pool(), Certificates: []tls.Certificate{m.common.Issue(m.t, name).Certificate}}
}

func (m mutual) broker(auth tls.ClientAuthType, version uint16) string {
	config := m.config("broker")
	config.ClientAuth, config.ClientCAs, config.MaxVersion = auth, m.relay.Pool(), version
	return startBroker(m.t, config)
}

func (m mutual) start(issuer *Issuer, clientAuth tls.ClientAuthType, seeds ...string) (*Gateway, <-chan error) {
	front, back := m.config("relay"), m.config("relay")
	front.ClientAuth, front.ClientCAs = clientAuth, m.common.Pool()
	back.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	return start(m.t, Options{Seeds: seeds, ClientTLS: front, BrokerTLS: back, Issuer: issuer, MaxConnections: 1000})
}

func TestEachConnectionHasItsOwnClientsSubject(t *testing.T) {
	m := newMutual(t)
	g, _ := m.start(issuerOf(m.relay), tls.RequireAndVerifyClientCert, m.broker(tls.RequireAndVerifyClientCert, tls.VersionTLS13))
	var clients sync.WaitGroup
	for i := range 50 {
		name := fmt.Sprint("client ", i)
		config := m.config(name)
		config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		clients.Go(func() {
			for range 2 { // the second resumes the first's session
				if resp, err := metadata(t, g.Addr().String(), config); assert.NoError(t, err) {
					assert.Equal(t, name, *resp.ClusterID)
				}
			}
		})
	}
	clients.Wait()
}

func TestASubjectThatWasNotVerifiedIsNotPassedOn(t *testing.T) {
	m := newMutual(t)
	g, errs := m.start(issuerOf(m.relay), tls.RequireAnyClientCert, m.broker(tls.VerifyClientCertIfGiven, tls.VersionTLS13))
	_, err := metadata(t, g.Addr().String(), m.config("ann"))
	require.Error(t, err)
	require.ErrorContains(t, <-errs, "no verified certificate")
}

func TestABrokersRefusalIsNamedAndNoClientIsBlamed(t *testing.T) {
	m := newMutual(t)
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		broker := m.broker(tls.RequireAndVerifyClientCert, version)
		for issuer, want := range map[*Issuer]string{
			nil:                broker + " requires client certificates",
			issuerOf(m.common): broker + " refuses a certificate from the authority in --impersonation-ca-cert",
		} {
			g, errs := m.start(issuer, tls.RequireAndVerifyClientCert, broker)
			found := g.Probe(t.Context())
			require.Zero(t, found.Admitted)
			require.ErrorContains(t, found.Refusal, want)

			_, err := metadata(t, g.Addr().String(), m.config("ann"))
			require.Error(t, err)
			require.EqualError(t, <-errs, found.Refusal.Error())
		}
	}
}

func TestProbeTellsARefusalFromAnOutage(t *testing.T) {
	m := newMutual(t)
	down := listen(t)
	require.NoError(t, down.Close())
	requests, silent := m.broker(tls.VerifyClientCertIfGiven, tls.VersionTLS13), m.broker(tls.NoClientCert, tls.VersionTLS13)
	for _, issuer := range []*Issuer{nil, issuerOf(m.relay)} {
		g, _ := m.start(issuer, tls.RequireAndVerifyClientCert, down.Addr().String(), startBroker(t, &tls.Config{}), requests, silent)
		require.Equal(t, Admission{Admitted: 2, Unasked: 1}, g.Probe(t.Context()))
	}
}

func TestABrokerThatDiesAfterTheHandshakeHasNotRefused(t *testing.T) {
	m, listener := newMutual(t), listen(t)
	config := m.config("broker")
	config.ClientAuth = tls.RequestClientCert
	g, _ := m.start(nil, tls.NoClientCert, listener.Addr().String())
	var broker sync.WaitGroup
	defer broker.Wait()
	broker.Go(func() {
		if socket, err := listener.AcceptTCP(); assert.NoError(t, err) {
			_, err = readFrame(tls.Server(socket, config))
			assert.NoError(t, errors.Join(err, socket.SetLinger(0), socket.Close()))
		}
	})
	require.Zero(t, g.Probe(t.Context()))
}
