package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/manifest"
)

type trimCommand struct {
	binding        *config.Binding
	topic, topicID string
	partition      int32
	onePartition   bool
	trim           retention.Trim
	beforeTime     string
	yes, searchAll bool
}

func newTrim() *cobra.Command {
	var t trimCommand
	cmd := &cobra.Command{
		Use:   "trim",
		Short: "Remove the oldest records of a topic on purpose",
		Long: `Remove the start of a topic's archive, whatever its retention, and diverged
entries that lie before the same point. Nothing uploads those offsets again.
An entry is deleted once all of it is trimmed; until then its start is only hidden.
With --before-time, trim names the older records that it cannot remove.
Without --yes, trim shows what would go.`,
		Example: `  sediment trim --store s3://archive/kafka --topic orders --before-time 2026-01-01
  sediment trim --store s3://archive/kafka --topic orders --partition 3 --all --diverged --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			t.onePartition = cmd.Flags().Changed("partition")
			return t.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	t.binding = bind(cmd)
	flags := cmd.Flags()
	flags.StringVar(&t.topic, "topic", "", "the topic's exact `NAME`")
	flags.Var((*nonEmpty)(&t.topicID), "topic-id", "the incarnation with this `ID`, instead of the newest")
	flags.Int32Var(&t.partition, "partition", 0, "only partition `P` (default all)")
	flags.Int64Var(&t.trim.BeforeOffset, "before-offset", 0, "remove the offsets below `N`")
	flags.Var((*nonEmpty)(&t.beforeTime), "before-time", "remove the records up to the first that is stamped at or after `TIME`")
	flags.BoolVar(&t.searchAll, "search-all", false, "with --before-time, read all that stays, to name every older record in it")
	flags.BoolVar(&t.trim.All, "all", false, "remove all that is archived")
	flags.BoolVar(&t.trim.OnlyDiverged, "diverged", false, "remove only diverged entries")
	flags.BoolVar(&t.yes, "yes", false, "really remove it")
	_ = cmd.MarkFlagRequired("topic") // it fails only for an unknown flag
	cmd.MarkFlagsOneRequired("before-offset", "before-time", "all")
	cmd.MarkFlagsMutuallyExclusive("before-offset", "before-time", "all")
	return cmd
}

func (t *trimCommand) check() (err error) {
	if t.trim.BeforeOffset < 0 || t.partition < 0 {
		return usageError{errors.New("--before-offset and --partition cannot be negative")}
	}
	if t.searchAll && t.beforeTime == "" {
		return usageError{errors.New("--search-all needs --before-time")}
	}
	if t.beforeTime == "" {
		return nil
	}
	if _, err := config.ParseDuration(t.beforeTime); err == nil {
		// What is ambiguous as a retention deletes as much here.
		if _, err := config.ParseRetention(t.beforeTime); err != nil {
			return usageError{fmt.Errorf("--before-time: %w", err)}
		}
	}
	if t.trim.BeforeTime, err = config.ParseTime(t.beforeTime, time.Now()); err != nil {
		return usageError{fmt.Errorf("--before-time: %w", err)}
	}
	return nil
}

func (t *trimCommand) run(ctx context.Context, stdout, stderr io.Writer) error {
	settings, err := load(t.binding)
	if err = errors.Join(err, t.check()); err != nil {
		return err
	}
	a, err := openToChange(ctx, settings, !t.yes)
	if err != nil {
		return err
	}
	topic, err := t.find(ctx, a)
	if err != nil {
		return err
	}
	reader := archive.NewReader(a, archive.ReaderOptions{})
	defer reader.Close()
	t.trim.Records = reader
	var deleted deletions
	keeper := &retention.Collector{Archive: a, DryRun: !t.yes, Log: newLogger(stderr, settings), Report: deleted.add}
	for index := int32(0); index < topic.Partitions && err == nil; index++ {
		if t.chosen(index) {
			err = keeper.Trim(ctx, topic, index, t.trim)
		}
	}
	if err == nil || len(deleted.all) > 0 {
		deleted.print(stdout, !t.yes)
	}
	if err == nil && !t.trim.BeforeTime.IsZero() {
		err = t.printRemaining(ctx, stdout, reader, topic)
	}
	if !t.yes && len(deleted.all) > 0 {
		fmt.Fprintf(stdout, "Add --yes to delete this from topic %s with id %s.\n", topic.Name, topic.ID)
	}
	return err
}

func (t *trimCommand) chosen(index int32) bool { return !t.onePartition || index == t.partition }

func (t *trimCommand) printRemaining(ctx context.Context, stdout io.Writer, reader *archive.Reader, topic manifest.Topic) error {
	var failures []error
	for index := int32(0); index < topic.Partitions && ctx.Err() == nil; index++ {
		if !t.chosen(index) {
			continue
		}
		place := reader.Archive().Partition(topic.Partition(index))
		search := remainingSearch{reader: reader, place: place, trim: t.trim, out: stdout, budget: searchedBytes}
		if t.searchAll {
			search.budget = math.MaxInt64
		}
		if err := search.run(ctx, !t.yes); err != nil {
			failures = append(failures, fmt.Errorf("search %s for older records that remain: %w", place.Partition, err))
		}
	}
	return errors.Join(append(failures, ctx.Err())...)
}

// find returns the incarnation that readers take, or the one with the id. A record that
// cannot be read may be the newest, so it is an error.
func (t *trimCommand) find(ctx context.Context, a *manifest.Archive) (topic manifest.Topic, _ error) {
	topics, unread, err := a.Topics(ctx, func(name, id string) bool { return name == t.topic && (t.topicID == "" || id == t.topicID) })
	if err = errors.Join(append(unread, err)...); err != nil {
		return topic, err
	}
	if len(topics) == 0 {
		return topic, (&topicChoice{[]string{t.topic}, t.topicID}).noMatch(a)
	}
	topic, found := manifest.ChooseIncarnation(topics)
	if !found {
		topic = topics[len(topics)-1] // It is purged, so there will be nothing to delete.
	}
	if t.partition >= topic.Partitions {
		return topic, fmt.Errorf("topic %s has no partition %d; it has %d", topic.Name, t.partition, topic.Partitions)
	}
	return topic, nil
}
