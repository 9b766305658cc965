package ingest

import (
	"context"
	"errors"
	"fmt"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/manifest"
)

// Leader answers for the partition's leader, at the epoch of the job's [Fence].
type Leader interface {
	// EpochEnd returns the highest epoch up to asked in the leader's log, and where it ends. Both are -1 if it cannot say.
	EpochEnd(ctx context.Context, asked int32) (EpochOffset, error)
	// AllBelowEpoch reports whether every replica knows only epochs below this one.
	AllBelowEpoch(ctx context.Context, epoch int32) (bool, error)
}

// RewindError is evidence that the cluster has gone back to an earlier state. No election explains it.
type RewindError string

func (e RewindError) Error() string { return string(e) }

// End returns the archive's end, and the epoch of its last batch.
func (p *Partition) End() EpochOffset { return EpochOffset{p.current.End, p.current.EndEpoch} }

// FollowLeader leaves the archive a prefix of the leader's log, or fails.
// verified is an end of the archive that is known to be one.
func (p *Partition) FollowLeader(ctx context.Context, leader Leader, verified EpochOffset) error {
	end := p.End()
	if written := max(p.current.LeaderEpoch, end.Epoch); written > p.job.Fence.Epoch() {
		return p.explainHigherEpoch(ctx, leader, written)
	}
	if end == verified {
		return nil
	}
	// The batches themselves outrank what the broker remembers of its epochs.
	comparison, err := p.compareLastBatch(ctx)
	if err != nil || comparison == sameBatch {
		return err
	}
	if err := p.truncateToLeader(ctx, leader); err != nil {
		return err
	}
	if comparison == rewritten && p.End() == end {
		return RewindError(fmt.Sprintf(
			"the archive and the broker have different records at offset %d, both of leader epoch %d", end.Offset-1, end.Epoch))
	}
	return nil
}

// explainHigherEpoch is for an archive with a higher epoch than the broker's.
// Nearly always another broker leads now, and this one is yet to hear of it.
func (p *Partition) explainHigherEpoch(ctx context.Context, leader Leader, written int32) error {
	epoch := p.job.Fence.Epoch()
	evidence := fmt.Sprintf("the archive has leader epoch %d, and the broker reports %d", written, epoch)
	switch behind, err := leader.AllBelowEpoch(ctx, written); {
	case err != nil:
		return fmt.Errorf("%w: %s. Either this broker is cut off from its cluster, or the cluster was put back to an earlier state; "+
			"every replica must answer to tell which: %w", manifest.ErrStale, evidence, err)
	case !behind:
		return fmt.Errorf("%w: %s. Other brokers know better, so check this one's connection to its controller", manifest.ErrStale, evidence)
	case p.current.LeaderEpoch > epoch:
		return RewindError(evidence)
	}
	if comparison, err := p.compareLastBatch(ctx); err != nil {
		return err
	} else if comparison != sameBatch {
		return RewindError(evidence)
	}
	// The archive ends in the leader's own batch from before the epochs started again, as a backfill can leave it.
	if err := p.job.Fence.Confirm(ctx, p.current.End); err != nil {
		return err
	}
	return p.updateIfUnchanged(ctx, func(edit *manifest.Edit) error {
		edit.ForgetEpoch()
		return edit.Fence(epoch)
	})
}

// truncateToLeader truncates the archive as a follower would its log. Only an answer with an offset ever truncates.
func (p *Partition) truncateToLeader(ctx context.Context, leader Leader) error {
	for p.current.EndEpoch != manifest.NoEpoch {
		asked := p.current.EndEpoch
		answer, err := leader.EpochEnd(ctx, asked)
		if err != nil || answer.Epoch < 0 || answer.Offset < 0 {
			return err
		}
		end, matched := answer.Offset, answer.Epoch == asked
		if matched && asked == p.job.Fence.Epoch() && end < p.current.End {
			// A leader's log only grows while its epoch lasts.
			return RewindError(fmt.Sprintf(
				"leader epoch %d ends at offset %d in the archive, and at %d on the broker that still leads in it", asked, p.current.End, end))
		}
		if !matched {
			matched, err = p.epochCompactedAway(ctx, end)
		}
		if !matched && err == nil {
			// The leader never had our last epoch. What we share ends where either moved on.
			end, err = p.firstAbove(ctx, answer.Epoch, end)
		}
		if err != nil || end >= p.current.End {
			return err
		}
		if err := p.Truncate(ctx, end); err != nil || matched {
			return err
		}
	}
	return nil
}

