package uploader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// upkeep is when a leader next expires and sweeps its partition. Both happen
// in a round after its uploads, so that a sweep never voids the agent's own.
type upkeep struct {
	// What the last expiry went by, and what it foresaw.
	policy   manifest.Policy
	logStart int64
	outlook  retention.Outlook
	// grown means that entries were committed since.
	grown bool

	// rest is the time before which nothing but a new policy is a reason to expire.
	rest    time.Time
	sweepAt time.Time
	// announced is the end of the grace that the log has told of.
	announced time.Time
	failure   error
	// findings are those of the last sweep. While a repair or an upload can
	// change them, each expiry is followed by another look.
	findings retention.Findings
	// putBack is when the agent last saw an older manifest take the place of a newer one.
	putBack time.Time
}

// errPutBack shows for a while even if uploads leave nothing to repair, since other objects may have been put back too.
var errPutBack = fmt.Errorf("its manifest was put back to an older version; "+
	"the agent uploads again what the broker still has, and for the rest %w", manifest.ErrNeedsRepair)

func (u *upkeep) expiryDue(policy manifest.Policy, logStart int64, now time.Time) bool {
	switch {
	case policy != u.policy:
		return true
	case now.Before(u.rest):
		return false
	}
	aged := !u.outlook.At.IsZero() && !now.Before(u.outlook.At)
	passed := logStart > u.outlook.LogStart && (logStart != u.logStart || u.grown)
	return aged || passed || u.grown && u.outlook.Growth || u.failure != nil || u.findings.Unsettled()
}

func (u *upkeep) sweepDue(now time.Time) bool { return !now.Before(u.sweepAt) }

// jittered returns a time between a half and one and a half periods from now.
func jittered(period time.Duration) time.Time { return time.Now().Add(period/2 + rand.N(period)) }

// tend expires and sweeps as far as is due. Its failure does not hold up uploads.
func (r *round) tend(ctx context.Context, archived bool) {
	u, now := &r.upkeep, time.Now()
	sweep := u.sweepDue(now)
	if !sweep && !u.expiryDue(r.rule.Policy, r.position.LogStart, now) {
		return
	}
	u.policy, u.logStart, u.grown, u.rest = r.rule.Policy, r.position.LogStart, false, now.Add(r.options.RetentionInterval)
	if sweep {
		u.sweepAt = jittered(r.options.SweepInterval)
	}
	if !archived {
		return
	}
	err := r.expireAndSweep(ctx, sweep)
	if err != nil {
		if sweep {
			u.sweepAt = earlier(u.sweepAt, u.rest)
		}
		if err = fmt.Errorf("apply retention: %w", err); u.failure == nil {
			r.log.Error().Err(err).Msg("cannot delete from this partition; trying again")
		}
	}
	u.failure = err
}

// problem returns what a repair or an operator has to put right, or nil.
func (u *upkeep) problem(now time.Time) error {
	if err := cmp.Or(u.findings.Err(), u.failure); err != nil || now.Sub(u.putBack) > patience {
		return err
	}
	return errPutBack
}

func (r *round) expireAndSweep(ctx context.Context, sweep bool) error {
	topic, err := r.readTopic(ctx)
	if err != nil {
		return err
	}
	err = r.expire(ctx, topic)
	look := sweep || r.upkeep.findings.Unsettled()
	if look && (err == nil || errors.Is(err, manifest.ErrNeedsRepair)) {
		err = cmp.Or(r.sweep(ctx, topic, sweep), err)
	}
	if err == nil && r.rule.Upload && (look || !r.outline.drawn || r.upkeep.outlook.Start > r.outline.start) {
		r.redraw(ctx, look)
	}
	return err
}

// readTopic reads the topic's record, and has the agent write it again if a repair has rebuilt it.
func (r *round) readTopic(ctx context.Context) (manifest.Topic, error) {
	topic, err := r.archive.Topic(ctx, r.id.Topic, r.id.TopicID)
	if errors.Is(err, store.ErrNotFound) {
		return topic, fmt.Errorf("the topic's record is missing: %w; %w", err, manifest.ErrNeedsRepair)
	}
	lacksPolicy := topic.Policy == manifest.Policy{} && r.rule.Policy != manifest.Policy{}
	if err == nil && (lacksPolicy || topic.Partitions < r.position.Partitions) {
		r.catalog.forget(r.id)
	}
	return topic, err
}

// sweep sweeps, or only looks again at what the last sweep found.
func (r *round) sweep(ctx context.Context, topic manifest.Topic, voidUploads bool) error {
	sweep := r.keeper.Recheck
	if voidUploads {
		sweep = r.keeper.SweepAndReport
	}
	findings, err := sweep(ctx, topic, r.id.Index)
	if errors.Is(err, retention.ErrHeld) || findings.Broken != nil {
		err = nil
	}
	if err == nil || !findings.IsEmpty() {
		findings = findings.After(r.upkeep.findings)
		if r.rule.Upload {
			findings = findings.Awaiting(manifest.Range{First: max(r.done, r.position.LogStart), End: r.position.HighWatermark})
		}
		findings.Log(r.log, r.upkeep.findings)
		r.upkeep.findings = findings
	}
	return err
}

func (r *round) expire(ctx context.Context, topic manifest.Topic) (err error) {
	r.upkeep.outlook, err = r.keeper.Expire(ctx, topic, r.id.Index, &r.position)
	if waiting := r.upkeep.outlook.Waiting; len(waiting) > 0 && !waiting[0].Due.Equal(r.upkeep.announced) {
		r.upkeep.announced = waiting[0].Due
		for _, d := range waiting {
			r.options.Log.Warn().Func(d.Describe).Msg("a shorter retention will delete this when its grace ends; 'sediment gc --topic NAME --confirm' ends the wait")
		}
	}
	if errors.Is(err, retention.ErrHeld) {
		return nil
	}
	return err
}

// redraw shows what expiry, or another writer, has done to the archive.
func (r *round) redraw(ctx context.Context, thorough bool) {
	place := r.archive.Partition(r.id)
	if m, err := place.Load(ctx); err == nil {
		r.reconsider(m)
		r.outline.draw(ctx, place, m, thorough)
	}
}
