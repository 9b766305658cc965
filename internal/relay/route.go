package relay

import (
	"fmt"

	"github.com/sediment-kafka/sediment/internal/archive"
)

// route is where a partition's answer comes from.
type route int

const (
	// undecided answers nothing this time: the archive has yet to say, or the response is full.
	undecided route = iota
	fromArchive
	fromBroker
	// outOfRange lets the broker's error stand, and with it the client's reset policy.
	outOfRange
	// failed passes on the archive's error.
	failed
	// atEnd answers nothing, because the archive alone is read and has no more.
	atEnd
	// inTransaction waits for the outcome of a transaction that only the archive has.
	inTransaction
	// betweenTiers is between the archive's end and the broker's start.
	betweenTiers
)

// chooseRoute routes a fetch that the broker has authorised, and answered with OFFSET_OUT_OF_RANGE.
func chooseRoute(mode Mode, offset, brokerStart int64, o readResult) route {
	archiveOnly := mode == ArchiveOnly && !o.excluded
	switch {
	case len(o.batches) > 0:
		return fromArchive
	case !archiveOnly && offset >= brokerStart:
		return fromBroker
	case o.err != nil:
		return failed
	case offset < o.extent.Start:
		return outOfRange
	case archiveOnly:
		return atEnd
	case !o.extent.Begun:
		return outOfRange
	case offset < o.extent.End:
		return inTransaction
	}
	return betweenTiers
}

// checkBetweenTiers returns [ErrWaiting] while the offsets between the tiers may still arrive.
// After that it returns a gap, or nil if gaps are skipped.
func (r *Relay) checkBetweenTiers(s *partitionState, archiveEnd int64) error {
	where := fmt.Sprintf("offsets [%d, %d) of %s", archiveEnd, s.bounds.start, s.partition)
	switch {
	case r.shared.waited(s.partition, archiveEnd) < r.options.GapWait:
		return fmt.Errorf("%w: the broker has dropped %s, and they are not archived yet", ErrWaiting, where)
	case r.source.ReaderOptions.SkipGaps:
		return nil
	}
	return fmt.Errorf("a %w at %s, which the broker has dropped and no agent archived within %s; "+
		"skipping gaps (--on-gap skip) reads on", archive.ErrGap, where, r.options.GapWait)
}

func (r *Relay) warn(err error) {
	r.metrics.waits.Inc()
	r.options.OnError(err)
}
