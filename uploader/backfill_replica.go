package uploader

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

// replicaLog is a partition's directory, as a [sourceLog].
type replicaLog struct {
	replica *logdir.Replica
	holder  *watcher.Holder
}

func (l replicaLog) identify() (layout.Partition, string) { return l.replica.ID, l.replica.Disk.Path }

func (l replicaLog) created() time.Time {
	if l.replica.Created.IsZero() { // the log is older than topic ids
		if info, err := l.replica.Dir.Stat(l.replica.Disk.Path); err == nil {
			return info.ModTime()
		}
	}
	return l.replica.Created
}

func (l replicaLog) estimate(ctx context.Context, p *partitionBackfill) error {
	r := l.begin(p)
	defer r.held.Close()
	return r.estimate(ctx)
}

func (l replicaLog) copy(ctx context.Context, p *partitionBackfill) error {
	r := l.begin(p)
	defer r.held.Close()
	return r.copy(ctx)
}

func (l replicaLog) begin(p *partitionBackfill) *replicaBackfill {
	return &replicaBackfill{work: p, options: &p.backfill.options, replica: l.replica, held: l.holder.Log(l.replica.StatedID)}
}

// replicaBackfill is one pass of a backfill over a replica.
type replicaBackfill struct {
	work    *partitionBackfill
	options *BackfillOptions
	replica *logdir.Replica
	held    *watcher.Log
	// segments is as of the last listing.
	segments ingest.Segments
}

// list reads the high watermark, and then the directory.
func (r *replicaBackfill) list(ctx context.Context, warnings zerolog.Logger) (err error) {
	result, listed := &r.work.result, &r.work.listed
	result.Committed, err = r.replica.HighWatermark(ctx)
	noWatermark := errors.Is(err, logdir.ErrNoWatermark)
	if err != nil && !r.options.IncludeUncommitted && !noWatermark {
		return err
	}
	listed.bound = result.Committed
	if r.options.IncludeUncommitted {
		listed.bound = math.MaxInt64
	}
	if err := r.held.Refresh(r.replica.Disk, 0); err != nil {
		return err
	}
	r.segments, err = logdir.History(r.held.Segments(), warnings)
	listed.source = r.replica.Source(r.segments, backfillTopic{})
	switch {
	case err != nil:
	case noWatermark && r.segments.HasBatchesFrom(listed.bound):
		err = logdir.ErrNoWatermark
	case r.options.IncludeDeleted:
		listed.logStart = r.segments.Start()
	default:
		listed.logStart, err = r.replica.LogStart(r.segments)
	}
	return err
}

// noteUncommitted comes after the copy, which leaves it little to read.
func (r *replicaBackfill) noteUncommitted(m *manifest.Manifest) {
	r.work.result.Uncommitted = r.segments.HasBatchesFrom(max(r.work.listed.bound, m.End))
}

func (r *replicaBackfill) estimate(ctx context.Context) error {
	p, warnings := r.work, zerolog.Nop() // the copy gives them
	if r.options.DryRun {
		warnings = r.options.Log
	}
	if err := r.list(ctx, warnings); err != nil {
		return err
	}
	m, ranges, err := p.planListed(ctx)
	if err != nil {
		return err
	}
	if r.options.IncludeDeleted && p.result.BelowLogStart.Len() > 0 {
		// These can be copied once the floor no longer hides them.
		end, err := r.segments.BatchStart(m.Floor)
		if err != nil {
			return err
		}
		hidden := manifest.Range{First: m.RemovedBelow(), End: min(end, p.listed.bound)}
		ranges = append(ranges, r.segments.Cover(end, hidden)...)
		p.result.BelowLogStart = manifest.Range{}
	}
	p.count(ranges)
	if r.options.DryRun {
		r.noteUncommitted(m)
	}
	return nil
}

func (r *replicaBackfill) copy(ctx context.Context) error {
	firstLogStart, listed := int64(math.MaxInt64), &r.work.listed
	return r.work.replan(ctx, func() error {
		defer r.held.Doubt(0) // it may be a follower
		err := r.list(ctx, r.options.Log)
		if err == nil {
			// What Kafka deletes from now on is held, and still copied.
			firstLogStart = min(firstLogStart, listed.logStart)
			listed.logStart = max(firstLogStart, r.segments.Start())
			err = r.copyListed(ctx)
		}
		if errors.Is(err, watcher.ErrGone) {
			err = fmt.Errorf("%w: %w", manifest.ErrStale, err)
		}
		return err
	})
}

func (r *replicaBackfill) copyListed(ctx context.Context) error {
	p := r.work
	if r.replica.StatedID == "" && !r.segments.HasBatchesFrom(0) && p.result.Committed == 0 && r.replica.Dir.ClusterID != "" {
		return nil // it may be so new that its id is still to be written
	}
	topic, err := p.recordTopic()
	if err != nil {
		return err
	}
	p.listed.source = r.replica.Source(r.segments, topic)
	epoch, err := r.replica.HighestEpoch(r.segments)
	if err != nil {
		return err
	}
	fence := r.replica.Fence(epoch)
	if r.options.IncludeUncommitted {
		fence = ingest.NoFence(epoch)
	}
	partition, err := p.copyListed(ctx, fence)
	if partition != nil {
		r.noteUncommitted(partition.Manifest())
	}
	if err != nil || !r.options.IncludeDeleted || p.result.BelowLogStart.Len() == 0 {
		return err
	}
	// Only now is the batch that the floor lies in sure to be archived.
	if lowered, err := partition.RevealBelowLogStart(ctx); !lowered {
		return err
	}
	return r.copyListed(ctx)
}
