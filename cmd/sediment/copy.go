package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/mirror"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/uploader"
)

type copyCommand struct {
	binding *config.Binding
	topics  topicChoice
	// These flags are read by parse.
	expiryDelay, rate, interval string

	to, listen     string
	follow, asJSON bool

	settings *config.Settings
	options  mirror.Options
	period   time.Duration
}

func newCopy() *cobra.Command {
	var c copyCommand
	cmd := &cobra.Command{
		Use:   "copy",
		Short: "Copy a live archive to another store, or keep a copy current",
		Long: `Copy what another store lacks of an archive, byte for byte. The source is only
read, agents may go on writing to it, and no key is needed. The copy can be read
at every moment. Interrupt it at any time; running it again goes on.

What the source expires stays in the copy for --expiry-delay. An erasure reaches
the copy with the next run. What the source loses stays in the copy.

To move an archive, stop the agents, run a last copy, and start them on the new
store. Once an agent or another command has written to a copy, copy refuses it.`,
		Example: `  sediment copy --store s3://archive/kafka --to azblob://archive/kafka --create-bucket
  sediment copy --store s3://archive/kafka --to /mnt/backup --topic 'orders.*' --rate 50MiB/s
  sediment copy --store s3://archive/kafka --to s3://archive-west/kafka --expiry-delay 30d \
      --follow --listen 127.0.0.1:9310`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	c.binding = bind(cmd, config.KeyCreateBucket, config.KeyMaxMemory)
	c.topics.bind(cmd)
	flags := cmd.Flags()
	flags.Lookup("cluster").Usage = "copy only the archive of this name, and the history that it has adopted"
	flags.Lookup("create-bucket").Usage = "create the bucket or container of --to if it is missing"
	flags.Var((*nonEmpty)(&c.to), "to", "the `URL` of the store that gets the copy")
	flags.Var(&c.options.Shard, "shard", "copy only shard `I/N` of the partitions, where I counts from 0")
	flags.Var((*nonEmpty)(&c.expiryDelay), "expiry-delay", "keep what the source expires for this `DURATION`, or 0 for no delay; "+
		"the copy remembers it, and a new one starts with 7d")
	flags.StringVar(&c.rate, "rate", "unlimited", "copy at most this `SIZE` a second, like 100MiB/s")
	flags.BoolVar(&c.follow, "follow", false, "keep the copy current until stopped")
	flags.StringVar(&c.interval, "interval", "1m", "with --follow, start a run once in this `DURATION`")
	flags.StringVar(&c.listen, "listen", "", "with --follow, serve health and metrics at this `HOST:PORT`")
	flags.BoolVar(&c.asJSON, "json", false, "print one JSON object for each partition; with --follow, for each that a run changes")
	_ = cmd.MarkFlagRequired("to") // it exists
	return cmd
}

func (c *copyCommand) run(cmd *cobra.Command) (err error) {
	if c.settings, err = load(c.binding); err != nil {
		return err
	}
	if err := c.parse(cmd); err != nil {
		return usageError{err}
	}
	if err := c.checkApart(); err != nil {
		return err
	}
	printer := copyPrinter{
		stdout: cmd.OutOrStdout(), stderr: cmd.ErrOrStderr(), source: c.settings.Store, target: c.to, asJSON: c.asJSON,
	}
	if c.follow {
		err = c.keepCurrent(cmd.Context(), printer)
	} else {
		err = c.copyOnce(cmd.Context(), printer)
	}
	if errors.Is(err, mirror.ErrNoTopic) {
		return fmt.Errorf("%w %s", err, &c.topics)
	}
	return err
}

func (c *copyCommand) parse(cmd *cobra.Command) (err error) {
	for _, flag := range []string{"interval", "listen"} {
		if cmd.Flags().Changed(flag) && !c.follow {
			return fmt.Errorf("--%s needs --follow", flag)
		}
	}
	if _, _, err := net.SplitHostPort(c.listen); err != nil && c.listen != "" {
		return fmt.Errorf("--listen: %q is not HOST:PORT; write an address like 127.0.0.1:9310", c.listen)
	}
	if c.period, err = config.ParseDuration(c.interval); err != nil {
		return fmt.Errorf("--interval: %w", err)
	} else if c.period == 0 {
		return errors.New("--interval must be longer than zero, like 1m")
	}
	if c.options.Rate, err = config.ParseRate(c.rate); err != nil {
		return fmt.Errorf("--rate: %w", err)
	}
	if c.expiryDelay != "" {
		delay, err := config.ParseDuration(c.expiryDelay)
		if err != nil {
			return fmt.Errorf("--expiry-delay: %w", err)
		}
		c.options.ExpiryDelay = &delay
	}
	c.options.Cluster = c.settings.Cluster
	if c.topics.given() { // only a run without a choice records that the copy is current
		c.options.Match, err = c.topics.matcher()
	}
	return err
}

// checkApart goes by the URLs. The run knows a server of two names by the archive's id.
func (c *copyCommand) checkApart() error {
	inside, err := storeurl.Within(c.to, c.settings.Store)
	if err != nil {
		return err
	}
	around, _ := storeurl.Within(c.settings.Store, c.to) // the same error
	source, target := storeurl.Redact(c.settings.Store), storeurl.Redact(c.to)
	switch {
	case inside && around:
		return fmt.Errorf("--to %s is the same store as %s; an archive cannot be copied onto itself", target, source)
	case inside:
		return fmt.Errorf("--to %s lies inside the source, %s; choose a place beside it", target, source)
	case around:
		return fmt.Errorf("--to %s contains the source, %s; choose a place beside it", target, source)
	}
	return nil
}

// open creates the target only for a source that has something to copy.
func (c *copyCommand) open(ctx context.Context) (o mirror.Options, err error) {
	o = c.options
	if o.From, err = openStore(ctx, c.settings, storeurl.Options{}); err != nil {
		return o, fmt.Errorf("the source: %w", err)
	}
	if err := checkCopySource(ctx, o); err != nil {
		return o, fmt.Errorf("%s: %w", storeurl.Redact(c.settings.Store), err)
	}
	target := *c.settings
	target.Store = c.to
	o.To, err = openStore(ctx, &target, storeurl.Options{Write: true, CreateBucket: target.CreateBucket, MaxMemory: target.MaxMemory})
	if err != nil {
		return o, fmt.Errorf("the target: %w", err)
	}
	return o, nil
}

func checkCopySource(ctx context.Context, o mirror.Options) error {
	archives, err := mirror.OpenArchives(ctx, o.From, o.Cluster)
	if err != nil || o.Match == nil {
		return err
	}
	for _, a := range archives {
		if topics, unread, err := a.Topics(ctx, o.Match); err != nil || len(topics)+len(unread) > 0 {
			return err
		}
	}
	return mirror.ErrNoTopic
}

func (c *copyCommand) copyOnce(ctx context.Context, printer copyPrinter) error {
	log := newLogger(printer.stderr, c.settings)
	options, err := c.open(log.WithContext(ctx))
	if err != nil {
		return err
	}
	progress, began := newProgress(printer.stderr, log), time.Now()
	options.OnProgress = progress.update
	report, err := mirror.New(options).Run(ctx)
	progress.finish()
	printer.fillInAdvice(&report)
	if err == nil || report.Sum().Objects > 0 {
		err = errors.Join(err, printer.print(report, time.Since(began), err == nil))
	}
	problems := printer.printProblems(report)
	switch {
	case ctx.Err() != nil && err != nil:
		return errors.New("interrupted; the copy is sound, and running it again goes on from there")
	case err != nil:
		return err
	}
	return problems
}

func (c *copyCommand) keepCurrent(ctx context.Context, printer copyPrinter) error {
	log, registry := newLogger(printer.stderr, c.settings), prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	follower := mirror.NewFollower(mirror.FollowOptions{
		Open: c.open, Interval: c.period, Log: log, Metrics: registry,
		OnReport: func(report *mirror.Report) {
			printer.fillInAdvice(report)
			printer.printChanges(*report)
		},
	})
	if c.listen != "" {
		health := func() uploader.Health {
			ready, problems := follower.Health()
			return uploader.Health{Ready: ready, Problems: problems}
		}
		stop, err := serveHTTP(c.listen, health, registry, log)
		if err != nil { // without its advice, which is about --http
			return fmt.Errorf("%w; choose another address with --listen", errors.Unwrap(err))
		}
		defer stop()
	}
	return follower.Run(log.WithContext(ctx))
}
