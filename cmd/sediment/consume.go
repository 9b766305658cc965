package main

import (
	"errors"
	"math"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/consume"
)

type consumeCommand struct {
	binding                               *config.Binding
	options                               consume.Options
	fromTime, isolation, format, encoding string
}

func newConsume() *cobra.Command {
	var c consumeCommand
	cmd := &cobra.Command{
		Use:   "consume",
		Short: "Print a topic's archived records",
		Long: `Print a topic's committed records, from the earliest to the end as it stood at the
start. It needs no cluster; with --brokers, it reads the archive and the cluster as
one log. Each partition is in order; partitions are interleaved.`,
		Example: `  sediment consume --store s3://archive/kafka --topic orders --count 10
  sediment consume --store s3://archive/kafka --topic orders --partition 3 --offset 1200 --format json
  sediment consume --store s3://archive/kafka --topic orders --from-time 2h --follow
  sediment consume --store s3://archive/kafka --topic orders --brokers localhost:9092 --group audit`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	c.binding = bind(cmd, config.KeyOnGap, config.KeyReadRate, config.KeyReadCache, config.KeyMaxRecordBytes,
		config.KeyIdentityFile, config.KeyBrokers, config.KeyClientConfig, config.KeyMode, config.KeyGapWait).
		Default(config.KeyReadCache, "128MiB") // it reads nothing twice
	flags, o := cmd.Flags(), &c.options
	flags.Func("topic", "the topic's `NAME`", c.setTopic)
	flags.Var((*nonEmpty)(&o.TopicID), "topic-id", "read the incarnation with this `ID`, and not the newest")
	flags.Var((*partitionList)(&o.Partitions), "partition", "read only partition `P`; repeat it, or write 0,1,2, for several")
	flags.Int64Var(&o.Offset, "offset", 0, "start each partition at offset `N`")
	flags.StringVar(&c.fromTime, "from-time", "", "start at the first record at or after `TIME`: "+timeForms)
	flags.StringVar(&o.Group, "group", "",
		"with --brokers, join consumer group `NAME`: start at its offsets, and commit what is printed")
	flags.Int64Var(&o.Count, "count", 0, "stop after `N` records")
	flags.BoolVar(&o.Follow, "follow", false, "wait for more records at the end")
	flags.StringVar(&o.Reset, "reset", consume.ResetNone, "where to go without a start, or from an offset that is "+
		"out of range: `earliest|latest|none`; none starts at the earliest, and fails out of range")
	flags.StringVar(&c.isolation, "isolation", "read-committed",
		"`read-committed|read-uncommitted`; the second shows aborted and open transactions too")
	flags.StringVar(&c.format, "format", "value", "`value|json`: a line with each record's value, or with all of it")
	flags.StringVar(&c.encoding, "encoding", "utf8", "how keys, values and header values are written: `utf8|base64`")
	bindDiverged(cmd, &o.Diverged)
	_ = cmd.MarkFlagRequired("topic") // it was declared above
	cmd.MarkFlagsMutuallyExclusive("offset", "from-time", "group")
	cmd.MarkFlagsMutuallyExclusive("partition", "group")
	return cmd
}

// setTopic refuses a second name. Other commands take several, so it would seem to be read too.
func (c *consumeCommand) setTopic(name string) error {
	if c.options.Topic != "" {
		return errors.New("consume reads one topic; run it once for each")
	}
	c.options.Topic = name
	return nil
}

func (c *consumeCommand) run(cmd *cobra.Command) error {
	ctx, given := cmd.Context(), cmd.Flags().Changed
	settings, err := load(c.binding)
	if err != nil {
		return err
	}
	if err := errors.Join(c.completeOptions(cmd), c.checkBrokers(settings, given)); err != nil {
		return usageError{err}
	}
	defer limitMemory(ctx, settings.ReadCache)()
	c.options.Printer = newRecordPrinter(cmd.OutOrStdout(), c.format, c.encoding)
	// Retries must not flood the log.
	c.options.Log = newLogger(cmd.ErrOrStderr(), settings).Sample(&zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second})
	if len(settings.Brokers) == 0 {
		c.options.Archive, err = openArchive(c.options.Log.WithContext(ctx), settings)
	}
	if err == nil {
		err = consume.Run(ctx, settings, c.options)
	}
	if c.options.Follow && ctx.Err() != nil {
		return nil // a signal is how following ends
	}
	return err
}

// completeOptions checks the flags, and sets the options that are not simply a flag's value.
func (c *consumeCommand) completeOptions(cmd *cobra.Command) error {
	o, given := &c.options, cmd.Flags().Changed
	if o.Offset < 0 || o.Count < 0 {
		return errors.New("--offset and --count must not be negative")
	}
	if !given("offset") {
		o.Offset = consume.Unset
	}
	if !given("count") {
		o.Count = math.MaxInt64
	}
	o.Timestamp = consume.Unset
	if given("from-time") {
		t, err := parseTimeFlag(cmd, "from-time", c.fromTime, time.Now())
		if err != nil {
			return err
		}
		o.Timestamp = max(t.UnixMilli(), 0)
	}
	err := errors.Join(
		normalizeChoice("reset", &o.Reset, consume.ResetEarliest, consume.ResetLatest, consume.ResetNone),
		normalizeChoice("isolation", &c.isolation, "read-committed", "read-uncommitted"),
		normalizeChoice("format", &c.format, "value", "json"),
		normalizeChoice("encoding", &c.encoding, "utf8", "base64"),
	)
	o.ReadCommitted = c.isolation == "read-committed"
	o.StopAtTruncation = given("reset") && o.Reset == consume.ResetNone
	o.RequireGroupOffsets = o.Group != "" && o.StopAtTruncation
	return err
}

// checkBrokers refuses a flag that would be ignored. A mode from the settings
// file passes, since that file also serves other commands.
func (c *consumeCommand) checkBrokers(settings *config.Settings, given func(flag string) bool) error {
	switch brokers := len(settings.Brokers) > 0; {
	case brokers && c.options.TopicID != "":
		return errors.New("--topic-id cannot go with --brokers, which know only a topic's newest incarnation")
	case brokers && c.options.Diverged > 0:
		return errDivergedWithBrokers
	case !brokers && c.options.Group != "":
		return errors.New("--group needs --brokers, which keep the group's offsets")
	case !brokers && given(config.KeyMode.Flag()) && settings.Mode != config.ArchiveOnly:
		return errors.New("--mode needs --brokers; without them, the archive alone is read")
	}
	return nil
}
