package uploader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/failure"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

const (
	// damageWait is how long damage stops a partition, so that a backfill from
	// another replica can repair it before it becomes a gap.
	damageWait = 24 * time.Hour
	// rewindWait is how long the evidence of a rewound cluster must last. The mark is
	// for good, and brokers hear of a new epoch at slightly different times.
	rewindWait = 5 * time.Second
)

// syncJob is one turn at one partition's archive. It has copies of what the worker
// knew, so that it can run in a goroutine of its own.
type syncJob struct {
	agent *Agent
	conn  *connection
	log   zerolog.Logger
	began time.Time

	replica  *logdir.Replica
	topic    *ledTopic
	state    partitionState
	rule     Rule
	fence    leaderFence
	position cluster.Position
	segments []watcher.Segment
	// bound is the offset up to which it archives.
	bound int64
	// cautious means that the last job failed.
	cautious bool
	// merges means that it merges entries instead. lagBytes is how much a sync may have to upload.
	merges   bool
	lagBytes int64
	// See leaderState for these.
	firstLogStart, firstReadable int64
	syncResets                   int
	cleaner                      cleanerHistory

	// It hands these back to its worker.
	sync      syncState
	retention retentionState
	archive   archiveSummary
	seal      sealState
	merge     mergeState
	committed bool
	err       error

	// These are for the scheduler and the worker.
	ctx        context.Context
	cancel     context.CancelFunc
	queueOrder time.Time
	owner      *partition
	finished   chan<- *syncJob
}

func (w *dirWorker) newSyncJob(ctx context.Context, p *partition, rule Rule, conn *connection, now time.Time) *syncJob {
	l, segments := p.leader, p.leader.log.Segments()
	ctx, cancel := context.WithCancel(ctx)
	return &syncJob{
		agent: w.agent, conn: conn, replica: p.replica, topic: l.topic, state: p.state, rule: rule,
		fence:    leaderFence{w.broker, cluster.Partition(p.replica.ID), l.position.LeaderEpoch},
		position: l.position, segments: segments, bound: l.bound(p.state, segments, rule, now), cautious: p.failure.Err != nil,
		firstLogStart: l.firstLogStart, firstReadable: l.firstReadable, syncResets: l.syncResets, cleaner: l.lag.cleaner,
		sync: l.sync, retention: l.retention, archive: l.archive, seal: l.seal, merge: l.merge, lagBytes: l.lag.bytes,
		ctx: ctx, cancel: cancel, queueOrder: p.queueOrder, owner: p, finished: w.finished,
	}
}

// run records the topic in the catalog, syncs the partition, and applies its retention.
func (j *syncJob) run(ctx context.Context) error {
	j.began, j.log = time.Now(), j.agent.options.Log.With().Stringer("partition", j.replica.ID).Logger()
	archived, err := j.topic.record(ctx, j.conn, j.rule, j.position.Partitions, j.state.leads())
	if err != nil {
		return j.giveUpIfUnwanted(err)
	}
	if j.needsSync() {
		err = j.giveUpIfUnwanted(j.syncPartition(ctx))
	}
	if errors.Is(err, manifest.ErrSealed) {
		err = j.giveUpSealed(ctx)
	}
	j.recheckFetchable(ctx)
	// Uploads that fail do not hold up retention, which may be what makes room
	// for them. Doubt about who leads does, or about whose log this is.
	inDoubt := errors.Is(err, manifest.ErrStale) || errors.Is(err, cluster.ErrNotLeader) ||
		errors.Is(err, ingest.ErrWrongOffsets)
	if j.state.leads() && !inDoubt && !j.agent.stopping.Load() {
		j.applyRetention(ctx, archived)
	}
	return err
}

// needsSync is false for a job that is due only for the catalog or for retention.
func (j *syncJob) needsSync() bool {
	if j.state == leading {
		return !j.sync.known || j.bound > j.sync.doneOffset || j.transactionDue()
	}
	return j.state != excluded
}

// giveUpIfUnwanted returns err, unless that tells a former leader that the archive has no place for its records.
func (j *syncJob) giveUpIfUnwanted(err error) error {
	unwanted := errors.Is(err, manifest.ErrTombstone) || errors.Is(err, ingest.ErrOtherLineage) ||
		errors.Is(err, ingest.ErrWrongOffsets)
	if !unwanted || !j.state.formerLeader() {
		return err
	}
	j.sync.doneOffset = j.position.HighWatermark
	j.log.Warn().Err(err).Int64("end", j.sync.doneOffset).Msg("the archive has no place for what this former leader still holds")
	return nil
}

