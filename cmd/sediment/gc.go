package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

type gcCommand struct {
	binding         *config.Binding
	topics          topicChoice
	dryRun, confirm bool
}

func newGC() *cobra.Command {
	var gc gcCommand
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Apply the catalog's retention, and sweep orphans",
		Long: `Delete what each topic's policy in the catalog no longer keeps, and objects that
no manifest names. With --brokers, also follow log starts, and find and purge
deleted topics. Agents do all this by themselves; gc does it now.`,
		Example: `  sediment gc --store s3://archive/kafka --brokers localhost:9092 --dry-run
  sediment gc --store s3://archive/kafka --topic orders --confirm`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return gc.run(cmd) },
	}
	gc.binding = bind(cmd, config.KeyBrokers, config.KeyBrokerConfig, config.KeyClientConfig)
	gc.topics.bind(cmd)
	cmd.Flags().BoolVar(&gc.dryRun, "dry-run", false, "show what would be deleted, and write nothing")
	cmd.Flags().BoolVar(&gc.confirm, "confirm", false,
		"apply a shortened retention or grace now, allow the purge of many deleted topics, "+
			"and let the retention 'topic' apply after offloading")
	return cmd
}

func (gc *gcCommand) run(cmd *cobra.Command) error {
	ctx, stdout, stderr := cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	settings, err := load(gc.binding)
	if err != nil {
		return err
	}
	match, err := gc.topics.matcher()
	if err != nil {
		return err
	}
	var client *cluster.Client
	if len(settings.Brokers) > 0 {
		if client, err = cluster.New(settings.Brokers, settings.Client.Options()...); err != nil {
			return err
		}
		defer client.Close()
	}
	a, err := gc.openArchive(ctx, settings, client)
	if err != nil {
		return err
	}
	warnOfCopy(cmd, a, gc.dryRun, endsCopying)
	var deleted deletions
	collector := &retention.Collector{Archive: a, DryRun: gc.dryRun, Log: newLogger(stderr, settings), Report: deleted.add}
	if client != nil {
		collector.Brokers = client
	}
	outcome, err := collector.Collect(ctx, retention.Pass{Match: match, Confirm: gc.confirm})
	if err == nil {
		catalog := selection{archive: a, topics: outcome.Topics}
		err = gc.topics.findUncatalogued(ctx, &catalog)
		err = errors.Join(append(catalog.unread, err)...)
	}
	if err == nil && len(outcome.Topics) == 0 && gc.topics.given() {
		return gc.topics.noMatch(a)
	}
	err = errors.Join(err, collector.ClearProbes(ctx))
	if err == nil || len(deleted.all) > 0 {
		deleted.print(stdout, gc.dryRun)
	}
	printOutcome(stdout, outcome, collector.Brokers != nil)
	printStopped(stdout, outcome.Stopped, archiveFlags(settings, a))
	return errors.Join(err, printFindings(stdout, outcome.Findings, archiveFlags(settings, a)))
}

// openArchive is openToChange. With brokers and no --cluster, it takes their own archive from among several.
func (gc *gcCommand) openArchive(
	ctx context.Context, settings *config.Settings, brokers *cluster.Client,
) (*manifest.Archive, error) {
	if brokers == nil {
		return openToChange(ctx, settings, gc.dryRun)
	}
	id, err := brokers.ID(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("nothing was deleted: %w", err)
	}
	a, err := openArchiveOf(ctx, settings, id)
	if err != nil {
		return nil, err
	}
	if _, err := brokers.ID(ctx, a.ClusterID()); err != nil {
		return nil, fmt.Errorf("nothing was deleted: %w", err)
	}
	if gc.dryRun {
		return a, nil
	}
	return a, store.Probe(ctx, a.Store(), layout.ProbePrefix)
}

// archiveFlags choose an archive in a command that is printed to be pasted.
func archiveFlags(settings *config.Settings, a *manifest.Archive) string {
	return fmt.Sprintf("--store %s --cluster=%s", shellescape.Quote(storeurl.Redact(settings.Store)), a.Cluster())
}

func printStopped(stdout io.Writer, joints map[layout.Partition]int64, flags string) {
	for _, p := range slices.SortedFunc(maps.Keys(joints), comparePartitions) {
		fmt.Fprintf(stdout, "%s: the retention 'topic' deletes nothing while there is adopted history. To remove that:\n"+
			"  sediment trim %s --topic=%s --topic-id=%s --partition %d --before-offset %d\n",
			p, flags, p.Topic, p.TopicID, p.Index, joints[p])
	}
}

// printFindings names the objects that the sweeps kept, and returns an error if they missed any.
func printFindings(stdout io.Writer, all []retention.Findings, flags string) (err error) {
	slices.SortFunc(all, func(a, b retention.Findings) int { return comparePartitions(a.Partition, b.Partition) })
	keptAny := false
	for _, findings := range all {
		for _, kept := range findings.Kept {
			keptAny = true
			fmt.Fprintf(stdout, "%s: kept %s (%s), which no manifest names: %s\n",
				findings.Partition, kept.Key, size(kept.Size), kept.Why)
		}
		err = errors.Join(err, findings.MissingErr())
	}
	if keptAny {
		fmt.Fprintf(stdout, "A kept object goes once its records are uploaded again; 'sediment repair %s' takes in any other.\n",
			flags)
	}
	return err
}

// printOutcome says what was not deleted, and why.
func printOutcome(stdout io.Writer, outcome retention.Outcome, hasBrokers bool) {
	for _, d := range outcome.Waiting {
		fmt.Fprintf(stdout, "%s: %s (%s) would go under %s, and wait until %s or --confirm\n", d.Partition,
			describeDeletion(d), size(d.Bytes), d.Why, date(d.Due))
	}
	for _, topic := range outcome.Topics {
		if retention.StoppedByOffloading(topic) {
			fmt.Fprintf(stdout, "%s: it was offloaded, so the retention 'topic' waits for --confirm; "+
				"that deletes the only copy of what is below the log start\n", topic.Name)
		}
		for _, pending := range retention.PendingFor(topic, outcome.Braked, time.Now()) {
			if pending.Reason == retention.Purged {
				fmt.Fprintf(stdout, "%s (id %s): deleted in Kafka; %s\n", topic.Name, topic.ID, describePending(topic, pending))
			}
		}
	}
	for _, name := range outcome.Resumed {
		fmt.Fprintf(stdout, "%s: it was offloaded, and --confirm lets the retention 'topic' apply again; "+
			"that deletes the only copy of what is below the log start\n", name)
	}
	for _, held := range outcome.Held {
		fmt.Fprintf(stdout, "Kept something: %v\n", held)
	}
	needsBrokers := func(t manifest.Topic) bool {
		return !t.Sealed && (t.Policy.Purge || t.Policy.Retention == manifest.FollowTopic)
	}
	if !hasBrokers && slices.ContainsFunc(outcome.Topics, needsBrokers) {
		fmt.Fprintln(stdout, "Without --brokers, deleted topics and the retention 'topic' were left alone.")
	}
}
