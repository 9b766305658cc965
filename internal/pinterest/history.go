package pinterest

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/manifest"
)

// piece is a segment, and what is known of its place among the others.
type piece struct {
	span
	file *file
	// verdict is that of the archive and the live log, and objection says why they disagree.
	verdict   agreement
	objection string
	// confirmed is where the last batch ends that one of them has too, or 0.
	confirmed int64
	judged    bool
	overlaps  []overlap
	history   *history
}

// overlap is how a piece compares with another that has some of its offsets.
type overlap struct {
	other *piece
	agreement
	conflict string
}

// byOffset puts the fuller of two copies last.
func byOffset(a, b *piece) int {
	return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.file.size, b.file.size), cmp.Compare(a.name, b.name))
}

// history is segments that can all be of one log.
type history struct {
	pieces []*piece // by offset
	// verdict and objection are as in its pieces. It never has both one that agrees and one that disagrees.
	verdict   agreement
	objection string
	// conflict is why it is not part of another.
	conflict string
	newest   int64
}

// link is how much there is to show that a segment belongs to a history.
type link int

const (
	conflicting link = iota
	// apart means that a hole lies between, and that epochs and times are in order across it.
	apart
	adjacent
	sharingBatches
)

// sortIntoHistories returns them oldest first. Nearly always there is one.
func sortIntoHistories(pieces []*piece, ignoreTimestamps bool) ([]*history, error) {
	histories, err := assign(pieces, ignoreTimestamps)
	if err != nil || len(histories) < 2 {
		return histories, err
	}
	if !ignoreTimestamps {
		// A re-created topic's segment may fit a hole among the old ones, until it meets the old one that
		// follows. So they are taken again in the order in which they were written.
		pieces = slices.Clone(pieces)
		slices.SortStableFunc(pieces, func(a, b *piece) int { return cmp.Compare(a.newest, b.newest) })
		histories, err = assign(pieces, false)
	}
	slices.SortStableFunc(histories, func(a, b *history) int { return cmp.Compare(a.newest, b.newest) })
	return histories, err
}

// assign adds each piece to the history with which it has the closest link, or else to the latest that it fits.
func assign(pieces []*piece, ignoreTimestamps bool) (histories []*history, _ error) {
	for _, p := range pieces {
		p.history = nil
	}
	for _, p := range pieces {
		best, bestLink := &history{}, conflicting
		for _, h := range slices.Backward(histories) {
			l, conflict, err := h.linkWith(p, ignoreTimestamps)
			if err != nil {
				return nil, err
			}
			if l > bestLink {
				best, bestLink = h, l
			} else if bestLink == conflicting {
				best.conflict = cmp.Or(best.conflict, conflict)
			}
		}
		if bestLink == conflicting {
			histories = append(histories, best)
		}
		best.add(p)
	}
	return histories, nil
}

func (h *history) add(p *piece) {
	i, _ := slices.BinarySearchFunc(h.pieces, p, byOffset)
	h.pieces, p.history = slices.Insert(h.pieces, i, p), h
	h.verdict, h.objection = cmp.Or(h.verdict, p.verdict), cmp.Or(h.objection, p.objection)
	h.newest = max(h.newest, p.newest)
}

// linkWith also says why a piece conflicts, unless the verdicts do.
func (h *history) linkWith(p *piece, ignoreTimestamps bool) (_ link, conflict string, _ error) {
	if h.verdict != undecided && p.verdict != undecided && h.verdict != p.verdict {
		return conflicting, "", nil
	}
	closest := apart
	for _, o := range p.overlaps {
		switch {
		case o.other.history != h:
		case o.agreement == disagree:
			return conflicting, o.conflict, nil
		case o.agreement == agree:
			closest = sharingBatches
		}
	}
	before, after := h.neighbours(p)
	for _, pair := range [][2]*piece{{before, p}, {p, after}} {
		if pair[0] == nil || pair[1] == nil {
			continue
		}
		if pair[0].End == pair[1].First {
			closest = max(closest, adjacent)
		}
		if pair[0].verdict == agree && pair[1].verdict == agree { // that outranks their order
			continue
		}
		if conflict, err := checkOrder(pair[0].span, pair[1].span, ignoreTimestamps); conflict != "" || err != nil {
			return conflicting, conflict, err
		}
	}
	return closest, "", nil
}

// neighbours returns the nearest pieces on either side that have none of p's offsets. Either may be nil.
func (h *history) neighbours(p *piece) (before, after *piece) {
	i := sort.Search(len(h.pieces), func(i int) bool { return h.pieces[i].First >= p.End })
	if i < len(h.pieces) {
		after = h.pieces[i]
	}
	for _, earlier := range slices.Backward(h.pieces[:i]) {
		if earlier.End <= p.First {
			return earlier, after
		}
	}
	return nil, after
}

// unconfirmed returns the offsets that no unbroken run of segments leads from to a batch that the archive or the
// live log has too. They may be of an earlier topic, or a tail that a later leader has replaced in a missed segment.
func (h *history) unconfirmed() (doubtful []manifest.Range) {
	var had []manifest.Range
	for _, p := range h.pieces {
		had = append(had, p.Range)
	}
	rest := h.pieces
	for _, run := range offsets.NewSet(had) {
		for ; len(rest) > 0 && rest[0].First < run.End; rest = rest[1:] {
			run.First = max(run.First, rest[0].confirmed)
		}
		if run.Len() > 0 {
			doubtful = append(doubtful, run)
		}
	}
	return doubtful
}

func (h *history) end() (end int64) {
	for _, p := range h.pieces {
		end = max(end, p.End)
	}
	return end
}

func (h *history) String() string {
	first, last := h.pieces[0], h.pieces[len(h.pieces)-1]
	text := fmt.Sprintf("offsets [%d, %d)", first.First, h.end())
	if h.newest > 0 {
		text += " up to " + formatTime(h.newest)
	}
	if first == last {
		return text + ", in " + first.name
	}
	return fmt.Sprintf("%s, in %d segments from %s to %s", text, len(h.pieces), first.name, last.name)
}
