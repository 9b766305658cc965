package uploader

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/watcher"
)

// maxReplans bounds how often in a row a backfill plans again without getting further.
const maxReplans = 10

// source is a replica's log at one moment.
type source struct {
	segments []watcher.Segment
	// committed is its high watermark, and bound where the copy stops.
	committed, bound int64
	// logStart is the lowest offset at which it may make the archive start.
	logStart int64
}

func (b *backfill) read(ctx context.Context, r replica, log *watcher.Log, warnings zerolog.Logger) (s source, err error) {
	s.committed, err = r.committed(ctx)
	unknown := errors.Is(err, errNoWatermark)
	if err != nil && !b.IncludeUncommitted && !unknown {
		return s, err
	}
	if s.bound = s.committed; b.IncludeUncommitted {
		s.bound = math.MaxInt64
	}
	if err := log.Refresh(r.disk, 0); err != nil {
		return s, err
	}
	if s.segments, err = history(log.Segments(), warnings); err != nil {
		return s, err
	}
	if unknown && hasBatchesFrom(s.segments, s.bound) {
		return s, errNoWatermark
	}
	if s.logStart = s.start(); !b.IncludeDeleted {
		s.logStart, err = b.logStarts.of(r, s.segments)
	}
	return s, err
}

func (s source) start() int64 {
	if len(s.segments) == 0 {
		return 0
	}
	return s.segments[0].Base
}

// planFor plans against a manifest, and notes in result what it leaves out.
func (s source) planFor(ctx context.Context, place *manifest.Partition, m *manifest.Manifest, result *Backfilled) ([]piece, error) {
	result.Committed, result.Uncommitted = s.committed, hasBatchesFrom(s.segments, max(s.bound, m.End))
	result.BelowFloor = s.within(manifest.Range{End: m.RemovedBelow()})
	result.BelowLogStart = s.within(manifest.Range{First: m.RemovedBelow(), End: min(max(s.logStart, m.Floor), m.Start())})
	if place == nil {
		return plan(s.segments, []manifest.Range{{First: m.End, End: math.MaxInt64}}, 0, s.bound), nil
	}
	if err := checkLineage(ctx, place, m, s.segments, s.bound); err != nil {
		return nil, err
	}
	wanted, err := missing(ctx, place, m, 0)
	return plan(s.segments, fromLogStart(wanted, s.logStart, m), m.Start(), s.bound), err
}

// within returns the part of r that the source has and may copy, or the zero range.
func (s source) within(r manifest.Range) manifest.Range {
	if r = r.Intersect(manifest.Range{First: s.start(), End: s.bound}); r.Len() > 0 {
		return r
	}
	return manifest.Range{}
}

// planHidden plans what can be copied once the floor no longer hides the offsets below a log start.
func (s source) planHidden(m *manifest.Manifest) ([]piece, error) {
	end, err := batchStart(s.segments, m.Floor)
	return plan(s.segments, []manifest.Range{{First: m.RemovedBelow(), End: end}}, end, s.bound), err
}

// estimate plans a replica, and writes nothing.
func (b *backfill) estimate(ctx context.Context, r replica, result *Backfilled) error {
	log := b.holder.Log(r.statedID)
	defer log.Close()
	warnings := zerolog.Nop() // the copy gives them
	if b.DryRun {
		warnings = b.Log
	}
	s, err := b.read(ctx, r, log, warnings)
	if err != nil {
		return err
	}
	var place *manifest.Partition
	m := &manifest.Manifest{End: s.logStart}
	if b.archive != nil {
		switch stored, err := b.archive.Partition(r.id).Load(ctx); {
		case err == nil && stored.Tombstone:
			return manifest.ErrTombstone
		case err == nil:
			place, m = b.archive.Partition(r.id), stored
		case !errors.Is(err, store.ErrNotFound):
			return err
		}
	}
	if b.DryRun && b.archive != nil {
		if err := b.checkNothingLost(ctx, r.id, place != nil); err != nil {
			return err
		}
	}
	pieces, err := s.planFor(ctx, place, m, result)
	if err == nil && b.IncludeDeleted && result.BelowLogStart.Len() > 0 {
		var hidden []piece
		hidden, err = s.planHidden(m)
		pieces, result.BelowLogStart = append(pieces, hidden...), manifest.Range{}
	}
	for _, p := range pieces {
		if size := p.size(); size > 0 {
			result.Entries, result.Bytes = result.Entries+1, result.Bytes+size
		}
	}
	return err
}

// checkNothingLost makes the checks with which a real run refuses to start afresh.
func (b *backfill) checkNothingLost(ctx context.Context, id layout.Partition, hasManifest bool) error {
	if !hasManifest {
		return b.archive.Partition(id).CheckAbsence(ctx)
	}
	_, err := b.archive.Topic(ctx, id.Topic, id.TopicID)
	if errors.Is(err, store.ErrNotFound) {
		return b.archive.CheckTopicAbsence(ctx, manifest.Topic{Name: id.Topic, ID: id.TopicID, Partitions: id.Index + 1})
	}
	return err
}

