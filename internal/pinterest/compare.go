package pinterest

import (
	"cmp"
	"fmt"
	"iter"
	"time"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// headers yields those of a log's batches that end after an offset.
type headers func(from int64) iter.Seq2[segment.Header, error]

// at returns the first batch that ends after offset, or the zero one.
func (h headers) at(offset int64) (segment.Header, error) {
	for header, err := range h(offset) {
		return header, err
	}
	return segment.Header{}, nil
}

// span is some offsets of a log: a segment, an entry of the archive, or all that the brokers have.
type span struct {
	manifest.Range
	name    string
	headers headers
	// An epoch or a time may be [segment.None].
	firstEpoch, lastEpoch int32
	// oldest and newest are the timestamps that were seen, which are not all.
	oldest, newest int64
}

// agreement is how two batches, or two logs, compare at the offsets that both have.
type agreement int

const (
	// undecided means that compaction or an erasure has left nothing to compare.
	undecided agreement = iota
	agree
	disagree
)

func compareBatches(a, b segment.Header) agreement {
	whole := func(h segment.Header) bool { return h.Records == h.End-h.First }
	switch {
	case a.First >= b.End || b.First >= a.End:
		return undecided
	case a.SameBatch(b):
		return agree
	case a.Epoch == segment.None && b.Epoch == segment.None:
		// An old compressed message does not say where it starts, nor whether compaction has rewritten it.
		if a.End == b.End && a.CRC != segment.None && b.CRC != segment.None {
			return disagree
		}
		return undecided
	case a.First != b.First || a.End != b.End || a.Epoch != b.Epoch:
		return disagree
	case !whole(a) || !whole(b):
		return undecided
	case (a.Cleaned || b.Cleaned) && a.MaxTime == b.MaxTime: // the cleaner's stamp has changed the checksum
		return agree
	}
	return disagree
}

// comparison is the outcome for two logs.
type comparison struct {
	agreement
	// shared is where the last batch ends that both have, or 0.
	shared int64
	// differing is each log's batch where they first disagree.
	differing [2]segment.Header
}

// compareLogs compares two logs at some offsets. Logs that have the same batch at one
// offset are the same up to there, so the last one decides unless it differs or is gone.
func compareLogs(a, b headers, within manifest.Range) (comparison, error) {
	lastOfA, errA := a.at(within.End - 1)
	lastOfB, errB := b.at(within.End - 1)
	if err := cmp.Or(errA, errB); err != nil {
		return comparison{}, err
	}
	last := compareBatches(lastOfA, lastOfB)
	if last == agree {
		return comparison{agreement: agree, shared: lastOfA.End}, nil
	}
	c, err := walkLogs(a, b, within)
	if c.agreement != disagree && last == disagree { // damage has ended the walk
		c.agreement, c.differing = disagree, [2]segment.Header{lastOfA, lastOfB}
	}
	return c, err
}

func walkLogs(a, b headers, within manifest.Range) (c comparison, _ error) {
	nextOfB, stop := iter.Pull2(b(within.First))
	defer stop()
	theirs, errB, more := nextOfB()
	for ours, errA := range a(within.First) {
		for ; cmp.Or(errA, errB) == nil && more && theirs.First < min(ours.End, within.End); theirs, errB, more = nextOfB() {
			switch compareBatches(ours, theirs) {
			case agree:
				c.agreement, c.shared = agree, ours.End
			case disagree:
				c.agreement, c.differing = disagree, [2]segment.Header{ours, theirs}
				return c, nil
			case undecided:
			}
			if theirs.End > ours.End {
				break
			}
		}
		if err := cmp.Or(errA, errB); err != nil || !more || ours.End >= within.End {
			return c, err
		}
	}
	return c, errB
}

// deposed reports whether log i (0 or 1) is that of a leader whose last records were never committed:
// the two have a batch in common, and a later leader has written what follows it in the other.
func (c comparison) deposed(i int) bool {
	ours, theirs := c.differing[i].Epoch, c.differing[1-i].Epoch
	return c.agreement == disagree && c.shared > 0 && ours != segment.None && ours < theirs
}

// describe words a disagreement.
func (c comparison) describe(a, b string) string {
	ours, theirs := c.differing[0], c.differing[1]
	return fmt.Sprintf("%s and %s have different records at offset %d (leader epochs %d and %d)",
		a, b, max(ours.First, theirs.First), ours.Epoch, theirs.Epoch)
}

// maxTimeSearch is how many bytes are read in search of a timestamp that is in order.
const maxTimeSearch = 64 << 20

// checkOrder says why a span cannot follow one that has lower offsets, or returns "".
func checkOrder(before, after span, ignoreTimestamps bool) (string, error) {
	if after.firstEpoch != segment.None && after.firstEpoch < before.lastEpoch {
		return fmt.Sprintf("leader epochs step back from %d in %s to %d in %s",
			before.lastEpoch, before.name, after.firstEpoch, after.name), nil
	}
	if ignoreTimestamps || after.newest <= 0 || after.newest >= before.oldest {
		return "", nil
	}
	// Producers choose timestamps, so it takes more than a few that are out of order.
	var read int64
	for header, err := range after.headers(after.First) {
		if err != nil || header.MaxTime >= before.oldest {
			return "", err
		}
		if read += header.Size; read > maxTimeSearch || header.End >= after.End {
			break
		}
	}
	return fmt.Sprintf("timestamps step back from %s in %s to %s in %s (if producers wrote them so, pass --ignore-timestamps)",
		formatTime(before.oldest), before.name, formatTime(after.newest), after.name), nil
}

func formatTime(timestamp int64) string {
	return time.UnixMilli(timestamp).UTC().Format(time.RFC3339Nano)
}
