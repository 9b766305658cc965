package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/erase"
	"github.com/sediment-kafka/sediment/internal/erase/deleted"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/shard"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

type eraseCommand struct {
	binding        *config.Binding
	topic, topicID string
	match          eraseMatch
	shard          shard.Shard
	asJSON, yes    bool
}

func newErase() *cobra.Command {
	var e eraseCommand
	cmd := &cobra.Command{
		Use:   "erase",
		Short: "Remove the records with some keys or headers from a topic's archive, for good",
		Long: `Remove matching records from all that a topic has archived so far, its adopted
history and diverged entries included. Offsets do not change, and no backfill or
repair brings the records back. The brokers' own copy stays.
The report says what was searched and what could not be reached, and has no keys.
The exit status is 1 if matching records remain, or may: run the same command again
once the cause is mended. Without --yes, erase searches and shows what would go.`,
		Example: `  sediment erase --store s3://archive/kafka --topic users --key user-1041 --key user-2210
  sediment erase --store s3://archive/kafka --topic users --keys-file forget.txt --yes > report.txt
  sediment erase --store s3://archive/kafka --topic orders --header tenant=acme --yes
  sediment erase --store s3://archive/kafka --topic users --deleted-keys --brokers localhost:9092 --yes`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // Cobra's own message would quote what is probably a key.
				return errors.New("it takes no arguments; write --key before each key")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return e.run(cmd) },
	}
	e.binding = bind(cmd, config.KeyIdentityFile, config.KeyEncryptTo, config.KeyCompression, config.KeyMaxRecordBytes,
		config.KeyBrokers, config.KeyBrokerConfig, config.KeyClientConfig)
	flags := cmd.Flags()
	flags.Var((*nonEmpty)(&e.topic), "topic", "the topic's exact `NAME`")
	flags.Var((*nonEmpty)(&e.topicID), "topic-id", "the incarnation with this `ID`, instead of the newest")
	e.match.bind(cmd)
	flags.Var(&e.shard, "shard", "erase only in shard `I/N` of the partitions, where I counts from 0")
	flags.BoolVar(&e.asJSON, "json", false, "print the report as one JSON object")
	flags.BoolVar(&e.yes, "yes", false, "really erase them")
	_ = cmd.MarkFlagRequired("topic") // it fails only for an unknown flag
	return cmd
}

func (e *eraseCommand) run(cmd *cobra.Command) error {
	ctx := cmd.Context()
	if !e.match.deletedKeys {
		if cmd.Flags().Changed(config.KeyBrokers.Flag()) {
			return usageError{errors.New("--brokers is only for --deleted-keys; erase never changes the brokers' own copy")}
		}
		for _, key := range []config.Key{config.KeyBrokers, config.KeyBrokerConfig, config.KeyClientConfig} {
			e.binding.Ignore(key)
		}
	}
	settings, err := load(e.binding)
	if err := errors.Join(err, e.match.check()); err != nil {
		return usageError{err}
	}
	a, err := e.openArchive(ctx, settings)
	if err != nil {
		return err
	}
	warnOfCopy(cmd, a, !e.yes && !e.asJSON, endsCopying)
	log := newLogger(cmd.ErrOrStderr(), settings)
	bar := newProgress(cmd.ErrOrStderr(), log)
	bar.doing = "searching"
	job := erase.Job{
		Archive: a, Shard: e.shard, DryRun: !e.yes, Keyring: settings.Keyring, Encoding: settings.Topic(e.topic).Encoding,
		MaxRecordBytes: settings.MaxRecordBytes, Log: log, OnProgress: bar.update,
	}
	if job.Topic, err = erase.Choose(ctx, a, e.topic, e.topicID); err != nil {
		return err
	}
	report := eraseReport{job: job, match: e.match, settings: settings}
	if !e.match.deletedKeys {
		if report.set, err = e.match.read(job.Salt(), cmd.InOrStdin()); err != nil {
			return fmt.Errorf("nothing was erased: %w", err)
		}
	}
	if e.yes {
		if err := store.Probe(ctx, a.Store(), layout.ProbePrefix); err != nil {
			return fmt.Errorf("nothing was erased: %w", err)
		}
	}
	if e.match.deletedKeys {
		report.Report, report.err = eraseDeleted(ctx, job, settings)
	} else {
		report.Report, report.err = job.Erase(ctx, report.set)
	}
	bar.finish()
	if errors.Is(report.err, archive.ErrNoKey) {
		report.err = fmt.Errorf("%w; %s", report.err, identityAdvice)
	}
	return errors.Join(report.err, report.write(cmd.OutOrStdout(), e.asJSON))
}

