package uploader

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

// damageWait is how long damage holds a partition, so that a backfill from
// another replica can repair it before it becomes a gap.
const damageWait = 24 * time.Hour

// round is one worker's turn at one partition. It has copies of what the loop
// knew, and hands back its memory and err.
type round struct {
	*Agent
	*engine
	catalog  *registry
	keeper   *retention.Collector
	stopping *atomic.Bool
	node     node
	owner    *partition // only the loop may touch it
	log      zerolog.Logger

	replica
	rule     Rule
	position cluster.Position
	// Unless the broker is known to be leading, the round goes as a backfill
	// would. deposed means that it is known not to be.
	leading, deposed bool
	segments         []watcher.Segment
	// See term for these two.
	firstLogStart, origin int64
	bound                 int64
	// cautious starts with one upload, since the last round failed.
	cautious bool
	standing standing
	yield    func(piece) bool

	memory
	upkeep  upkeep
	outline outline
	err     error
}

func (r *round) run(ctx context.Context) error {
	archived, err := r.catalog.ensure(ctx, r.id, r.rule, r.position.Partitions, r.leading)
	recorded := err == nil
	if recorded && r.rule.Upload && (!r.known || r.bound > r.done || r.transactionDue()) {
		err = r.sync(ctx)
	}
	if r.deposed && (errors.Is(err, manifest.ErrTombstone) || errors.Is(err, errOtherLineage)) {
		r.log.Warn().Err(err).Int64("end", r.bound).Msg("the archive has no place for what this former leader still holds")
		r.done, err = r.bound, nil
	}
	// Uploads that fail do not hold up retention, which may be what makes room
	// for them. Doubt about who leads does.
	if recorded && r.leading && !r.stopping.Load() && !errors.Is(err, manifest.ErrStale) && !errors.Is(err, cluster.ErrNotLeader) {
		r.tend(ctx, archived)
	}
	return err
}

// sync brings the archive up to the round's bound.
func (r *round) sync(ctx context.Context) error {
	segments, err := history(r.segments, r.log)
	if err != nil {
		return err
	}
	// The manifest is read every time, so that neither an old checkpoint nor
	// another writer makes the agent upload anything twice.
	place := r.archive.Partition(r.id)
	m, err := r.loadOrCreate(ctx, place, max(r.origin, 0))
	if err != nil {
		return err
	}
	p := r.pass(place, m)
	defer func() { r.outline.draw(ctx, place, p.current, false) }()
	if r.reconsider(m) {
		return nil // segments were listed only from done on
	}
	unchanged := r.leading && r.unchangedSinceCheckpoint(m)
	r.savedEnd = 0
	switch {
	case unchanged:
		r.known, r.done, r.stable = true, m.End, m.StableOffset()
		return r.outline.transaction.track(ctx, place, m)
	case r.leading:
		err = r.takeOver(ctx, p, segments)
	default:
		err = checkLineage(ctx, place, m, segments, r.bound)
	}
	if err != nil || r.reconsider(p.current) { // a cut leaves less too
		return err
	}
	if err = r.copy(ctx, p, segments); err == nil {
		err = r.watchTransactions(ctx, p)
	}
	r.seen = summarize(p.current)
	return err
}

func endOf(m *manifest.Manifest) landmark { return landmark{m.End, m.EndEpoch} }

func (r *round) copy(ctx context.Context, p *pass, segments []watcher.Segment) error {
	if err := p.hideBelowLogStart(ctx, segments, r.firstLogStart, r.bound); err != nil {
		return err
	}
	wanted, err := missing(ctx, p.place, p.current, r.done)
	if err != nil {
		return err
	}
	wanted = fromLogStart(wanted, r.firstLogStart, p.current)
	left, err := p.run(ctx, plan(segments, wanted, p.current.Start(), r.bound))
	if err == nil && len(left) == 0 && r.leading {
		err = p.skipTo(ctx, rolledBelow(segments, r.bound))
	}
	done := settled(wanted, left, r.bound, p.current.End)
	if err == nil && len(left) == 0 {
		if !r.leading {
			done = max(done, r.bound) // it has given all that it has
		} else if done < r.bound {
			err = errNoProgress
		}
	}
	if done > r.done && asDamage(err) == nil {
		r.damaged = time.Time{}
	}
	if err == nil && r.bound > rolledBelow(segments, r.bound) {
		r.tailed = time.Now()
	}
	r.known, r.done, r.stable = true, max(r.done, done), p.current.StableOffset()
	if r.leading {
		r.followed = endOf(p.current)
	}
	return err
}

func (r *round) pass(place *manifest.Partition, m *manifest.Manifest) *pass {
	p := r.newPass(place, m, r.log)
	p.leaderEpoch, p.fenced, p.yield = r.position.LeaderEpoch, r.leading, r.yield
	if r.cautious {
		p.window = 1
	}
	if r.leading {
		p.confirm = func(ctx context.Context, _ int64) error { return r.node.Confirm(ctx, r.partition(), p.leaderEpoch) }
	}
	p.compacted = func(ctx context.Context) (bool, error) {
		return isCompacted(r.catalog.cleanupPolicy(ctx, r.id), r.dir, r.id)
	}
	p.tombstones = &tombstoneCheck{
		replica: r.replica, copyingSince: r.standing.began, uncleaned: r.standing.uncleaned,
		retention: func(ctx context.Context) time.Duration { return r.catalog.deleteRetention(ctx, r.id) },
	}
	p.onDamage = func(c copied) error { return r.onDamage(c, p.current) }
	p.onCommit = r.onCommit
	return p
}

// onDamage holds the archive's end at damage for as long as waiting can help.
func (r *round) onDamage(c copied, m *manifest.Manifest) error {
	if r.damaged.IsZero() {
		r.metrics.damaged.Inc()
	}
	r.damaged = orElse(r.damaged, time.Now())
	atEnd, rolled := c.End > m.End, c.segment.Next > 0
	if atEnd && !c.segment.Dropped && (!rolled || time.Since(r.damaged) < damageWait) {
		return repairable(c.damage)
	}
	r.damaged = time.Time{}
	r.log.Error().Err(repairable(c.damage)).Msg("going on after a damaged segment")
	return nil
}

func (r *round) onCommit(added []addition, gaps []manifest.Range) {
	r.upkeep.grown = true
	var sum Backfilled
	sum.add(added, gaps)
	r.metrics.entries.Add(float64(sum.Entries))
	r.metrics.bytes.Add(float64(sum.Bytes))
	r.metrics.records.Add(float64(sum.Records))
	for _, gap := range gaps {
		r.metrics.gaps.Inc()
		r.metrics.gapOffsets.Add(float64(gap.Len()))
	}
	for _, a := range added {
		if a.Deletions == manifest.DeletionsMissing {
			r.metrics.missingDeletions.Inc()
		}
	}
	if sum.Entries > 0 {
		r.log.Info().Int64("first", added[0].First).Int64("end", added[len(added)-1].End).
			Int64("entries", sum.Entries).Int64("bytes", sum.Bytes).Msg("archived")
	}
}
