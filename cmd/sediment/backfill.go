package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/uploader"
)

type backfillCommand struct {
	binding *config.Binding
	topics  topicChoice
	options uploader.BackfillOptions
	// source is nil for log directories.
	source backfillSource
}

// backfillSource is a --from flag, which reads something other than log directories.
type backfillSource interface {
	// bind declares the source's flags.
	bind(cmd *cobra.Command)
	// flag returns the name of the flag that chooses the source, and whether that has chosen it.
	flag() (name string, chosen bool)
	// prepare checks the source's flags, and changes what the settings require or default to. Its error is one of usage.
	prepare(cmd *cobra.Command, binding *config.Binding) error
	open(ctx context.Context, settings *config.Settings) (uploader.BackfillSource, error)
}

// logDirFlags have no meaning for another source.
var logDirFlags = []string{"log-dir", "max-held-bytes", "include-uncommitted", "include-deleted"}

func newBackfill() *cobra.Command {
	var b backfillCommand
	sources := []backfillSource{
		// One on each line.
		&fromBrokers{},
		&fromPinterest{},
	}
	cmd := &cobra.Command{
		Use:   "backfill",
		Short: "Copy what the archive lacks from a broker's disk or another source, and exit",
		Long: `Copy the committed records that the archive lacks, from the log directories of
any replica, running or not, or from the source that a --from flag names.
Interrupt it at any time; running it again goes on.
It leaves out erased records. If their topic is encrypted, that takes --identity-file.`,
		Example: `  sediment backfill --log-dir /var/lib/kafka --store s3://archive/kafka
  sediment backfill --log-dir /mnt/dead-broker --store s3://archive/kafka --topic 'orders.*' --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A broker's host may share its settings with readers, and lack their keys.
			if !cmd.Flags().Changed("identity-file") {
				b.binding.Ignore(config.KeyIdentityFile)
			}
			if err := b.chooseSource(cmd, sources); err != nil {
				return usageError{err}
			}
			return b.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	b.binding = bindUploader(cmd, config.KeyIdentityFile).Default(config.KeyUploadRate, "unlimited")
	b.topics.bind(cmd)
	cmd.Flags().BoolVar(&b.options.IncludeUncommitted, "include-uncommitted", false, "also copy records past the replica's high watermark, to rescue a last copy")
	cmd.Flags().BoolVar(&b.options.IncludeDeleted, "include-deleted", false, "also copy records that are still on disk below the replica's log start")
	cmd.Flags().BoolVar(&b.options.DryRun, "dry-run", false, "show what would be copied, and write nothing")
	for _, source := range sources {
		source.bind(cmd)
	}
	return cmd
}

func (b *backfillCommand) chooseSource(cmd *cobra.Command, sources []backfillSource) error {
	var chosenFlag string
	for _, source := range sources {
		switch name, chosen := source.flag(); {
		case chosen && b.source != nil:
			return fmt.Errorf("--%s cannot go with --%s; copy from one source at a time", chosenFlag, name)
		case chosen:
			b.source, chosenFlag = source, name
		}
	}
	if b.source == nil {
		return nil
	}
	_, hasDeleted := b.source.(*fromPinterest) // that bucket keeps what lies below the log start
	refused := func(name string) bool { return cmd.Flags().Changed(name) && (name != "include-deleted" || !hasDeleted) }
	if i := slices.IndexFunc(logDirFlags, refused); i >= 0 {
		return fmt.Errorf("--%s cannot go with --%s, which reads no log directory", logDirFlags[i], chosenFlag)
	}
	b.binding.Ignore(config.KeyLogDir) // an agent's settings may be shared
	return b.source.prepare(cmd, b.binding)
}

func (b *backfillCommand) run(ctx context.Context, stdout, stderr io.Writer) error {
	settings, err := load(b.binding)
	if err != nil {
		return err
	}
	if b.options.Match, err = b.matcher(settings); err != nil {
		return err
	}
	if b.source != nil {
		if b.options.Source, err = b.source.open(ctx, settings); err != nil {
			return err
		}
	}
	target, err := b.openStore(ctx, settings)
	if err != nil {
		return err
	}
	log := newLogger(stderr, settings)
	progress := newProgress(stderr, log)
	b.options.Options, b.options.Progress = uploaderOptions(settings, target, log), progress.update
	b.options.Encoding = func(topic string) uploader.Encoding { return settings.Topic(topic).Encoding }
	b.options.Format = b.format(settings)
	b.options.Keyring = cmp.Or(settings.Keyring, new(keys.Keyring)) // an empty one can still ask KMS

	began := time.Now()
	results, err := uploader.Backfill(ctx, b.options)
	progress.finish()
	switch {
	case err != nil && results == nil:
		return err
	case len(results) == 0 && b.topics.given(): // other sources refuse to be empty
		return fmt.Errorf("the log directories have no topic that matches %s", &b.topics)
	}
	failed := printBackfill(stdout, stderr, results, b.options, time.Since(began))
	switch {
	case err != nil:
		return errors.New("interrupted; what was copied is committed, and running it again goes on from there")
	case failed > 0:
		return fmt.Errorf("%s of %d could not be copied in full", count(failed, "partition"), len(results))
	}
	return nil
}

// matcher leaves out what the agent would, unless --topic names it exactly.
func (b *backfillCommand) matcher(settings *config.Settings) (func(name, id string) bool, error) {
	match, err := b.topics.matcher()
	named, _ := config.ParseGlobs(b.topics.patterns) // the same error
	return func(name, id string) bool {
		return match(name, id) && (settings.Topic(name).Upload || slices.Contains(named, config.Glob(name)))
	}, err
}

// format counts a topic that --topic names, whose rule may be one that the agent does not upload.
func (b *backfillCommand) format(settings *config.Settings) int {
	format := settings.Format()
	named, _ := config.ParseGlobs(b.topics.patterns) // matcher has checked them
	for _, name := range named {
		if !strings.ContainsAny(string(name), "*?[") {
			format = max(format, settings.Topic(string(name)).Encoding.Format())
		}
	}
	return format
}

// openStore returns nil for a store that only the real run would create.
func (b *backfillCommand) openStore(ctx context.Context, settings *config.Settings) (store.Store, error) {
	if !b.options.DryRun {
		return openForWriting(ctx, settings)
	}
	target, err := storeurl.Open(ctx, settings.Store, storeurl.Options{})
	if errors.Is(err, store.ErrNoBucket) && (settings.CreateBucket || storeurl.IsDirectory(settings.Store)) {
		return nil, nil
	}
	return target, err
}

// printBackfill prints the summary, and returns how many partitions failed.
func printBackfill(
	stdout, stderr io.Writer, results []uploader.Backfilled, o uploader.BackfillOptions, took time.Duration,
) (failed int64) {
	var sum uploader.Backfilled
	var touched int64
	rows := newEncodingTable(stdout, "PARTITION", "ENTRIES", "SIZE", storedColumn)
	for _, r := range results {
		if r.Entries > 0 {
			rows.add(r.Saved != 0, r.String(), number(r.Entries), size(r.Bytes), size(r.Bytes-r.Saved))
			touched++
		}
		sum.Entries, sum.Bytes, sum.Records = sum.Entries+r.Entries, sum.Bytes+r.Bytes, sum.Records+r.Records
		sum.Saved, sum.Estimated = sum.Saved+r.Saved, sum.Estimated || r.Estimated && r.Entries > 0
	}
	rows.flush()
	printEncodings(stdout, results, o.Encoding)
	for _, r := range results {
		for _, note := range notesOf(r) {
			fmt.Fprintf(stdout, "%s: %s\n", r.Partition, note)
		}
		if r.Err != nil && !errors.Is(r.Err, context.Canceled) {
			failed++
			subject := r.String()
			if r.Topic == "" {
				subject = r.Path // a whole log directory
			}
			fmt.Fprintf(stderr, "%s: %v\n", subject, r.Err)
		}
	}
	bytes := size(sum.Bytes)
	if sum.Saved != 0 {
		bytes += " (stored as " + size(sum.Bytes-sum.Saved) + ")"
	}
	where := fmt.Sprintf("%s, %s, from %d of %s", count(sum.Entries, "entry"), bytes, touched, count(int64(len(results)), "partition"))
	if sum.Estimated {
		where = "about " + where
	}
	if o.DryRun {
		fmt.Fprintf(stdout, "Would copy %s.\n", where)
	} else {
		fmt.Fprintf(stdout, "Copied %s in %s, in %s.\n", count(sum.Records, "record"), where, took.Round(10*time.Millisecond))
	}
	return failed
}

// printEncodings has a line for each topic that is compressed or encrypted, and of which something is copied.
func printEncodings(stdout io.Writer, results []uploader.Backfilled, encodingOf func(string) uploader.Encoding) {
	printed := map[string]bool{}
	for _, r := range results {
		if r.Entries == 0 || printed[r.Topic] {
			continue
		}
		printed[r.Topic] = true
		encoding := encodingOf(r.Topic)
		var parts []string
		if encoding.Compress {
			parts = append(parts, "compressed with zstd where that saves space")
		}
		if !encoding.EncryptTo.IsZero() {
			parts = append(parts, "encrypted to "+formatRecipients(encoding.EncryptTo.Names()))
		}
		if len(parts) > 0 {
			fmt.Fprintf(stdout, "%s: %s\n", r.Topic, strings.Join(parts, ", and "))
		}
	}
}

func notesOf(r uploader.Backfilled) (notes []string) {
	for _, gap := range r.Gaps {
		notes = append(notes, fmt.Sprintf("recorded a gap: neither the archive nor this replica has offsets %s", span(gap)))
	}
	if r.BelowFloor.Len() > 0 {
		notes = append(notes, fmt.Sprintf("left out offsets %s, which are below the floor: they were removed from the archive on purpose", span(r.BelowFloor)))
	}
	if r.BelowLogStart.Len() > 0 {
		notes = append(notes, fmt.Sprintf("left out offsets %s, which are below the log start: Kafka has deleted them; --include-deleted copies them", span(r.BelowLogStart)))
	}
	if r.Erased > 0 {
		notes = append(notes, fmt.Sprintf("left out %s that an erasure has removed from the archive", count(r.Erased, "record")))
	}
	if r.Uncommitted {
		notes = append(notes, fmt.Sprintf("left out the records from offset %d on, which this replica has not noted as committed", r.Committed))
	}
	return append(notes, r.Notes...)
}
