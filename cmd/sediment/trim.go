package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/trim"
	"github.com/sediment-kafka/sediment/manifest"
)

type trimCommand struct {
	binding        *config.Binding
	topic, topicID string
	partition      int32
	job            trim.Job
	beforeTime     string
	yes            bool
}

func newTrim() *cobra.Command {
	var t trimCommand
	cmd := &cobra.Command{
		Use:   "trim",
		Short: "Remove the oldest records of a topic on purpose",
		Long: `Remove the start of a topic's archive, whatever its retention, and diverged
entries that lie before the same point. Nothing uploads those offsets again.
An entry is deleted once all of it is trimmed; until then its start is only hidden.
With --before-time, trim names the older records that it cannot remove. Finding
a time inside an encrypted entry takes --identity-file; without it, that entry stays.
Adopted history is trimmed too. In a clone it is only hidden, and its source stays.
Without --yes, trim shows what would go.`,
		Example: `  sediment trim --store s3://archive/kafka --topic orders --before-time 2026-01-01
  sediment trim --store s3://archive/kafka --topic orders --partition 3 --all --diverged --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return t.run(cmd) },
	}
	t.binding = bind(cmd, config.KeyMaxRecordBytes, config.KeyIdentityFile)
	flags := cmd.Flags()
	flags.StringVar(&t.topic, "topic", "", "the topic's exact `NAME`")
	flags.Var((*nonEmpty)(&t.topicID), "topic-id", "the incarnation with this `ID`, instead of the newest")
	flags.Int32Var(&t.partition, "partition", 0, "only partition `P` (default all)")
	flags.Int64Var(&t.job.Trim.BeforeOffset, "before-offset", 0, "remove the offsets below `N`")
	flags.Var((*nonEmpty)(&t.beforeTime), "before-time",
		"remove the records up to the first that is stamped at or after `TIME`: "+timeForms)
	flags.BoolVar(&t.job.SearchAll, "search-all", false,
		"with --before-time, read all that stays, to name every older record in it")
	flags.BoolVar(&t.job.Trim.All, "all", false, "remove all that is archived")
	flags.BoolVar(&t.job.Trim.OnlyDiverged, "diverged", false, "remove only diverged entries")
	flags.BoolVar(&t.yes, "yes", false, "really remove it")
	_ = cmd.MarkFlagRequired("topic") // it fails only for an unknown flag
	cmd.MarkFlagsOneRequired("before-offset", "before-time", "all")
	cmd.MarkFlagsMutuallyExclusive("before-offset", "before-time", "all")
	return cmd
}

func (t *trimCommand) check(cmd *cobra.Command) (err error) {
	switch {
	case t.job.Trim.BeforeOffset < 0 || t.partition < 0:
		return errors.New("--before-offset and --partition cannot be negative")
	case t.job.SearchAll && t.beforeTime == "":
		return errors.New("--search-all needs --before-time")
	case t.beforeTime == "":
		return nil
	}
	if _, notDuration := config.ParseDuration(t.beforeTime); notDuration == nil {
		// What is ambiguous as a retention deletes as much here.
		if _, err := config.ParseRetention(t.beforeTime); err != nil {
			return fmt.Errorf("--before-time: %w", err)
		}
	}
	t.job.Trim.BeforeTime, err = parseTimeFlag(cmd, "before-time", t.beforeTime, time.Now())
	return err
}

func (t *trimCommand) run(cmd *cobra.Command) error {
	ctx, stdout, job := cmd.Context(), cmd.OutOrStdout(), &t.job
	if t.beforeTime == "" {
		t.binding.Ignore(config.KeyIdentityFile)
	}
	settings, err := load(t.binding)
	if err := errors.Join(err, t.check(cmd)); err != nil {
		return usageError{err}
	}
	if !cmd.Flags().Changed("partition") {
		t.partition = -1
	}
	a, err := openToChange(ctx, settings, !t.yes)
	if err != nil {
		return err
	}
	warnOfCopy(cmd, a, !t.yes, endsCopying)
	var deleted deletions
	log := newLogger(cmd.ErrOrStderr(), settings)
	job.Collector = &retention.Collector{Archive: a, DryRun: !t.yes, Log: log, Report: deleted.add}
	job.Reader = archive.NewReader(a, settings.ReaderOptions())
	defer job.Reader.Close()
	job.Keyless = !settings.Keyring.HasIdentities()
	if err := job.Choose(ctx, t.topic, t.topicID, t.partition); err != nil {
		return err
	}
	err = job.Run(ctx)
	if err == nil || len(deleted.all) > 0 {
		deleted.print(stdout, !t.yes)
	}
	if err == nil {
		err = job.FindRemaining(ctx, func(r trim.Remaining) { printRemaining(stdout, r, job.Trim.BeforeTime) })
	}
	if successor := job.Topic.Successor; successor != (manifest.TopicRef{}) && len(deleted.all) > 0 {
		fmt.Fprintf(stdout, "This is the adopted history of %s, whose readers lose it too.\n", successor)
	}
	if !t.yes && len(deleted.all) > 0 {
		fmt.Fprintf(stdout, "Add --yes to delete this from topic %s with id %s.\n", job.Topic.Name, job.Topic.ID)
	}
	return err
}

func printRemaining(w io.Writer, r trim.Remaining, before time.Time) {
	p, kind, flags := r.Partition.Partition, "offsets", fmt.Sprint("--before-offset ", r.Older.End)
	if r.Divergence != nil {
		kind, flags = "diverged offsets", fmt.Sprint("--diverged --before-offset ", r.Divergence.Range().End)
	}
	if r.Older.Count > 0 {
		fmt.Fprintf(w, "%s: %s before %s cannot go without newer ones: %s%s. To remove both, use --partition %d %s.\n",
			p, count(r.Older.Count, "record"), date(before), kind, formatOffsets(r.Older), p.Index, flags)
	}
	if r.Locked.Count > 0 {
		fmt.Fprintf(w, "%s: %s%s are encrypted, so they stay, and may have records before %s (%v).\n",
			p, kind, formatOffsets(r.Locked), date(before), r.NoKey)
	}
	if r.Unsearched.Count > 0 {
		fmt.Fprintf(w, "%s: %s%s, %s, were not searched for older records that are out of order; --search-all reads them.\n",
			p, kind, formatOffsets(r.Unsearched), size(r.UnsearchedBytes))
	}
}

func formatOffsets(o trim.Offsets) (text string) {
	for _, r := range o.Ranges {
		text, o.Count = text+" "+span(r), o.Count-r.Len()
	}
	if o.Count > 0 {
		text += fmt.Sprintf(" and %d more below %d", o.Count, o.End)
	}
	return text
}
