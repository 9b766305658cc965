package testenv

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"strconv"
)

// Exchange is one request in the hands of a [Fault], which may change it.
type Exchange struct {
	Request

	proxy    *Proxy
	writer   http.ResponseWriter
	incoming *http.Request
}

// Response is a whole answer.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// Pass lets the request and its answer through.
func (e *Exchange) Pass() { e.Reply(e.Forward()) }

// Forward sends the request to the server, even if the client has given up.
func (e *Exchange) Forward() Response {
	target := *e.URL
	target.Scheme, target.Host = "http", e.proxy.upstream
	request, err := http.NewRequest(e.Method, target.String(), bytes.NewReader(e.Body))
	if err != nil {
		e.Drop()
	}
	request.Header, request.Host = e.Header, e.incoming.Host // The signature covers the host.
	response, err := e.proxy.transport.RoundTrip(request)
	if err != nil {
		e.Drop()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		e.Drop()
	}
	// An upload session must keep to the proxy.
	if location, err := response.Location(); err == nil && location.Host == e.proxy.upstream {
		location.Host = e.incoming.Host
		response.Header.Set("Location", location.String())
	}
	return Response{Status: response.StatusCode, Header: response.Header, Body: body}
}

// Reply answers the client.
func (e *Exchange) Reply(r Response) { e.replyUpTo(r, len(r.Body)) }

// replyUpTo promises the whole body and sends n bytes of it.
func (e *Exchange) replyUpTo(r Response, n int) {
	maps.Copy(e.writer.Header(), r.Header)
	if e.Method != http.MethodHead {
		e.writer.Header().Set("Content-Length", strconv.Itoa(len(r.Body)))
	}
	e.writer.WriteHeader(r.Status)
	// Either fails only if the client has gone.
	_, _ = e.writer.Write(r.Body[:min(n, len(r.Body))])
	_ = http.NewResponseController(e.writer).Flush()
}

// Drop closes the connection. It does not return.
func (e *Exchange) Drop() { panic(http.ErrAbortHandler) }

// Hang waits until the client gives up or the test ends.
func (e *Exchange) Hang() {
	select {
	case <-e.incoming.Context().Done():
	case <-e.proxy.closing:
	}
}
