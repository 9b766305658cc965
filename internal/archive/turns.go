package archive

import (
	"context"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
)

// reachEnd notes that a partition has no more for the client.
func (s *Session) reachEnd(q request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.cursor(q.partition)
	s.moveTo(c, q.offset)
	s.release(c)
}

// lookAhead returns the entry that the client last read, and whether a block is pinned for the request.
func (s *Session) lookAhead(q request) (_ knownEntry, buffered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.cursor(q.partition)
	s.setState(c, reading)
	if q.offset == c.next {
		s.moveTo(c, q.offset)
	}
	return c.known, len(c.blocks) > 0
}

// currentBlock returns the pinned block in which a request's answer starts, or nil if the
// entry has no more. If none is pinned, it waits for the partition's turn, and starts to load one.
func (s *Session) currentBlock(
	ctx context.Context, v view, e manifest.Entry, q request, sizeLimit int64,
) (*pinnedBlock, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for added := false; ; {
		c := s.cursor(q.partition)
		s.moveTo(c, q.offset)
		if len(c.blocks) > 0 {
			// A failure that nobody waited for is not reported: it may be long past.
			b := c.blocks[0]
			if b.log.entry.Stem == e.Stem && (added || !b.Failed()) {
				c.known = knownEntry{&e, v.manifest.Revision, v.link.depth}
				return b, nil
			}
			s.dropBlocks(c)
		}
		after, from := c.planned, c.planned
		if !from.in(e) {
			from = logPosition{log: v.openLog(e)}
		}
		switch {
		case from.position >= e.Log.Size:
			return nil, nil
		case ctx.Err() != nil:
			return nil, ErrNotBuffered
		}
		b, err := s.takeTurn(ctx, from, q, sizeLimit)
		if err != nil {
			return nil, err
		}
		if ctx.Err() != nil { // a later fetch may have taken over, so the cursor must not move back
			b.Unpin(true)
			return nil, ctx.Err()
		}
		if c.offset != q.offset {
			b.Unpin(true)
			continue
		}
		added = s.addBlock(c, after, b)
	}
}

// takeTurn pins the block at a position, once the client's earlier fetches have theirs
// and it has room. It is called with the lock, and lets go of it meanwhile.
func (s *Session) takeTurn(ctx context.Context, from logPosition, q request, sizeLimit int64) (block, error) {
	s.waiting++
	s.updateActive()
	w := s.window()
	size := w.blockSize
	// A client that pauses each partition after one answer would leave the rest of a larger block pinned.
	if s.pinned[paused] > w.allowance*3/4 {
		size = min(size, firstBlockSize)
	}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		s.waiting--
		s.updateActive()
	}()
	plan, err := from.log.planBlock(ctx, from.position, q.offset, min(size, sizeLimit))
	if err != nil {
		return block{}, err
	}
	select {
	case s.firstInLine <- struct{}{}:
		defer func() { <-s.firstInLine }()
	case <-ctx.Done():
		return block{}, ctx.Err()
	}
	for !s.admit(plan.Size(plan.key)) {
		select {
		case <-s.roomFreed:
		case <-ctx.Done():
			s.admit(0)
			return block{}, ctx.Err()
		}
	}
	return plan.pin(ctx)
}

// admit reports whether the client may pin so many bytes more. Paused partitions
// cannot take the last quarter of its allowance, since it may never resume them.
func (s *Session) admit(size int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cramped {
		s.lastCramped = time.Now()
	}
	inputs := s.windowInputs()
	// A client that pauses as Java's consumer does passes its share a little, and comes back for those blocks.
	s.limitPaused(inputs.share() * 7 / 6)
	allowance := inputs.window().allowance
	pinned := s.pinned[reading] + min(s.pinned[paused], allowance*3/4)
	s.cramped = size > 0 && s.pinned[reading] > 0 && pinned+size > allowance
	return !s.cramped
}

// limitPaused unpins the blocks of the partitions that have been paused longest, until the rest fit in a limit.
func (s *Session) limitPaused(limit int64) {
	for s.pinned[paused] > limit {
		var longest *cursor
		for _, c := range s.cursors {
			if c.state == paused && len(c.blocks) > 0 && (longest == nil || c.asked.Before(longest.asked)) {
				longest = c
			}
		}
		s.dropBlocks(longest)
	}
}

// answer notes how far a block has been given to the client, which may yet ask for the same again.
func (s *Session) answer(q request, b *pinnedBlock, r run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := max(r.End, q.offset)
	if !r.stopped {
		b.end = next
	}
	if c := s.cursor(q.partition); c.offset == q.offset {
		c.next, c.furthest = next, max(c.furthest, next)
	}
}
