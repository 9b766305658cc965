//go:build linux

package main

import (
	"cmp"
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

const pipeBytes = 1 << 20

// splice is io.Copy between sockets, with a call before each piece is passed on.
func splice(to, from *net.TCPConn, before func(n int64)) error {
	source, sourceErr := from.SyscallConn()
	sink, sinkErr := to.SyscallConn()
	var pipe [2]int
	if err := errors.Join(sourceErr, sinkErr, unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK)); err != nil {
		return err
	}
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	_, _ = unix.FcntlInt(uintptr(pipe[0]), unix.F_SETPIPE_SZ, pipeBytes) // A smaller one only costs more calls.
	var moved int64
	var err error
	move := func(in, out int) (done bool) {
		moved, err = unix.Splice(in, nil, out, nil, pipeBytes, unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK)
		return !errors.Is(err, unix.EAGAIN)
	}
	for {
		closed := source.Read(func(fd uintptr) bool { return move(int(fd), pipe[1]) })
		if closed != nil || err != nil || moved == 0 {
			return cmp.Or(closed, err)
		}
		before(moved)
		for left := moved; left > 0; left -= moved {
			closed := sink.Write(func(fd uintptr) bool { return move(pipe[0], int(fd)) })
			if closed != nil || err != nil {
				return cmp.Or(closed, err)
			}
		}
	}
}
