//go:build !linux

package remote

import "net"

func sendByReference(l loan, conn net.Conn) (int64, error) { return l.send(conn.Write) }
