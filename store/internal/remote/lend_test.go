package remote

import (
	"bufio"
	"bytes"
	"context"
	"crypto/x509"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store/internal/parts"
)

func partOf(t *testing.T, pool *parts.Pool, data []byte) *parts.Part {
	part, err := pool.Stream("key", bytes.NewReader(data), parts.Size).Next(t.Context())
	require.NoError(t, err)
	t.Cleanup(part.Release)
	return part
}

func onePartPool(t *testing.T) *parts.Pool {
	pool, err := parts.NewPool(parts.Size)
	require.NoError(t, err)
	return pool
}

// send gives the request a body that must not be used.
func send(ctx context.Context, base http.RoundTripper, url string, part *parts.Part) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, url, io.NopCloser(strings.NewReader("wrapped")))
	if err != nil {
		return nil, err
	}
	request.ContentLength = part.Len()
	return Sending(part, NewClient(&Transport{stall: time.Minute, base: Fixed(base)})).Do(request)
}

func TestALentPartArrivesWhole(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	plain, secure := httptest.NewServer(echo), httptest.NewTLSServer(echo)
	defer plain.Close()
	defer secure.Close()
	roots := x509.NewCertPool()
	roots.AddCert(secure.Certificate())
	base, pool, random := newBase(Patience{Stall: time.Minute}, roots), onePartPool(t), rand.NewChaCha8([32]byte{})

	for _, url := range []string{plain.URL, secure.URL} {
		for _, size := range []int{1, 4097, writeSize - 1, writeSize, writeSize + 1, parts.Size} {
			data := make([]byte, size)
			_, _ = random.Read(data)
			for _, part := range []*parts.Part{partOf(t, pool, data), parts.Of(data)} {
				response, err := send(t.Context(), base, url, part)
				require.NoError(t, err)
				got, err := io.ReadAll(response.Body)
				require.NoError(t, err)
				require.NoError(t, response.Body.Close())
				require.True(t, bytes.Equal(data, got), "%d bytes to %s", size, url)
				part.Release()
			}
		}
	}
}

type loanSpy struct {
	net.Conn
	seen *atomic.Bool
}

func (c loanSpy) ReadFrom(body io.Reader) (int64, error) {
	_, ok := asLoan(body)
	c.seen.Store(ok)
	return io.Copy(c.Conn, body)
}

// If a release of Go wraps bodies in another way, uploads still work, with a copy.
func TestTheConnectionRecognisesAPart(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	var seen atomic.Bool
	base := &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return loanSpy{conn, &seen}, err
	}}
	response, err := send(t.Context(), base, server.URL, parts.Of(make([]byte, writeSize)))
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.True(t, seen.Load())
}

func TestAnAbandonedRequestNeverCarriesALaterPart(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	// It is small enough to wait in the kernel, for a server that has not read yet.
	pool, data := onePartPool(t), bytes.Repeat([]byte("a"), 24<<10)
	first := partOf(t, pool, data)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { cancel() }})
	_, err = send(ctx, newBase(Patience{Stall: time.Minute}, nil), "http://"+listener.Addr().String(), first) //nolint:bodyclose // there is none
	require.ErrorContains(t, err, context.Canceled.Error())
	first.Release()
	partOf(t, pool, bytes.Repeat([]byte("b"), len(data)))

	conn, err := listener.Accept()
	require.NoError(t, err)
	defer conn.Close()
	late, err := http.ReadRequest(bufio.NewReader(conn))
	require.NoError(t, err)
	got, err := io.ReadAll(late.Body)
	require.NoError(t, err)
	require.Equal(t, len(data), bytes.Count(got, []byte("a")))
}