// syncPartition brings the archive up to the job's bound.
func (j *syncJob) syncPartition(ctx context.Context) (err error) {
	if j.bound > j.sync.doneOffset {
		rescue := slices.ContainsFunc(j.segments, func(s watcher.Segment) bool { return s.Dropped })
		defer j.agent.merges.makeWay(j.lagBytes, rescue)()
	}

	// 1. Read the manifest. That happens every time, so that neither an old
	// checkpoint nor another writer makes the agent upload anything twice.
	p, err := j.openPartition(ctx)
	if err != nil {
		return err
	}
	defer func() { j.archive.update(ctx, p.Archived(), p.Manifest(), false) }()
	defer func() { err = markOvertaken(ctx, p, err) }()
	j.seal = sealState{}
	if err := p.CheckJoint(); err != nil {
		return err
	}
	if j.startOverIfShrunk(p.Manifest()) {
		return nil // the next job has all the segments
	}
	if j.resumeFromCheckpoint(p.Manifest()) {
		return j.archive.transaction.track(ctx, p)
	}

	// 2. Make sure that the archive and this log are the same history. A leader
	// truncates the archive if they are not. Any other replica stops.
	if j.state.formerLeader() {
		j.bound = max(j.bound, min(j.position.HighWatermark, p.Manifest().End)) // to fill the next leader's gaps
	}
	if j.state == leading {
		err = j.checkRewind(ctx, p.FollowLeader(ctx, j.fence, j.sync.verified))
	} else {
		err = p.CheckLineage(ctx, j.bound)
	}
	if err != nil || j.startOverIfShrunk(p.Manifest()) {
		return err
	}
	defer func() { j.sync.seen = summarizeManifest(p.Manifest()) }()

	// 3. Plan the offsets that the archive lacks and the segments have.
	if err := p.HideBelowLogStart(ctx, j.bound); err != nil {
		return err
	}
	plan, err := p.Plan(ctx, manifest.Range{First: j.sync.doneOffset, End: j.bound})
	if err != nil {
		return err
	}

	// 4. Upload them, and commit them in order.
	outcome, err := p.Upload(ctx, plan)
	if err := j.noteOutcome(p, outcome, err); err != nil {
		return err
	}

	// 5. End the transactions that are over and will get no marker.
	return j.watchTransactions(ctx, p)
}

func (j *syncJob) openPartition(ctx context.Context) (*ingest.Partition, error) {
	segments, err := logdir.History(j.segments, j.log)
	if err != nil {
		return nil, err
	}
	var fence ingest.Fence = j.fence
	if j.state != leading {
		fence = ingest.NoFence(j.position.LeaderEpoch) // its bound was committed when it led
	}
	j.rule.Encoding = j.agent.rule(j.replica.ID.Topic).Encoding // the job may have waited since before a reload
	return j.conn.engine.Open(ctx, ingest.Job{
		ID: j.replica.ID, Source: j.replica.Source(segments, j.topic),
		Fence: fence, Supervisor: j, Log: j.log, Encoding: j.rule.Encoding,
		Start: max(j.firstReadable, 0), LogStart: j.firstLogStart, Cautious: j.cautious, TrustMarkers: j.state != leading,
		CopyingSince: j.cleaner.watchedSince, Uncleaned: j.cleaner.uncleaned,
	})
}

// startOverIfShrunk takes in a manifest that has just been read. If that may have less
// than the agent believed, it forgets how far the partition was done, and reports
// true. The next job then has all the segments, and uploads what is missing.
func (j *syncJob) startOverIfShrunk(m *manifest.Manifest) bool {
	before := j.sync.seen
	j.sync.seen = summarizeManifest(m)
	if before.wentBack(m) {
		j.log.Warn().Int64("revision", m.Revision).Int64("earlier_revision", before.revision).Int64("end", m.End).
			Msg("the manifest has gone back to an earlier revision; uploading what it lacks and the broker still has")
		j.retention.sweepAt = time.Now() // it finds what the manifest has ceased to name
		if before.generation > 0 {       // and not only the checkpoint remembers the later one
			j.retention.putBack, j.retention.cluster = time.Now(), j.conn.engine.Archive.Cluster()
		}
	}
	if j.sync.doneOffset == 0 || m.End >= j.sync.doneOffset && !before.mayHaveLost(m) {
		return false
	}
	j.sync.known, j.sync.doneOffset, j.sync.verified, j.archive = false, 0, ingest.EpochOffset{}, archiveSummary{}
	return true
}

