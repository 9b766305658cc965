package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/mirror"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/manifest"
)

type holdCommand struct {
	binding         *config.Binding
	topics          topicChoice
	release, dryRun bool
}

func newHold() *cobra.Command {
	var h holdCommand
	cmd := &cobra.Command{
		Use:   "hold",
		Short: "Stop all deletion, or allow it again",
		Long: `Stop retention, purges, trims and sweeps, for the whole archive or for topics.
Uploads go on. A topic's name covers every incarnation that the archive has.
A hold covers adopted history too, but not the source of a clone.
Graces keep running, so what has fallen due goes soon after a release.`,
		Example: `  sediment hold --store s3://archive/kafka --topic orders
  sediment hold --store s3://archive/kafka --topic orders --release`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return h.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	h.binding = bind(cmd)
	h.topics.bind(cmd)
	cmd.Flags().BoolVar(&h.release, "release", false, "end the hold")
	cmd.Flags().BoolVar(&h.dryRun, "dry-run", false, "show what would be held or released, and write nothing")
	return cmd
}

func (h *holdCommand) run(ctx context.Context, stdout io.Writer) error {
	settings, err := load(h.binding)
	if err != nil {
		return err
	}
	match, err := h.topics.matcher()
	if err != nil {
		return err
	}
	a, err := openToChange(ctx, settings, h.dryRun)
	if err != nil {
		return err
	}
	if h.topics.given() {
		return h.holdTopics(ctx, stdout, a, match)
	}
	_, err = a.Update(ctx, func(r *manifest.ArchiveRecord) error { r.Hold = h.newHold(r.Hold); return nil })
	if err != nil {
		return err
	}
	h.printResult(stdout, "archive "+a.Cluster())
	if !h.release {
		printArchiveHoldLimits(ctx, stdout, a)
		return h.holdCopy(ctx, stdout, a)
	}
	topics, _, err := a.Topics(ctx, match)
	for _, topic := range topics {
		if topic.Hold {
			fmt.Fprintf(stdout, "Topic %s (id %s) still has a hold of its own.\n", topic.Name, topic.ID)
		}
	}
	return err
}

func (h *holdCommand) holdTopics(
	ctx context.Context, stdout io.Writer, a *manifest.Archive, match func(name, id string) bool,
) error {
	topics, failures, err := a.Topics(ctx, match)
	if err != nil {
		return err
	}
	if len(topics)+len(failures) == 0 {
		return h.topics.noMatch(a)
	}
	for _, topic := range topics {
		_, err := a.UpdateTopic(ctx, topic.Name, topic.ID,
			func(t *manifest.Topic) error { t.Hold = h.newHold(t.Hold); return nil })
		failures = append(failures, err)
		if err == nil {
			h.printResult(stdout, fmt.Sprintf("topic %s (id %s, %s)", topic.Name, topic.ID, topic.State))
		}
		if err == nil && !h.release {
			printTopicHoldLimits(ctx, stdout, a, topic)
		}
	}
	if !h.release && len(topics) > 0 {
		failures = append(failures, h.holdCopy(ctx, stdout, a, topics...))
	}
	record, err := a.Record(ctx)
	if record.Hold && h.release {
		fmt.Fprintln(stdout, "The whole archive still has a hold.")
	}
	return errors.Join(append(failures, err)...)
}

// holdCopy keeps a hold that was put on a copy from ending with one that the copy has from its source.
func (h *holdCommand) holdCopy(ctx context.Context, stdout io.Writer, a *manifest.Archive, topics ...manifest.Topic) error {
	if a.CopyRecord() == nil {
		return nil
	}
	fmt.Fprintf(stdout, "Archive %s is a copy. The copying goes on under a hold, and expiry no longer reaches it. "+
		"That does not cover its source.\n", a.Cluster())
	if h.dryRun {
		return nil
	}
	return mirror.KeepHolds(ctx, a, topics...)
}

// printArchiveHoldLimits names the linked archives that a hold leaves out. The hold stands whatever fails here.
func printArchiveHoldLimits(ctx context.Context, stdout io.Writer, a *manifest.Archive) {
	for _, source := range a.Succeeds().Clones {
		fmt.Fprintf(stdout, "That does not cover what it has cloned from archive %s; add --cluster=%[1]s for that.\n", source)
	}
	all, _ := manifest.OpenAll(ctx, a.Store())
	for _, later := range all {
		if slices.Contains(later.Succeeds().Continues, a.Cluster()) {
			fmt.Fprintf(stdout, "That does not cover archive %s, which continues it; add --cluster=%[1]s for that.\n",
				later.Cluster())
		}
	}
}

// printTopicHoldLimits names the linked topics that a hold leaves out. The hold stands whatever fails here.
func printTopicHoldLimits(ctx context.Context, stdout io.Writer, a *manifest.Archive, topic manifest.Topic) {
	if topic.Successor != (manifest.TopicRef{}) {
		fmt.Fprintf(stdout, "That does not cover %s, which continues it.\n", topic.Successor)
	}
	if source, found := retention.Unprotected(ctx, a, topic); found {
		fmt.Fprintf(stdout, "That does not cover the history that it reads from %s, which needs a hold of its own.\n", source)
	}
}

func (h *holdCommand) newHold(held bool) bool {
	if h.dryRun {
		return held
	}
	return !h.release
}

func (h *holdCommand) printResult(stdout io.Writer, subject string) {
	switch {
	case h.dryRun && h.release:
		fmt.Fprintf(stdout, "Would allow deletion in %s.\n", subject)
	case h.dryRun:
		fmt.Fprintf(stdout, "Would stop all deletion in %s.\n", subject)
	case h.release:
		fmt.Fprintf(stdout, "Released the hold on %s.\n", subject)
	default:
		fmt.Fprintf(stdout, "Put a hold on %s: nothing is deleted until --release.\n", subject)
	}
}