// epochCompactedAway reports whether compaction explains why the leader lacks an
// epoch. A replica that copied a compacted log knows only the epochs that still
// had a batch, so there it takes a batch below end to contradict the archive.
func (p *Partition) epochCompactedAway(ctx context.Context, end int64) (bool, error) {
	compacted, err := p.job.Source.Compacted(ctx)
	if err != nil || !compacted {
		return false, err
	}
	err = p.CheckLineage(ctx, end)
	if errors.Is(err, ErrOtherLineage) {
		return false, nil
	}
	return err == nil, err
}

// firstAbove returns the offset from which all archived epochs are higher, if
// that is below limit. Higher ones before that date from before the epochs started again.
func (p *Partition) firstAbove(ctx context.Context, epoch int32, limit int64) (int64, error) {
	first := limit
	for e, err := range p.archived.Entries(ctx, p.current, 0) {
		if err != nil {
			return 0, p.staleIfReplaced(ctx, err)
		}
		for _, start := range e.Epochs {
			if start.Epoch > epoch {
				first = min(first, start.First)
			} else {
				first = limit
			}
		}
	}
	return first, nil
}

// Truncate makes the archive end at offset, and keeps the entries after that as diverged.
func (p *Partition) Truncate(ctx context.Context, offset int64) error {
	oldEnd := p.current.End
	head, err := p.keepHead(ctx, offset)
	if err != nil {
		return p.staleIfReplaced(ctx, err)
	}
	err = p.updateIfUnchanged(ctx, func(edit *manifest.Edit) error {
		if err := edit.Fence(p.job.Fence.Epoch()); err != nil {
			return err
		}
		if err := edit.Truncate(ctx, offset, p.engine.Now()); err != nil || head == nil {
			return err
		}
		_, err := edit.Add(ctx, head.Entry, head.Transactions)
		return err
	})
	if err == nil {
		p.job.Log.Warn().Int64("first", offset).Int64("end", oldEnd).
			Msg("the leader's log no longer has these archived offsets; their entries are kept as diverged")
	}
	return err
}

// keepHead makes an entry of the part before offset of the entry that offset falls
// inside. It comes from the store, since the broker may have dropped it.
func (p *Partition) keepHead(ctx context.Context, offset int64) (*entry.Written, error) {
	e, err := p.entryAt(ctx, offset)
	if err != nil || e.Kind != manifest.Data || e.First == offset {
		return nil, err
	}
	var head *entry.Written
	if e.Encrypted() {
		head, err = p.writer(nil).ShareHead(ctx, e, offset)
	} else {
		head, err = p.copyHead(ctx, e, offset)
	}
	if err != nil || head == nil || head.End <= p.current.Floor {
		return nil, err
	}
	head.Uploaded, head.Modified, head.Abandoned, head.Deletions = e.Uploaded, e.Modified, e.Abandoned, e.Deletions
	// Nothing tells where the erased records were. Each has left an offset without a record.
	head.Merges, head.Erased = e.Merges, min(e.Erased, head.Len()-head.Records-head.Markers)
	if head.MaxTimestamp < 0 && e.MaxTimestamp >= 0 { // an erasure has taken its timestamps, and it must still age
		head.Modified = e.Written().UTC()
	}
	return head, nil
}

// copyHead uploads the head anew, so that the diverged records go when their entry does.
func (p *Partition) copyHead(ctx context.Context, e manifest.Entry, offset int64) (*entry.Written, error) {
	if err := p.allowEncoding(ctx); err != nil {
		return nil, err
	}
	stream, err := entry.NewLog(p.archived, e, nil).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	head, _, err := p.writeEntry(ctx, p.writer(nil), stream.File, manifest.Range{First: e.First, End: offset})
	return head, err
}
