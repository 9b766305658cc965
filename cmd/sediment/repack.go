package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/repack"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

type repackCommand struct {
	binding     *config.Binding
	topics      topicChoice
	job         repack.Job
	yes, asJSON bool
}

func newRepack() *cobra.Command {
	var r repackCommand
	cmd := &cobra.Command{
		Use:   "repack",
		Short: "Merge small entries, and compress, encrypt or re-key old ones",
		Long: `Merge small entries, store old entries as compression and encrypt_to now ask,
and drop the bytes that lie below the floor. Readers get the same records as before.
Adopted history is repacked too. Topics on hold are left alone.

Entries that are encrypted already need --identity-file. An entry that is damaged,
or that no key opens, stays as it is, and makes the exit status 1.
Interrupt repack at any time; running it again goes on.
Without --yes, repack shows objects and bytes before and after, and writes nothing.`,
		Example: `  sediment repack --store s3://archive/kafka
  sediment repack --store s3://archive/kafka --topic 'orders.*' --compression zstd --yes
  sediment repack --config /etc/sediment/sediment.yaml --identity-file old.key --shard 0/4 --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return r.run(cmd) },
	}
	r.binding = bind(cmd, config.KeyCompression, config.KeyEncryptTo, config.KeyIdentityFile, config.KeyUploadRate,
		config.KeyMaxRecordBytes).Default(config.KeyUploadRate, "unlimited")
	r.topics.bind(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&r.job.IncludeCold, "include-cold", false, "also rewrite entries whose storage class charges for early deletion")
	flags.Var(&r.job.Shard, "shard", "repack only shard `I/N` of the partitions, where I counts from 0")
	flags.BoolVar(&r.asJSON, "json", false, "print one JSON object for each topic")
	flags.BoolVar(&r.yes, "yes", false, "really rewrite the entries")
	return cmd
}

func (r *repackCommand) run(cmd *cobra.Command) error {
	ctx, stdout, stderr := cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	s, err := r.topics.read(ctx, r.binding)
	if err != nil {
		return err
	}
	if len(s.topics)+len(s.unread) == 0 && r.topics.given() {
		return r.topics.noMatch(s.archive)
	}
	if r.yes {
		if err := store.Probe(ctx, s.archive.Store(), layout.ProbePrefix); err != nil {
			return err
		}
	}
	warnOfCopy(cmd, s.archive, !r.yes && !r.asJSON, endsCopying)
	warnOfOtherKeys(cmd, s)
	progress := newProgress(stderr, newLogger(stderr, s.settings))
	progress.doing = "repacking"
	job := &r.job
	job.Match, _ = r.topics.nameMatcher() // read has checked the patterns
	job.Archive, job.DryRun, job.OnProgress = s.archive, !r.yes, progress.update
	job.Encoding = func(topic string) entry.Encoding { return s.settings.Topic(topic).Encoding }
	job.Keyring, job.Decoder = s.settings.Keyring, segment.NewDecoder(s.settings.MaxRecordBytes)
	job.Quota = quota.New(s.settings.UploadRate)

	reports, runErr := job.Run(ctx, s.topics)
	progress.finish()
	if runErr != nil && reports == nil {
		return runErr
	}
	for _, err := range s.unread {
		fmt.Fprintln(stderr, err)
	}
	printer := repackPrinter{
		stdout: stdout, stderr: stderr, job: job, finished: runErr == nil && len(s.unread) == 0, stopped: runErr != nil,
	}
	if r.asJSON {
		err = printer.printJSON(reports)
	} else {
		printer.print(reports)
	}
	if ctx.Err() != nil && r.yes {
		return errors.New("interrupted; what was repacked is committed, and running it again goes on from there")
	}
	return errors.Join(err, runErr, repackFailure(reports, len(s.unread)))
}

// warnOfOtherKeys comes before the work, since a mistyped recipient would leave no copy that anyone can read.
func warnOfOtherKeys(cmd *cobra.Command, s selection) {
	warned := map[string]bool{}
	for _, topic := range s.topics {
		names := s.settings.Topic(topic.Name).Encoding.EncryptTo.Names()
		mayOpen := func(name string) bool { return s.settings.Keyring.Opens(name) || strings.HasPrefix(name, "awskms:") }
		text := strings.Join(names, ", ")
		if len(names) > 0 && s.settings.Keyring.HasIdentities() && !slices.ContainsFunc(names, mayOpen) && !warned[text] {
			warned[text] = true
			warn(cmd, "no identity file has the key of %s; make sure that you have it, "+
				"since nothing else will open the rewritten entries", text)
		}
	}
}

func repackFailure(reports []repack.Report, unread int) error {
	failed, locked, damaged := int64(unread), int64(0), int64(0)
	for _, r := range reports {
		if r.Failed() {
			failed, locked, damaged = failed+1, locked+r.Locked, damaged+r.Damaged
		}
	}
	if failed == 0 {
		return nil
	}
	text := count(failed, "topic") + " cannot be repacked in full"
	if locked > 0 {
		text += fmt.Sprintf(". No key opens %s; give a recipient's key with --identity-file, or access to its KMS key",
			count(locked, "entry"))
	}
	if damaged > 0 {
		text += fmt.Sprintf(". %s cannot be read; see what 'sediment verify --deep' finds", count(damaged, "entry"))
	}
	return errors.New(text)
}
