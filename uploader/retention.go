package uploader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/internal/failure"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// retentionState is when a leader next expires and sweeps its partition. Both happen
// in a job after its uploads, so that a sweep never voids the agent's own.
type retentionState struct {
	// What the last expiry went by, and what it foresaw.
	policy   manifest.Policy
	logStart int64
	outlook  retention.Outlook
	// grown means that entries were committed since.
	grown bool

	// notBefore is the time before which nothing but a new policy is a reason to expire.
	notBefore time.Time
	sweepAt   time.Time
	// announced is the end of the grace that the log has told of.
	announced time.Time
	// stopped means that the log has told that adopted history stops the retention 'topic'.
	stopped bool
	failure error
	// findings are those of the last sweep. While a repair or an upload can
	// change them, each expiry is followed by another listing.
	findings retention.Findings
	// putBack is when the agent last saw an older manifest take the place of a newer one.
	putBack time.Time
	// cluster names the archive in which it saw that.
	cluster string
}

func (r *retentionState) expiryDue(policy manifest.Policy, logStart int64, now time.Time) bool {
	switch {
	case policy != r.policy:
		return true
	case now.Before(r.notBefore):
		return false
	}
	aged := !r.outlook.At.IsZero() && !now.Before(r.outlook.At)
	passed := logStart > r.outlook.LogStart && (logStart != r.logStart || r.grown)
	return aged || passed || r.grown && r.outlook.Growth || r.failure != nil || r.findings.Unsettled()
}

func (r *retentionState) sweepDue(now time.Time) bool { return !now.Before(r.sweepAt) }

// applyRetention expires and sweeps as far as is due. Its failure does not hold up uploads.
func (j *syncJob) applyRetention(ctx context.Context, archived bool) {
	r, now := &j.retention, time.Now()
	sweep := r.sweepDue(now)
	if !sweep && !r.expiryDue(j.rule.Policy, j.position.LogStart, now) {
		return
	}
	r.policy, r.logStart, r.grown, r.notBefore = j.rule.Policy, j.position.LogStart, false, now.Add(j.agent.options.RetentionInterval)
	if sweep {
		r.sweepAt = times.Jittered(j.agent.options.SweepInterval)
	}
	if !archived {
		return
	}
	err := j.expireAndSweep(ctx, sweep)
	if err != nil {
		if sweep {
			r.sweepAt = times.Earlier(r.sweepAt, r.notBefore)
		}
		if errors.Is(err, failure.ErrRewriting) {
			r.outlook.At = r.notBefore
			return
		}
		err = fmt.Errorf("apply retention: %w", err)
		if r.failure == nil {
			j.log.Error().Err(err).Msg("cannot delete from this partition; trying again")
		}
	}
	r.failure = err
}

// problem returns what a repair or an operator has to put right, or nil.
func (r *retentionState) problem(now time.Time) error {
	if err := cmp.Or(r.findings.Err(), r.failure); err != nil || now.Sub(r.putBack) > failure.Tolerance {
		return err
	}
	// This shows for a while even if uploads leave nothing to repair, since other objects may have been put back too.
	return fmt.Errorf("its manifest was put back to an older version; "+
		"the agent uploads again what the broker still has, and for the rest %w", manifest.NeedsRepair(r.cluster))
}

func (j *syncJob) expireAndSweep(ctx context.Context, sweep bool) error {
	topic, err := j.readTopic(ctx)
	if err != nil {
		return err
	}
	err = failure.RetryMissing(func() error { return j.expire(ctx, topic) })
	listed := sweep || j.retention.findings.Unsettled()
	if listed && (err == nil || errors.Is(err, manifest.ErrNeedsRepair)) {
		err = cmp.Or(failure.RetryMissing(func() error { return j.sweep(ctx, topic, sweep) }), err)
	}
	if err == nil && j.rule.Upload && (listed || !j.archive.loaded || j.retention.outlook.Start > j.archive.start) {
		j.updateSummary(ctx, listed)
	}
	return err
}

// readTopic reads the topic's record, and has the agent write it again if a repair has rebuilt it.
func (j *syncJob) readTopic(ctx context.Context) (manifest.Topic, error) {
	topic, err := j.conn.engine.Archive.Topic(ctx, j.replica.ID.Topic, j.replica.ID.TopicID)
	if errors.Is(err, store.ErrNotFound) {
		return topic, fmt.Errorf("the topic's record is missing: %w; %w",
			err, manifest.NeedsRepair(j.conn.engine.Archive.Cluster()))
	}
	lacksPolicy := topic.Policy == manifest.Policy{} && j.rule.Policy != manifest.Policy{}
	if err == nil && (lacksPolicy || topic.Partitions < j.position.Partitions) {
		j.topic.forget()
	}
	return topic, err
}

// sweep sweeps, or only looks again at what the last sweep found.
func (j *syncJob) sweep(ctx context.Context, topic manifest.Topic, voidUploads bool) error {
	sweep := j.conn.collector.Recheck
	if voidUploads {
		sweep = j.conn.collector.SweepAndReport
	}
	findings, err := sweep(ctx, topic, j.replica.ID.Index)
	if errors.Is(err, retention.ErrHeld) || findings.Broken != nil {
		err = nil
	}
	if err == nil || !findings.IsEmpty() {
		findings = findings.After(j.retention.findings)
		if j.rule.Upload {
			findings = findings.Awaiting(manifest.Range{First: max(j.sync.doneOffset, j.position.LogStart), End: j.position.HighWatermark})
		}
		findings.Log(j.log, j.retention.findings)
		j.retention.findings = findings
	}
	return err
}

func (j *syncJob) expire(ctx context.Context, topic manifest.Topic) (err error) {
	j.retention.outlook, err = j.conn.collector.Expire(ctx, topic, j.replica.ID.Index, &j.position)
	flags := retention.TopicFlags(j.conn.engine.Archive.Cluster(), topic)
	if waiting := j.retention.outlook.Waiting; len(waiting) > 0 && !waiting[0].Due.Equal(j.retention.announced) {
		j.retention.announced = waiting[0].Due
		for _, d := range waiting {
			j.agent.options.Log.Warn().Func(d.Describe).
				Msgf("a shorter retention will delete this when its grace ends; 'sediment gc %s --confirm' ends the wait", flags)
		}
	}
	if joint := j.retention.outlook.StoppedBelow; joint > 0 && !j.retention.stopped {
		j.retention.stopped = true
		j.log.Warn().Msgf("the retention 'topic' deletes nothing while this partition has adopted history; "+
			"'sediment trim %s --partition %d --before-offset %d' removes that", flags, j.replica.ID.Index, joint)
	}
	if !errors.Is(err, retention.ErrHeld) {
		return err
	}
	// Nothing in this archive's own catalog shows a hold on a predecessor.
	if errors.As(err, new(*manifest.LinkError)) && !j.topic.warnedOfHeldSource.Swap(true) {
		j.agent.options.Log.Warn().Err(err).Str("topic", topic.Name).
			Msg("retention keeps this topic's adopted history, and all that follows it, while its source is on hold")
	}
	return nil
}

// updateSummary shows what expiry, or another writer, has done to the archive.
func (j *syncJob) updateSummary(ctx context.Context, thorough bool) {
	archived := j.conn.engine.Archive.Partition(j.replica.ID)
	if m, err := archived.Load(ctx); err == nil {
		j.startOverIfShrunk(m)
		j.archive.update(ctx, archived, m, thorough)
	}
}
