package webhdfs

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

const (
	maxErrorBody = 64 << 10
	maxMessage   = 400
)

// Hadoop's exceptions, for [isException].
const (
	fileNotFound        = "FileNotFoundException"
	fileAlreadyExists   = "FileAlreadyExistsException"
	alreadyBeingCreated = "AlreadyBeingCreatedException"
	parentNotDirectory  = "ParentNotDirectoryException"
	directoryNotEmpty   = "PathIsNotEmptyDirectoryException"
	accessControl       = "AccessControlException"
	invalidToken        = "InvalidToken"
	standby             = "StandbyException"
	observer            = "ObserverRetryOnActiveException"
	retriable           = "RetriableException"
	safeMode            = "SafeModeException"
)

// meaning is what an exception tells a caller.
type meaning struct {
	kind      error
	transient bool
	remedy    string
}

const (
	nameAllNameNodes = "name every NameNode in the URL, and check that one is active: hdfs haadmin -getAllServiceState"
	nameHTTPPort     = "name the NameNode's HTTP port (9870, or 9871 with swebhdfs://), and no gateway"
	raiseQuota       = "see the directory's quota with hdfs dfs -count -q"
)

// refusals are the exceptions that a NameNode throws before it changes anything.
var refusals = map[string]meaning{
	fileNotFound:        {kind: store.ErrNotFound},
	fileAlreadyExists:   {},
	alreadyBeingCreated: {},
	parentNotDirectory:  {},
	directoryNotEmpty:   {},

	"InvalidPathException":          {remedy: "HDFS takes no colon in a name"},
	"PathComponentTooLongException": {remedy: "raise dfs.namenode.fs-limits.max-component-length"},

	accessControl:            {kind: store.ErrDenied},
	"AuthorizationException": {kind: store.ErrDenied},
	"SecurityException":      {kind: store.ErrDenied},
	invalidToken:             {kind: store.ErrDenied, remedy: "get a new delegation token from this cluster"},

	"NSQuotaExceededException":            {kind: store.ErrFull, remedy: raiseQuota},
	"DSQuotaExceededException":            {kind: store.ErrFull, remedy: raiseQuota},
	"QuotaExceededException":              {kind: store.ErrFull, remedy: raiseQuota},
	"QuotaByStorageTypeExceededException": {kind: store.ErrFull, remedy: raiseQuota},
	"MaxDirectoryItemsExceededException": {
		kind: store.ErrFull, remedy: "raise dfs.namenode.fs-limits.max-directory-items",
	},

	standby:   {transient: true, remedy: nameAllNameNodes},
	observer:  {transient: true, remedy: nameAllNameNodes},
	retriable: {transient: true},
	safeMode:  {transient: true, remedy: "HDFS takes no writes until it leaves safe mode: hdfs dfsadmin -safemode get"},
}

// remoteException is an error that HDFS answered with. [errors.Is] finds the store's error in it.
type remoteException struct {
	// Exception is the simple name of a Java class.
	Exception, Message string

	status error
}

func (e *remoteException) Error() string { return e.status.Error() }

func (e *remoteException) Unwrap() error { return e.status }

// isException reports whether HDFS answered with one of the exceptions.
func isException(err error, names ...string) bool {
	e, ok := errors.AsType[*remoteException](err)
	return ok && slices.Contains(names, e.Exception)
}

// notAppliedError marks the failure of a request that changed nothing, and never will.
type notAppliedError struct{ error }

func (e *notAppliedError) Unwrap() error { return e.error }

// notApplied reports whether a failed request to a NameNode has surely changed nothing.
// Otherwise its answer may have been lost, and it may even be applied later.
func notApplied(err error) bool {
	_, ok := errors.AsType[*notAppliedError](err)
	return ok
}

