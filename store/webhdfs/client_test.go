package webhdfs

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

// stubNode is a NameNode or a DataNode. It tells its state at /isActive, and answers all else as it is told to.
type stubNode struct {
	*httptest.Server
	host string

	mu       sync.Mutex
	isActive int
	answer   http.HandlerFunc
	requests []*url.URL // but for /isActive
}

func newStubNode(t *testing.T, isActive int, answer http.HandlerFunc) *stubNode {
	n := &stubNode{isActive: isActive, answer: answer}
	n.Server = httptest.NewServer(n)
	n.host = n.Listener.Addr().String()
	t.Cleanup(n.Close)
	return n
}

const stubActive, stubInactive = http.StatusOK, http.StatusMethodNotAllowed

func (n *stubNode) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n.mu.Lock()
	isActive, answer := n.isActive, n.answer
	if r.URL.Path != "/isActive" {
		n.requests = append(n.requests, r.URL)
	}
	n.mu.Unlock()
	w.Header().Set("Connection", "close") // So a node that has stopped refuses the next request.
	if r.URL.Path == "/isActive" && isActive != 0 {
		w.WriteHeader(isActive)
		return
	}
	answer(w, r)
}

func (n *stubNode) become(isActive int, answer http.HandlerFunc) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isActive, n.answer = isActive, answer
}

// seen returns one parameter of each request so far.
func (n *stubNode) seen(param string) (values []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, address := range n.requests {
		values = append(values, address.Query().Get(param))
	}
	return values
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "%q", text) }
}

func throws(status int, exception, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"RemoteException":{"exception":%q,"message":%q}}`, exception, message)
	}
}

func pointsAt(dataNode string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, dataNode+r.URL.RequestURI(), http.StatusTemporaryRedirect)
	}
}

func hangsUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func staysSilent(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func stubClient(t *testing.T, c Config, nodes ...*stubNode) *client {
	for _, n := range nodes {
		c.NameNodes = append(c.NameNodes, n.host)
	}
	policy := remote.RetryPolicy{StallTimeout: time.Hour, MaxAttempts: 2, MaxElapsed: time.Hour}
	cl, err := newClient(remote.WithRetryPolicy(t.Context(), policy), c)
	require.NoError(t, err)
	return cl
}

func askStub(t *testing.T, c *client, method string) (answer string, err error) {
	err = c.call(t.Context(), method, "OP", "/a", nil, &answer)
	return answer, err
}

func requireStubSays(t *testing.T, c *client, method, want string) {
	t.Helper()
	got, err := askStub(t, c, method)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestClientFindsTheActiveNameNodePastDeadAndSilentOnes(t *testing.T) {
	dead, silent := newStubNode(t, 0, nil), newStubNode(t, 0, staysSilent)
	other, active := newStubNode(t, stubInactive, says("stale")), newStubNode(t, stubActive, says("fresh"))
	dead.Close()
	requireStubSays(t, stubClient(t, Config{}, dead, silent, other, active), http.MethodGet, "fresh")
}

func TestClientReadsTheClockWhileItLooksForTheActiveNameNode(t *testing.T) {
	directory := func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"DirectoryListing":{},"FileStatus":{"fileId":1,"type":"DIRECTORY"}}`)
	}
	first, second := newStubNode(t, stubActive, directory), newStubNode(t, stubInactive, directory)
	s, err := Open(t.Context(), Config{NameNodes: []string{first.host, second.host}, Path: "/a"})
	require.NoError(t, err)
	for range 20 { // for the race detector
		first, second = second, first
		first.become(stubActive, directory)
		second.become(stubInactive, nil)
		now, err := s.Now(t.Context())
		require.NoError(t, err)
		require.False(t, now.IsZero())
	}
}

