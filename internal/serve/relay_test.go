package serve

import (
	"crypto/tls"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/relay"
	"github.com/sediment-kafka/sediment/internal/relay/gateway"
)

// tlsListener is as much of a broker as a probe sees. It hangs up at once until it has a configuration.
type tlsListener struct {
	net.Listener
	config atomic.Pointer[tls.Config]
}

func startTLSListener(t *testing.T) *tlsListener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	l := &tlsListener{Listener: listener}
	var serving sync.WaitGroup
	t.Cleanup(func() { _ = l.Close(); serving.Wait() })
	serving.Go(func() {
		for socket, err := l.Accept(); err == nil; socket, err = l.Accept() {
			if config := l.config.Load(); config != nil {
				secured := tls.Server(socket, config)
				_, _ = secured.Read(make([]byte, 100))
				_, _ = secured.Write([]byte("no Kafka"))
			}
			_ = socket.Close()
		}
	})
	return l
}

func (l *tlsListener) ask(t *testing.T, auth tls.ClientAuthType, own, trusted testenv.Identity) {
	l.config.Store(&tls.Config{
		Certificates: []tls.Certificate{own.Issue(t, "broker").Certificate}, ClientAuth: auth, ClientCAs: trusted.Pool(),
	})
}

func newMonitor(t *testing.T, authority testenv.Identity, listeners ...*tlsListener) (*relayMonitor, *strings.Builder) {
	var seeds []string
	for _, l := range listeners {
		seeds = append(seeds, l.Addr().String())
	}
	ports, err := gateway.Listen(gateway.Options{
		Listen: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, Seeds: seeds, BrokerTLS: &tls.Config{RootCAs: authority.Pool()},
		Issuer: &gateway.Issuer{Authority: func() *tls.Certificate { return &authority.Certificate }},
	})
	require.NoError(t, err)
	t.Cleanup(ports.Close)
	brokers, err := cluster.New(seeds, kgo.RequestRetries(0))
	require.NoError(t, err)
	t.Cleanup(brokers.Close)
	log := &strings.Builder{}
	return &relayMonitor{
		brokers: brokers, ports: ports, relay: relay.New(relay.Source{}, relay.Options{Mode: relay.KafkaOnly}),
		log: zerolog.New(log), impersonates: true,
	}, log
}

const untrustedAuthority = "refuses a certificate from the authority"

func TestARelayThatStartedDuringAnOutageReportsARefusalLater(t *testing.T) {
	authority, broker := testenv.NewAuthority(t), startTLSListener(t)
	m, log := newMonitor(t, authority, broker)
	health := func() string { return strings.Join(m.problems(t.Context()), "\n") }
	require.NoError(t, m.checkStart(t.Context()))
	require.NotContains(t, health(), untrustedAuthority)

	broker.ask(t, tls.RequireAndVerifyClientCert, authority, testenv.NewAuthority(t))
	m.checkAgain(t.Context())
	require.Contains(t, health(), untrustedAuthority)
	require.Contains(t, log.String(), untrustedAuthority)

	broker.ask(t, tls.RequireAndVerifyClientCert, authority, authority)
	m.checkAgain(t.Context())
	require.NotContains(t, health(), untrustedAuthority)
}

func TestARelayStartsUnlessEveryBrokerThatAnswersRefuses(t *testing.T) {
	authority, refusing, other := testenv.NewAuthority(t), startTLSListener(t), startTLSListener(t)
	refusing.ask(t, tls.RequireAndVerifyClientCert, authority, testenv.NewAuthority(t))
	m, log := newMonitor(t, authority, refusing, other)
	require.ErrorIs(t, m.checkStart(t.Context()), ErrCertificateRefused)

	other.ask(t, tls.NoClientCert, authority, authority)
	require.NoError(t, m.checkStart(t.Context()))
	require.Contains(t, strings.Join(m.problems(t.Context()), "\n"), refusing.Addr().String()+" "+untrustedAuthority)
	require.Contains(t, log.String(), untrustedAuthority)
	m.checkAgain(t.Context())
	require.Equal(t, 1, strings.Count(log.String(), "a broker asks for no client certificate"))
}
