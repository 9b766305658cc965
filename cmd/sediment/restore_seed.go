package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/mirror"
	"github.com/sediment-kafka/sediment/internal/restore"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// seedFlags are those of a restore into running brokers' log directories.
type seedFlags struct {
	adopt, clone, cancel bool
	local, wait          string
	seeding              restore.Seeding
}

func (f *seedFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.adopt, "adopt", false, "give the brokers only recent records, and make the rest the new topic's history")
	flags.BoolVar(&f.clone, "clone", false, "like --adopt, but only read the source, which may be live")
	flags.StringVar(&f.local, "local", "1h", "with --adopt or --clone, give the brokers the last `DURATION` of records; 0 for none")
	flags.BoolVar(&f.seeding.ACLs, "acls", false, "also restore the saved ACLs and client quotas")
	flags.Var((*nonEmpty)(&f.seeding.Target), "to-cluster",
		"with --adopt or --clone, the `NAME` of the target cluster's archive (default that of its cluster id)")
	flags.StringVar(&f.wait, "wait", "5m", "give up once no other host has made progress for `DURATION`")
	flags.BoolVar(&f.cancel, "cancel", false, "end the cluster's unfinished restore, and remove its files from this host")
	cmd.MarkFlagsMutuallyExclusive("adopt", "clone")
	cmd.MarkFlagsMutuallyExclusive("cancel", "dry-run")
}

// seeds reports whether the restore writes files for running brokers.
func (f *restoreFlags) seeds() bool { return len(f.logDirs) > 0 && len(f.brokers) > 0 }

// checkSeeding also completes the seeding, but for its cluster and its source.
func (f *restoreFlags) checkSeeding(cmd *cobra.Command) (err error) {
	s := &f.seed.seeding
	switch s.Mode = restore.Copy; {
	case f.seed.adopt:
		s.Mode = restore.Adopt
	case f.seed.clone:
		s.Mode = restore.Clone
	}
	for _, name := range []string{"adopt", "clone", "acls", "wait", "cancel"} {
		if cmd.Flags().Changed(name) && !f.seeds() {
			return fmt.Errorf("--%s needs both --to-log-dir and --to-brokers; run it on each broker's host", name)
		}
	}
	for _, name := range []string{"local", "to-cluster"} {
		if cmd.Flags().Changed(name) && s.Mode == restore.Copy {
			return fmt.Errorf("--%s needs --adopt or --clone", name)
		}
	}
	switch {
	case s.Mode != restore.Copy && f.options.From.Text != "":
		return fmt.Errorf("--%s keeps the whole history, so it takes no --from-time; "+
			"--local says what the brokers get, and 'sediment trim' removes history", s.Mode)
	case s.Mode != restore.Copy && f.diverged > 0:
		return fmt.Errorf("diverged records are no history that --%s could link to; leave one of the two flags out", s.Mode)
	case s.Target != "" && layout.CheckCluster(s.Target) != nil:
		return fmt.Errorf("--to-cluster: %w", layout.CheckCluster(s.Target))
	}
	if s.Local, err = config.ParseDuration(f.seed.local); err != nil {
		return fmt.Errorf("--local: %w", err)
	}
	if s.Wait, err = config.ParseDuration(f.seed.wait); err != nil {
		return fmt.Errorf("--wait: %w", err)
	} else if s.Wait < time.Second {
		return errors.New("--wait must be at least 1s")
	}
	s.LogDirs, s.ExactSource = f.logDirs, f.topics.id != ""
	return nil
}

// request spells, in one order, the flags that choose the records.
func (f *restoreFlags) request(settings *config.Settings) string {
	var words []string
	add := func(flag string, values ...string) {
		for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
			if value != "" && value != "0" {
				words = append(words, "--"+flag+"="+shellescape.Quote(value))
			}
		}
	}
	s := f.seed.seeding
	if s.Mode != restore.Copy {
		words = append(words, "--"+string(s.Mode), "--local="+s.Local.String())
	}
	add("cluster", settings.Cluster)
	add("to-cluster", s.Target)
	add("topic", f.topics.patterns...)
	add("topic-id", f.topics.id)
	add("exclude", f.excludes...)
	for _, old := range slices.Sorted(maps.Keys(f.options.Rename)) {
		add("rename", old+"="+f.options.Rename[old])
	}
	add("from-time", f.options.From.Text)
	add("until-time", f.options.Until.Text)
	add("diverged", fmt.Sprint(f.diverged))
	add("replication-factor", fmt.Sprint(f.cluster.ReplicationFactor))
	return strings.Join(words, " ")
}

