package remote

import (
	"io"
	"net/http"

	"github.com/sediment-kafka/sediment/store/internal/parts"
)

// Doer is an HTTP client, as the SDKs take one.
type Doer interface {
	Do(*http.Request) (*http.Response, error)
}

// Sending returns the client for one request whose body is data, unchanged. It
// goes past the SDK's wrappers, so that the connection needs no copy of it.
func Sending(data *parts.Part, client Doer) Doer { return sender{data, client} }

type sender struct {
	data   *parts.Part
	client Doer
}

func (s sender) Do(request *http.Request) (*http.Response, error) {
	if request.Body == nil || request.ContentLength != s.data.Len() {
		return s.client.Do(request)
	}
	redeem, pledged := s.data.Pledge()
	request.Body = partBody{s.data.Open(), request.Body, pledged}
	response, err := s.client.Do(request)
	if err == nil && response.StatusCode == http.StatusOK {
		redeem()
	}
	return response, err
}

type partBody struct {
	*parts.Reader
	io.Closer
	pledged bool
}

// loan is what is left to send of a body that is a part.
type loan struct {
	rest  *io.LimitedReader
	timed *requestBody
	part  partBody
}

// asLoan looks through the wrappers that net/http and [Transport] put around a body.
func asLoan(body io.Reader) (l loan, ok bool) {
	if l.rest, ok = body.(*io.LimitedReader); !ok {
		return l, false
	}
	if l.timed, ok = l.rest.R.(*requestBody); !ok {
		return l, false
	}
	l.part, ok = l.timed.ReadCloser.(partBody)
	return l, ok
}

// send times each write, and not the wait for a quota before it.
func (l loan) send(write writerFunc) (sent int64, err error) {
	timer, stall := l.timed.timer, l.timed.stall
	defer timer.Reset(stall)
	for l.rest.N > 0 && err == nil {
		timer.Stop()
		var n int
		n, err = l.part.Lend(int(min(l.rest.N, writeSize)), func(p []byte) (int, error) {
			timer.Reset(stall)
			return write(p)
		})
		sent, l.rest.N = sent+int64(n), l.rest.N-int64(n)
	}
	return sent, err
}