func TestClientNeverReadsFromAnObserver(t *testing.T) {
	for name, isActive := range map[string]int{"with /isActive": stubInactive, "without": http.StatusUnauthorized} {
		t.Run(name, func(t *testing.T) {
			first, second := newStubNode(t, stubActive, says("first")), newStubNode(t, stubInactive, nil)
			c := stubClient(t, Config{}, first, second)
			requireStubSays(t, c, http.MethodGet, "first")
			first.become(isActive, func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodGet {
					says("stale")(w, r)
					return
				}
				throws(http.StatusForbidden, observer, "")(w, r)
			})
			_, err := askStub(t, c, http.MethodGet)
			require.ErrorContains(t, err, "name every NameNode in the URL")
			require.ErrorContains(t, err, second.host)

			second.become(http.StatusNotFound, func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodGet {
					says("second")(w, r)
					return
				}
				throws(http.StatusForbidden, accessControl, "")(w, r)
			})
			requireStubSays(t, c, http.MethodGet, "second")
		})
	}
}

func TestClientRepeatsAWriteOnlyIfItWasNotApplied(t *testing.T) {
	for name, c := range map[string]struct {
		answer   http.HandlerFunc
		repeated bool
	}{
		"standby":        {throws(403, standby, ""), true},
		"standby, token": {throws(403, "SecurityException", "Failed: SecretManager$InvalidToken: StandbyException"), true},
		"starting":       {throws(403, retriable, ""), true},
		"safe mode":      {throws(403, safeMode, ""), true},
		"dead":           {nil, true},
		"answer lost":    {hangsUp, false},
		"unknown":        {throws(403, "IOException", ""), false},
		"proxy":          {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			first, second := newStubNode(t, stubActive, says("first")), newStubNode(t, stubInactive, nil)
			cl := stubClient(t, Config{}, first, second)
			requireStubSays(t, cl, http.MethodPut, "first")
			first.become(stubInactive, c.answer)
			second.become(stubActive, says("second"))
			if c.answer == nil {
				first.Close()
			}
			if c.repeated {
				requireStubSays(t, cl, http.MethodPut, "second")
				return
			}
			_, err := askStub(t, cl, http.MethodPut)
			require.Error(t, err)
			require.False(t, notApplied(err))
			require.Empty(t, second.seen("op"))
			requireStubSays(t, cl, http.MethodGet, "second")
		})
	}
}

func TestClientGivesExceptionsTheStoresMeanings(t *testing.T) {
	for _, c := range []struct {
		answer http.HandlerFunc
		want   error
		text   string
	}{
		{throws(404, fileNotFound, "/a"), store.ErrNotFound, "/a"},
		{throws(403, accessControl, "user=ann\n\tat org.apache"), store.ErrDenied, "user=ann)"},
		{throws(403, "DSQuotaExceededException", ""), store.ErrFull, "hdfs dfs -count -q"},
		{throws(403, "MaxDirectoryItemsExceededException", ""), store.ErrFull, "max-directory-items"},
		{throws(403, safeMode, ""), store.ErrUnavailable, "-safemode get"},
		{throws(403, "IOException", "could only be written to 0 of"), store.ErrUnavailable, "dfsadmin -report"},
		{throws(403, "IOException", "Offset=5 out of the range [0, 5)"), io.ErrUnexpectedEOF, "Offset=5"},
		{says("but not an object"), store.ErrUnavailable, "not WebHDFS's"},
		{http.NotFound, nil, "NameNode's HTTP port"},
	} {
		cl := stubClient(t, Config{}, newStubNode(t, stubActive, c.answer))
		err := cl.retries.Do(t.Context(), func() error { return cl.call(t.Context(), "GET", "OP", "/", nil, &struct{}{}) })
		require.ErrorContains(t, err, c.text)
		for _, kind := range []error{store.ErrNotFound, store.ErrDenied, store.ErrFull, store.ErrUnavailable} {
			require.Equal(t, errors.Is(kind, c.want), errors.Is(err, kind), "%v is %v", err, kind)
		}
	}
}

