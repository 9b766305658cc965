package pinterest

import (
	"context"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/manifest"
)

// The uploader does not wait for the high watermark. So a segment can end in records that the next
// leader has replaced. Where a comparison proves that, and shows where, the segment is cut there.
// Any other disagreement keeps the two apart.

// uncommitted is the tail of a piece that a later leader has replaced.
type uncommitted struct {
	piece *piece
	// from is where it starts, and epoch the later leader's.
	from  int64
	epoch int32
	// by names the log that has the later leader's records.
	by string
}

// compareAll holds each segment against those that it overlaps, the archive and the live log.
func (e *examination) compareAll(ctx context.Context) error {
	for {
		tails, err := e.compareOverlaps(ctx)
		if err == nil && len(tails) == 0 {
			tails, err = e.compareWithReferences(ctx)
		}
		if err != nil || len(tails) == 0 {
			return err
		}
		for _, tail := range tails {
			if err := e.cut(tail); err != nil {
				return err
			}
		}
	}
}

// compareOverlaps sets each piece's overlaps. They hold only if it returns no tail.
func (e *examination) compareOverlaps(ctx context.Context) (tails []uncommitted, _ error) {
	var pairs [][2]*piece
	for n, p := range e.pieces {
		p.overlaps = nil
		for _, later := range e.pieces[n+1:] {
			if later.First >= p.End {
				break
			}
			pairs = append(pairs, [2]*piece{p, later})
		}
	}
	found := make([]comparison, len(pairs))
	err := e.inParallel(ctx, len(pairs), func(n int) (err error) {
		a, b := pairs[n][0], pairs[n][1]
		found[n], err = compareLogs(a.headers, b.headers, a.Intersect(b.Range))
		return err
	})
	for n, pair := range pairs {
		c, conflict := found[n], ""
		if c.agreement == disagree {
			conflict = c.describe(pair[0].name, pair[1].name)
		}
		for i, p := range pair {
			other := pair[1-i]
			p.overlaps = append(p.overlaps, overlap{other, c.agreement, conflict})
			if c.deposed(i) {
				tails = append(tails, uncommitted{p, c.shared, c.differing[1-i].Epoch, other.name})
			}
		}
	}
	return tails, err
}

// compareWithReferences sets the verdict of each piece that it returns no tail of.
func (e *examination) compareWithReferences(ctx context.Context) ([]uncommitted, error) {
	tails := make([]uncommitted, len(e.pieces))
	err := e.inParallel(ctx, len(e.pieces), func(n int) (err error) {
		if p := e.pieces[n]; !p.judged {
			tails[n], err = e.judge(p)
			p.judged = tails[n].piece == nil
		}
		return err
	})
	return slices.DeleteFunc(tails, func(t uncommitted) bool { return t.piece == nil }), err
}

func (e *examination) judge(p *piece) (tail uncommitted, _ error) {
	p.verdict, p.confirmed = undecided, 0
	for _, r := range []reference{e.archive, e.brokers} {
		switch c, name, err := r.compare(p.span); {
		case err != nil:
			return tail, err
		case c.deposed(0):
			return uncommitted{p, c.shared, c.differing[1].Epoch, name}, nil
		case c.agreement == disagree:
			p.verdict, p.objection = disagree, c.describe(p.name, name)
			return tail, nil
		case c.agreement == agree:
			p.verdict, p.confirmed = agree, max(p.confirmed, c.shared)
			if c.shared >= p.End {
				return tail, nil
			}
		}
	}
	if p.verdict != agree && e.live != nil && p.lastEpoch > e.live.Epoch {
		p.verdict = disagree
		p.objection = fmt.Sprintf("%s has leader epoch %d, and the live log is at %d", p.name, p.lastEpoch, e.live.Epoch)
	}
	return tail, nil
}

// cut takes a tail off its piece, and drops the segments that the deposed leader went on to write.
func (e *examination) cut(tail uncommitted) error {
	p := tail.piece
	if tail.from >= p.End || !slices.Contains(e.pieces, p) { // another comparison has shown the same
		return nil
	}
	shorter, err := p.file.examine(tail.from)
	if err != nil {
		return err
	}
	lost, names := manifest.Range{First: tail.from, End: p.End}, p.name
	e.pieces = slices.DeleteFunc(e.pieces, func(next *piece) bool {
		follows := next.First == lost.End && next.firstEpoch == p.lastEpoch && next.lastEpoch < tail.epoch
		if follows {
			lost.End, names = next.End, names+", "+next.name
		}
		return follows
	})
	p.file, p.span = shorter, shorter.span()
	slices.SortFunc(e.pieces, byOffset)
	e.note("left out offsets %s of %s: a later leader has replaced them, as %s shows", offsets.Format(lost), names, tail.by)
	return nil
}

// judgeByOrder objects to a history whose epochs and times do not fit where it meets the
// archive or the live log, and to one that the live log is too short to have had.
func (e *examination) judgeByOrder(h *history) (err error) {
	for n := 0; n < len(h.pieces) && h.objection == "" && err == nil; n++ {
		p := h.pieces[n]
		switch {
		case p.verdict == agree:
		case e.live != nil && p.End > e.live.End && h.verdict != agree:
			h.objection = fmt.Sprintf("%s reaches offset %d, and the live log's high watermark is %d", p.name, p.End-1, e.live.End)
		default:
			h.objection, err = e.checkBeside(h, p, e.archive)
			if h.objection == "" && err == nil {
				h.objection, err = e.checkBeside(h, p, e.brokers)
			}
		}
	}
	if h.objection != "" {
		h.verdict = disagree
	}
	return err
}

// checkBeside checks a piece against the reference on either side, unless more of its history lies between.
func (e *examination) checkBeside(h *history, p *piece, r reference) (objection string, err error) {
	before, _, after := r.around(p.Range)
	ownBefore, ownAfter := h.neighbours(p)
	if n := len(before); n > 0 && (ownBefore == nil || ownBefore.End < before[n-1].End) {
		objection, err = checkOrder(before[n-1], p.span, e.choice.IgnoreTimestamps)
	}
	if objection != "" || err != nil || len(after) == 0 || ownAfter != nil && ownAfter.First < after[0].First {
		return objection, err
	}
	return checkOrder(p.span, after[0], e.choice.IgnoreTimestamps)
}
