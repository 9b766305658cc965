package serve

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/relay"
	"github.com/sediment-kafka/sediment/internal/relay/gateway"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	discoveryInterval = 10 * time.Second
	checkTimeout      = 3 * time.Second
	probeTimeout      = 5 * time.Second

	refusedMessage = "a broker refuses the relay's connections"
)

// ErrCertificateRefused means that a relay's settings do not fit the brokers' mutual TLS.
var ErrCertificateRefused = gateway.ErrCertificateRefused

func (s *Server) runRelay(ctx context.Context, serveHealth HealthServer) error {
	settings, e, log := s.settings, s.endpoint, s.options.Log
	brokers, err := cluster.New(settings.Brokers, ownOptions(settings, e.issuer)...)
	if err != nil {
		return err
	}
	defer brokers.Close()
	ports, err := gateway.Listen(gateway.Options{
		Listen: e.address, FirstNodeID: settings.FirstNodeID, Host: e.host, Port: e.port, Seeds: settings.Brokers,
		ClientTLS: e.tls, BrokerTLS: settings.Client.AnonymousTLS(), Issuer: e.issuer,
		MaxConnections: s.options.MaxConnections, OnError: logRejections(log),
	})
	if err != nil {
		return listenError(err)
	}
	defer ports.Close()
	open := func(ctx context.Context) (store.Store, error) {
		return storeurl.Open(log.WithContext(ctx), settings.Store, storeurl.Options{})
	}
	r := relay.New(relay.Source{Store: open, Cluster: settings.Cluster, ReaderOptions: s.readerOptions()}, relay.Options{
		Mode: relay.Mode(settings.Mode), GapWait: max(settings.GapWait, time.Nanosecond), Advertise: ports.Advertise,
		Read:    func(topic string) *bool { return s.reloaded.Load().Topic(topic).Read },
		OnError: logReadErrors(log), Metrics: s.options.Metrics,
	})
	defer r.Close()
	m := &relayMonitor{brokers: brokers, ports: ports, relay: r, log: log, impersonates: e.issuer != nil}
	if err := m.checkStart(ctx); err != nil {
		return err
	}
	stop, err := serveHealth(func() []string { return m.problems(ctx) })
	if err != nil {
		return err
	}
	defer stop()
	log.Info().Stringer("address", ports.Addr()).Bool("tls", e.tls != nil).Strs("brokers", settings.Brokers).
		Bool("impersonation", e.issuer != nil).Str("mode", string(settings.Mode)).
		Msg("serving the archive and the brokers to Kafka clients")
	var discovery sync.WaitGroup
	defer discovery.Wait()
	discovery.Go(func() { m.keepDiscovering(ctx) })
	ports.Serve(ctx, r)
	return nil
}

// ownOptions are for the relay's own questions. A relay that issues certificates needs no key store for them.
func ownOptions(settings *config.Settings, issuer *gateway.Issuer) []kgo.Opt {
	own := settings.Client.TLS()
	if issuer == nil || own.GetClientCertificate != nil {
		return settings.Client.Options()
	}
	own.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return issuer.Own() }
	return append(settings.Client.SASL(), kgo.DialTLSConfig(own))
}

// logRejections samples the brokers' refusals apart, so that no client's mistake hides them.
func logRejections(log zerolog.Logger) func(error) {
	refusals, others := sampled(log), sampled(log)
	return func(err error) {
		if errors.Is(err, ErrCertificateRefused) {
			refusals.Error().Err(err).Msg(refusedMessage)
		} else {
			others.Warn().Err(err).Msg("a client could not be served")
		}
	}
}

// relayMonitor finds the brokers for a relay, and knows whether they and the archive can be reached.
type relayMonitor struct {
	brokers *cluster.Client // with the relay's own credentials
	ports   *gateway.Gateway
	relay   *relay.Relay
	log     zerolog.Logger
	// impersonates means that the brokers are meant to ask for certificates.
	impersonates bool
	// These two are what discover last found.
	clusterID  atomic.Pointer[string]
	brokersErr atomic.Pointer[error]
	// admission is what probe last found.
	admission atomic.Pointer[gateway.Admission]
}

// checkStart fails only for wrong settings. An outage of either tier must not stop a restart.
func (m *relayMonitor) checkStart(ctx context.Context) error {
	if err := m.discover(ctx); err != nil {
		return err
	}
	// While some brokers admit the relay, a trust store may be on its way to the others.
	if a := m.probe(ctx); a.Refusal != nil && a.Admitted == 0 {
		return a.Refusal
	} else if a.Refusal != nil {
		m.log.Error().Err(a.Refusal).Msg(refusedMessage)
	}
	switch err := m.checkArchive(ctx); {
	case errors.Is(err, storeurl.ErrURL), errors.Is(err, manifest.ErrOtherCluster):
		return err
	case err != nil:
		m.log.Warn().Err(err).Msg("the archive cannot be read yet; the brokers' own records are served")
	}
	return ctx.Err()
}

func (m *relayMonitor) checkArchive(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return m.relay.Check(ctx, *cmp.Or(m.clusterID.Load(), new("")))
}

// discover opens the brokers' ports before any client asks, so that those who
// knew an earlier process find them. It fails if one cannot be opened.
func (m *relayMonitor) discover(ctx context.Context) (failures error) {
	id, brokers, err := m.brokers.Brokers(ctx)
	m.brokersErr.Store(&err)
	if err != nil {
		if ctx.Err() == nil {
			m.log.Warn().Err(err).Msg("cannot list the brokers; check --brokers and --client-config")
		}
		return nil
	}
	m.clusterID.Store(&id)
	for _, b := range brokers {
		_, err := m.ports.Add(relay.Broker{ID: b.NodeID, Host: b.Host, Port: b.Port})
		failures = errors.Join(failures, err)
	}
	return failures
}

// probe asks whether the brokers take clients' connections. The relay's own prove nothing about those.
func (m *relayMonitor) probe(ctx context.Context) gateway.Admission {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	a := m.ports.Probe(ctx)
	before := m.admission.Swap(&a)
	if m.impersonates && a.Unasked > 0 && (before == nil || before.Unasked == 0) {
		m.log.Warn().Msg("a broker asks for no client certificate, so its ACLs do not see the clients' subjects; " +
			"set the listener's ssl.client.auth, or remove --impersonation-ca-cert and its key")
	}
	return a
}

func (m *relayMonitor) keepDiscovering(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(discoveryInterval):
		}
		m.checkAgain(ctx)
	}
}

// checkAgain can only report what would have stopped the start.
func (m *relayMonitor) checkAgain(ctx context.Context) {
	if err := m.discover(ctx); err != nil {
		m.log.Error().Err(err).Msg("clients cannot reach a broker")
	}
	if err := m.probe(ctx).Refusal; err != nil {
		m.log.Error().Err(err).Msg(refusedMessage)
	}
}

func (m *relayMonitor) problems(ctx context.Context) []string {
	problems := m.ports.Problems()
	if err := m.checkArchive(ctx); err != nil {
		problems = append(problems, "the store cannot be read: "+err.Error())
	}
	if err := *m.brokersErr.Load(); err != nil { // checkStart has stored one
		problems = append(problems, err.Error())
	}
	if err := m.admission.Load().Refusal; err != nil { // likewise
		problems = append(problems, err.Error())
	}
	return problems
}
