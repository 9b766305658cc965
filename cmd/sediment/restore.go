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
		Long: `Rebuild topics in one of two ways. Run the same command again after an interruption.

--to-log-dir keeps offsets. Run it once to see how to create the topics. Create
them, stop every broker that has a replica, and run it on each before any starts.

--to-brokers creates the topics on a live cluster and produces their committed
records, at new offsets. After --to-log-dir it only checks the result.

The source gets a hold, which stays until 'sediment hold --release'.`,
		Example: `  sediment restore --store s3://archive/kafka --topic orders --to-brokers kafka-1:9092 --groups
  sediment restore --store s3://archive/kafka --topic '*' --to-log-dir /var/lib/kafka
  sediment restore --store s3://archive/kafka --topic orders --rename orders=orders-before \
    --until-time 2026-01-31T12:00:00Z --to-brokers kafka-1:9092 --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := r.check(cmd); err != nil {
				return usageError{err}
			}
			return r.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	r.binding = bind(cmd, config.KeyClientConfig,
		config.KeyOnGap, config.KeyReadRate, config.KeyReadCache, config.KeyMaxRecordBytes, config.KeyIdentityFile)
	r.bind(cmd)
	return cmd
}

func (r *restoreCommand) run(ctx context.Context, stdout, stderr io.Writer) error {
	settings, err := load(r.binding)
	if err != nil {
		return err
	}
	if err := r.useBrokers(settings); err != nil {
		return usageError{err}
	}
	defer limitMemory(ctx, settings.ReadCache)()
	a, err := openToChange(ctx, settings, r.options.DryRun)
	if err != nil {
		return err
	}
	progress := newProgress(stderr, newLogger(stderr, settings))
	r.options.Progress, r.options.Reader = progress.update, settings.ReaderOptions()
	r.options.Reader.Diverged = r.diverged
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
	switch {
	case errors.Is(err, restore.ErrNoTopic):
		return r.topics.noMatch(a)
	case err != nil && ctx.Err() != nil:
		return errors.New("interrupted; running it again goes on from there")
	}
	return err
}
