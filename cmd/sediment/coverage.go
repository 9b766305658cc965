package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/inspect/coverage"
	"github.com/sediment-kafka/sediment/internal/storeurl"
)

type coverageCommand struct {
	binding        *config.Binding
	topics         topicChoice
	localRetention string
	accept         []string
	all, asJSON    bool
}

func newCoverage() *cobra.Command {
	var c coverageCommand
	cmd := &cobra.Command{
		Use:   "coverage",
		Short: "Say whether it is safe to cut Kafka's retention",
		Long: `Compare each partition of the cluster with the archive: how far behind it is,
how long until Kafka may delete what it lacks, and whether an agent looks after
it at all. The exit status is 1 unless everything is known to be covered.

Pass the agents' --config, which says what they leave out and how long they let
records wait. It runs anywhere that reaches the brokers and the store, and only reads.`,
		Example: `  sediment coverage --config /etc/sediment/sediment.yaml --local-retention 6h
  sediment coverage --store s3://archive/kafka --brokers kafka-1:9092 --topic 'orders.*' --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	c.binding = bind(cmd, config.KeyBrokers, config.KeyBrokerConfig, config.KeyClientConfig, config.KeyMaxUploadInterval).
		Require(config.KeyBrokers)
	c.topics.bind(cmd)
	cmd.Flags().Var((*nonEmpty)(&c.localRetention), "local-retention",
		"judge as if Kafka kept no topic for longer than this `DURATION`")
	cmd.Flags().StringSliceVar(&c.accept, "accept", nil, "pass partitions in this `STATE`, lost or left-out; may be repeated")
	cmd.Flags().BoolVar(&c.all, "all", false, "list every partition, and not only the worst")
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print one JSON object for each partition")
	return cmd
}

func (c *coverageCommand) run(cmd *cobra.Command) error {
	settings, err := load(c.binding)
	if err != nil {
		return err
	}
	options, err := c.options(settings)
	if err != nil {
		return usageError{err}
	}
	report, err := checkCoverage(cmd.Context(), settings, options)
	if err != nil {
		return err
	}
	text := cmd.OutOrStdout()
	if c.asJSON {
		text, err = cmd.ErrOrStderr(), printCoverageJSON(cmd.OutOrStdout(), report)
	} else {
		printCoverageTable(text, report, c.all)
	}
	return errors.Join(err, printCoverageVerdict(text, report, strings.TrimSpace(c.localRetention)))
}

func checkCoverage(ctx context.Context, settings *config.Settings, o coverage.Options) (_ coverage.Report, err error) {
	o.Store, err = storeurl.Open(ctx, settings.Store, storeurl.Options{})
	if err != nil {
		return coverage.Report{}, err
	}
	o.Brokers, err = cluster.New(settings.Brokers, settings.Client.Options()...)
	if err != nil {
		return coverage.Report{}, err
	}
	defer o.Brokers.Close()
	return coverage.Check(ctx, o)
}

func (c *coverageCommand) options(settings *config.Settings) (o coverage.Options, err error) {
	o.Cluster, o.Now = settings.Cluster, time.Now
	o.Rule = func(name string) coverage.Rule {
		topic := settings.Topic(name)
		return coverage.Rule{Upload: topic.Upload, MaxUploadInterval: topic.MaxUploadInterval}
	}
	globs, err := config.ParseGlobs(c.topics.patterns)
	if err != nil {
		return o, fmt.Errorf("--topic: %w", err)
	}
	for _, glob := range globs {
		o.Patterns = append(o.Patterns, string(glob))
	}
	o.Match = func(name, id string) bool {
		return globs.Match(name) && (c.topics.id == "" || c.topics.id == id) &&
			(!cluster.IsInternalTopic(name) || o.Rule(name).Upload)
	}
	for _, state := range c.accept {
		switch coverage.State(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(state)), "_", "-")) {
		case coverage.Lost:
			o.AcceptLost = true
		case coverage.LeftOut:
			o.AcceptLeftOut = true
		default:
			return o, fmt.Errorf("--accept: %q is neither lost nor left-out", state)
		}
	}
	if c.localRetention == "" {
		return o, nil
	}
	o.Cut, err = config.ParseDuration(c.localRetention)
	if err != nil {
		return o, fmt.Errorf("--local-retention: %w", err)
	}
	if o.Cut == 0 {
		return o, errors.New("--local-retention: it must be more than 0")
	}
	return o, nil
}
