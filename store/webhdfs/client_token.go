package webhdfs

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// ownTokenLife is far less than the day for which a token lasts by default, so no upload outlasts its token.
const ownTokenLife = time.Hour

// ownToken is the delegation token that a client with a Kerberos ticket shows to DataNodes. A NameNode would
// otherwise make one for each read and write, log it, and keep it in memory for a day.
type ownToken struct {
	mu      sync.Mutex
	value   string
	fetched time.Time
}

// tokenAnswer is that of GETDELEGATIONTOKEN. It is empty on a cluster without Kerberos.
type tokenAnswer struct{ Token struct{ URLString string } }

// dataToken returns "" if none is needed. Requests that find no fresh token each fetch one, and
// so none waits on another's context.
func (c *client) dataToken(ctx context.Context) (string, error) {
	if !c.signIn.usesKerberos() {
		return "", nil
	}
	old, fresh := c.token.get()
	if fresh {
		return old, nil
	}
	var answer tokenAnswer
	if err := c.call(ctx, http.MethodGet, "GETDELEGATIONTOKEN", "/", nil, &answer); err != nil {
		if old != "" {
			return old, nil // It outlasts safe mode, or an outage of the KDC.
		}
		return "", err
	}
	c.token.set(answer.Token.URLString, time.Now())
	return answer.Token.URLString, nil
}

func (t *ownToken) get() (value string, fresh bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.value, time.Since(t.fetched) < ownTokenLife
}

func (t *ownToken) set(value string, fetched time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.value, t.fetched = value, fetched
}

// tokenFileMagic starts a file of Hadoop's credentials. Its version follows.
const tokenFileMagic = "HDTS"

var (
	tokenKinds = []string{"HDFS_DELEGATION_TOKEN", "WEBHDFS delegation", "SWEBHDFS delegation"}

	errNoToken = errors.New("it holds no whole delegation token of HDFS; write one with hdfs fetchdt")
)

// parseTokenFile takes what hdfs fetchdt writes, or the answer to GETDELEGATIONTOKEN, or the urlString in that.
func parseTokenFile(content []byte) (string, error) {
	if rest, ok := bytes.CutPrefix(content, []byte(tokenFileMagic)); ok {
		return parseCredentials(rest)
	}
	text := string(bytes.TrimSpace(content))
	var answer tokenAnswer
	if json.Unmarshal(content, &answer) == nil {
		text = answer.Token.URLString
	}
	encoded, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	r := writableReader{rest: encoded}
	if t := r.token(); err == nil && !r.failed && len(r.rest) == 0 && len(t.identifier) > 0 {
		return t.urlString(), nil
	}
	return "", errNoToken
}

func parseCredentials(content []byte) (string, error) {
	r := writableReader{rest: content}
	if version := r.number(); version != 0 {
		return "", errors.New("it is not in Hadoop's first format; write it with hdfs fetchdt, or hadoop dtutil -format java")
	}
	var found token
	for count := r.number(); count > 0 && !r.failed; count-- {
		r.field() // its alias
		switch t := r.token(); {
		case !slices.Contains(tokenKinds, t.kind):
		case found.encoded != nil && !bytes.Equal(t.identifier, found.identifier):
			return "", errors.New("it holds several tokens of HDFS; write this cluster's alone with hdfs fetchdt")
		default:
			found = t
		}
	}
	if r.failed || len(found.identifier) == 0 {
		return "", errNoToken
	}
	return found.urlString(), nil
}

type token struct {
	encoded, identifier []byte
	kind                string
}

func (t token) urlString() string { return base64.RawURLEncoding.EncodeToString(t.encoded) }

// writableReader reads Hadoop's Writable encoding. After a failure its values mean nothing.
type writableReader struct {
	rest   []byte
	failed bool
}

func (r *writableReader) token() token {
	start := r.rest
	identifier, _, kind, _ := r.field(), r.field(), r.field(), r.field() // with the password and the service
	return token{encoded: start[:len(start)-len(r.rest)], identifier: identifier, kind: string(kind)}
}

func (r *writableReader) field() []byte { return r.take(r.number()) }

// number reads a variable-length integer that is not negative, and has at most three bytes.
func (r *writableReader) number() (n int) {
	first := r.take(1)
	switch {
	case r.failed:
	case first[0] < 0x80:
		n = int(first[0])
	case first[0] >= 0x8d && first[0] <= 0x8f:
		for _, b := range r.take(0x90 - int(first[0])) {
			n = n<<8 | int(b)
		}
	default:
		r.failed = true
	}
	return n
}

func (r *writableReader) take(n int) (taken []byte) {
	if n > len(r.rest) {
		r.failed = true
		return nil
	}
	taken, r.rest = r.rest[:n], r.rest[n:]
	return taken
}
