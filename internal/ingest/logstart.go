package ingest

import (
	"context"

	"github.com/sediment-kafka/sediment/manifest"
)

// Records below a log start can stay on disk for days, and may be ones that
// their owner has erased with DeleteRecords. So no writer makes an archive
// start below the log start that it first saw. The archive's end and its gaps
// take whatever is on disk: those offsets were in the log when it began.

// HideBelowLogStart sets the floor if an upload up to bound would make the archive start
// inside a batch. It sets none elsewhere, so that an older copy of the log can still be backfilled.
func (p *Partition) HideBelowLogStart(ctx context.Context, bound int64) error {
	var starts []int64
	if m := p.current; m.Start() == m.End {
		starts = append(starts, m.End) // whoever created the manifest may not have got this far
	}
	if p.job.LogStart < min(p.current.Start(), bound) {
		starts = append(starts, p.job.LogStart)
	}
	for _, start := range starts {
		if start <= p.current.Floor {
			continue
		}
		first, err := p.job.Source.Segments().BatchStart(start)
		if err == nil && first < start {
			err = p.updateIfUnchanged(ctx, func(edit *manifest.Edit) error { return edit.HideBelowLogStart(start) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// RevealBelowLogStart undoes HideBelowLogStart, and reports whether that has lowered the floor.
func (p *Partition) RevealBelowLogStart(ctx context.Context) (bool, error) {
	next, err := p.archived.Update(ctx, p.current, func(edit *manifest.Edit) error {
		edit.RevealBelowLogStart()
		return nil
	})
	return err == nil && next.Floor < p.current.Floor, err
}
