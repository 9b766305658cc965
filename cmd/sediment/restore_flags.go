package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/restore"
	"github.com/sediment-kafka/sediment/layout"
)

type restoreFlags struct {
	topics            topicChoice
	logDirs, brokers  []string
	renames, excludes []string
	seed              seedFlags
	diverged          int
	cluster           restore.Cluster
	options           restore.Options
}

func (f *restoreFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.topics.bind(cmd)
	flags.StringArrayVar(&f.excludes, "exclude", nil, "leave out the topics that match this `GLOB`; repeatable")
	bindDiverged(cmd, &f.diverged)
	f.cluster.MapDir = "offset-maps"
	flags.StringArrayVar(&f.logDirs, "to-log-dir", nil, "write into `DIR`, a log directory of this host's broker; repeatable")
	flags.StringSliceVar(&f.brokers, "to-brokers", nil, "restore to the running cluster at `HOST:PORT,...`")
	flags.Var((*nonEmpty)(&f.options.From.Text), "from-time", "start at the first record at or after `TIME`: "+timeForms)
	flags.Var((*nonEmpty)(&f.options.Until.Text), "until-time", "end before the first record at or after `TIME`")
	flags.StringArrayVar(&f.renames, "rename", nil, "restore a topic under another name, as `OLD=NEW`; repeatable")
	flags.BoolVar(&f.cluster.Groups, "groups", false, "with --to-brokers, also commit the saved offsets of consumer groups")
	flags.BoolVar(&f.cluster.Check, "check", false,
		"with --to-brokers, only check a restore by files: create no topic, and produce no record")
	flags.Int16Var(&f.cluster.ReplicationFactor, "replication-factor", 0,
		"give new topics `N` replicas (default the cluster's)")
	flags.Var((*nonEmpty)(&f.cluster.MapDir), "map-dir",
		"with --to-brokers, write the maps from old offsets to new under `DIR`")
	flags.BoolVar(&f.options.DryRun, "dry-run", false, "show what would be restored, and write nothing")
	f.seed.bind(cmd)
	cmd.MarkFlagsOneRequired("topic", "topic-id")
	cmd.MarkFlagsOneRequired("to-log-dir", "to-brokers")
	cmd.MarkFlagsMutuallyExclusive("to-log-dir", "check")
}

// check also completes the options.
func (f *restoreFlags) check(cmd *cobra.Command) (err error) {
	from, until := &f.options.From, &f.options.Until
	now := time.Now()
	if err := errors.Join(parseBound(cmd, "from-time", from, now), parseBound(cmd, "until-time", until, now)); err != nil {
		return err
	}
	switch {
	case from.Text != "" && until.Text != "" && from.Timestamp >= until.Timestamp:
		return fmt.Errorf("--from-time (%s) must be before --until-time (%s)", recordTime(from.Timestamp),
			recordTime(until.Timestamp))
	case slices.Contains(f.logDirs, ""):
		return errors.New("--to-log-dir is empty")
	case cmd.Flags().Changed("to-brokers") && len(f.brokers) == 0:
		return errors.New("--to-brokers is empty")
	case f.cluster.Groups && len(f.brokers) == 0:
		return errors.New("--groups needs running brokers: add --to-brokers. After a restore into stopped brokers, " +
			"start them, and run it with --to-brokers, --check and --groups")
	case cmd.Flags().Changed("replication-factor") && f.cluster.ReplicationFactor < 1:
		return errors.New("--replication-factor must be at least 1")
	}
	f.options.Rename, err = parseRenames(f.renames)
	if err != nil {
		return err
	}
	if f.options.Match, err = f.matcher(); err != nil {
		return err
	}
	return f.checkSeeding(cmd)
}

func (f *restoreFlags) matcher() (func(name, id string) bool, error) {
	match, err := f.topics.matcher()
	if err != nil || len(f.excludes) == 0 {
		return match, err
	}
	excluded, err := config.ParseGlobs(f.excludes)
	if err != nil {
		return nil, fmt.Errorf("--exclude: %w", err)
	}
	return func(name, id string) bool { return match(name, id) && !excluded.Match(name) }, nil
}

func (f *restoreFlags) useBrokers(settings *config.Settings) error {
	if len(f.brokers) == 0 {
		return nil
	}
	if err := settings.UseBrokers(strings.Join(f.brokers, ",")); err != nil {
		return fmt.Errorf("--to-brokers: %w", err)
	}
	if len(settings.Brokers) == 0 {
		return errors.New("--to-brokers is empty")
	}
	f.cluster.Brokers, f.cluster.Security = settings.Brokers, settings.Client.Options()
	f.cluster.ClientConfig = settings.ClientConfig
	return nil
}

func parseBound(cmd *cobra.Command, flag string, bound *restore.Time, now time.Time) error {
	if bound.Text == "" {
		return nil
	}
	t, err := parseTimeFlag(cmd, flag, bound.Text, now)
	if err != nil {
		return err
	}
	bound.Text, bound.Timestamp = strings.TrimSpace(bound.Text), max(t.UnixMilli(), 0)
	return nil
}

func parseRenames(pairs []string) (map[string]string, error) {
	renames := map[string]string{}
	for _, pair := range pairs {
		old, name, _ := strings.Cut(pair, "=")
		old, name = strings.TrimSpace(old), strings.TrimSpace(name)
		err := errors.Join(layout.CheckTopic(old, layout.ZeroTopicID), layout.CheckTopic(name, layout.ZeroTopicID))
		if err != nil {
			return nil, fmt.Errorf("--rename %q is not OLD=NEW: %w", pair, err)
		}
		if _, twice := renames[old]; twice {
			return nil, fmt.Errorf("--rename names %s twice", old)
		}
		renames[old] = name
	}
	return renames, nil
}
