package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/uploader"
)

// bind declares the settings of every command that opens an archive, and more.
func bind(cmd *cobra.Command, more ...config.Key) *config.Binding {
	keys := append([]config.Key{config.KeyStore, config.KeyCluster, config.KeyLogLevel, config.KeyLogFormat}, more...)
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		cmd.SetContext(context.WithValue(cmd.Context(), notesKey{}, cmd.ErrOrStderr()))
	}
	return config.Bind(cmd.Flags(), keys...).Require(config.KeyStore)
}

// bindUploader declares the settings that run and backfill share, and more.
func bindUploader(cmd *cobra.Command, more ...config.Key) *config.Binding {
	return bind(cmd, append([]config.Key{
		config.KeyLogDir, config.KeyBrokers, config.KeyBrokerConfig, config.KeyClientConfig,
		config.KeyCreateBucket, config.KeyEntropyBits, config.KeyUploadRate, config.KeyMaxMemory, config.KeyMaxHeldBytes,
		config.KeyCompression, config.KeyEncryptTo,
	}, more...)...).Require(config.KeyLogDir)
}

func load(binding *config.Binding) (*config.Settings, error) {
	settings, err := binding.Load()
	if err == nil && settings.Cluster != "" {
		err = layout.CheckCluster(settings.Cluster)
		if err != nil {
			err = fmt.Errorf("%s: %w", settings.Origin(config.KeyCluster), err)
		}
	}
	if err != nil {
		return nil, usageError{err}
	}
	return settings, nil
}

func openForWriting(ctx context.Context, s *config.Settings) (store.Store, error) {
	return openStore(ctx, s, storeurl.Options{Write: true, CreateBucket: s.CreateBucket, MaxMemory: s.StoreMemory()})
}

// openStore gives the store a logger for the faults of its credentials file, unless ctx has one.
func openStore(ctx context.Context, s *config.Settings, o storeurl.Options) (store.Store, error) {
	if zerolog.Ctx(ctx).GetLevel() == zerolog.Disabled {
		ctx = newLogger(os.Stderr, s).WithContext(ctx)
	}
	return storeurl.Open(ctx, s.Store, o)
}

func uploaderOptions(s *config.Settings, target store.Store, log zerolog.Logger) uploader.Options {
	options := uploader.Options{
		LogDirs: s.LogDirs, Brokers: s.Brokers, ClientOptions: s.Client.Options(), Store: target, Cluster: s.Cluster,
		UploadRate: s.UploadRate, MaxHeldBytes: s.MaxHeldBytes, Log: log, Format: s.Format(),
	}
	if s.IsSet(config.KeyEntropyBits) {
		options.EntropyBits = &s.EntropyBits
	}
	return options
}

func newLogger(stderr io.Writer, s *config.Settings) zerolog.Logger {
	out := zerolog.SyncWriter(stderr)
	if s.LogFormat == config.LogText || s.LogFormat == config.LogAuto && isTerminal(stderr) {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly, NoColor: !isTerminal(stderr)}
	}
	level, _ := zerolog.ParseLevel(s.LogLevel) // Load has checked it
	return zerolog.New(out).Level(level).With().Timestamp().Logger()
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func openArchive(ctx context.Context, settings *config.Settings) (*manifest.Archive, error) {
	return openArchiveOf(ctx, settings, "")
}

// openArchiveOf prefers the archive of the Kafka cluster with this id, unless that is "".
func openArchiveOf(ctx context.Context, settings *config.Settings, clusterID string) (*manifest.Archive, error) {
	source, err := openStore(ctx, settings, storeurl.Options{})
	if err != nil {
		return nil, err
	}
	a, err := archive.OpenFor(ctx, source, settings.Cluster, clusterID)
	if errors.Is(err, manifest.ErrNoArchive) {
		err = fmt.Errorf("%s: %w", storeurl.Redact(settings.Store), err)
	}
	if err == nil {
		noteSuccession(ctx, a, settings.Cluster)
	}
	return a, err
}

// openToChange opens an existing archive and, unless this is a dry run, proves
// the store's conditional writes.
func openToChange(ctx context.Context, settings *config.Settings, dryRun bool) (*manifest.Archive, error) {
	a, err := openArchive(ctx, settings)
	if err != nil || dryRun {
		return a, err
	}
	return a, store.Probe(ctx, a.Store(), layout.ProbePrefix)
}
