package webhdfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// shunFor spares most requests a dead DataNode, which the NameNode goes on offering for over ten minutes.
const shunFor = time.Minute

// A DataNode may have asked an observer that lags. Only the active NameNode may say that a file is
// missing or a token is bad, and the next attempt asks it.
var (
	errOnlyNameNodeHasIt      = errors.New("a DataNode does not find a file that the NameNode has")
	errOnlyNameNodeTakesToken = errors.New("a DataNode refuses a delegation token that the NameNode takes")
)

// open streams a file from offset: at most length bytes, or all the rest if length is zero. size is what
// body holds, or negative if the server did not say. An offset at or past the end of a file that is not
// empty gives [io.ErrUnexpectedEOF].
func (c *client) open(ctx context.Context, path string, offset, length int64) (body io.ReadCloser, size int64, _ error) {
	params := url.Values{"offset": {strconv.FormatInt(offset, 10)}}
	if length > 0 {
		params.Set("length", strconv.FormatInt(length, 10))
	}
	r := request{method: http.MethodGet, op: "OPEN", path: path, params: params}
	response, err := c.askForDataNode(ctx, r) //nolint:bodyclose // follow closes it
	if err != nil {
		return nil, 0, err
	}
	response, err = c.follow(ctx, response, nil, 0)
	if isException(err, fileNotFound) {
		return nil, 0, errOnlyNameNodeHasIt
	}
	if err != nil {
		return nil, 0, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, 0, notWebHDFS(response.StatusCode)
	}
	return response.Body, response.ContentLength, nil
}

// create writes size bytes of body as a file, or all of it if size is negative, and makes missing
// directories. params are CREATE's, such as overwrite. An error of body's is wrapped.
//
// The file shows before its contents. After a failure any part of it may remain, closed as if it were whole.
func (c *client) create(ctx context.Context, path string, params url.Values, body io.Reader, size int64) error {
	r := request{method: http.MethodPut, op: "CREATE", path: path, params: params}
	response, err := c.askForDataNode(ctx, r) //nolint:bodyclose // follow closes it
	if err != nil {
		return err
	}
	source := &upload{body: body}
	response, err = c.follow(ctx, response, source, size)
	if bodyErr := source.finish(); bodyErr != nil && err != nil {
		return fmt.Errorf("read what is to be written: %w", bodyErr)
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		return notWebHDFS(response.StatusCode)
	}
	return nil
}

// askForDataNode replaces the client's own token if the NameNode no longer takes it.
func (c *client) askForDataNode(ctx context.Context, r request) (*http.Response, error) {
	for mayRepeat := true; ; mayRepeat = false {
		token, err := c.dataToken(ctx)
		if err != nil {
			return nil, err
		}
		response, err := c.askForLiveDataNode(ctx, r.with(tokenParam, token))
		if token == "" || !mayRepeat || !isException(err, invalidToken) {
			return response, err
		}
		c.token.set("", time.Time{})
	}
}

// askForLiveDataNode passes over the DataNodes that have failed, unless no other will do.
func (c *client) askForLiveDataNode(ctx context.Context, r request) (*http.Response, error) {
	shunned := c.shunned.list()
	response, err := c.sendToActive(ctx, r.with("excludedatanodes", shunned))
	if shunned != "" && isException(err, "IOException") {
		return c.sendToActive(ctx, r)
	}
	return response, err
}

// follow repeats a request where the NameNode's answer points, and closes that answer.
// The DataNode gets no credential but what the NameNode has put in the URL.
func (c *client) follow(ctx context.Context, redirect *http.Response, body *upload, size int64) (*http.Response, error) {
	asked := redirect.Request
	address, err := dataNodeURL(redirect)
	if err != nil {
		return nil, err
	}
	request := newRequest(ctx, asked.Method, address)
	if body != nil && size != 0 {
		request.Body, request.ContentLength = io.NopCloser(body), size
	}
	response, err := c.roundTrip(request)
	if err == nil {
		response, err = checkAnswer(request, response)
		if isException(err, invalidToken) {
			return nil, errOnlyNameNodeTakesToken
		}
		return response, err
	}
	if ctx.Err() == nil && (body == nil || body.finish() == nil) {
		c.shunned.add(ctx, address.Hostname())
	}
	return nil, remote.WithAdvice(
		&remote.StatusError{Status: redirect.StatusCode, Transient: true, Reason: "and named a DataNode that fails: " + err.Error()},
		"let this host reach each DataNode's HTTP port, by the name that the NameNode has for it")
}

func dataNodeURL(redirect *http.Response) (*url.URL, error) {
	_ = redirect.Body.Close()
	asked := redirect.Request.URL
	address, err := redirect.Location() // Its error would quote a token.
	if err != nil || redirect.StatusCode != http.StatusTemporaryRedirect {
		return nil, notWebHDFS(redirect.StatusCode)
	}
	if asked.Scheme == "https" && address.Scheme != "https" {
		return nil, remote.NewStatusError(redirect.StatusCode,
			"and named the DataNode "+address.Host+" without TLS; set dfs.http.policy to HTTPS_ONLY")
	}
	// Java normalizes the Unicode in a redirect, which can make it another file's name.
	address.Path, address.RawPath = asked.Path, asked.RawPath
	return address, nil
}

// upload keeps the error of a body, which the transport would report as the connection's.
type upload struct {
	mu       sync.Mutex
	body     io.Reader
	err      error
	finished bool
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.finished {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := u.body.Read(p)
	if err != nil && err != io.EOF { // Only a bare EOF is the end.
		u.err = err
	}
	return n, err
}

// finish gives the body back to its owner: net/http may go on reading after an early answer.
func (u *upload) finish() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.finished = true
	return u.err
}

// shunnedDataNodes are those that have lately failed, by IP address, which is how a NameNode finds them.
type shunnedDataNodes struct {
	mu    sync.Mutex
	until map[string]time.Time
}

func (s *shunnedDataNodes) add(ctx context.Context, host string) {
	addresses, _ := net.DefaultResolver.LookupHost(ctx, host) // Without an address it cannot be passed over.
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.until == nil {
		s.until = map[string]time.Time{}
	}
	for _, address := range addresses {
		if !strings.Contains(address, ":") { // The NameNode would take it for host:port.
			s.until[address] = time.Now().Add(shunFor)
		}
	}
}

func (s *shunnedDataNodes) list() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.until, func(_ string, until time.Time) bool { return time.Now().After(until) })
	return strings.Join(slices.Sorted(maps.Keys(s.until)), ",")
}
