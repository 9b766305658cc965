// Package serve puts the archive on a port for Kafka clients: as a broker of its
// own, or as a relay in front of a cluster. It is the logic of `sediment serve`.
package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/archivebroker"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/relay"
	"github.com/sediment-kafka/sediment/manifest"
)

// Options are what a server needs besides the settings. The first four are the command's flags.
type Options struct {
	TopicID                             string
	Diverged, MaxConnections, MaxGroups int
	// OpenArchive is called if the settings have no brokers.
	OpenArchive func(context.Context) (*manifest.Archive, error)
	Log         zerolog.Logger
	Metrics     prometheus.Registerer
}

// HealthServer is called once the ports are bound, with a function that returns the server's current problems.
type HealthServer func(problems func() []string) (stop func(), _ error)

// Server is run once.
type Server struct {
	options  Options
	endpoint *endpoint
	quota    *quota.Quota
	keyring  keys.Keyring
	// settings are as they were at the start, and reloaded as they were last loaded.
	settings *config.Settings
	reloaded atomic.Pointer[config.Settings]
}

// New checks the settings, and binds nothing.
func New(settings *config.Settings, options Options) (*Server, error) {
	e, err := newEndpoint(settings, options.Log)
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, endpoint: e, quota: quota.New(settings.ReadRate), settings: settings}
	s.Reload(settings)
	promauto.With(options.Metrics).NewCounterFunc(prometheus.CounterOpts{
		Name: "sediment_serve_throttled_seconds_total", Help: "Time in which a download waited for read_rate.",
	}, func() float64 { return s.quota.Throttled().Seconds() })
	return s, nil
}

// Reload takes a new read rate, new identities and new rules for topics.
func (s *Server) Reload(settings *config.Settings) {
	s.quota.SetRate(settings.ReadRate)
	s.keyring.Replace(settings.Keyring)
	s.reloaded.Store(settings)
}

// Run serves clients until ctx ends.
func (s *Server) Run(ctx context.Context, serveHealth HealthServer) error {
	if len(s.settings.Brokers) > 0 {
		return s.runRelay(ctx, serveHealth)
	}
	return s.runArchiveBroker(ctx, serveHealth)
}

func (s *Server) runArchiveBroker(ctx context.Context, serveHealth HealthServer) (err error) {
	e, log := s.endpoint, s.options.Log
	a, err := s.options.OpenArchive(ctx)
	if err != nil {
		return err
	}
	reader := archive.NewReader(a, s.readerOptions())
	defer reader.Close()
	if err := reader.CheckTopicID(ctx); err != nil {
		return fmt.Errorf("--topic-id: %w", err)
	}
	broker, err := archivebroker.New(reader, archivebroker.Options{
		Host: e.host, Port: e.port, Users: e.users, StateDir: s.settings.StateDir, Metrics: s.options.Metrics,
		MaxConnections: s.options.MaxConnections, MaxGroups: s.options.MaxGroups, OnError: logReadErrors(log),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, broker.Close()) }()
	var listener net.Listener
	listener, err = net.ListenTCP("tcp", e.address)
	if err != nil {
		return listenError(err)
	}
	defer listener.Close()
	if e.tls != nil {
		listener = tls.NewListener(listener, e.tls)
	}
	stop, err := serveHealth(func() []string { return storeProblems(ctx, reader) })
	if err != nil {
		return err
	}
	defer stop()
	log.Info().Stringer("address", listener.Addr()).Bool("tls", e.tls != nil).Bool("sasl", e.users != nil).
		Str("state_dir", s.settings.StateDir).Msg("serving the archive to Kafka clients")
	rejections := sampled(log)
	broker.Serve(ctx, listener, func(client net.Addr, err error) {
		rejections.Warn().Stringer("client", client).Err(err).Msg("closed a connection")
	})
	return nil
}

func (s *Server) readerOptions() archive.ReaderOptions {
	options := s.settings.ReaderOptions()
	options.Quota, options.Keyring = s.quota, &s.keyring // a reload changes these two
	options.TopicID, options.Diverged = s.options.TopicID, s.options.Diverged
	return options
}

func listenError(err error) error { return fmt.Errorf("%w; choose another address with --listen", err) }

// storeProblems goes through the reader's cache, so frequent probes cost few requests.
func storeProblems(ctx context.Context, reader *archive.Reader) []string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// No topic has this name. Being told so proves that the catalog can be listed.
	if _, err := reader.Topic(ctx, ""); !errors.Is(err, archive.ErrUnknownTopic) {
		return []string{"the store cannot be read: " + err.Error()}
	}
	return nil
}

// logReadErrors samples each kind apart, so that no client's mistake hides damage.
func logReadErrors(log zerolog.Logger) func(error) {
	mistakes, waits, permanent, temporary := sampled(log), sampled(log), sampled(log), sampled(log)
	return func(err error) {
		switch {
		case errors.Is(err, archive.ErrUnknownTopic), errors.Is(err, archivebroker.ErrLimit),
			errors.Is(err, archivebroker.ErrUnsupported):
			mistakes.Warn().Err(err).Msg("refused a request")
		case errors.Is(err, relay.ErrWaiting):
			waits.Warn().Err(err).Msg("a client is waiting; check the agent")
		case errors.Is(err, manifest.ErrRestoring):
			waits.Warn().Err(err).Msg("a client is waiting; check the restore")
		case archive.Lasting(err), errors.Is(err, manifest.ErrOtherCluster):
			permanent.Error().Err(err).Msg("a client cannot read on")
		default:
			temporary.Warn().Err(err).Msg("a request failed, and its client will try again")
		}
	}
}

// sampled keeps clients that retry from flooding the log.
func sampled(log zerolog.Logger) zerolog.Logger {
	return log.Sample(&zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second})
}
