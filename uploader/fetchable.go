package uploader

import (
	"context"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
)

// recheckIntervals is how many retention intervals pass between two reads of a manifest that lacks fetchable offsets.
const recheckIntervals = 5

// fetchableOffsets counts the offsets that the broker serves, and that a sync has passed without archiving them.
// Those are in Kafka's own tiered storage, or in a gap. The sync has looked for them
// on the disk, so the broker need not be asked where its disk starts.
func (l *leaderState) fetchableOffsets() (offsets int64) {
	a := &l.archive
	if !a.loaded || !l.sync.known {
		return 0
	}
	passed := manifest.Range{First: max(l.position.LogStart, a.floor), End: l.sync.doneOffset}
	offsets = passed.Intersect(manifest.Range{End: a.start}).Len()
	for _, gap := range a.gaps {
		offsets += passed.Intersect(manifest.Range{First: gap[0], End: gap[1]}).Len()
	}
	return offsets
}

// noteFetchable warns of offsets that have become fetchable, and plans when to look at them again.
func (w *dirWorker) noteFetchable(p *partition, now time.Time) {
	l, a := p.leader, w.agent
	switch offsets := l.fetchableOffsets(); {
	case offsets == 0:
		l.archive.recheckAt = time.Time{}
	case l.archive.recheckAt.IsZero():
		l.archive.recheckAt = a.nextRecheck(now)
		if l.topic.dueForFetchableWarning(now) {
			a.options.Log.Warn().Stringer("partition", p.replica.ID).Int64("offsets", offsets).
				Str("command", a.backfillCommand([]string{p.replica.ID.Topic})).
				Msg("the archive lacks offsets of this topic that the brokers still serve and the agent cannot read " +
					"from disk, such as history in Kafka's own tiered storage; this command copies them")
		}
	}
}

// dueForFetchableWarning is true at most once an hour, since one command serves all of a topic's partitions.
func (t *ledTopic) dueForFetchableWarning(now time.Time) bool {
	last := t.warnedOfFetchable.Load()
	return (last == nil || now.Sub(*last) > time.Hour) && t.warnedOfFetchable.CompareAndSwap(last, &now)
}

func (a *Agent) nextRecheck(now time.Time) time.Time {
	return now.Add(recheckIntervals * a.options.RetentionInterval)
}

func (s *archiveSummary) recheckDue(now time.Time) bool {
	return !s.recheckAt.IsZero() && !now.Before(s.recheckAt)
}

// recheckFetchable takes in what a backfill has added. An idle partition has no sync that would.
func (j *syncJob) recheckFetchable(ctx context.Context) {
	if now := time.Now(); j.archive.recheckDue(now) {
		j.archive.recheckAt = j.agent.nextRecheck(now)
		j.updateSummary(ctx, true)
	}
}

func (a *Agent) backfillCommand(topics []string) string {
	if a.options.BackfillCommand == nil {
		return "sediment backfill --from-brokers"
	}
	return a.options.BackfillCommand(topics)
}
