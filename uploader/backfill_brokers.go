package uploader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/brokerlog"
	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// FromBrokers is a [BackfillSource] that reads each partition from its leader among [Options.Brokers],
// as a consumer does. UploadRate then limits the reading too. It needs Describe and Read on the topics.
type FromBrokers struct {
	// MaxMemory is about the most that the fetched batches take. Zero is 96 MiB.
	MaxMemory int64

	entryBytes int64 // for tests
}

// rangesAtOnce is how many of a partition's ranges are cut before they are uploaded.
const rangesAtOnce = 16

func (s FromBrokers) find(ctx context.Context, b *backfill) (found sourceContents, _ error) {
	o := &b.options
	if len(o.Brokers) == 0 {
		return found, fmt.Errorf("%w: there are no brokers to read from", ErrOptions)
	}
	client, clusterID, err := b.connect(ctx, "")
	if err != nil {
		return found, err
	}
	reader, err := brokerlog.NewReader(client, clusterID, brokerlog.Options{
		Brokers: o.Brokers, ClientOptions: o.ClientOptions, Rate: o.UploadRate, Memory: s.MaxMemory, EntryBytes: s.entryBytes,
	})
	if err != nil {
		return found, err
	}
	b.atEnd(reader.Close)
	metadata, err := client.Metadata(ctx)
	if err != nil {
		return found, err
	}
	if metadata.Incomplete != "" {
		o.Log.Warn().Str("cause", metadata.Incomplete).Msg("the broker may not know all topics yet")
	}

	found.clusterID = clusterID
	leaders := map[cluster.Partition]int32{}
	configs := map[string]func() backfillTopic{}
	for _, topic := range metadata.Topics {
		id := layout.Partition{Topic: topic.Name, TopicID: topic.ID}
		if !b.matches(topic.Name, topic.ID) {
			continue
		}
		if err := cmp.Or(topic.Err, layout.CheckTopic(topic.Name, topic.ID)); err != nil {
			found.unreadable = append(found.unreadable, Backfilled{Partition: id, Err: fmt.Errorf("describe the topic: %w", err)})
			continue
		}
		for index, leader := range topic.Leaders {
			leaders[cluster.Partition{Topic: topic.Name, TopicID: topic.ID, Index: index}] = leader
		}
		configs[topic.Name] = sync.OnceValue(func() backfillTopic {
			described, _ := b.describe.incarnation(ctx, id) // the copy warns of a failure, as it records the topic
			return backfillTopic{described: described}
		})
	}
	// A partition that this leaves out is asked about again, and then has an error of its own.
	positions, _ := client.Positions(ctx, clusterID, slices.Collect(maps.Keys(leaders)))
	empty := len(found.unreadable) == 0
	for p, leader := range leaders {
		position, answered := positions[p]
		if !answered {
			position.Err = cluster.ErrNotReady
		}
		empty = empty && position.Err == nil && position.LogStart >= position.HighWatermark
		id := layout.Partition{Topic: p.Topic, TopicID: p.TopicID, Index: p.Index}
		log := reader.Log(p, leader, position, o.Log.With().Stringer("partition", id).Logger())
		found.logs = append(found.logs, leaderLog{id, log, configs[p.Topic]})
	}
	if empty {
		return found, errNothingOnBrokers(o.Brokers, clusterID, len(leaders))
	}
	return found, nil
}

func errNothingOnBrokers(brokers []string, clusterID string, partitions int) error {
	subject := fmt.Sprintf("the brokers at %s, of cluster id %s,", strings.Join(brokers, ","), clusterID)
	if partitions > 0 {
		return fmt.Errorf("%s have no records in the chosen topics", subject)
	}
	return fmt.Errorf("%s list no topic to copy; check --topic, and that this user has Describe on the topics", subject)
}

// leaderLog is a partition on its leader, as a [sourceLog].
type leaderLog struct {
	id     layout.Partition
	log    *brokerlog.Log
	config func() backfillTopic
}

