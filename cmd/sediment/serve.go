package main

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/archivebroker"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/relay"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/uploader"
)

func newServe() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Let any Kafka client read the archive",
		Long: `Serve the archive as a read-only Kafka broker. It needs no cluster, and only reads
the store. Consumer groups work, and their offsets are kept in --state-dir.

With --brokers, stand between clients and the cluster instead, and serve one log
across Kafka and the archive. Each broker gets a port after that of --listen.`,
		Example: `  sediment serve --store s3://archive/kafka
  sediment serve --store s3://archive/kafka --brokers kafka-1:9092 --listen 127.0.0.1:19092
  sediment serve --store s3://archive/kafka --listen :9093 --advertise archive.example.com \
    --tls-cert cert.pem --tls-key key.pem --sasl-users users.txt`,
		Args: cobra.NoArgs,
	}
	binding := bind(cmd,
		config.KeyListen, config.KeyAdvertise, config.KeyStateDir, config.KeyHTTP,
		config.KeyTLSCert, config.KeyTLSKey, config.KeyTLSClientCA, config.KeySASLUsers, config.KeyInsecure,
		config.KeyOnGap, config.KeyReadRate, config.KeyReadCache,
		config.KeyBrokers, config.KeyClientConfig, config.KeyMode, config.KeyGapWait, config.KeyFirstNodeID,
	).Default(config.KeyHTTP, "127.0.0.1:9309") // an agent on the same machine has 9308
	var s server
	cmd.Flags().Var((*nonEmpty)(&s.topicID), "topic-id", "serve the incarnation of a topic with this `ID`, and not its newest")
	s.diverged.bind(cmd)
	cmd.Flags().IntVar(&s.maxConnections, "max-connections", 1000, "refuse clients while `N` connections are open")
	cmd.Flags().IntVar(&s.maxGroups, "max-groups", 1000, "refuse new consumer groups while there are `N`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if s.settings, s.reloads, err = loadLive(binding); err != nil {
			return err
		}
		s.log = newLogger(cmd.ErrOrStderr(), s.settings)
		if err = s.run(cmd.Context()); cmd.Context().Err() != nil && errors.Is(err, context.Canceled) {
			return nil // told to stop while it was starting
		}
		return err
	}
	return cmd
}

// server is one run of the serve command.
type server struct {
	settings                  *config.Settings
	topicID                   string
	diverged                  divergedLayer
	maxConnections, maxGroups int
	log                       zerolog.Logger

	reloads *reloader
	// current is the settings as they were last loaded, where settings is as they were at the start.
	current atomic.Pointer[config.Settings]
	quota   *quota.Quota
}

func (s *server) run(ctx context.Context) error {
	if s.maxConnections < 1 || s.maxGroups < 1 {
		return usageError{errors.New("--max-connections and --max-groups must be at least 1")}
	}
	if err := s.checkRole(); err != nil {
		return usageError{err}
	}
	door, err := newEndpoint(s.settings, s.log)
	if err != nil {
		return usageError{err}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	defer s.followSettings(registry)()
	if len(s.settings.Brokers) > 0 {
		return s.runRelay(ctx, door, registry)
	}
	return s.runArchiveBroker(ctx, door, registry)
}

func (s *server) runArchiveBroker(ctx context.Context, door *endpoint, registry *prometheus.Registry) error {
	reader, err := s.openReader(ctx)
	if err != nil {
		return err
	}
	defer reader.Close()
	broker, err := archivebroker.New(reader, archivebroker.Options{
		Host: door.host, Port: door.port, Users: door.users, StateDir: s.settings.StateDir,
		MaxConnections: s.maxConnections, MaxGroups: s.maxGroups, OnError: logReadErrors(s.log), Metrics: registry,
	})
	if err != nil {
		return err
	}
	err = s.serve(ctx, door, broker, func() uploader.Health { return s.reloads.amend(storeHealth(ctx, reader)) }, registry)
	return errors.Join(err, broker.Close())
}

func (s *server) openReader(ctx context.Context) (*archive.Reader, error) {
	a, err := openArchive(ctx, s.settings)
	if err != nil {
		return nil, err
	}
	if s.topicID != "" {
		found, unread, err := a.Topics(ctx, func(_, id string) bool { return id == s.topicID })
		if len(found) == 0 {
			return nil, cmp.Or(err, errors.Join(unread...), errors.New("no topic has that --topic-id; sediment ls shows the ids"))
		}
	}
	return archive.NewReader(a, s.readerOptions()), nil
}

func (s *server) readerOptions() archive.ReaderOptions {
	return archive.ReaderOptions{
		CacheBytes: s.settings.ReadCache, Quota: s.quota, SkipGaps: s.settings.OnGap == config.GapSkip,
		TopicID: s.topicID, Diverged: int(s.diverged),
	}
}

func (s *server) serve(ctx context.Context, door *endpoint, broker *archivebroker.Broker, health func() uploader.Health, metrics prometheus.Gatherer) error {
	listener, err := door.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	if s.settings.HTTP != "" {
		stop, err := serveHTTP(s.settings.HTTP, health, metrics, s.log)
		if err != nil {
			return err
		}
		defer stop()
	}
	s.log.Info().Stringer("address", listener.Addr()).Bool("tls", door.tls != nil).Bool("sasl", door.users != nil).
		Str("state_dir", s.settings.StateDir).Msg("serving the archive to Kafka clients")
	refusals := sampled(s.log)
	broker.Serve(ctx, listener, func(client net.Addr, err error) {
		refusals.Warn().Stringer("client", client).Err(err).Msg("closed a connection")
	})
	return nil
}

// storeHealth goes through the reader's cache, so frequent probes cost few requests.
func storeHealth(ctx context.Context, reader *archive.Reader) uploader.Health {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	// No topic has this name. Being told so proves that the catalog can be listed.
	if _, err := reader.Topic(ctx, ""); !errors.Is(err, archive.ErrUnknownTopic) {
		return uploader.Health{Ready: true, Problems: []string{"the store cannot be read: " + err.Error()}}
	}
	return uploader.Health{Ready: true}
}

// logReadErrors gives each kind its own allowance, so that no client's mistake drowns out damage.
func logReadErrors(log zerolog.Logger) func(error) {
	mistakes, waits, lasting, passing := sampled(log), sampled(log), sampled(log), sampled(log)
	return func(err error) {
		switch {
		case errors.Is(err, archive.ErrUnknownTopic), errors.Is(err, archivebroker.ErrLimit):
			mistakes.Warn().Err(err).Msg("refused a request")
		case errors.Is(err, relay.ErrWaiting):
			waits.Warn().Err(err).Msg("a client is waiting; check the agent")
		case archive.Lasting(err), errors.Is(err, manifest.ErrOtherCluster):
			lasting.Error().Err(err).Msg("a client cannot read on")
		default:
			passing.Warn().Err(err).Msg("a request failed, and its client will try again")
		}
	}
}

// sampled keeps clients that retry from flooding the log.
func sampled(log zerolog.Logger) zerolog.Logger {
	return log.Sample(&zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second})
}
