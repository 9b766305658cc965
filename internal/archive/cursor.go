package archive

import (
	"time"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// pinnedBlock is a block that was fetched for a client who has not read past it yet.
type pinnedBlock struct {
	block
	since time.Time
	// end is the offset from which the block has nothing more to give. It is 0 until an answer reaches there.
	end int64
}

// logPosition is where a block ends, and so the next one begins.
type logPosition struct {
	log      *logObject
	position int64
}

func (p logPosition) in(e manifest.Entry) bool { return p.log != nil && p.log.entry.Stem == e.Stem }

// cursor is a client's place in one partition. Its session's lock guards it.
type cursor struct {
	partition layout.Partition
	// offset is the last that the client asked for, and next is where the last answer ended.
	// No batch of a log that lies before the first block ends after offset.
	offset, next int64
	// furthest is the end of the longest answer, which may be the one that reached
	// the client. Asking for an offset from the last one up to here is reading in order.
	furthest int64
	// blocks are in the order in which they will be read.
	blocks []*pinnedBlock
	// planned is the end of the last block, pinned or already read. It is zero after a seek.
	planned logPosition
	// known spares a wide topic's reader the manifest's page, which may not stay in the cache between turns.
	known knownEntry

	// asked is when the client last named the partition, and advanced when it last read on, or could not.
	asked, advanced time.Time
	state           cursorState
}

type cursorState int

const (
	// reading means that the partition has more for the client.
	reading cursorState = iota
	// atEnd means that it has no more yet, or has failed. No block is pinned for it.
	atEnd
	// paused means that the client's last fetch left the partition out.
	paused
	cursorStates
)

func (c *cursor) pinnedBytes() (sum int64) {
	for _, b := range c.blocks {
		sum += b.Size
	}
	return sum
}

// moveTo lets go of the blocks that the client has read past, and after a seek of all.
func (s *Session) moveTo(c *cursor, offset int64) {
	if offset < c.offset || offset > c.furthest {
		s.dropBlocks(c)
		c.next, c.furthest = offset, offset
	}
	if offset != c.offset {
		c.offset, c.next, c.advanced = offset, max(c.next, offset), time.Now()
		s.advanced = c.advanced
	}
	for len(c.blocks) > 0 && c.blocks[0].end > 0 && c.blocks[0].end <= offset {
		b := c.blocks[0]
		c.blocks[0], c.blocks = nil, c.blocks[1:]
		s.read += b.Size
		s.pace.add(b.Size, time.Now())
		s.reader.countWaste(b.Size, 0)
		s.unpin(c, b, !s.reader.options.ReadOnce)
	}
}

// dropBlocks leaves the blocks to the cache, where a client that comes back soon still finds them.
func (s *Session) dropBlocks(c *cursor) {
	for _, b := range c.blocks {
		if b.end == 0 {
			s.reader.countWaste(0, b.Size)
		}
		s.unpin(c, b, true)
	}
	c.blocks, c.planned = nil, logPosition{}
}

// addBlock appends a block that was planned to follow after. It reports false if the cursor has moved meanwhile.
func (s *Session) addBlock(c *cursor, after logPosition, b block) bool {
	if s.cursors[keyOf(c.partition)] != c || c.planned != after {
		b.Unpin(true)
		return false
	}
	if len(c.blocks) == 0 {
		c.advanced = time.Now()
	}
	c.blocks, c.planned = append(c.blocks, &pinnedBlock{block: b, since: time.Now()}), logPosition{b.log, b.To}
	s.pinned[c.state] += b.Size
	s.updateActive()
	return true
}

func (s *Session) unpin(c *cursor, b *pinnedBlock, keep bool) {
	b.Unpin(keep)
	s.pinned[c.state] -= b.Size
	s.updateActive()
	s.signalRoom()
}

func (s *Session) setState(c *cursor, state cursorState) {
	if c.state == state {
		return
	}
	pinned := c.pinnedBytes()
	s.count[c.state]--
	s.pinned[c.state] -= pinned
	c.state = state
	s.count[state]++
	s.pinned[state] += pinned
	s.signalRoom()
}

func (s *Session) removeCursor(c *cursor) {
	s.dropBlocks(c)
	s.count[c.state]--
	delete(s.cursors, keyOf(c.partition))
}