// openArchive takes the brokers' own archive, if there are brokers. Another cluster would seem to have deleted every key.
func (e *eraseCommand) openArchive(ctx context.Context, settings *config.Settings) (*manifest.Archive, error) {
	if len(settings.Brokers) == 0 {
		return openArchive(ctx, settings)
	}
	brokers, err := cluster.New(settings.Brokers, settings.Client.Options()...)
	if err != nil {
		return nil, err
	}
	defer brokers.Close()
	id, err := brokers.ID(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("nothing was erased: %w", err)
	}
	a, err := openArchiveOf(ctx, settings, id)
	if err == nil && a.ClusterID() != id {
		err = fmt.Errorf("nothing was erased: the brokers have cluster id %s, and archive %s is for %s: %w",
			id, a.Cluster(), cmp.Or(a.ClusterID(), "no known one"), manifest.ErrOtherCluster)
	}
	return a, err
}

func eraseDeleted(ctx context.Context, job erase.Job, settings *config.Settings) (_ erase.Report, err error) {
	finder := deleted.Finder{Reader: archive.NewReader(job.Archive, settings.ReaderOptions()), Salt: job.Salt()}
	defer finder.Reader.Close()
	if len(settings.Brokers) > 0 {
		options := []kgo.Opt{kgo.SeedBrokers(settings.Brokers...), kgo.ClientID("sediment"), kgo.DisableClientMetrics()}
		if finder.Live, err = kgo.NewClient(append(options, settings.Client.Options()...)...); err != nil {
			return erase.Report{}, fmt.Errorf("brokers: %w", err)
		}
		defer finder.Live.Close()
	}
	return job.EraseDeleted(ctx, finder)
}

// eraseMatch is the flags that say which records go. No error of it quotes a key or a header.
type eraseMatch struct {
	keys, files, headers []string
	encoding             string
	deletedKeys          bool
}

func (m *eraseMatch) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&m.keys, "key", nil, "erase the records with exactly this `KEY`; repeat it for more")
	flags.StringArrayVar(&m.files, "keys-file", nil, "a text `FILE` with one key a line, or - for standard input")
	flags.StringArrayVar(&m.headers, "header", nil, "erase the records with the header `NAME=VALUE`; repeat it for any of several")
	flags.BoolVar(&m.deletedKeys, "deleted-keys", false,
		"erase the keys whose last record is a tombstone and, with --brokers, those that the compacted topic no longer has")
	flags.StringVar(&m.encoding, "key-encoding", string(erase.Text), "how keys and headers' values are written: `text|base64`")
	cmd.MarkFlagsOneRequired("key", "keys-file", "header", "deleted-keys")
	cmd.MarkFlagsMutuallyExclusive("key", "keys-file", "header", "deleted-keys")
}

func (m *eraseMatch) check() error {
	if err := normalizeChoice("key-encoding", &m.encoding, string(erase.Text), string(erase.Base64)); err != nil {
		return err
	}
	if len(m.keys)+len(m.files)+len(m.headers) == 0 && !m.deletedKeys {
		return errors.New("give --key, --keys-file, --header or --deleted-keys")
	}
	_, err := m.digestFlags(erasure.Salt{})
	return err
}

// digestFlags returns the digests of the keys or the headers on the command line.
func (m *eraseMatch) digestFlags(salt erasure.Salt) (digests []erasure.Digest, _ error) {
	encoding := erase.KeyEncoding(m.encoding)
	for i, text := range m.keys {
		key, err := encoding.Decode(text)
		if err != nil {
			return nil, fmt.Errorf("--key number %d: %w", i+1, err)
		}
		digests = append(digests, salt.Key(key))
	}
	for i, text := range m.headers {
		name, text, found := strings.Cut(text, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("--header number %d: write NAME=VALUE", i+1)
		}
		value, err := encoding.Decode(text)
		if err != nil {
			return nil, fmt.Errorf("the value of --header number %d: %w", i+1, err)
		}
		digests = append(digests, salt.Header([]byte(name), value))
	}
	return digests, nil
}

func (m *eraseMatch) read(salt erasure.Salt, stdin io.Reader) (*erasure.Set, error) {
	digests, err := m.digestFlags(salt)
	if err != nil {
		return nil, err
	}
	if len(m.headers) > 0 {
		return erasure.Headers(salt, digests), nil
	}
	for _, path := range m.files {
		more, err := m.readFile(path, salt, stdin)
		if err != nil {
			return nil, fmt.Errorf("--keys-file %s: %w", path, err)
		}
		digests = append(digests, more...)
	}
	return erasure.Keys(salt, digests), nil
}

func (m *eraseMatch) readFile(path string, salt erasure.Salt, stdin io.Reader) ([]erasure.Digest, error) {
	if path == "-" {
		return erase.ReadKeys(stdin, erase.KeyEncoding(m.encoding), salt)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return erase.ReadKeys(file, erase.KeyEncoding(m.encoding), salt)
}
