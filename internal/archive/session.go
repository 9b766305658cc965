package archive

import (
	"strconv"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/layout"
)

const (
	// abandonAfter is how long blocks stay pinned for a partition in which the client does not read on.
	abandonAfter = 30 * time.Second
	// endChecksPerRefresh is how many manifests one client's idle partitions may load in a refresh interval.
	endChecksPerRefresh = 50
)

type cursorKey struct {
	topic string
	index int32
}

func keyOf(p layout.Partition) cursorKey { return cursorKey{p.Topic, p.Index} }

// Session is one client's reading: a place in each partition, and the blocks that were
// fetched for it. Clients share the cache equally, whether they read one partition
// or thousands. Fetches of different partitions may run at once.
type Session struct {
	reader *Reader
	id     string
	// firstInLine is held by the one fetch that waits for room. The others wait for it, in order.
	firstInLine chan struct{}
	roomFreed   chan struct{}

	mu      sync.Mutex
	cursors map[cursorKey]*cursor
	// count and pinned are the cursors in each state, and the bytes of their blocks.
	count  [cursorStates]int
	pinned [cursorStates]int64
	// waiting counts the fetches that wait for a block to be pinned. lastCramped is when one last had to wait for room.
	waiting     int
	cramped     bool
	lastCramped time.Time
	// active means that the reader counts this session among those that share its cache.
	active bool
	read   int64
	pace   pace
	// advanced is when the client last read on in any partition.
	advanced time.Time
	sweeper  *time.Timer
}

// NewSession returns a session for one client. Call [Session.Close].
func (r *Reader) NewSession() *Session {
	s := &Session{
		reader: r, id: strconv.FormatInt(r.sessions.Add(1), 10), cursors: map[cursorKey]*cursor{},
		firstInLine: make(chan struct{}, 1), roomFreed: make(chan struct{}, 1),
	}
	if r.options.ReadsAll {
		s.read = headStart
		s.pace.add(headStart, time.Now())
	}
	return s
}

// Reader returns the reader that made the session.
func (s *Session) Reader() *Reader { return s.reader }

// Close lets go of all that was fetched for the client. Call it after the last fetch has returned.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.cursors {
		s.removeCursor(c)
	}
	if s.sweeper != nil {
		s.sweeper.Stop()
	}
}

// Resume is told which partitions a client's new request names, and at which offsets. That frees what
// the client has read. It keeps the rest of a partition that is left out, since clients pause partitions.
func (s *Session) Resume(offsetOf func(topic string, index int32) (offset int64, named bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for key, c := range s.cursors {
		offset, named := offsetOf(key.topic, key.index)
		if !named {
			s.moveTo(c, c.next)
			s.setState(c, paused)
			continue
		}
		c.asked = now
		if c.state == paused {
			s.setState(c, reading)
		}
		if offset == c.next {
			s.moveTo(c, offset)
		}
	}
}

// Release frees what was fetched for a partition that the client cannot read on in for now.
func (s *Session) Release(p layout.Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.cursors[keyOf(p)]; c != nil {
		s.release(c)
	}
}

func (s *Session) release(c *cursor) {
	s.dropBlocks(c)
	s.setState(c, atEnd)
}

// Backlogged reports whether what has held up this client's fetches, in the last
// period, is that it must first take what was already downloaded, and not a slow store.
func (s *Session) Backlogged(period time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.cramped && time.Since(s.lastCramped) >= period {
		return false
	}
	for _, c := range s.cursors {
		if len(c.blocks) > 0 && !c.blocks[0].Done() && time.Since(c.blocks[0].since) >= period {
			return false
		}
	}
	return true
}

// cursor returns the client's place in a partition that it asks for. The caller has the lock.
func (s *Session) cursor(p layout.Partition) *cursor {
	c := s.cursors[keyOf(p)]
	if c != nil && c.partition != p { // the name has come to mean another topic
		s.removeCursor(c)
		c = nil
	}
	if c == nil {
		c = &cursor{partition: p}
		s.cursors[keyOf(p)] = c
		s.count[c.state]++
	}
	c.asked = time.Now()
	if s.sweeper == nil {
		s.sweeper = time.AfterFunc(abandonAfter, s.sweep)
	}
	return c
}

// endRefresh returns how old a manifest may be that shows the client at a partition's end.
func (s *Session) endRefresh() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	refreshes := min(1+s.count[atEnd]/endChecksPerRefresh, historyRefreshes)
	return time.Duration(refreshes) * s.reader.options.Refresh
}

// sweep frees the blocks of partitions in which the client has stopped, and forgets those that it no longer names.
func (s *Session) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, c := range s.cursors {
		switch {
		case c.state == reading && len(c.blocks) > 0 && !c.blocks[0].Done():
			c.advanced = now
		case len(c.blocks) == 0 && now.Sub(c.asked) >= abandonAfter && (c.state != reading || s.waiting == 0):
			s.removeCursor(c)
		case c.state == reading && now.Sub(c.asked) < abandonAfter && now.Sub(s.advanced) < abandonAfter:
			// A slow client is on its way through its other partitions.
		case len(c.blocks) > 0 && now.Sub(c.advanced) >= abandonAfter:
			s.dropBlocks(c)
		}
	}
	if len(s.cursors) == 0 {
		s.sweeper = nil
	} else {
		s.sweeper.Reset(abandonAfter / 4)
	}
}

func (s *Session) pinnedBytes() int64 { return s.pinned[reading] + s.pinned[paused] }

func (s *Session) updateActive() {
	active := s.waiting > 0 || s.pinnedBytes() > 0
	switch {
	case active && !s.active:
		s.reader.activeSessions.Add(1)
	case s.active && !active:
		s.reader.activeSessions.Add(-1)
	}
	s.active = active
}

func (s *Session) signalRoom() {
	select {
	case s.roomFreed <- struct{}{}:
	default:
	}
}

func (s *Session) window() window { return s.windowInputs().window() }

func (s *Session) windowInputs() windowInputs {
	r := s.reader
	return windowInputs{
		room: r.cache.PinLimit(), free: r.cache.PinLimit() - r.cache.Usage().Pinned,
		clients: max(r.activeSessions.Load(), 1), read: s.read, recent: int64(s.pace.at(time.Now())),
		wasteful: r.wasteful(), largestBlock: r.largestBlock(),
		// Blocks are paid for in any order, so under a read rate many would reach the client in bursts.
		largestWindow: r.downloads.bytesPer(time.Second / 2),
	}
}

func (s *Session) jobKey(p layout.Partition) cache.Key {
	return cache.Key{Name: s.id + " " + p.Topic, From: int64(p.Index)}
}
