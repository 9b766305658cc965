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
	"github.com/sediment-kafka/sediment/internal/offload"
	"github.com/sediment-kafka/sediment/internal/storeurl"
)

type coverageCommand struct {
	binding             *config.Binding
	topics              topicChoice
	localRetention      string
	localRetentionBytes string
	accept              []string
	all, asJSON         bool
}

func newCoverage() *cobra.Command {
	var c coverageCommand
	cmd := &cobra.Command{
		Use:   "coverage",
		Short: "Say whether it is safe to offload, or to cut Kafka's retention",
		Long: `Compare each partition of the cluster with the archive: how far behind it is,
how long until Kafka may delete what it lacks, and whether an agent looks after
it at all. The exit status is 1 unless everything is known to be covered.

With a local retention, it also shows what offloading would free on the brokers,
and which consumer groups would have to read through sediment serve. A topic that
the agents' settings offload is judged by its own retention, which is the backstop.
Any other is judged as if Kafka's retention were cut to --local-retention.

Pass the agents' --config, which says what they offload, what they leave out, and
how long they let records wait. It runs anywhere that reaches the brokers and the
store, and only reads.`,
		Example: `  sediment coverage --config /etc/sediment/sediment.yaml --local-retention 6h
  sediment coverage --store s3://archive/kafka --brokers kafka-1:9092 --topic 'orders.*' --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	c.binding = bind(cmd, config.KeyBrokers, config.KeyBrokerConfig, config.KeyClientConfig, config.KeyMaxUploadInterval,
		config.KeyLocalRetention, config.KeyLocalRetentionBytes).Require(config.KeyBrokers)
	c.topics.bind(cmd)
	bindWhatIf(cmd, config.KeyLocalRetention, &c.localRetention,
		"show what offloading after this `DURATION` would free, and judge as if Kafka kept "+
			"no topic for longer, except those that the settings offload")
	bindWhatIf(cmd, config.KeyLocalRetentionBytes, &c.localRetentionBytes,
		"show what offloading down to this `SIZE` for each partition would free")
	cmd.Flags().StringSliceVar(&c.accept, "accept", nil, "pass partitions in this `STATE`, lost or left-out; may be repeated")
	cmd.Flags().BoolVar(&c.all, "all", false, "list every partition, topic and group, and not only the first")
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print one JSON object for each partition")
	return cmd
}

// bindWhatIf takes a setting's flag for a question. The setting then comes only from the file
// or the environment, and so tells what the agents really do.
func bindWhatIf(cmd *cobra.Command, key config.Key, text *string, usage string) {
	flag := cmd.Flags().Lookup(key.Flag())
	flag.Value, flag.Usage, flag.DefValue = (*nonEmpty)(text), usage, ""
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
		printOffloadTable(text, report, c.all)
	}
	printOffloadNotes(text, report, c.all)
	printReasons(text, report.Partitions)
	printFetchAdvice(text, report, settings, options.Patterns)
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
	whatIf, err := c.whatIf(*settings)
	if err != nil {
		return o, err
	}
	if c.localRetention != "" {
		o.Cut = whatIf.LocalRetention
	}
	o.Rule = func(name string) coverage.Rule {
		topic, local := settings.Topic(name), offload.Retention(whatIf.Topic(name).Local)
		return coverage.Rule{
			Upload: topic.Upload, MaxUploadInterval: topic.MaxUploadInterval, Read: topic.Read,
			Local: local, Offloads: local.IsSet() && offload.Retention(topic.Local).IsSet(),
		}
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
	return o, nil
}

// whatIf returns the settings of an agent that was given the same flags. A rule's own limits still win.
func (c *coverageCommand) whatIf(s config.Settings) (_ *config.Settings, err error) {
	if c.localRetention != "" {
		s.LocalRetention, err = config.ParseDuration(c.localRetention)
		if err != nil {
			return nil, fmt.Errorf("--local-retention: %w", err)
		}
		if s.LocalRetention == 0 {
			return nil, errors.New("--local-retention: it must be more than 0")
		}
	}
	switch text := strings.TrimSpace(c.localRetentionBytes); {
	case c.localRetentionBytes == "":
	case strings.EqualFold(text, "unlimited"):
		s.LocalRetentionBytes = config.Unlimited
	default:
		s.LocalRetentionBytes, err = config.ParseSize(text)
		if err != nil {
			return nil, fmt.Errorf("--local-retention-bytes: %w", err)
		}
		if s.LocalRetentionBytes == 0 {
			return nil, errors.New("--local-retention-bytes: it must be more than 0, or unlimited")
		}
	}
	return &s, nil
}
