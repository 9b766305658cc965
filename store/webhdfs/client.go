package webhdfs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sediment-kafka/sediment/store/internal/remote"
)

const (
	apiRoot = "/webhdfs/v1"
	// maxAnswer is far more than a page of a listing, which has 1,000 names unless dfs.ls.limit is raised.
	maxAnswer = 64 << 20
)

// Config says where a store is. NameNodes and Path are required.
type Config struct {
	// NameNodes has the host:port of WebHDFS on each NameNode of one name service, in any order.
	NameNodes []string
	// Path is the directory that holds the store.
	Path string
	// TLS is for swebhdfs. CAFile holds, as PEM, the only authorities to trust, and is read again when it changes.
	TLS    bool
	CAFile string

	// User is the name for simple sign-in. With no way to sign in set, that is HADOOP_USER_NAME or else
	// this process's user, and a cluster that asks for Kerberos gets the ticket in kinit's default cache.
	User string
	// Principal and Keytab sign in by Kerberos, as does TicketCache, a file that kinit keeps fresh.
	// KRB5_CONFIG names krb5.conf, if it is not in /etc.
	Principal, Keytab, TicketCache string
	// TokenFile holds a delegation token, and is read again when it changes.
	TokenFile string

	// CreateBucket creates a missing directory.
	CreateBucket bool
	// MaxMemory is for all uploads; their parts get half. Zero means 96 MiB.
	MaxMemory int64
}

// Check refuses settings that are incomplete, or contradict each other. It reads no file.
func (c Config) Check() error {
	ways := []string{c.User, c.Keytab, c.TicketCache, c.TokenFile}
	switch ways = slices.DeleteFunc(ways, func(way string) bool { return way == "" }); {
	case len(c.NameNodes) == 0:
		return errors.New("no NameNode is named")
	case c.CAFile != "" && !c.TLS:
		return errors.New("ca_file needs swebhdfs://")
	case (c.Principal == "") != (c.Keytab == ""):
		return errors.New("principal and keytab go together")
	case len(ways) > 1:
		return errors.New("sign in with only one of user, keytab, ticket_cache and token_file")
	}
	return nil
}

// client speaks WebHDFS to the active NameNode and the DataNodes. Paths are absolute.
//
// Each method makes one attempt, within which it may turn to another NameNode. It never
// repeats a write that may have been applied. Its errors are fit for [remote.Retry].
type client struct {
	// name is the cluster as errors show it, such as "webhdfs://nn1:9870,nn2:9870".
	name string
	// credentials tells a user who is denied what to check.
	credentials string
	retries     remote.RetryPolicy

	scheme    string
	transport http.RoundTripper
	signIn    *signIn
	token     ownToken
	nameNodes []string
	active    atomic.Pointer[string] // nil until one is found
	shunned   shunnedDataNodes
}

// request is one WebHDFS operation.
type request struct {
	method, op, path string
	params           url.Values
}

// with returns a copy that also has a parameter, unless its value is empty.
func (r request) with(key, value string) request {
	params := url.Values{}
	maps.Copy(params, r.params)
	if value != "" {
		params.Set(key, value)
	}
	r.params = params
	return r
}

// newClient reads the files that c names, and connects to nothing.
func newClient(ctx context.Context, c Config) (*client, error) {
	cl := &client{scheme: "http", nameNodes: c.NameNodes, retries: remote.RetryPolicyOf(ctx)}
	cl.name = "webhdfs://" + strings.Join(c.NameNodes, ",")
	if c.TLS {
		cl.scheme, cl.name = "https", "s"+cl.name
	}
	if err := cl.configure(ctx, c); err != nil {
		return nil, fmt.Errorf("open %s: %w", cl.name, err)
	}
	return cl, nil
}

func (c *client) configure(ctx context.Context, config Config) (err error) {
	if err := config.Check(); err != nil {
		return err
	}
	c.transport, err = remote.NewTransport(ctx, config.CAFile)
	if err != nil {
		return err
	}
	c.signIn, c.credentials, err = newSignIn(ctx, config)
	return err
}

// call runs an operation of the NameNode, such as "RENAME", and decodes its JSON answer, unless answer is nil.
// An answer of the active NameNode is never older than the call.
func (c *client) call(ctx context.Context, method, op, path string, params url.Values, answer any) error {
	response, err := c.sendToActive(ctx, request{method: method, op: op, path: path, params: params})
	if err != nil {
		return err
	}
	return decode(response, answer)
}

func decode(response *http.Response, answer any) error {
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return notWebHDFS(response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil || answer == nil {
		return err
	}
	if err := json.Unmarshal(body, answer); err != nil {
		return fmt.Errorf("the answer is not WebHDFS's: %w", err)
	}
	return nil
}

// send asks one NameNode.
func (c *client) send(ctx context.Context, nameNode string, r request) (*http.Response, error) {
	query, path := r.with("op", r.op).params, r.path
	if r.op != "" {
		path = apiRoot + path
	}
	address := &url.URL{Scheme: c.scheme, Host: nameNode, Path: path, RawPath: escapePath(path), RawQuery: query.Encode()}
	return c.sendSigned(newRequest(ctx, r.method, address))
}

// sendSigned signs in a second time if the server has forgotten the client, or wants another way.
func (c *client) sendSigned(unsigned *http.Request) (*http.Response, error) {
	for mayRepeat := true; ; mayRepeat = false {
		request := unsigned.Clone(unsigned.Context())
		if err := c.signIn.sign(request); err != nil {
			return nil, &notAppliedError{err}
		}
		response, err := c.roundTrip(request)
		if err != nil {
			return nil, err
		}
		again, signInErr := c.signIn.observe(request, response)
		response, err = checkAnswer(request, response)
		if signInErr != nil {
			return nil, &notAppliedError{signInErr}
		}
		if !again || !mayRepeat {
			return response, err
		}
	}
}

// newRequest takes a parsed URL, since the parser's errors would quote a token.
func newRequest(ctx context.Context, method string, address *url.URL) *http.Request {
	header := http.Header{"X-Xsrf-Header": {"true"}} // for dfs.webhdfs.rest-csrf.enabled
	return (&http.Request{Method: method, URL: address, Header: header}).WithContext(ctx)
}

// roundTrip goes past [http.Client], whose errors quote the URL.
func (c *client) roundTrip(request *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	response, err := c.transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	if err != nil && !connected.Load() {
		err = &notAppliedError{err}
	}
	return response, err
}

// escapePath escapes more than net/url does: Jetty takes what follows a semicolon for a parameter.
func escapePath(path string) string {
	return strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(path))
}
