package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/repair"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

// repairMemory is for the parts of the few objects that a repair copies.
const repairMemory = 48 << 20

type repairCommand struct {
	binding *config.Binding
	topics  topicChoice
	options repair.Options
	from    string
	yes     bool
}

func newRepair() *cobra.Command {
	var r repairCommand
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Rebuild lost or damaged metadata, and refill lost records from a copy",
		Long: `Read the archive's .log objects, and rebuild the manifests, pages, indexes,
transaction records and catalog records that are lost, damaged or out of date.
It deletes nothing, and puts what it rebuilds on hold. Agents can keep running.
With --brokers, it also recovers the topics' configs, and checks each log's end.
To rebuild anything from an encrypted object, it needs --identity-file or KMS.

With --from, it first takes what is missing or damaged from a copy of the archive,
which it only reads. It brings back no erased record, and nothing below a floor.
To mend a copy, give the copy as --store and its source as --from.

Without --yes, repair shows what it would do.`,
		Example: `  sediment repair --store s3://archive/kafka --topic orders
  sediment repair --store s3://archive/kafka --brokers localhost:9092 --quick --yes
  sediment repair --store s3://archive/kafka --from s3://archive-west/kafka --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return r.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	r.binding = bind(cmd, config.KeyBrokers, config.KeyBrokerConfig, config.KeyClientConfig,
		config.KeyIdentityFile, config.KeyEncryptTo)
	r.topics.bind(cmd)
	cmd.Flags().Var((*nonEmpty)(&r.from), "from", "take what is missing or damaged from the copy in the store at this `URL`")
	cmd.Flags().BoolVar(&r.options.Quick, "quick", false, "read no .log object that a manifest names and that has its size")
	cmd.Flags().BoolVar(&r.options.HolesAsGaps, "holes-as-gaps", false,
		"in compacted topics too, record offsets that no object has as gaps, which a backfill can settle")
	cmd.Flags().BoolVar(&r.yes, "yes", false, "really repair it")
	return cmd
}

func (r *repairCommand) run(ctx context.Context, stdout, stderr io.Writer) error {
	settings, err := load(r.binding)
	if err != nil {
		return err
	}
	o := r.options
	o.Cluster, o.TopicID, o.DryRun = settings.Cluster, r.topics.id, !r.yes
	o.Keyring = settings.Keyring
	o.EncryptTo = func(topic string) keys.Recipients { return settings.Topic(topic).Encoding.EncryptTo }
	o.MatchName, err = r.topics.nameMatcher()
	if err != nil {
		return err
	}
	if r.from != "" {
		if o.From, err = r.openFrom(ctx, settings.Store); err != nil {
			return err
		}
	}
	o.Store, err = storeurl.Open(ctx, settings.Store, storeurl.Options{MaxMemory: repairMemory})
	if err != nil {
		return err
	}
	if len(settings.Brokers) > 0 {
		o.Brokers, err = cluster.New(settings.Brokers, settings.Client.Options()...)
		if err != nil {
			return err
		}
		defer o.Brokers.Close()
	}
	progress := newProgress(stderr, newLogger(stderr, settings))
	progress.doing = "reading"
	o.Progress, o.Report = progress.update, func(result repair.Result) {
		if len(result.Notes) > 0 || result.Err != nil {
			progress.finish() // the bar comes back below the lines
			printRepaired(stdout, stderr, result)
		}
	}
	summary, err := repair.Run(ctx, o)
	progress.finish()
	if err == nil && summary.Topics+summary.Failed == 0 && r.topics.given() {
		err = fmt.Errorf("archive %s has no topic that matches %s", summary.Cluster, &r.topics)
	}
	if err == nil {
		printRepairSummary(stdout, summary, !r.yes)
	}
	if r.yes {
		printRepairHolds(stdout, summary, storeurl.Redact(settings.Store))
	}
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted; what was repaired stays so, and running it again with --quick does the rest")
	case err == nil && summary.Failed > 0:
		return fmt.Errorf("%s could not be repaired", count(int64(summary.Failed), "part"))
	}
	return err
}

// openFrom goes by the URLs. With --yes, the repair also knows one store under two names.
func (r *repairCommand) openFrom(ctx context.Context, own string) (store.Store, error) {
	inside, err := storeurl.Within(r.from, own)
	if err != nil {
		return nil, err
	}
	if around, _ := storeurl.Within(own, r.from); inside && around { // the same error
		return nil, repair.ErrFromItself
	}
	from, err := storeurl.Open(ctx, r.from, storeurl.Options{})
	if err != nil {
		return nil, fmt.Errorf("--from %s: %w", storeurl.Redact(r.from), err)
	}
	return from, nil
}

func printRepaired(stdout, stderr io.Writer, result repair.Result) {
	for _, note := range result.Notes {
		fmt.Fprintf(stdout, "%s: %s: %s\n", result.Subject, note.Kind, printable(note.Text))
	}
	if result.Err != nil {
		fmt.Fprintf(stderr, "%s: %v\n", result.Subject, result.Err)
	}
}

func printRepairSummary(stdout io.Writer, s repair.Summary, dryRun bool) {
	checked := fmt.Sprintf("%s of %s", count(int64(s.Partitions), "partition"), count(int64(s.Topics), "topic"))
	if s.Locked > 0 {
		fmt.Fprintf(stdout, "No key opens %s; only the stored checksums were checked there.\n",
			count(int64(s.Locked), "encrypted object"))
	}
	switch {
	case s.Changed == 0 && s.Failed == 0:
		fmt.Fprintf(stdout, "Nothing to repair in %s.\n", checked)
	case s.Changed == 0:
	case dryRun:
		fmt.Fprintf(stdout, "Checked %s, and wrote nothing. Add --yes to repair the above.\n", checked)
	default:
		fmt.Fprintf(stdout, "Checked %s, and repaired the above. Nothing was deleted.\n", checked)
	}
}

func printRepairHolds(stdout io.Writer, s repair.Summary, storeURL string) {
	if !s.ArchiveHeld && len(s.Held) == 0 {
		return
	}
	fmt.Fprintln(stdout, "What was rebuilt is on hold. Check it with 'sediment ls', "+
		"trim again what had been trimmed, and then release it:")
	release := fmt.Sprintf("  sediment hold --release --store %s --cluster=%s", shellescape.Quote(storeURL), s.Cluster)
	if s.ArchiveHeld {
		fmt.Fprintln(stdout, release)
	}
	for _, topic := range s.Held {
		fmt.Fprintf(stdout, "%s --topic=%s --topic-id=%s\n", release, topic.Name, topic.ID)
	}
}
