package remote

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// These tests run in fake time.

type network func(*http.Request) (*http.Response, error)

func (n network) RoundTrip(r *http.Request) (*http.Response, error) { return n(r) }

func silent(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, context.Cause(r.Context())
}

// slow takes a while over each byte, and ends with its request.
type slow struct {
	request *http.Request
	pause   time.Duration
	body    io.Reader
}

func (s slow) Read(p []byte) (int, error) {
	select {
	case <-time.After(s.pause):
		return s.body.Read(p[:1])
	case <-s.request.Context().Done():
		return 0, context.Cause(s.request.Context())
	}
}

// echo reads a request at one pace and sends it back at another.
func echo(in, out time.Duration) network {
	return func(r *http.Request) (*http.Response, error) {
		data, err := io.ReadAll(slow{r, in, r.Body})
		if err != nil {
			return nil, err
		}
		return &http.Response{Body: io.NopCloser(slow{r, out, strings.NewReader(string(data))})}, nil
	}
}

// call sends a request, and rests before each byte of the answer.
func call(t *testing.T, n network, rest time.Duration) error {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, "http://127.0.0.1", strings.NewReader("0123456789"))
	require.NoError(t, err)
	response, err := (&Transport{base: Fixed[http.RoundTripper](n), stall: RetryPolicyOf(t.Context()).StallTimeout}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.ReadAll(slow{request, rest, iotest.OneByteReader(response.Body)})
	return err
}

func TestARequestTimesOutByProgressNotByLength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, call(t, echo(10*time.Second, 10*time.Second), 0))
		require.NoError(t, call(t, echo(time.Second, time.Second), time.Hour), "a slow caller is no stall")
		require.ErrorContains(t, call(t, echo(time.Minute, 0), 0), "no progress")
		require.ErrorContains(t, call(t, echo(0, time.Minute), 0), "no progress")
	})
}

func TestAnOutageShowsInWellUnderAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, attempt := range []func() error{
			func() error { return call(t, silent, 0) },
			func() error { return NewStatusError(http.StatusServiceUnavailable) },
		} {
			start := time.Now()
			require.ErrorContains(t, RetryPolicyOf(t.Context()).Do(t.Context(), attempt), "gave up")
			require.Greater(t, time.Since(start), 5*time.Second, "long enough to outwait one write a second")
			require.Less(t, time.Since(start), 35*time.Second)
		}
	})
}

func TestPausesGrowAndDiffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pauses := func() (pauses []time.Duration) {
			last := time.Now()
			_ = RetryPolicyOf(t.Context()).Do(t.Context(), func() error {
				pauses, last = append(pauses, time.Since(last)), time.Now()
				return NewStatusError(http.StatusTooManyRequests)
			})
			return pauses[1:]
		}
		first := pauses()
		require.Greater(t, first[5], 8*first[0])
		require.NotEqual(t, first, pauses())
	})
}

func TestTheTimeToRetryCountsFromTheFirstFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts := 0
		require.NoError(t, RetryPolicyOf(t.Context()).Do(t.Context(), func() error {
			attempts++
			if attempts > 1 {
				return nil
			}
			time.Sleep(time.Hour)
			return NewStatusError(http.StatusServiceUnavailable)
		}))
	})
}

func TestADeadlineDuringAPauseNamesTheLastFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		err := RetryPolicyOf(ctx).Do(ctx, func() error { return NewStatusError(http.StatusServiceUnavailable) })
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "HTTP 503")
	})
}
