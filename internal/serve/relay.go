package serve

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/relay"
	"github.com/sediment-kafka/sediment/internal/relay/gateway"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	discoveryInterval = 10 * time.Second
	checkTimeout      = 3 * time.Second
)

func (s *Server) runRelay(ctx context.Context, serveHealth HealthServer) error {
	settings, e, log := s.settings, s.endpoint, s.options.Log
	brokers, err := cluster.New(settings.Brokers, settings.Client.Options()...)
	if err != nil {
		return err
	}
	defer brokers.Close()
	rejections := sampled(log)
	ports, err := gateway.Listen(gateway.Options{
		Listen: e.address, FirstNodeID: settings.FirstNodeID, Host: e.host, Port: e.port, Seeds: settings.Brokers,
		ClientTLS: e.tls, BrokerTLS: settings.Client.AnonymousTLS(), MaxConnections: s.options.MaxConnections,
		OnError: func(err error) { rejections.Warn().Err(err).Msg("a client could not be served") },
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
	m := &relayMonitor{brokers: brokers, ports: ports, relay: r, log: log}
	if err := m.checkStart(ctx); err != nil {
		return err
	}
	stop, err := serveHealth(func() []string { return m.problems(ctx) })
	if err != nil {
		return err
	}
	defer stop()
	log.Info().Stringer("address", ports.Addr()).Bool("tls", e.tls != nil).Strs("brokers", settings.Brokers).
		Str("mode", string(settings.Mode)).Msg("serving the archive and the brokers to Kafka clients")
	var discovery sync.WaitGroup
	defer discovery.Wait()
	discovery.Go(func() { m.keepDiscovering(ctx) })
	ports.Serve(ctx, r)
	return nil
}

// relayMonitor finds the brokers for a relay, and knows whether they and the archive can be reached.
type relayMonitor struct {
	brokers *cluster.Client // with the relay's own credentials
	ports   *gateway.Gateway
	relay   *relay.Relay
	log     zerolog.Logger
	// These two are what discover last found.
	clusterID  atomic.Pointer[string]
	brokersErr atomic.Pointer[error]
}

// checkStart fails only for wrong settings. An outage of either tier must not stop a restart.
func (m *relayMonitor) checkStart(ctx context.Context) error {
	if err := m.discover(ctx); err != nil {
		return err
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

func (m *relayMonitor) keepDiscovering(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(discoveryInterval):
		}
		if err := m.discover(ctx); err != nil {
			m.log.Error().Err(err).Msg("clients cannot reach a broker")
		}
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
	return problems
}
