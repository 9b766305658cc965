package chaos

import (
	"slices"
	"time"
)

// logStart is one replica's, as its broker gave it.
type logStart struct {
	partition
	broker int32
	offset int64
	// askedAt is before the broker answered.
	askedAt time.Time
}

// truncation is an unclean election that takes archived records from the cluster.
type truncation struct {
	// first is the offset of the first of them.
	first int64
	// loser is the old leader, whose log alone has the lost records.
	loser int32
	// rejoinedAt is when the loser was known to have dropped them, or zero.
	rejoinedAt time.Time
}

// mayHaveLostRecords reports whether a log start can be one in the history that was lost.
func (t truncation) mayHaveLostRecords(start logStart) bool {
	return start.broker == t.loser && (t.rejoinedAt.IsZero() || start.askedAt.Before(t.rejoinedAt))
}

// checkLogStart requires that the archive has or had every record below a log start, with its
// transaction's outcome. The manifest must have been read after the log start.
//
// An unclean election gives a partition two histories, and a log start is held to its own.
func checkLogStart(start logStart, m storedManifest, truncations []truncation) error {
	var v violations
	end, stable := m.End, m.stableOffset()
	for _, t := range truncations {
		i := slices.IndexFunc(m.Diverged, func(d storedDivergence) bool { return d.Offset == t.first })
		switch onLostHistory := t.mayHaveLostRecords(start); {
		case onLostHistory && i >= 0: // The archive has set this replica's records aside.
			end, stable = max(end, m.Diverged[i].end()), max(stable, m.Diverged[i].end())
		case !onLostHistory && i < 0: // The archive still has other records at these offsets.
			end = min(end, t.first)
		}
	}
	ahead := func(what string, offset int64) {
		v.add(errAhead, "%s starts at %d on broker %d, and %s %d", start.partition, start.offset, start.broker, what, offset)
	}
	if start.offset > end {
		ahead("its records are archived up to", end)
	} else if start.offset > stable {
		ahead("the archive has an open transaction at", stable)
	}
	if gap, found := m.firstGap(); found && start.offset > gap {
		ahead("the archive has a gap at or after", gap)
	}
	return v.err()
}