// checkAnswer turns an answer that is neither a success nor a redirect into an error, and closes it.
func checkAnswer(request *http.Request, response *http.Response) (*http.Response, error) {
	if response.StatusCode < http.StatusBadRequest {
		return response, nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxErrorBody))
	if err != nil {
		return nil, err // The status alone would mislead: HDFS answers 403 to nearly everything.
	}
	return nil, parseFailure(request, response.StatusCode, body)
}

// jettyMessage finds the reason in an error page, which is what Hadoop's sign-in filter answers with.
var jettyMessage = regexp.MustCompile(`<title>Error \d+ ([^<]*)</title>`)

var errRPCPort = remote.WithAdvice(remote.NewStatusError(http.StatusNotFound, "from Hadoop's RPC port"), nameHTTPPort)

func parseFailure(request *http.Request, status int, body []byte) error {
	token := request.URL.Query().Get(tokenParam)
	var answer struct{ RemoteException remoteException }
	if json.Unmarshal(body, &answer) == nil && answer.RemoteException.Exception != "" {
		e := answer.RemoteException
		return newRemoteException(status, printable(e.Exception, token), printable(e.Message, token))
	}
	var reason string
	if match := jettyMessage.FindSubmatch(body); match != nil {
		reason = printable(html.UnescapeString(string(match[1])), token)
	}
	failure := remote.NewStatusError(status, cmp.Or(reason, http.StatusText(status)))
	switch {
	case bytes.Contains(body, []byte("Hadoop IPC port")):
		return errRPCPort
	case errors.Is(failure, store.ErrDenied) && request.Header.Get("Authorization") != "":
		return &notAppliedError{remote.WithAdvice(failure, "the NameNode refuses the Kerberos ticket; "+
			"check the clocks, and that its keytab has the current key of HTTP/"+request.URL.Hostname())}
	case errors.Is(failure, store.ErrDenied):
		return &notAppliedError{failure}
	case status < http.StatusInternalServerError && status != http.StatusTooManyRequests &&
		status != http.StatusRequestTimeout:
		return notWebHDFS(status)
	}
	return failure
}

func notWebHDFS(status int) error {
	return remote.WithAdvice(remote.NewStatusError(status, "and not as WebHDFS does"), nameHTTPPort)
}

func newRemoteException(status int, name, message string) error {
	if name == "SecurityException" && strings.Contains(message, invalidToken) {
		name = invalidToken
	}
	if (name == "SecurityException" || name == invalidToken) && strings.Contains(message, standby) {
		name = standby // A standby knows no tokens.
	}
	m, refused := refusals[name]
	if !refused {
		m = meaningOf(status, message)
	}
	e := &remoteException{Exception: name, Message: message}
	e.status = &remote.StatusError{Status: status, Reason: name + ": " + message, Kind: m.kind, Transient: m.transient}
	if m.remedy != "" {
		e.status = remote.WithAdvice(e.status, m.remedy)
	}
	if refused {
		return &notAppliedError{e}
	}
	return e
}

// meaningOf goes by the text, since much goes wrong in HDFS with a plain IOException, and status 403.
func meaningOf(status int, message string) meaning {
	has := func(text string) bool { return strings.Contains(message, text) }
	switch {
	case has("out of the range [0,"), has("Cannot seek after EOF"):
		return meaning{kind: io.ErrUnexpectedEOF}
	case has("could only be written to"), has("could only be replicated to"):
		return meaning{transient: true, remedy: "the DataNodes are full or down: hdfs dfsadmin -report"}
	}
	return meaning{transient: status == http.StatusForbidden}
}

var tokenInURL = regexp.MustCompile(tokenParam + `=[\w%-]+`)

// printable drops tokens, and the stack trace that some messages end in.
func printable(message, token string) string {
	if token != "" {
		message = strings.ReplaceAll(message, token, "REDACTED")
	}
	message = tokenInURL.ReplaceAllString(message, tokenParam+"=REDACTED")
	message, _, _ = strings.Cut(message, "\n\tat ")
	message = strings.Join(strings.FieldsFunc(message, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	return fmt.Sprintf("%.*s", maxMessage, message)
}
