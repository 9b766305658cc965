package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/wire"
)

const (
	// coldMaxAge is how long a cold read's result waits for its client. After that its bounds may be untrue.
	coldMaxAge = 5 * time.Second
	// storeTimeout is how long a read may take where the broker could serve it instead.
	storeTimeout = 3 * time.Second
)

var errStoreTimeout = fmt.Errorf("the store has not answered for %s", storeTimeout)

// consult routes the slots by what the archive has at hand. While the response is
// empty, it waits a little for the store.
func (f *fetching) consult(ctx context.Context) error {
	// Those that have waited longest come first, so that all advance when not all fit.
	slices.SortStableFunc(f.slots, func(a, b *slot) int { return cmp.Compare(f.served[a.partition], f.served[b.partition]) })
	wanted := map[want]bool{}
	for _, s := range f.slots {
		if f.bypass(s); s.err == nil && s.route == undecided {
			wanted[f.want(s)] = true
		}
	}
	f.cold.Keep(func(w want, _ *outcome) bool { return wanted[w] })
	for deadline := time.After(time.Until(f.deadline(maxHold))); ; {
		if err := f.gather(ctx); err != nil || f.bytes > 0 || !f.has(undecided) || f.leftToBroker() {
			return err
		}
		select {
		case <-f.cold.Finished():
		case <-deadline:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// leftToBroker reports whether it is the broker's turn, and it has a use for it.
func (f *fetching) leftToBroker() bool {
	return f.yielding && f.options.Mode != KafkaPreferred && f.has(fromBroker)
}

// bypass routes a slot that needs no word from the store.
func (f *fetching) bypass(s *slot) {
	onBroker := s.asked.FetchOffset >= s.log.start
	excluded := f.options.excludes(s.partition.Topic, false) // only the store knows whether it is compacted
	switch mode := f.options.Mode; {
	case s.err != nil:
	case mode == KafkaPreferred && (onBroker || excluded):
		s.route = outOfRange
	case excluded, mode == ArchivePreferred && onBroker && f.notes.failing(s.partition):
		s.route = choose(mode, s.asked.FetchOffset, s.log.start, outcome{excluded: true})
	}
}

func (f *fetching) want(s *slot) want {
	return want{s.clusterID, s.partition, s.leaderEpoch, s.asked.FetchOffset, f.req.IsolationLevel == readCommitted}
}

// gather takes what is at hand, and once more if a leader had to be asked first.
func (f *fetching) gather(ctx context.Context) error {
	unvouched := f.pollSlots(ctx)
	if len(unvouched) == 0 {
		return nil
	}
	if err := f.vouch(ctx, unvouched); err != nil {
		return err
	}
	return f.vouch(ctx, f.pollSlots(ctx))
}

func (f *fetching) pollSlots(ctx context.Context) (unvouched map[*subject]int32) {
	unvouched = map[*subject]int32{}
	room := f.room()
	for _, s := range f.slots {
		if s.err != nil || s.route != undecided {
			continue
		}
		if room <= 0 && room < int(f.req.MaxBytes) { // even a limit of zero admits one batch
			f.full = true
			continue
		}
		w := f.want(s)
		o, ok := f.cold.Poll(ctx, w, max(min(int(s.asked.PartitionMaxBytes), room), 1))
		if ok {
			f.cold.Forget(w)
		} else if f.options.Mode == ArchivePreferred && w.offset >= s.log.start && f.cold.Overdue(w, storeTimeout) {
			o, ok = outcome{err: errStoreTimeout}, true
		}
		if o.unvouched {
			unvouched[&s.subject] = o.extent.Epoch
		} else if ok {
			s.outcome, room = o, room-len(o.batches)
			f.accept(s)
		}
	}
	return unvouched
}

func (f *fetching) accept(s *slot) {
	s.route = choose(f.options.Mode, s.asked.FetchOffset, s.log.start, s.outcome)
	switch s.route {
	case fromArchive:
		if f.leftToBroker() || !f.take(s.outcome.batches) {
			s.route, f.full = undecided, true
			return
		}
		f.turn++
		f.served[s.partition] = f.turn
		f.metrics.archiveBytes.Add(float64(len(s.outcome.batches)))
	case fromBroker:
		if err := s.outcome.err; err != nil && !errors.Is(err, archive.ErrGap) {
			f.report(fmt.Errorf("reading %s from the broker instead: %w", s.partition, err))
			f.notes.setFailed(s.partition)
		}
	case inTransaction:
		f.warn(fmt.Errorf("%w: a transaction at offset %d of %s, which the broker has dropped, has no archived outcome yet",
			ErrWaiting, s.outcome.extent.Stable, s.partition))
	case inHole:
		switch err := f.hole(&s.subject, s.outcome.extent.End); {
		case err == nil:
			s.route = fromBroker
		case errors.Is(err, ErrWaiting):
			f.warn(err)
		default:
			s.route, s.outcome.err = failed, err
		}
	}
}

// settle writes a slot's answer, unless the broker's stands.
func (f *fetching) settle(s *slot) {
	a, extent, offset := s.answer, s.outcome.extent, s.asked.FetchOffset
	switch {
	case s.err != nil:
		a.ErrorCode = kerr.NotLeaderForPartition.Code
		return
	case s.route == failed:
		a.ErrorCode = wire.FetchCode(f.report(s.outcome.err), f.req.Version)
		return
	case s.route == outOfRange:
		return
	case s.route != fromBroker:
		a.ErrorCode, a.RecordBatches = 0, []byte{} // librdkafka refuses null
		a.LogStartOffset, a.LastStableOffset, a.HighWatermark = min(s.log.start, offset), s.log.stable, s.log.end
	}
	if extent.Start < extent.End && a.ErrorCode == 0 {
		a.LogStartOffset = min(a.LogStartOffset, extent.Start)
	}
	if f.options.Mode == ArchiveOnly && (s.route == fromArchive || s.route == atEnd) {
		a.LogStartOffset, a.LastStableOffset, a.HighWatermark = extent.Start, max(extent.Stable, offset), max(extent.End, offset)
	}
	if s.route == fromArchive {
		// Recent bounds can trail the archive, and a client would take that for the end.
		a.LastStableOffset, a.HighWatermark = max(a.LastStableOffset, extent.Stable), max(a.HighWatermark, extent.End)
		a.RecordBatches = s.outcome.batches
		for _, t := range s.outcome.aborted {
			a.AbortedTransactions = append(a.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: t.Producer, FirstOffset: t.First})
		}
	}
	if s.route == undecided && a.HighWatermark <= offset { // likewise, and the end is not known
		a.LastStableOffset, a.HighWatermark = -1, -1
	}
}
