package relay

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/wire"
)

const (
	// prefixLen is the size of a frame's size. Frames keep it, so that they pass without a copy.
	prefixLen = 4
	// chunkSize is how much of a frame is held at once, unless the relay must decode it.
	chunkSize = 64 << 10
	// stallBytes is how much of a frame the peers must move within [wire.StallTimeout].
	stallBytes = 256 << 10
)

// message is the start of a frame. The rest stays on the socket until it is
// passed on, so a large one takes no memory.
type message struct {
	frame []byte
	from  net.Conn
	left  int64
	// fullyRead is closed when the socket stands at the next frame.
	fullyRead chan struct{}
}

func readMessage(from net.Conn, size uint32) (*message, error) {
	m := &message{frame: newFrame(size, 0), from: from, left: int64(size), fullyRead: make(chan struct{})}
	if size == 0 {
		close(m.fullyRead)
	}
	return m, m.extend(chunkSize)
}

func newFrame(size, room uint32) []byte {
	frame := make([]byte, prefixLen+room)
	binary.BigEndian.PutUint32(frame, size)
	return frame
}

func (m *message) size() int64 { return int64(len(m.frame)-prefixLen) + m.left }

// extend adds up to n more bytes to the frame.
func (m *message) extend(n int64) error {
	n = min(n, m.left)
	if n == 0 {
		return nil
	}
	had := len(m.frame)
	m.frame = slices.Grow(m.frame, int(n))[:had+int(n)]
	_ = m.from.SetReadDeadline(time.Now().Add(wire.StallTimeout)) // if this fails, so does the read
	if _, err := io.ReadFull(m.from, m.frame[had:]); err != nil {
		return err
	}
	m.consumed(n)
	return nil
}

func (m *message) consumed(n int64) {
	m.left -= n
	if m.left == 0 {
		close(m.fullyRead)
	}
}

// readRest reads the frame to its end, step bytes at a time.
func (m *message) readRest(step int64) (err error) {
	for m.left > 0 && err == nil {
		err = m.extend(step)
	}
	return err
}

// forwardTo sends the frame on as it came.
func (m *message) forwardTo(to net.Conn) error {
	if err := wire.Write(to, m.frame); err != nil {
		return err
	}
	return m.copyTo(to, m.left)
}

// copyTo passes on the next n bytes that are still on the socket.
func (m *message) copyTo(to net.Conn, n int64) error {
	for n > 0 {
		step, deadline := min(n, stallBytes), time.Now().Add(wire.StallTimeout)
		_, _ = m.from.SetReadDeadline(deadline), to.SetWriteDeadline(deadline) // if these fail, so does the copy
		if err := copyN(to, m.from, step); err != nil {
			return err
		}
		m.consumed(step)
		n -= step
	}
	return nil
}

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// copyN leaves two plain sockets to Go, which on Linux splices them: the bytes never leave the kernel.
func copyN(to, from net.Conn, n int64) error {
	_, plainTo := to.(*net.TCPConn)
	if _, plainFrom := from.(*net.TCPConn); plainTo && plainFrom {
		_, err := io.CopyN(to, from, n)
		return err
	}
	buffer := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buffer)
	for ; n > 0; n -= chunkSize {
		data := buffer[:min(n, chunkSize)]
		if _, err := io.ReadFull(from, data); err != nil {
			return err
		}
		if _, err := to.Write(data); err != nil {
			return err
		}
	}
	return nil
}
