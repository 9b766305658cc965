package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/restore"
)

type restoreCommand struct {
	binding *config.Binding
	restoreFlags
}

func newRestore() *cobra.Command {
	var r restoreCommand
	cmd := &cobra.Command{
		Use:   "restore",
		Short: "Rebuild topics, and consumer groups' positions, from the archive",
		Long: `Rebuild topics. Run the same command again after an interruption.

With --to-log-dir and --to-brokers, it keeps offsets. Run the same command on each
broker's host, all at once, with the brokers running. --adopt downloads only recent
records, and links the rest to the new topics, so it is quick at any size. --clone
does that for a drill, and leaves the source alone. With neither, the brokers get all.

--to-brokers alone produces the committed records, at new offsets.

--to-log-dir alone keeps offsets, for stopped brokers. Run it once to see how to create
the topics. Create them, stop the brokers, and run it on each before any starts.

Without --adopt or --clone, the source gets a hold, until 'sediment hold --release'.`,
		Example: `  sediment restore --store s3://archive/kafka --topic '*' --adopt --groups --acls \
    --to-log-dir /var/lib/kafka --to-brokers kafka-1:9092 --replication-factor 3
  sediment restore --store s3://archive/kafka --topic orders --to-brokers kafka-1:9092 --groups
  sediment restore --store s3://archive/kafka --topic orders --rename orders=orders-before \
    --until-time 2026-01-31T12:00:00Z --to-brokers kafka-1:9092 --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := r.check(cmd); err != nil {
				return usageError{err}
			}
			return r.run(cmd)
		},
	}
	r.binding = bind(cmd, config.KeyClientConfig,
		config.KeyOnGap, config.KeyReadRate, config.KeyReadCache, config.KeyMaxRecordBytes, config.KeyIdentityFile)
	r.bind(cmd)
	return cmd
}

func (r *restoreCommand) run(cmd *cobra.Command) error {
	ctx, stdout, stderr := cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	settings, err := load(r.binding)
	if err != nil {
		return err
	}
	if err := r.useBrokers(settings); err != nil {
		return usageError{err}
	}
	defer limitMemory(ctx, settings.ReadCache)()
	progress := newProgress(stderr, newLogger(stderr, settings))
	r.options.Progress, r.options.Reader = progress.update, settings.ReaderOptions()
	r.options.Reader.Diverged = r.diverged
	if r.seeds() {
		err = r.runSeeding(cmd, settings, progress)
	} else {
		err = r.runAlone(ctx, settings, progress, stdout)
	}
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted; running it again goes on from there")
	}
	return err
}

// runAlone is a restore that needs no other host.
func (r *restoreCommand) runAlone(ctx context.Context, settings *config.Settings, progress *progress, stdout io.Writer) error {
	a, err := openToChange(ctx, settings, r.options.DryRun)
	if err != nil {
		return err
	}
	var topics []*restore.Topic
	if len(r.logDirs) > 0 {
		topics, err = restore.ToLogDirs(ctx, a, r.logDirs, r.options)
	} else {
		topics, err = restore.ToBrokers(ctx, a, r.cluster, r.options)
	}
	progress.finish()
	if _, partial := errors.AsType[restore.PartialError](err); err == nil || partial {
		err = errors.Join(err, r.printResult(stdout, topics))
	}
	r.printNotes(stdout, archiveFlags(settings, a), topics)
	if errors.Is(err, restore.ErrNoTopic) {
		return r.topics.noMatch(a)
	}
	return err
}
