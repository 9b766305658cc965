package testenv

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Proxy stands between a test and a store's server. It logs every request, and
// makes those go wrong that a [Rule] names.
type Proxy struct {
	// Bucket is the same store, reached through the proxy.
	Bucket Bucket

	upstream  string
	transport *http.Transport
	closing   chan struct{}

	mu    sync.Mutex
	rules []*Rule
	log   []Request
}

// Request is what a client sent.
type Request struct {
	Method string
	URL    *url.URL
	Header http.Header
	// Body is nil in the proxy's log.
	Body []byte
}

// Rule applies a fault to requests. The first rule that matches is used.
type Rule struct {
	// Match chooses the requests; nil chooses all.
	Match func(Request) bool
	// Times is how many of them get the fault; zero means all.
	Times int
	Fault Fault

	hits int
}

// NewProxy starts a proxy to the server of b, for the rest of the test.
func NewProxy(tb testing.TB, b Bucket) *Proxy {
	tb.Helper()
	address, err := url.Parse(b.URL)
	require.NoError(tb, err)
	endpoint, err := url.Parse(address.Query().Get("endpoint"))
	require.NoError(tb, err)
	require.NotEmpty(tb, endpoint.Host, "%s has no server", b.URL)

	p, host := startProxy(tb, endpoint.Host)
	p.Bucket = Bucket{URL: strings.Replace(b.URL, endpoint.Host, host, 1), Env: b.Env}
	return p
}

// startProxy takes and returns a host:port.
func startProxy(tb testing.TB, upstream string) (*Proxy, string) {
	p := &Proxy{
		upstream: upstream, closing: make(chan struct{}),
		transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true},
	}
	server := httptest.NewServer(http.HandlerFunc(p.serve))
	tb.Cleanup(func() {
		close(p.closing)
		server.CloseClientConnections()
		server.Close()
	})
	return p, server.Listener.Addr().String()
}

// Inject adds a rule. The result tells how many requests it has hit so far.
func (p *Proxy) Inject(rule Rule) (hits func() int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(p.rules, &rule)
	return func() int {
		p.mu.Lock()
		defer p.mu.Unlock()
		return rule.hits
	}
}

// Heal removes all rules.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = nil
}

// Requests returns the requests so far, in order of arrival.
func (p *Proxy) Requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.log)
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // The client has gone.
	}
	request := Request{Method: r.Method, URL: r.URL, Header: r.Header, Body: body}
	p.faultFor(request)(&Exchange{Request: request, proxy: p, writer: w, incoming: r})
}

func (p *Proxy) faultFor(request Request) Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log = append(p.log, Request{Method: request.Method, URL: new(*request.URL), Header: request.Header.Clone()})
	for _, rule := range p.rules {
		if (rule.Times == 0 || rule.hits < rule.Times) && (rule.Match == nil || rule.Match(request)) {
			rule.hits++
			return rule.Fault
		}
	}
	return (*Exchange).Pass
}
