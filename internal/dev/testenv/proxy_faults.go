package testenv

import (
	"net/http"
	"time"
)

// Fault handles a request in the proxy's place.
type Fault func(*Exchange)

// Outage closes the connection, and the server sees nothing.
func Outage(e *Exchange) { e.Drop() }

// Silence never answers, and the server sees nothing.
func Silence(e *Exchange) {
	e.Hang()
	e.Drop()
}

// LoseAnswer closes the connection after the server has acted.
func LoseAnswer(e *Exchange) {
	e.Forward()
	e.Drop()
}

// Corrupt flips a bit in the middle of the request's body.
func Corrupt(e *Exchange) {
	if len(e.Body) > 0 {
		e.Body[len(e.Body)/2] ^= 1
	}
	e.Pass()
}

// Delay holds each request for d.
func Delay(d time.Duration) Fault {
	return func(e *Exchange) {
		select {
		case <-time.After(d):
			e.Pass()
		case <-e.proxy.closing:
			e.Drop()
		}
	}
}

// Answer replies in the server's place.
func Answer(status int, body string) Fault {
	return func(e *Exchange) { e.Reply(Response{Status: status, Header: http.Header{}, Body: []byte(body)}) }
}

// CutBody closes the connection after n bytes of the answer's body.
func CutBody(n int) Fault {
	return func(e *Exchange) {
		e.replyUpTo(e.Forward(), n)
		e.Drop()
	}
}

// StallBody falls silent after n bytes of the answer's body.
func StallBody(n int) Fault {
	return func(e *Exchange) {
		e.replyUpTo(e.Forward(), n)
		Silence(e)
	}
}