// prepareTopics arranges that each topic is recorded once, by the first of its partitions to need it.
func (b *backfill) prepareTopics(ctx context.Context, replicas []replica, describe describer) {
	sightings := map[layout.Partition]sighting{}
	for _, r := range replicas {
		s := sightings[topicOf(r.id)]
		s.partitions = max(s.partitions, r.id.Index+1)
		if s.seen.Before(r.created) {
			s.seen = r.created
		}
		if info, err := os.Stat(r.disk.Path); r.created.IsZero() && err == nil {
			s.seen = info.ModTime()
		}
		sightings[topicOf(r.id)] = s
	}
	b.describe, b.topics = describe, map[layout.Partition]func() (manifest.Topic, error){}
	for topic, s := range sightings {
		b.topics[topic] = sync.OnceValues(func() (manifest.Topic, error) {
			if describe != nil {
				var err error
				if s.described, err = describe.incarnation(ctx, topic); err != nil {
					b.Log.Warn().Err(err).Msg("the catalog goes without this topic's configs")
				}
			}
			return b.engine.record(ctx, topic, s)
		})
	}
}

// deleteRetention prefers the brokers' word, since the catalog lacks their defaults.
func (b *backfill) deleteRetention(ctx context.Context, topic *manifest.Topic) time.Duration {
	if b.describe != nil {
		// A failure was logged when the topic was recorded.
		if described, _ := b.describe.incarnation(ctx, topic.Partition(0)); described != nil {
			return described.DeleteRetention
		}
	}
	return topic.DeleteRetention()
}

func topicOf(p layout.Partition) layout.Partition {
	p.Index = 0
	return p
}

// copy copies a replica. It plans again when another writer, or the broker, has moved on.
func (b *backfill) copy(ctx context.Context, r replica, result *Backfilled) error {
	log := b.holder.Log(r.statedID)
	defer log.Close()
	damage, firstLogStart := map[string]bool{}, int64(math.MaxInt64)
	for replans := 0; ; replans++ {
		before := result.Entries
		s, err := b.read(ctx, r, log, b.Log)
		if err == nil {
			// What Kafka deletes from now on is held, and still copied.
			firstLogStart = min(firstLogStart, s.logStart)
			s.logStart = max(firstLogStart, s.start())
			err = b.copyOnce(ctx, r, s, result, damage)
		}
		if result.Entries > before {
			replans = 0
		}
		if !errors.Is(err, manifest.ErrStale) && !errors.Is(err, watcher.ErrGone) || replans == maxReplans {
			return err
		}
		log.Doubt(0) // it may be a follower
	}
}

func (b *backfill) copyOnce(ctx context.Context, r replica, s source, result *Backfilled, damage map[string]bool) error {
	if r.statedID == "" && !hasBatchesFrom(s.segments, 0) && s.committed == 0 && r.dir.ClusterID != "" {
		return nil // it may be so new that its id is still to be written
	}
	topic, err := b.topics[topicOf(r.id)]()
	if err != nil {
		return err
	}
	place := b.archive.Partition(r.id)
	m, err := b.engine.loadOrCreate(ctx, place, s.logStart)
	if err != nil {
		return err
	}
	pieces, err := s.planFor(ctx, place, m, result)
	if err != nil {
		return err
	}
	p := b.engine.newPass(place, m, b.Log.With().Stringer("partition", r.id).Logger())
	p.leaderEpoch, p.onRead, p.onCommit = r.highestEpoch(s.segments), b.advance, result.add
	p.compacted = func(context.Context) (bool, error) { return isCompacted(topic.CleanupPolicy, r.dir, r.id) }
	p.cleaner = &cleaner{r, func(context.Context) time.Duration { return markerLife(topic) }}
	p.tombstones = &tombstoneCheck{
		replica: r, copyingSince: b.engine.started,
		retention: func(ctx context.Context) time.Duration { return b.deleteRetention(ctx, &topic) },
	}
	if !b.IncludeUncommitted {
		p.confirm = r.confirm
	}
	p.onDamage = func(c copied) error {
		switch {
		case c.segment.Next == 0 && asDamage(c.damage).Offset >= s.committed:
			p.log.Info().Str("cause", c.damage.Error()).Msg("the log ends here, past its high watermark")
		case !damage[c.damage.Error()]:
			damage[c.damage.Error()] = true
			result.Err = errors.Join(result.Err, repairable(c.damage))
		}
		return nil
	}
	if err := p.hideBelowLogStart(ctx, s.segments, s.logStart, s.bound); err != nil {
		return err
	}
	if p.current.Floor != m.Floor { // the plan may reach below it
		return b.copyOnce(ctx, r, s, result, damage)
	}
	if _, err := p.run(ctx, pieces); err != nil || !b.IncludeDeleted || result.BelowLogStart.Len() == 0 {
		return err
	}
	// Only now is the batch that the floor lies in sure to be archived.
	if lowered, err := p.revealBelowLogStart(ctx); !lowered {
		return err
	}
	return b.copyOnce(ctx, r, s, result, damage)
}

func repairable(damage error) error {
	return fmt.Errorf("%w; a backfill from another replica repairs the archive", damage)
}

func (r *Backfilled) add(added []addition, gaps []manifest.Range) {
	for _, a := range added {
		if a.Kind == manifest.Data {
			r.Entries, r.Bytes, r.Records = r.Entries+1, r.Bytes+a.Log.Size, r.Records+a.Records
		}
	}
	r.Gaps = append(r.Gaps, gaps...)
}