func TestOnlyANameNodesAnswerToARenameIsASuccess(t *testing.T) {
	for body, want := range map[string]string{
		"": "", `{"boolean":true}`: "as HttpFS does", `{"boolean":false}`: "as HttpFS does",
		"<html>Please sign in</html>": "not WebHDFS's", "{": "not WebHDFS's",
	} {
		nameNode := newStubNode(t, stubActive, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
		err := directory{client: stubClient(t, Config{}, nameNode), root: "/"}.replace(t.Context(), "a", "b")
		if want == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, want, body)
		}
	}
}

func TestAGatewayThatHidesFileIDsIsRefused(t *testing.T) {
	gateway := newStubNode(t, stubActive, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"DirectoryListing":{},"FileStatus":{"type":"DIRECTORY"}}`)
	})
	_, err := Open(t.Context(), Config{NameNodes: []string{gateway.host}, Path: "/a", User: "ann"})
	require.ErrorContains(t, err, "name the NameNodes themselves")
	require.NotErrorIs(t, err, store.ErrUnavailable, "it is not retried")
}

func TestClientPassesOverADeadDataNodeUnlessItIsTheOnlyOne(t *testing.T) {
	dead, live := newStubNode(t, 0, nil), newStubNode(t, 0, says("data"))
	dead.Close()
	nameNode := newStubNode(t, stubActive, pointsAt(dead.URL))
	c := stubClient(t, Config{}, nameNode)
	err := c.create(t.Context(), "/a", nil, strings.NewReader("x"), 1)
	require.ErrorContains(t, err, "named a DataNode that fails: connection to "+dead.host)

	nameNode.become(stubActive, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("excludedatanodes") {
			throws(403, "IOException", "No active and not excluded nodes contain this block")(w, r)
			return
		}
		pointsAt(live.URL)(w, r)
	})
	body, _, err := c.open(t.Context(), "/a", 0, 0)
	require.NoError(t, err)
	require.NoError(t, body.Close())
	require.Equal(t, []string{"", "127.0.0.1", ""}, nameNode.seen("excludedatanodes"))
}

func TestClientBelievesNoDataNodeThatContradictsTheNameNode(t *testing.T) {
	dataNode := newStubNode(t, 0, throws(404, fileNotFound, "/a"))
	c := stubClient(t, Config{}, newStubNode(t, stubActive, pointsAt(dataNode.URL)))
	_, _, err := c.open(t.Context(), "/a", 0, 0)
	require.ErrorIs(t, err, errOnlyNameNodeHasIt)
	require.NotErrorIs(t, err, store.ErrNotFound)

	dataNode.become(0, throws(403, invalidToken, "can't be found in cache"))
	err = c.create(t.Context(), "/a", nil, http.NoBody, 0)
	require.ErrorIs(t, err, errOnlyNameNodeTakesToken)
	require.NotErrorIs(t, err, store.ErrDenied)
}

func TestClientTellsWhyAnUploadFailed(t *testing.T) {
	dataNode := newStubNode(t, 0, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		throws(403, "DSQuotaExceededException", "")(w, r)
	})
	c := stubClient(t, Config{}, newStubNode(t, stubActive, pointsAt(dataNode.URL)))
	err := c.create(t.Context(), "/a", nil, strings.NewReader("x"), -1)
	require.ErrorIs(t, err, store.ErrFull)

	err = c.create(t.Context(), "/a", nil, iotest.ErrReader(os.ErrClosed), -1)
	require.ErrorIs(t, err, os.ErrClosed)
	require.Empty(t, c.shunned.list())
}

func TestClientFollowsNoRedirectOutOfTLS(t *testing.T) {
	dataNode := newStubNode(t, 0, says("data"))
	nameNode := httptest.NewTLSServer(&stubNode{isActive: stubActive, answer: pointsAt(dataNode.URL)})
	defer nameNode.Close()
	c := stubClient(t, Config{TLS: true, NameNodes: []string{nameNode.Listener.Addr().String()}})
	c.transport = nameNode.Client().Transport
	err := c.create(t.Context(), "/a", nil, strings.NewReader("x"), 1)
	require.ErrorContains(t, err, "without TLS")
	require.Empty(t, dataNode.seen("op"))
}

func encodeFields(fields ...string) (encoded []byte) {
	for _, field := range fields {
		if len(field) > 127 {
			encoded = append(encoded, 0x8e, byte(len(field)>>8))
		}
		encoded = append(append(encoded, byte(len(field))), field...)
	}
	return encoded
}

func sampleToken(owner string) (encoded []byte, text string) {
	encoded = encodeFields(owner, "the password of the token", tokenKinds[0], "ha-hdfs:main")
	return encoded, base64.RawURLEncoding.EncodeToString(encoded)
}

func TestClientTakesUpANewTokenAndShowsNone(t *testing.T) {
	_, first := sampleToken("first")
	_, second := sampleToken("second")
	path := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(path, []byte(first), 0o600))
	nameNode := newStubNode(t, stubActive, says("hello"))
	c := stubClient(t, Config{TokenFile: path}, nameNode)
	for _, content := range []string{first, second[:20], second + "\r\n"} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		requireStubSays(t, c, http.MethodGet, "hello")
	}
	require.Equal(t, []string{first, first, second}, nameNode.seen(tokenParam))

	for _, answer := range []http.HandlerFunc{
		hangsUp, pointsAt(newStubNode(t, 0, hangsUp).URL), pointsAt("http://[broken"),
		throws(400, "IllegalArgumentException", "bad value "+second),
		throws(403, "IOException", "at /a?delegation="+first),
		func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, "<title>Error 500 "+r.URL.String()+"</title>", http.StatusInternalServerError)
		},
	} {
		nameNode.become(stubActive, answer)
		_, _, err := c.open(t.Context(), "/a", 0, 0)
		require.Error(t, err)
		require.NotContains(t, err.Error(), first)
		require.NotContains(t, err.Error(), second)
	}
}

func sampleCredentials(tokens ...[]byte) []byte {
	content := append([]byte(tokenFileMagic), 0, byte(len(tokens)))
	for _, token := range tokens {
		content = slices.Concat(content, encodeFields("alias"), token)
	}
	return append(content, 0)
}

func TestTokenFiles(t *testing.T) {
	encoded, text := sampleToken(strings.Repeat("long", 100))
	other, _ := sampleToken("other")
	ofKMS := encodeFields("id", "password", "kms-dt", "")
	for _, content := range [][]byte{
		[]byte(" " + text + "\n"), fmt.Appendf(nil, `{"Token":{"urlString":%q}}`, text),
		sampleCredentials(encoded), sampleCredentials(ofKMS, encoded, encoded),
	} {
		got, err := parseTokenFile(content)
		require.NoError(t, err)
		require.Equal(t, text, got)
		for end := range len(bytes.TrimSpace(content)) - 1 {
			_, err := parseTokenFile(content[:end])
			require.Error(t, err, "cut at %d", end)
		}
	}
	for content, want := range map[string]string{
		`{"Token":null}`: "no whole delegation token", string(sampleCredentials(ofKMS)): "no whole delegation token",
		string(sampleCredentials(encoded, other)): "several tokens", tokenFileMagic + "\x01": "-format java",
	} {
		_, err := parseTokenFile([]byte(content))
		require.ErrorContains(t, err, want)
	}
}

func FuzzTokenFile(f *testing.F) {
	encoded, text := sampleToken("ann")
	f.Add([]byte(text))
	f.Add(sampleCredentials(encoded))
	f.Fuzz(func(t *testing.T, content []byte) {
		if text, err := parseTokenFile(content); err == nil {
			again, err := parseTokenFile([]byte(text))
			require.NoError(t, err)
			require.Equal(t, text, again)
		}
	})
}
