package uploader

import (
	"context"
	"errors"
	"time"

	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/repack"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
)

// mergeState is when a leader next merges its partition's small entries. Until then that costs no request.
type mergeState struct {
	// basis and start are what the cursor and the outlook rest on. basis is zero before the first step.
	basis   mergeBasis
	start   int64
	cursor  repack.Cursor
	outlook repack.Outlook
	// gained counts the entries that were committed since, and that the agent can read.
	gained int

	notBefore time.Time
	// pause is zero unless the last step did not finish. failing means that the log has told why.
	pause   time.Duration
	failing bool
}

// mergeBasis is what can make entries mergeable that a cursor has passed.
type mergeBasis struct {
	rule        Rule
	gaps        int64
	divergences int
}

func mergeBasisOf(rule Rule, seen manifestSummary) mergeBasis {
	return mergeBasis{rule, seen.totals.Gaps, seen.divergences}
}

func (s *mergeState) outdated(rule Rule, seen manifestSummary) bool {
	return s.basis != mergeBasisOf(rule, seen) || seen.start < s.start
}

func (s *mergeState) due(rule Rule, seen manifestSummary, now time.Time) bool {
	if rule.MergeOff || seen.totals.Entries < 2 || now.Before(s.notBefore) {
		return false
	}
	aged := !s.outlook.At.IsZero() && !now.Before(s.outlook.At)
	return s.outdated(rule, seen) || s.outlook.More || aged || s.gained >= max(s.outlook.Entries, 1)
}

// backOff doubles the pause, from the retention interval up to the sweep interval.
func (s *mergeState) backOff(o *AgentOptions) {
	s.pause = max(min(2*s.pause, o.SweepInterval), o.RetentionInterval)
	s.notBefore = times.Jittered(s.pause)
}

// runMerge takes one step of merging. It has the place of the partition's
// sync, so its commit voids none of this agent's uploads. Nothing depends on its success.
func (j *syncJob) runMerge(ctx context.Context) {
	s, o := &j.merge, &j.agent.options
	j.log = o.Log.With().Stringer("partition", j.replica.ID).Logger()
	err := panics.Recover(func() error { return j.mergeStep(ctx) })
	switch {
	case err == nil:
		s.pause, s.failing = 0, false
		if !s.outlook.More {
			s.notBefore = time.Now().Add(o.RetentionInterval)
		}
	case errors.Is(err, retention.ErrHeld), errors.Is(err, manifest.ErrSealed), errors.Is(err, ErrEncrypted):
		j.log.Debug().Err(err).Msg("not merging")
		s.notBefore = times.Jittered(o.SweepInterval)
	case ctx.Err() != nil, errors.Is(err, manifest.ErrStale):
		j.log.Debug().Err(err).Msg("a merge has given way to another writer")
		j.agent.metrics.mergesInterrupted.Inc()
		s.backOff(o)
	default:
		if !s.failing {
			j.log.Warn().Err(err).Msg("cannot merge this partition's small entries; uploads go on")
		}
		j.agent.metrics.mergeFailures.Inc()
		s.failing = true
		s.backOff(o)
	}
}

func (j *syncJob) mergeStep(ctx context.Context) error {
	merger, err := j.newMerger(ctx)
	if err != nil {
		return err
	}
	m, err := merger.Rewriter.Partition.Load(ctx)
	switch {
	case err != nil:
		return err
	case m.Sealed || merger.Rewriter.Topic.Sealed:
		return manifest.ErrSealed
	case j.sync.seen.wentBack(m), m.LeaderEpoch > j.position.LeaderEpoch:
		return manifest.ErrStale // It is for a sync or a sweep to look into that.
	}
	s, cursor := &j.merge, j.merge.cursor
	if s.outdated(j.rule, summarizeManifest(m)) {
		cursor = repack.Cursor{}
	}
	if j.startOverIfShrunk(m) {
		return manifest.ErrStale
	}
	result, err := merger.Step(ctx, m, cursor)
	if err != nil {
		return err
	}
	s.basis, s.start = mergeBasisOf(j.rule, j.sync.seen), j.sync.seen.start
	s.cursor, s.outlook, s.gained = result.Next, result.Outlook, 0
	if result.Manifest.Revision == m.Revision+1 { // The commit was this merge alone, and so has lost nothing.
		j.sync.seen = summarizeManifest(result.Manifest)
	}
	j.startOverIfShrunk(result.Manifest)
	j.archive.update(ctx, merger.Rewriter.Partition, result.Manifest, false)
	j.reportMerge(result)
	return nil
}

func (j *syncJob) newMerger(ctx context.Context) (*repack.Merger, error) {
	archive, err := j.conn.archiveForMerging(ctx, j.agent.quota)
	if err != nil {
		return nil, err
	}
	topic, err := archive.Topic(ctx, j.replica.ID.Topic, j.replica.ID.TopicID)
	if err != nil {
		return nil, err
	}
	partition := archive.Partition(j.replica.ID)
	return &repack.Merger{
		Rewriter: &rewrite.Rewriter{
			Archive: archive, Topic: topic, Partition: partition, Encrypter: &j.conn.mergeEncrypter, Quota: j.agent.quota,
		},
		Encoding: j.rule.Encoding, Cold: repack.ColdIn(partition),
	}, nil
}

func (j *syncJob) reportMerge(result repack.Result) {
	metrics, before, after := j.agent.metrics, result.Before, result.After
	for _, u := range result.Unreadable {
		metrics.mergeFailures.Inc()
		j.log.Warn().Err(u.Err).Int64("first", u.Entry.First).Int64("end", u.Entry.End).
			Msg("merging leaves out an entry that it cannot read; run 'sediment verify'")
	}
	if before.Entries > 0 {
		metrics.mergedEntries.Add(float64(before.Entries))
		metrics.mergedBytes.Add(float64(after.Bytes))
		j.log.Info().Int64("entries", before.Entries).Int64("into", after.Entries).Int64("bytes", after.Bytes).Msg("merged")
	}
}
