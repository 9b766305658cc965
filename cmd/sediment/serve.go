package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/serve"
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
across Kafka and the archive. Each broker gets a port after that of --listen.

It can share the agent's settings file, and logs which of the settings it ignores.
There, broker_config makes it a relay only if mode is set too.`,
		Example: `  sediment serve --store s3://archive/kafka
  sediment serve --store s3://archive/kafka --brokers kafka-1:9092 --listen 127.0.0.1:19092
  sediment serve --store s3://archive/kafka --listen :9093 --advertise archive.example.com \
    --tls-cert cert.pem --tls-key key.pem --sasl-users users.txt`,
		Args: cobra.NoArgs,
	}
	binding := bind(cmd, slices.Concat(serveKeys, brokerlessKeys, relayKeys)...).ForServe()
	var o serve.Options
	cmd.Flags().Var((*nonEmpty)(&o.TopicID), "topic-id", "serve the incarnation of a topic with this `ID`, and not its newest")
	bindDiverged(cmd, &o.Diverged)
	cmd.Flags().IntVar(&o.MaxConnections, "max-connections", 1000, "refuse clients while `N` connections are open")
	cmd.Flags().IntVar(&o.MaxGroups, "max-groups", 1000, "refuse new consumer groups while there are `N`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, reloads, err := loadLive(binding)
		if err != nil {
			return err
		}
		if err := checkServeFlags(settings, o); err != nil {
			return usageError{err}
		}
		o.Log = newLogger(cmd.ErrOrStderr(), settings)
		logRole(o.Log, settings, cmd.Flags().Changed)
		err = runServer(o.Log.WithContext(cmd.Context()), settings, reloads, o)
		if cmd.Context().Err() != nil && errors.Is(err, context.Canceled) {
			return nil // told to stop while it was starting
		}
		return err
	}
	return cmd
}

// checkServeFlags also refuses the settings of the other role, which would otherwise be ignored.
func checkServeFlags(settings *config.Settings, o serve.Options) error {
	switch brokers := len(settings.Brokers) > 0; {
	case o.MaxConnections < 1 || o.MaxGroups < 1:
		return errors.New("--max-connections and --max-groups must be at least 1")
	case brokers && settings.SASLUsers != "":
		return errors.New("--sasl-users cannot go with --brokers: clients sign in to the brokers, with their own credentials")
	case brokers && o.TopicID != "":
		return errors.New("--topic-id cannot go with --brokers, which say what a name means; " +
			"leave --brokers out to read a deleted topic")
	case brokers && o.Diverged > 0:
		return errDivergedWithBrokers
	case !brokers && settings.IsSet(config.KeyMode) && settings.Mode != config.ArchiveOnly:
		return fmt.Errorf("--mode %s needs --brokers or --broker-config", settings.Mode)
	}
	return nil
}

func runServer(ctx context.Context, settings *config.Settings, reloads *reloader, o serve.Options) error {
	defer limitMemory(ctx, settings.ReadCache)()
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	o.Metrics = registry
	o.OpenArchive = func(ctx context.Context) (*manifest.Archive, error) {
		return openArchive(o.Log.WithContext(ctx), settings)
	}
	server, err := serve.New(settings, o)
	if err != nil {
		return usageError{err}
	}
	defer reloads.follow(o.Log, func(s *config.Settings) error {
		server.Reload(s)
		return nil
	})()
	err = server.Run(ctx, func(problems func() []string) (stop func(), _ error) {
		if settings.HTTP == "" {
			return func() {}, nil
		}
		// It stays ready through an outage: taking a relay away would also stop live consumers.
		health := func() uploader.Health { return reloads.amend(uploader.Health{Ready: true, Problems: problems()}) }
		return listenBesideAgent(o.Log, settings, func(address string) (func(), error) {
			return serveHTTP(address, health, registry, o.Log)
		})
	})
	if errors.Is(err, manifest.ErrOtherCluster) || errors.Is(err, serve.ErrCertificateRefused) {
		return usageError{err}
	}
	return err
}
