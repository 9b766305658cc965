package consume

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/rs/zerolog"
)

// cursor is the position in one partition.
type cursor struct {
	partition   int32
	offset, end int64
	// inRange means that a fetch has found the offset in range, which one that the user chose may not be.
	inRange bool
	// startUnknown means that nothing was archived yet, so offset 0 is only a guess at the start.
	startUnknown bool
	// storeFailures counts those since the last answer.
	storeFailures int
	wait          transactionWait
	// epochs is what led up to offset, and leaderEpoch is the one under which that was last found to hold.
	epochs      epochHistory
	leaderEpoch int32
	// fenced means that the last answer was FENCED_LEADER_EPOCH.
	fenced bool
}

func (c *cursor) moveTo(position epochOffset) {
	c.offset, c.epochs = position.offset, epochHistory{}.add(position.epoch, position.offset)
}

// transactionWait is a cursor's wait at an open transaction.
type transactionWait struct {
	offset int64
	since  time.Time
	logged bool
}

// shouldLog reports, once for each offset, that the wait there has lasted for delay.
func (w *transactionWait) shouldLog(offset int64, delay time.Duration, now time.Time) bool {
	if w.since.IsZero() || w.offset != offset {
		*w = transactionWait{offset: offset, since: now}
	}
	due := !w.logged && now.Sub(w.since) >= delay
	w.logged = w.logged || due
	return due
}

func (s *session) unfinished() []int32 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.cursors)), func(p int32) bool {
		return s.cursors[p].inRange && s.cursors[p].offset >= s.cursors[p].end
	})
}

func (s *session) wants(partition int32) bool {
	if s.group != nil {
		return s.group.assigned[partition]
	}
	return len(s.Partitions) == 0 || slices.Contains(s.Partitions, partition)
}

// discover gives a cursor to each wanted partition that has had none.
func (s *session) discover(ctx context.Context) error {
	if err := s.findLeaders(ctx); err != nil {
		return err
	}
	added := slices.DeleteFunc(slices.Sorted(maps.Keys(s.leaders)), func(p int32) bool {
		return s.cursors[p] != nil || !s.wants(p)
	})
	ends, err := s.listOffsets(ctx, added, latest)
	if err != nil {
		return err
	}
	starts, err := s.startOffsets(ctx, added)
	if err != nil {
		return err
	}
	for _, p := range added {
		c := &cursor{partition: p, end: ends[p].offset, leaderEpoch: s.leaders[p].epoch}
		c.moveTo(starts[p])
		if c.offset < 0 { // no record is that late
			c.moveTo(ends[p])
		}
		if s.group != nil { // the group's offset can be from before a truncation
			c.leaderEpoch = noEpoch
		}
		c.startUnknown = c.offset == 0 && c.end == 0 && (s.Offset == Unset || p >= s.initialPartitions)
		if s.Follow {
			c.end = math.MaxInt64
		}
		s.cursors[p] = c
	}
	return nil
}

// startOffsets returns where to begin each partition. A negative offset means its end.
func (s *session) startOffsets(ctx context.Context, partitions []int32) (map[int32]epochOffset, error) {
	starts, err := s.groupOffsets(ctx, partitions)
	if err != nil {
		return nil, err
	}
	byTimestamp := map[int64][]int32{}
	for _, p := range partitions {
		switch _, resumed := starts[p]; {
		case resumed:
		case p >= s.initialPartitions: // all that a partition added later holds is new
			byTimestamp[earliest] = append(byTimestamp[earliest], p)
		case s.RequireGroupOffsets:
			return nil, fmt.Errorf("group %s has no offset for %s; use --reset earliest or latest", s.Group, s.name(p))
		case s.Timestamp != Unset:
			byTimestamp[s.Timestamp] = append(byTimestamp[s.Timestamp], p)
		case s.Offset != Unset || s.Reset == ResetLatest:
			starts[p] = epochOffset{noEpoch, s.Offset}
		default:
			byTimestamp[earliest] = append(byTimestamp[earliest], p)
		}
	}
	for timestamp, some := range byTimestamp {
		found, err := s.listOffsets(ctx, some, timestamp)
		if err != nil {
			return nil, err
		}
		maps.Copy(starts, found)
	}
	return starts, nil
}

// resetCursor applies Reset to a cursor that is out of range. It asks for the
// bounds, since OFFSET_OUT_OF_RANGE does not carry them.
func (s *session) resetCursor(ctx context.Context, c *cursor) error {
	starts, startErr := s.listOffsets(ctx, []int32{c.partition}, earliest)
	ends, endErr := s.listOffsets(ctx, []int32{c.partition}, latest)
	from, start, end := c.offset, starts[c.partition], ends[c.partition]
	switch err := cmp.Or(startErr, endErr); {
	case err != nil && s.Follow:
		return s.logStoreError(err)
	case err != nil:
		return err
	case c.startUnknown && from == 0:
		c.moveTo(start)
		c.startUnknown = false
		return nil
	case s.Reset == ResetEarliest:
		c.moveTo(start)
	case s.Reset == ResetLatest:
		c.moveTo(end)
	default:
		return fmt.Errorf("%s: offset %d is out of range, since the log has [%d, %d); "+
			"choose another, or use --reset earliest or latest", s.name(c.partition), from, start.offset, end.offset)
	}
	s.warnOfJump(c, from, c.offset).Msg("reset an offset that is out of range")
	return nil
}

// warnOfJump is never sampled, or the retries during an election would crowd it out.
func (s *session) warnOfJump(c *cursor, from, to int64) *zerolog.Event {
	log := s.Log.Sample(nil)
	return log.Warn().Str("partition", s.name(c.partition)).Int64("from", from).Int64("to", to)
}