func (r *restoreCommand) runSeeding(cmd *cobra.Command, settings *config.Settings, progress *progress) error {
	ctx, stdout := cmd.Context(), cmd.OutOrStdout()
	bucket, err := openStore(ctx, settings, storeurl.Options{})
	if err == nil && !r.options.DryRun {
		err = store.Probe(ctx, bucket, layout.ProbePrefix)
	}
	if err != nil {
		return err
	}
	r.warnOfCopies(cmd, bucket, settings.Cluster)
	seeding := r.seed.seeding
	seeding.Cluster, seeding.Source, seeding.Request = r.cluster, settings.Cluster, r.request(settings)
	seeding.OnWaiting = func(whom string) {
		progress.finish()
		fmt.Fprintf(progress.stderr, "Waiting for %s.\n", whom)
	}
	run := restore.Seed
	if r.seed.cancel {
		run = restore.CancelSeeding
	}
	result, err := run(ctx, bucket, seeding, r.options)
	progress.finish()
	if errors.Is(err, restore.ErrNoTopic) && result.Source != nil {
		return r.topics.noMatch(result.Source)
	}
	_, partial := errors.AsType[restore.PartialError](err)
	switch {
	case err != nil && !partial:
		return err
	case r.seed.cancel && result.Earlier:
		fmt.Fprintln(stdout, "This cluster has no unfinished restore.")
	case r.seed.cancel:
		fmt.Fprintln(stdout, "Cancelled. Run this on every host that took part, to remove its files there too.")
	default:
		r.printSeeded(stdout, result)
	}
	for _, note := range result.Notes {
		fmt.Fprintf(stdout, "Note: %s\n", note)
	}
	if result.Source != nil {
		r.printNotes(stdout, archiveFlags(settings, result.Source), result.Topics)
	}
	return err
}

// warnOfCopies looks at every archive that may be the source, since the restore acts as soon as it has chosen one.
func (r *restoreCommand) warnOfCopies(cmd *cobra.Command, bucket store.Store, source string) {
	if r.seed.cancel || !r.seed.adopt && !r.seed.clone {
		return
	}
	consequence := endsCopying
	if r.seed.clone {
		consequence = clonesCopy
	}
	archives, _ := mirror.OpenArchives(cmd.Context(), bucket, source) // the restore says why it cannot
	for _, a := range archives {
		warnOfCopy(cmd, a, r.options.DryRun, consequence)
	}
}

func (r *restoreCommand) printSeeded(stdout io.Writer, result restore.Seeded) {
	mode := r.seed.seeding.Mode
	var topics, partitions, bytes int64
	rows := newTable(stdout, "PARTITION", "SOURCE", "TOPIC ID", "OFFSETS", "ON THE BROKERS", "SIZE", "LEFT OUT")
	for _, t := range result.Topics {
		if t.Absent && !r.options.DryRun {
			continue
		}
		topics++
		for _, p := range t.Partitions {
			whole := p.Offsets
			if t.Linked {
				whole = p.History
			}
			rows.add(fmt.Sprint(t.Name, "-", p.Index), t.Source.Name, t.Source.ID, span(whole), span(p.Offsets),
				size(p.Bytes), spans(p.Skipped))
			partitions, bytes = partitions+1, bytes+p.Bytes
		}
	}
	if topics == 0 {
		return
	}
	rows.flush()
	verbs := map[restore.Mode][2]string{
		restore.Copy: {"restore", "Restored"}, restore.Adopt: {"adopt", "Adopted"}, restore.Clone: {"clone", "Cloned"},
	}[mode]
	verb := verbs[1]
	if result.Earlier {
		verb = "An earlier run has " + strings.ToLower(verb)
	} else if r.options.DryRun {
		verb = "Would " + verbs[0]
	}
	fmt.Fprintf(stdout, "%s %s of %s from archive %s, with %s on each set of replicas.\n",
		verb, count(partitions, "partition"), count(topics, "topic"), result.Source.Cluster(), size(bytes))
	if mode != restore.Copy {
		fmt.Fprintf(stdout, "Archive %s links to the earlier records, and 'sediment serve' reads both as one log.\n", result.Target)
	}
	if !r.cluster.Groups {
		fmt.Fprintln(stdout, "Consumer groups have no offsets in these topics, unless you add --groups.")
	}
}
