package manifest

import "fmt"

// An archive begins at Kafka's log start. Batches are stored whole, so where
// that lies inside one, the floor hides the batch's first records. Unlike one
// that a deletion has raised, such a floor can be lowered again.

// RemovedBelow returns the floor that trims and retention have set. It is below
// Floor only while that hides records below the log start.
func (m *Manifest) RemovedBelow() int64 {
	if m.BelowLogStart.Len() > 0 && m.BelowLogStart.End == m.Floor {
		return m.BelowLogStart.First
	}
	return m.Floor
}

// HideBelowLogStart raises the floor to a log start that lies inside a batch.
// It deletes nothing, and refuses to hide what the archive already serves.
func (e *Edit) HideBelowLogStart(logStart int64) error {
	switch err := e.checkWritable(); {
	case err != nil:
		return err
	case logStart <= max(e.next.Floor, e.next.Adopted.Offset): // adopted history stays in view
		return nil
	case logStart > e.span().First:
		return fmt.Errorf("%w: it starts at offset %d, below the log start, %d", ErrStale, e.span().First, logStart)
	}
	e.next.BelowLogStart = Range{e.next.RemovedBelow(), logStart}
	e.next.Floor, e.changed = logStart, true
	return nil
}

// RevealBelowLogStart lowers the floor to [Manifest.RemovedBelow]. It does
// nothing while the entries start exactly at the floor: that is inside a batch,
// where no earlier entry could end. Add that batch first.
func (e *Edit) RevealBelowLogStart() {
	if floor := e.next.RemovedBelow(); floor < e.next.Floor && e.span().First != e.next.Floor {
		e.next.Floor, e.next.BelowLogStart, e.changed = floor, Range{}, true
	}
}

// clampHidden notes that the offsets below removed are gone for good, and
// ends BelowLogStart at the floor, which a cut may have lowered.
func (e *Edit) clampHidden(removed int64) {
	hidden := e.next.BelowLogStart.Intersect(Range{removed, e.next.Floor})
	if hidden.Len() == 0 {
		hidden = Range{}
	}
	if hidden != e.next.BelowLogStart {
		e.next.BelowLogStart, e.changed = hidden, true
	}
}
