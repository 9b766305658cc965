package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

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

// readArchive routes the partitions by what can be read without waiting. While the response is
// empty, it waits a little for the store.
func (f *tieredFetch) readArchive(ctx context.Context) error {
	// Those that have waited longest come first, so that all advance when not all fit.
	slices.SortStableFunc(f.partitions, func(a, b *fetchPartition) int {
		return cmp.Compare(f.lastServed[a.partition], f.lastServed[b.partition])
	})
	for _, s := range f.partitions {
		f.routeWithoutStore(s)
	}
	f.resumeReads()
	for deadline := time.After(time.Until(f.deadline(maxEmptyDelay))); ; {
		if err := f.pollArchive(ctx); err != nil || f.bytes > 0 || !f.has(undecided) || f.leftToBroker() {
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

// resumeReads tells the cold reads and the session what this fetch wants of the archive.
func (f *tieredFetch) resumeReads() {
	type topicPartition struct {
		topic string
		index int32
	}
	wanted := make(map[topicPartition]readKey, len(f.partitions))
	for _, s := range f.partitions {
		if s.err == nil && s.route == undecided {
			wanted[topicPartition{s.partition.Topic, s.partition.Index}] = f.readKey(s)
		}
	}
	f.cold.Keep(func(w readKey, _ *readResult) bool {
		return wanted[topicPartition{w.partition.Topic, w.partition.Index}] == w
	})
	if session := f.session.Load(); session != nil {
		session.Resume(func(topic string, index int32) (int64, bool) {
			w, named := wanted[topicPartition{topic, index}]
			return w.offset, named
		})
	}
}

// storeIsLate reports whether a read has taken storeTimeout, and not because the client is slow to take its records.
func (f *tieredFetch) storeIsLate(w readKey) bool {
	if !f.cold.Overdue(w, storeTimeout) {
		return false
	}
	session := f.session.Load()
	return session == nil || !session.Backlogged(storeTimeout)
}

// leftToBroker reports whether it is the broker's turn, and it has a use for it.
func (f *tieredFetch) leftToBroker() bool {
	return f.secondTierOnly && f.options.Mode != KafkaPreferred && f.has(fromBroker)
}

// routeWithoutStore routes a partition that needs no answer from the store.
func (f *tieredFetch) routeWithoutStore(s *fetchPartition) {
	onBroker := s.asked.FetchOffset >= s.bounds.start
	excluded := f.options.excludes(s.partition.Topic, false) // only the store knows whether it is compacted
	switch mode := f.options.Mode; {
	case s.err != nil:
	case mode == KafkaPreferred && (onBroker || excluded):
		s.route = outOfRange
	case excluded, mode == ArchivePreferred && onBroker && f.shared.failing(s.partition):
		s.route = chooseRoute(mode, s.asked.FetchOffset, s.bounds.start, readResult{excluded: true})
	}
}

func (f *tieredFetch) readKey(s *fetchPartition) readKey {
	return readKey{s.clusterID, s.partition, s.leaderEpoch, s.asked.FetchOffset, f.req.IsolationLevel == readCommitted}
}

// pollArchive takes what needs no wait, and once more if a leader had to be asked first.
func (f *tieredFetch) pollArchive(ctx context.Context) error {
	needEpoch := f.pollPartitions(ctx)
	if len(needEpoch) == 0 {
		return nil
	}
	if err := f.validateEpoch(ctx, needEpoch); err != nil {
		return err
	}
	return f.validateEpoch(ctx, f.pollPartitions(ctx))
}

func (f *tieredFetch) pollPartitions(ctx context.Context) (needEpoch map[*partitionState]int32) {
	needEpoch = map[*partitionState]int32{}
	room := f.bytesLeft()
	for _, s := range f.partitions {
		if s.err != nil || s.route != undecided {
			continue
		}
		if room <= 0 && room < int(f.req.MaxBytes) { // even a limit of zero admits one batch
			f.full = true
			continue
		}
		w := f.readKey(s)
		o, ok := f.cold.Poll(ctx, w, max(min(int(s.asked.PartitionMaxBytes), room), 1))
		if ok {
			f.cold.Forget(w)
		} else if f.options.Mode == ArchivePreferred && w.offset >= s.bounds.start && f.storeIsLate(w) {
			o, ok = readResult{err: errStoreTimeout}, true
		}
		if o.needsEpoch {
			needEpoch[&s.partitionState] = o.extent.Epoch
		} else if ok {
			s.result, room = o, room-len(o.batches)
			f.acceptFromArchive(s)
		}
	}
	return needEpoch
}

func (f *tieredFetch) acceptFromArchive(s *fetchPartition) {
	s.route = chooseRoute(f.options.Mode, s.asked.FetchOffset, s.bounds.start, s.result)
	switch s.route {
	case fromArchive:
		if f.leftToBroker() || !f.reserve(s.result.batches) {
			s.route, f.full = undecided, true
			return
		}
		f.metrics.archiveBytes.Add(float64(len(s.result.batches)))
	case fromBroker:
		if err := s.result.err; err != nil && !errors.Is(err, archive.ErrGap) {
			f.report(fmt.Errorf("reading %s from the broker instead: %w", s.partition, err))
			f.shared.setFailed(s.partition)
		}
	case inTransaction:
		f.warn(fmt.Errorf("%w: a transaction at offset %d of %s, which the broker has dropped, has no archived outcome yet",
			ErrWaiting, s.result.extent.Stable, s.partition))
	case betweenTiers:
		switch err := f.checkBetweenTiers(&s.partitionState, s.result.extent.End); {
		case err == nil:
			s.route = fromBroker
		case errors.Is(err, ErrWaiting):
			f.warn(err)
		default:
			s.route, s.result.err = failed, err
		}
	}
	// An answer without records counts too, or idle partitions would keep the others from a slow store.
	f.serveCount++
	f.lastServed[s.partition] = f.serveCount
}

// writeAnswer writes a partition's answer, unless the broker's stands.
func (f *tieredFetch) writeAnswer(s *fetchPartition) {
	a, extent, offset := s.answer, s.result.extent, s.asked.FetchOffset
	switch {
	case s.err != nil:
		a.ErrorCode = kerr.NotLeaderForPartition.Code
		return
	case s.route == failed:
		a.ErrorCode = wire.FetchCode(f.report(s.result.err), f.req.Version)
		return
	case s.route == outOfRange:
		return
	case s.route != fromBroker:
		a.ErrorCode, a.RecordBatches = 0, []byte{} // librdkafka refuses null
		a.LogStartOffset, a.LastStableOffset, a.HighWatermark = min(s.bounds.start, offset), s.bounds.stable, s.bounds.end
	}
	if extent.Start < extent.End && a.ErrorCode == 0 {
		a.LogStartOffset = min(a.LogStartOffset, extent.Start)
	}
	if f.options.Mode == ArchiveOnly && (s.route == fromArchive || s.route == atEnd) {
		a.LogStartOffset = extent.Start
		a.LastStableOffset, a.HighWatermark = max(extent.Stable, offset), max(extent.End, offset)
	}
	if s.route == fromArchive {
		// Recent bounds can trail the archive, and a client would take that for the end.
		a.LastStableOffset, a.HighWatermark = max(a.LastStableOffset, extent.Stable), max(a.HighWatermark, extent.End)
		a.RecordBatches = s.result.batches
		a.AbortedTransactions = wire.AbortedTransactions(s.result.aborted)
	}
	if s.route == undecided && a.HighWatermark <= offset { // likewise, and the end is not known
		a.LastStableOffset, a.HighWatermark = -1, -1
	}
}
