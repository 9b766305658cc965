package repair

import (
	"cmp"
	"context"
	"time"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// commit puts the topic on hold, writes the objects that the plan needs, and then the manifest.
func (p *partitionRepair) commit(ctx context.Context, s *partitionScan, pl *plan) error {
	if err := p.topic.hold(ctx); err != nil {
		return err
	}
	p.chooseGeneration(s, pl.stored)
	if err := p.fetchBorrowed(ctx, pl); err != nil {
		return err
	}
	transactions := map[string]manifest.Transactions{}
	b := manifest.Blueprint{
		Generation:   p.generation,
		Transactions: func(e manifest.Entry) manifest.Transactions { return transactions[e.Stem] },
		Adopted:      pl.adopted, Sealed: pl.sealed, ErasedBelow: pl.mark, Floor: pl.stored.inheritedFloor,
	}
	if len(pl.history) == 0 {
		b.EmptyEnd = max(pl.adopted.Offset, pl.horizon)
	}
	abandoned := map[int64][]int64{}
	for _, e := range pl.stored.history {
		if len(e.Abandoned) > 0 {
			abandoned[e.First] = e.Abandoned
		}
	}
	for _, historyEntry := range pl.history {
		e, err := p.store(ctx, *historyEntry.logRange)
		if err != nil {
			return err
		}
		if e.Abandoned = abandoned[e.First]; e.Abandoned == nil && historyEntry.described {
			e.Abandoned = historyEntry.Abandoned
		}
		if e.Txn.Size > 0 {
			transactions[e.Stem] = historyEntry.transactions
		}
		b.History = append(b.History, e)
	}
	for _, d := range pl.kept {
		b.Diverged = append(b.Diverged, d.Divergence)
	}
	for _, planned := range pl.setAside {
		made, err := p.storeBranch(ctx, s, planned)
		if err != nil {
			return err
		}
		b.SetAside = append(b.SetAside, made)
	}
	_, err := p.rebuilder.Commit(ctx, b)
	return err
}

// chooseGeneration picks one above all that the partition has had. A lost
// manifest may have had one that no object shows, under which a writer is still
// uploading, so it is at least the time in milliseconds, which no count reaches.
func (p *partitionRepair) chooseGeneration(s *partitionScan, now stored) {
	var highest int64
	if now.manifest != nil {
		highest = now.manifest.Generation
	}
	for _, object := range s.Objects {
		highest = max(highest, object.Generation)
	}
	if p.refill != nil && p.refill.stored.manifest != nil {
		highest = max(highest, p.refill.stored.manifest.Generation)
	}
	if p.generation <= highest {
		p.generation = max(highest+1, time.Now().UnixMilli())
		clear(p.copies) // a sweep may have deleted them
	}
}

func (p *partitionRepair) storeBranch(ctx context.Context, s *partitionScan, planned branch) (manifest.Branch, error) {
	made := manifest.Branch{Offset: planned.offset, Time: cmp.Or(planned.time, p.started), Damaged: planned.damaged}
	for _, part := range planned.ranges {
		if part.hasErased() || part.borrowed {
			cleaned, err := p.store(ctx, part)
			if err != nil {
				return made, err
			}
			part.Entry = cleaned
		}
		part.Uploaded = cmp.Or(part.Uploaded, p.started)
		if planned.damaged {
			// An entry has two indexes, and those that are there may help to read the object by hand.
			lacking := entry.Indexes{}
			indexes := map[string]*manifest.Object{layout.IndexSuffix: &part.Index, layout.TimeIndexSuffix: &part.TimeIndex}
			for suffix, described := range indexes {
				object, listed := s.Objects[part.Stem+suffix]
				described.Size = object.Size
				if !listed {
					lacking[part.Stem+suffix] = nil
				}
			}
			if err := lacking.Put(ctx, p.partition); err != nil {
				return made, err
			}
		}
		made.Entries = append(made.Entries, part.Entry)
	}
	return made, nil
}
