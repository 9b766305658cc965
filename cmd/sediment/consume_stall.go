package main

import "time"

// stallPatience is how long a follower waits at an open transaction in silence.
// Most end within moments.
const stallPatience = 5 * time.Second

// stall is a cursor's wait at an open transaction.
type stall struct {
	offset int64
	since  time.Time
	logged bool
}

// due reports, once for each offset, that the wait there has lasted.
func (s *stall) due(offset int64, patience time.Duration, now time.Time) bool {
	if s.since.IsZero() || s.offset != offset {
		*s = stall{offset: offset, since: now}
	}
	if s.logged || now.Sub(s.since) < patience {
		return false
	}
	s.logged = true
	return true
}

// noteOpenTransaction says why a cursor goes no further, although its partition has more.
func (c *consumption) noteOpenTransaction(at *cursor, p fetched) {
	if !c.committed() || c.count == 0 || at.offset < p.LastStableOffset || at.offset >= p.HighWatermark {
		return
	}
	var patience time.Duration
	if c.follow {
		patience = stallPatience
	}
	if at.stall.due(p.LastStableOffset, patience, time.Now()) {
		c.log.Warn().Str("partition", c.name(at.partition)).Int64("stable_offset", p.LastStableOffset).Int64("end", p.HighWatermark).
			Msg("an open transaction hides the records from the stable offset on; --isolation read-uncommitted prints them, with aborted ones")
	}
}
