package remote

import (
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// sendByReference gives the socket a part's own pages, by way of a pipe. That
// saves the kernel clearing as many and copying into them.
func sendByReference(l loan, conn net.Conn) (int64, error) {
	var s splicer
	withSocket, ok := conn.(syscall.Conn)
	if !ok || unix.Pipe2(s.pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return l.send(conn.Write)
	}
	defer func() { _, _ = unix.Close(s.pipe[0]), unix.Close(s.pipe[1]) }()
	_, _ = unix.FcntlInt(uintptr(s.pipe[1]), unix.F_SETPIPE_SZ, writeSize) // A smaller one takes more calls.
	var err error
	s.socket, err = withSocket.SyscallConn()
	// After any failure the pipe is left alone. A plain write works where a
	// sandbox forbids these calls, and reports a broken connection.
	return l.send(func(p []byte) (sent int, _ error) {
		for err == nil && sent < len(p) {
			n, failure := s.splice(p[sent:])
			sent, err = sent+n, failure
		}
		if sent == len(p) {
			return sent, nil
		}
		n, err := conn.Write(p[sent:])
		return sent + n, err
	})
}

type splicer struct {
	pipe   [2]int
	socket syscall.RawConn
}

// splice sends as much of p as the pipe takes.
func (s *splicer) splice(p []byte) (sent int, err error) {
	pages := unix.Iovec{Base: &p[0]}
	pages.SetLen(len(p))
	piped, err := unix.Vmsplice(s.pipe[1], []unix.Iovec{pages}, unix.SPLICE_F_NONBLOCK)
	if err != nil {
		return 0, err
	}
	closed := s.socket.Write(func(socket uintptr) (done bool) {
		for err = nil; err == nil && sent < piped; {
			n, failure := unix.Splice(s.pipe[0], nil, int(socket), nil, piped-sent, unix.SPLICE_F_NONBLOCK)
			sent, err = sent+int(max(n, 0)), failure
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return sent, errors.Join(err, closed)
}
