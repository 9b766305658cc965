package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	idleConnections = 256
	// S3 closes idle connections after about 20 seconds; closing first avoids
	// sending a request into one that is going away.
	idleTimeout = 15 * time.Second
)

// Transport ends a request that stops moving, however long it has run.
type Transport struct {
	base  *Rotating[http.RoundTripper]
	stall time.Duration
}

// NewTransport returns a transport that trusts only the authorities in a PEM file,
// as it is at each request. Without a file it trusts the system's.
func NewTransport(ctx context.Context, caFile string) (*Transport, error) {
	stall := RetryPolicyOf(ctx).StallTimeout
	if caFile == "" {
		return &Transport{stall: stall, base: Fixed(newBase(stall, nil))}, nil
	}
	base, err := NewRotating(ctx, caFile, func(content []byte) (http.RoundTripper, error) {
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(content) {
			return nil, errors.New("it holds no PEM certificate")
		}
		return newBase(stall, roots), nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the CA file: %w", err)
	}
	return &Transport{stall: stall, base: base}, nil
}

func newBase(timeout time.Duration, roots *x509.CertPool) http.RoundTripper {
	// HTTP/2 would put all parts on one connection, and costs more CPU.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	config := &tls.Config{
		RootCAs: roots, MinVersion: tls.VersionTLS12,
		DynamicRecordSizingDisabled: true, ClientSessionCache: tls.NewLRUClientSessionCache(0),
	}
	dial := &dialer{Dialer: net.Dialer{Timeout: timeout}, tls: config}
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dial.plain,
		DialTLSContext:      dial.secure,
		TLSClientConfig:     config, // for a tunnel through a proxy
		TLSHandshakeTimeout: timeout,
		Protocols:           &protocols,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     idleTimeout,
		DisableCompression:  true,
	}
}

// NewClient returns a client that follows no redirect, which could turn a
// write into a read that succeeds.
func NewClient(transport http.RoundTripper) *http.Client {
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	w := &watchdog{host: request.URL.Host, stall: t.stall, cancel: cancel}
	sending := w.start()
	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = &requestBody{ReadCloser: request.Body, timer: sending, stall: t.stall}
	}
	response, err := t.base.Get().RoundTrip(request)
	sending.Stop()
	if err != nil {
		cancel(nil)
		return nil, &connectionError{host: w.host, cause: err}
	}
	recordDate(ctx, response)
	onError, _ := ctx.Value(bodyErrorKey{}).(context.CancelCauseFunc)
	response.Body = &responseBody{body: response.Body, watchdog: w, onError: onError}
	return response, nil
}

type bodyErrorKey struct{}

// CancelOnBodyError returns a context that ends, with the failure as its cause, when
// the body of an answer breaks off. It stops an SDK that would retry by itself.
func CancelOnBodyError(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	return context.WithValue(ctx, bodyErrorKey{}, cancel), func() { cancel(nil) }
}

// watchdog cancels one request.
type watchdog struct {
	host   string
	stall  time.Duration
	cancel context.CancelCauseFunc
}

func (w *watchdog) start() *time.Timer {
	return time.AfterFunc(w.stall, func() { w.cancel(fmt.Errorf("no progress for %s", w.stall)) })
}

// requestBody counts a read as progress, since the one before it has been sent.
// The read itself is not timed: it may wait for a quota.
type requestBody struct {
	io.ReadCloser
	timer *time.Timer
	stall time.Duration
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.timer.Stop()
	defer b.timer.Reset(b.stall)
	return b.ReadCloser.Read(p)
}

// responseBody is timed only during a read, so a slow caller is no stall.
type responseBody struct {
	*watchdog
	body    io.ReadCloser
	timer   *time.Timer
	onError context.CancelCauseFunc // may be nil
}

func (b *responseBody) Read(p []byte) (int, error) {
	if b.timer == nil {
		b.timer = b.start()
	} else {
		b.timer.Reset(b.stall)
	}
	n, err := b.body.Read(p)
	b.timer.Stop()
	if err != nil && err != io.EOF { // Only a bare EOF is the end.
		err = &connectionError{host: b.host, cause: err}
		if b.onError != nil {
			b.onError(err)
		}
	}
	return n, err
}

func (b *responseBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}
