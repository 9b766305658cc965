package uploader

import (
	"context"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
)

// commit adds the entries of ready to the manifest, in one conditional write.
func (p *pass) commit(ctx context.Context, ready []copied) error {
	// Readers take an entry that is older than one before it for a sign of a backfill.
	now := p.stamp()
	for _, c := range ready {
		for i, a := range c.additions {
			if a.Kind == manifest.Data {
				c.additions[i].Uploaded = now
			}
		}
	}
	if err := p.judgeDeletions(ctx, ready); err != nil {
		return err
	}
	var additions []addition
	var end int64
	for _, c := range ready {
		for _, a := range c.additions {
			additions, end = append(additions, a), max(end, a.End)
		}
	}
	if len(additions) == 0 {
		return nil
	}
	if err := p.confirm(ctx, end); err != nil {
		return err
	}
	var gaps []manifest.Range
	next, err := p.place.Update(ctx, p.current, func(edit *manifest.Edit) (err error) {
		gaps, err = p.add(ctx, edit, ready)
		return err
	})
	if err != nil {
		return err
	}
	p.current = next
	p.report(additions, gaps)
	return nil
}

// add puts ready into the edit, and returns the gaps that this opens.
func (p *pass) add(ctx context.Context, edit *manifest.Edit, ready []copied) (gaps []manifest.Range, err error) {
	if p.fenced {
		if err := edit.Fence(p.leaderEpoch); err != nil {
			return nil, err
		}
	}
	for _, c := range ready {
		if err := p.stillPlanned(edit.Base(), c.piece); err != nil {
			return nil, err
		}
		additions := slices.Clone(c.additions)
		if c.End <= p.planned.Start() {
			slices.Reverse(additions)
		}
		for _, a := range additions {
			gap, err := p.addOne(ctx, edit, c.piece, a)
			if err != nil {
				return nil, err
			}
			if gap.Len() > 0 {
				gaps = append(gaps, gap)
			}
		}
	}
	return gaps, nil
}

func (p *pass) addOne(ctx context.Context, edit *manifest.Edit, from piece, a addition) (gap manifest.Range, err error) {
	if a.Abandoned, err = p.abandoned(ctx, edit, from.segment, a); err != nil {
		return gap, err
	}
	if len(a.Abandoned) > 0 {
		p.log.Warn().Int64("first", a.First).Ints64("producer_ids", a.Abandoned).
			Msg("compaction may have removed the markers of transactions that are open here; they count as aborted")
	}
	if gap, err = edit.Add(ctx, a.Entry, a.transactions); a.Kind == manifest.Gap {
		gap = a.Range
	}
	if n := len(a.Epochs); n > 0 && a.End > p.current.End && p.leaderEpoch != manifest.NoEpoch && a.Epochs[n-1].Epoch > p.leaderEpoch {
		edit.ForgetEpoch()
	}
	return gap, err
}

// stillPlanned refuses a piece if another writer has undone what its plan rested on.
func (p *pass) stillPlanned(stored *manifest.Manifest, what piece) error {
	appends := what.End > p.current.End
	if stored.Generation != p.planned.Generation || stored.Floor > what.First || appends && stored.End != p.current.End {
		return fmt.Errorf("%w since offsets [%d, %d) were planned", manifest.ErrStale, what.First, what.End)
	}
	return nil
}

func (p *pass) report(additions []addition, gaps []manifest.Range) {
	for _, a := range additions {
		if a.Kind == manifest.Data {
			p.log.Debug().Int64("first", a.First).Int64("end", a.End).Int64("bytes", a.Log.Size).Str("stem", a.Stem).Msg("committed an entry")
		}
		if a.Deletions == manifest.DeletionsMissing {
			p.log.Warn().Int64("first", a.First).Int64("end", a.End).
				Msg("deletions may be missing: compaction may have removed tombstones at these offsets before they were copied")
		}
	}
	for _, gap := range gaps {
		p.log.Warn().Int64("first", gap.First).Int64("end", gap.End).
			Msg("recorded a gap: these offsets could not be read here; a backfill from a replica that has them fills it")
	}
	p.onCommit(additions, gaps)
}

// skipTo records as lost whatever lies between the archive's end and offset.
func (p *pass) skipTo(ctx context.Context, offset int64) error {
	lost := manifest.Range{First: p.current.End, End: offset}
	if lost.Len() == 0 {
		return nil
	}
	return p.commit(ctx, []copied{{piece: piece{Range: lost}, additions: []addition{{Entry: manifest.Entry{Range: lost, Kind: manifest.Gap}}}}})
}
