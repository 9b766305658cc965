package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/pinterest"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/uploader"
)

// fromPinterest is the --from-pinterest flag, and those that go with it.
type fromPinterest struct {
	cmd                   *cobra.Command
	url, cluster, history string
	skip                  []string
	choice                pinterest.Choice
}

// pinterestFlags mean nothing without --from-pinterest.
var pinterestFlags = []string{"pinterest-cluster", "history", "skip", "ignore-timestamps"}

func (f *fromPinterest) bind(cmd *cobra.Command) {
	f.cmd = cmd
	flags := cmd.Flags()
	flags.Var((*nonEmpty)(&f.url), "from-pinterest",
		"import from the bucket and base prefix of Pinterest's uploader at this `URL`; with --brokers, into the live topics")
	flags.Var((*nonEmpty)(&f.cluster), "pinterest-cluster",
		"the cluster's `NAME` in Pinterest's bucket, if --cluster names the archive otherwise")
	flags.Var((*nonEmpty)(&f.history), "history",
		"where Pinterest's segments contradict each other, import the history with this `NUMBER`, or the oldest or newest")
	flags.StringArrayVar(&f.skip, "skip", nil,
		"leave out Pinterest's `SEGMENTS` with these base offsets, as in orders-0:1500 or orders-0:0-1500; repeatable")
	flags.BoolVar(&f.choice.IgnoreTimestamps, "ignore-timestamps", false,
		"do not take timestamps that step back in Pinterest's bucket for a topic that was created again")
	cmd.Example += "\n  sediment backfill --from-pinterest s3://tiered/kafka --brokers kafka:9092 --store s3://archive/kafka"
}

func (f *fromPinterest) flag() (string, bool) {
	if i := slices.IndexFunc(pinterestFlags, f.cmd.Flags().Changed); i >= 0 && f.url == "" {
		return pinterestFlags[i], true // prepare refuses it
	}
	return "from-pinterest", f.url != ""
}

func (f *fromPinterest) prepare(*cobra.Command, *config.Binding) (err error) {
	if name, _ := f.flag(); f.url == "" {
		return fmt.Errorf("--%s needs --from-pinterest", name)
	}
	if f.history != "" {
		if f.choice.History, err = pinterest.ParseHistory(f.history); err != nil {
			return fmt.Errorf("--history: %w", err)
		}
	}
	for _, text := range f.skip {
		skip, err := pinterest.ParseSkip(text)
		if err != nil {
			return fmt.Errorf("--skip: %w", err)
		}
		f.choice.Skip = append(f.choice.Skip, skip)
	}
	return nil
}

func (f *fromPinterest) open(ctx context.Context, settings *config.Settings) (uploader.BackfillSource, error) {
	// A URL that is wrong is refused when its store is opened.
	if inside, _ := storeurl.Within(settings.Store, f.url); inside {
		return nil, usageError{errors.New("--store lies in --from-pinterest, to which nothing is written; give it a prefix of its own")}
	}
	bucket, err := f.openBucket(ctx, cmp.Or(f.cluster, settings.Cluster))
	if errors.Is(err, pinterest.ErrNoCluster) && f.cluster == "" {
		err = fmt.Errorf("%w; if the archive has another name for the same cluster, add --pinterest-cluster", err)
	}
	if err == nil {
		err = bucket.CheckChoice(f.choice)
	}
	if err != nil {
		return nil, fmt.Errorf("--from-pinterest %s: %w", storeurl.Redact(f.url), err)
	}
	return uploader.FromPinterest(bucket, f.choice, f.cluster != ""), nil
}

func (f *fromPinterest) openBucket(ctx context.Context, cluster string) (*pinterest.Bucket, error) {
	s, err := storeurl.Open(ctx, f.url, storeurl.Options{})
	if err != nil {
		return nil, err
	}
	reader, ok := s.(pinterest.Reader)
	if !ok {
		return nil, errors.New("this kind of store cannot list folders")
	}
	return pinterest.Open(ctx, reader, cluster)
}