func (l leaderLog) identify() (layout.Partition, string) { return l.id, "" }

// created is now, since the brokers have the newest incarnation of a name.
func (leaderLog) created() time.Time { return time.Now() }

// attempt lists the log and works on it. It makes [manifest.ErrStale] of a change on the brokers.
func (l leaderLog) attempt(ctx context.Context, p *partitionBackfill, work func() error) error {
	topic := l.config()
	l.log.Configure(topic.described)
	for {
		if err := l.log.List(ctx); err != nil {
			return err
		}
		offsets := l.log.Offsets()
		p.listed = logListing{source: l.log.Source(ctx, topic), bound: offsets.End, logStart: offsets.First}
		p.result.Committed = offsets.End
		switch err := work(); {
		case errors.Is(err, brokerlog.ErrHole): // each is found once, so this ends
		case errors.Is(err, brokerlog.ErrMoved):
			return fmt.Errorf("%w: %w", manifest.ErrStale, err)
		default:
			return err
		}
	}
}

func (l leaderLog) estimate(ctx context.Context, p *partitionBackfill) error {
	defer func() { p.result.BelowLogStart = manifest.Range{} }() // a broker gives no more of those than one batch has
	p.result.Estimated = true
	return p.replan(ctx, func() error {
		return l.attempt(ctx, p, func() error {
			_, ranges, err := p.planListed(ctx)
			if err != nil {
				return err
			}
			var bytes, entries int64
			for _, r := range ranges {
				if size, small := l.log.GuessSmall(r.Range); small && !p.backfill.options.DryRun { // good enough for the progress
					bytes += size
					continue
				}
				size, n, err := l.log.Estimate(ctx, r.Range)
				if err != nil {
					return err
				}
				bytes, entries = bytes+size, entries+n
			}
			p.result.Bytes, p.result.Entries = bytes, entries
			return nil
		})
	})
}

func (l leaderLog) copy(ctx context.Context, p *partitionBackfill) error {
	defer func() { p.result.BelowLogStart = manifest.Range{} }()
	firstLogStart := int64(math.MaxInt64)
	var archived *manifest.Manifest
	err := p.replan(ctx, func() error {
		return l.attempt(ctx, p, func() error {
			firstLogStart = min(firstLogStart, p.listed.logStart)
			partition, err := p.open(ctx, l.log.Fence())
			if err != nil {
				return err
			}
			err = l.upload(ctx, partition)
			archived, p.refusals = partition.Manifest(), partition.Refusals()
			return err
		})
	})
	if archived != nil { // Elsewhere than before the archive's start, such offsets are a gap.
		lost := manifest.Range{First: max(firstLogStart, archived.RemovedBelow()), End: min(p.listed.logStart, archived.Start())}
		if lost.Len() > 0 {
			p.result.Notes = append(p.result.Notes,
				fmt.Sprintf("Kafka deleted offsets [%d, %d) before they could be copied", lost.First, lost.End))
		}
	}
	return err
}

// upload copies what the archive lacks, a few ranges at a time, since each cut takes a fetch.
func (l leaderLog) upload(ctx context.Context, partition *ingest.Partition) error {
	plan, err := partition.Plan(ctx, manifest.Range{End: l.log.Offsets().End})
	if err != nil {
		return err
	}
	cuts := l.log.Cut(ctx, plan.Ranges, partition.Manifest().Start())
	plan.Ranges = nil
	var cutErr error
	for r, err := range cuts {
		if cutErr = err; err != nil {
			break // what has been cut may still be readable
		}
		plan.Ranges = append(plan.Ranges, r)
		if len(plan.Ranges) == rangesAtOnce {
			if _, err := partition.Upload(ctx, plan); err != nil {
				return err
			}
			plan.Ranges = nil
		}
	}
	_, err = partition.Upload(ctx, plan)
	return cmp.Or(err, cutErr)
}