// resumeFromCheckpoint reports whether this leader left the archive as m has it before
// the agent's restart, and there is nothing to add. The comparison of their last
// batches can then wait for the next upload.
func (j *syncJob) resumeFromCheckpoint(m *manifest.Manifest) bool {
	saved, epoch := j.sync.savedEnd, j.position.LeaderEpoch
	j.sync.savedEnd = 0
	unchanged := j.state == leading && !j.sync.known && saved > 0 && m.End == saved && m.LeaderEpoch == epoch && m.EndEpoch <= epoch
	lacksStart := m.Start() > max(j.firstLogStart, m.Floor, m.Adopted.Offset)
	if !unchanged || j.bound > m.End || lacksStart || m.Totals().Gaps > 0 {
		return false
	}
	j.sync.known, j.sync.doneOffset, j.sync.stable = true, m.End, m.StableOffset()
	return true
}

// checkRewind passes on the result of following the leader. If that has long been
// evidence of a rewind, it marks the catalog, which stops every agent's uploads and deletions.
func (j *syncJob) checkRewind(ctx context.Context, err error) error {
	evidence, rewound := errors.AsType[ingest.RewindError](err)
	if !rewound {
		j.sync.rewoundSince = time.Time{}
		return err
	}
	if j.replica.ID.TopicID == layout.ZeroTopicID {
		return fmt.Errorf("%w: %w. The topic has no id, so it may only have been created again", manifest.ErrStale, evidence)
	}
	j.sync.rewoundSince = cmp.Or(j.sync.rewoundSince, time.Now())
	if time.Since(j.sync.rewoundSince) < rewindWait {
		return fmt.Errorf("%w: %w", manifest.ErrStale, evidence)
	}
	engine := j.conn.engine
	record, err := engine.Archive.Update(ctx, func(record *manifest.ArchiveRecord) error {
		record.Rewound = cmp.Or(record.Rewound, fmt.Sprintf("%s at %s: %s", j.replica.ID, engine.Now().Format(time.RFC3339), evidence))
		return nil
	})
	if err != nil {
		return fmt.Errorf("%w: %w, and the catalog could not be marked: %w", manifest.ErrStale, evidence, err)
	}
	return j.conn.rewound.note(record.CheckRewound(engine.Archive.Cluster()))
}

// noteOutcome moves doneOffset on, and returns why the job has failed, if it has.
func (j *syncJob) noteOutcome(p *ingest.Partition, outcome ingest.Outcome, err error) error {
	s := &j.sync
	switch {
	case outcome.Finished && j.state != leading:
		outcome.Done = max(outcome.Done, j.bound) // it has given all that it has
	case outcome.Finished && outcome.Done < j.bound:
		err = failure.ErrNoProgress
	}
	if outcome.Done > s.doneOffset && ingest.AsDamage(err) == nil {
		s.damagedSince = time.Time{}
	}
	if err == nil && j.bound > rolledBelow(j.segments, j.bound) {
		s.tailUploaded = time.Now()
	}
	s.doneOffset, s.stable = max(s.doneOffset, outcome.Done), p.Manifest().StableOffset()
	if j.state == leading {
		s.known, s.verified = true, p.End()
	}
	return err
}

// Yield implements [ingest.Supervisor].
func (j *syncJob) Yield(next ingest.SegmentRange) bool {
	switch rule := j.agent.rule(j.replica.ID.Topic); {
	case !rule.Upload, rule.Encoding != j.rule.Encoding:
		return true
	case j.agent.stopping.Load():
		return !next.Segment.Dropped
	}
	return j.agent.scheduler.timeIsUp(j.began)
}

// OnProgress implements [ingest.Supervisor].
func (*syncJob) OnProgress(int64) {}

// OnCommit implements [ingest.Supervisor].
func (j *syncJob) OnCommit(c ingest.Commit) {
	j.retention.grown, j.committed = true, true
	if j.rule.Encoding.EncryptTo.IsZero() {
		j.merge.gained += int(c.Entries)
	}
	j.agent.metrics.countCommit(c)
	if c.Entries > 0 {
		j.log.Info().Int64("first", c.First).Int64("end", c.End).Int64("entries", c.Entries).Int64("bytes", c.Bytes).Msg("archived")
	}
}

// OnDamage stops the archive's end at damage for as long as waiting can help.
func (j *syncJob) OnDamage(d ingest.Damage) error {
	if j.sync.damagedSince.IsZero() {
		j.sync.damagedSince = time.Now()
		j.agent.metrics.damaged.Inc()
	}
	if d.AtEnd && !d.Segment.Dropped && (!d.Segment.Rolled || time.Since(j.sync.damagedSince) < damageWait) {
		return d.Err
	}
	j.sync.damagedSince = time.Time{}
	j.log.Error().Err(d.Err).Msg("going on after a damaged segment")
	return nil
}
