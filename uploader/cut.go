package uploader

import (
	"context"
	"errors"
	"fmt"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

// epochEnd asks the leader where an epoch ends in its log. See [cluster.Node.EpochEnd].
type epochEnd func(ctx context.Context, asked int32) (epoch int32, end int64, err error)

// follow cuts the archive back, as a follower would its log, until it is a
// prefix of the leader's. Only an answer with an offset ever cuts.
func (p *pass) follow(ctx context.Context, segments []watcher.Segment, ask epochEnd) error {
	for p.current.EndEpoch != manifest.NoEpoch {
		asked := p.current.EndEpoch
		epoch, end, err := ask(ctx, asked)
		if err != nil || epoch < 0 || end < 0 {
			return err
		}
		matched := epoch == asked
		if matched && asked == p.leaderEpoch && end < p.current.End {
			// A leader's log only grows while its epoch lasts.
			return rewindError(fmt.Sprintf("leader epoch %d ends at offset %d in the archive, and at %d on the broker that still leads in it", asked, p.current.End, end))
		}
		if !matched {
			if matched, err = p.compactedAway(ctx, segments, end); err != nil {
				return err
			}
		}
		if !matched {
			// The leader never had our last epoch. What we share ends where either moved on.
			if end, err = p.firstAbove(ctx, epoch, end); err != nil {
				return err
			}
		}
		if end >= p.current.End {
			return nil
		}
		if err := p.cut(ctx, end); err != nil || matched {
			return err
		}
	}
	return nil
}

// compactedAway reports whether compaction explains why the leader lacks an
// epoch. A replica that copied a compacted log knows only the epochs that still
// had a batch, so there it takes a batch below end to contradict the archive.
func (p *pass) compactedAway(ctx context.Context, segments []watcher.Segment, end int64) (bool, error) {
	compacted, err := p.compacted(ctx)
	if err != nil || !compacted {
		return false, err
	}
	if err = checkLineage(ctx, p.place, p.current, segments, end); errors.Is(err, errOtherLineage) {
		return false, nil
	}
	return err == nil, err
}

// firstAbove returns the offset from which all archived epochs are higher, if
// that is below limit. Higher ones before that date from before the epochs started again.
func (p *pass) firstAbove(ctx context.Context, epoch int32, limit int64) (int64, error) {
	first := limit
	for e, err := range p.place.Entries(ctx, p.current, 0) {
		if err != nil {
			return 0, err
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

func (p *pass) cut(ctx context.Context, offset int64) error {
	before := p.current
	head, err := p.copyHead(ctx, offset)
	if err != nil {
		return err
	}
	next, err := p.place.Update(ctx, before, func(edit *manifest.Edit) error {
		if edit.Base().Revision != before.Revision {
			return manifest.ErrStale
		}
		if err := edit.Fence(p.leaderEpoch); err != nil {
			return err
		}
		if err := edit.Cut(ctx, offset, p.stamp()); err != nil || head == nil {
			return err
		}
		_, err := edit.Add(ctx, head.Entry, head.transactions)
		return err
	})
	if err != nil {
		return err
	}
	p.planned, p.current = next, next
	p.log.Warn().Int64("first", offset).Int64("end", before.End).
		Msg("the leader's log no longer has these archived offsets; their entries are kept as diverged")
	return nil
}

// copyHead uploads anew the part before offset of the entry that offset falls
// inside. It comes from the store, since the broker may have dropped it. With a
// copy, every entry's objects, checksums and transactions stay exactly its own.
func (p *pass) copyHead(ctx context.Context, offset int64) (*addition, error) {
	for e, err := range p.place.Entries(ctx, p.current, offset) {
		if err != nil || e.Kind != manifest.Data || e.First >= offset {
			return nil, err
		}
		object := p.place.OpenObject(ctx, e.Stem+layout.LogSuffix)
		head, _, err := p.upload(ctx, segment.File{Data: object, Size: e.Log.Size, Base: e.First}, manifest.Range{First: e.First, End: offset})
		if err != nil || head == nil || head.End <= p.current.Floor {
			return nil, err
		}
		head.Uploaded, head.Modified, head.Abandoned, head.Deletions = e.Uploaded, e.Modified, e.Abandoned, e.Deletions
		return head, nil
	}
	return nil, nil
}
