package storetest_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

// operations returns one call of each kind, for a store that holds "key".
func operations(ctx context.Context, s store.Store) map[string]func() error {
	return map[string]func() error{
		"put":   func() error { return s.Put(ctx, "put", strings.NewReader("x"), 1) },
		"putIf": func() error { _, err := s.PutIf(ctx, "putIf", []byte("x"), store.Absent); return err },
		"get":   func() error { _, _, err := s.Get(ctx, "key"); return err },
		"range": func() error {
			body, err := s.GetRange(ctx, "key", 0, 1)
			if err != nil {
				return err
			}
			return body.Close()
		},
		"list": func() (err error) {
			for _, err = range s.List(ctx, "") { //nolint:revive // Only the last error matters.
			}
			return err
		},
		"unfinished": func() (err error) {
			for _, err = range s.Unfinished(ctx, "") { //nolint:revive // Only the last error matters.
			}
			return err
		},
		"delete": func() error { return s.Delete(ctx, "put", "putIf") },
		"now":    func() error { _, err := s.Now(ctx); return err },
	}
}

func TestThrottledRequestsAreRetried(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		r.seed("key", []byte("x"))
		for name, operation := range operations(r.Context(), r.store) {
			r.Inject(testenv.Rule{Times: 1, Fault: testenv.Answer(http.StatusServiceUnavailable, "<Error><Code>SlowDown</Code></Error>")})
			r.Inject(testenv.Rule{Times: 1, Fault: testenv.Answer(http.StatusTooManyRequests, "")})
			last := r.Inject(testenv.Rule{Times: 1, Fault: testenv.Outage})
			require.NoError(r, operation(), name)
			require.Equal(r, 1, last(), name)
		}
	})
}

func TestEveryStepOfALargeUploadIsRetried(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		busy := testenv.Answer(http.StatusServiceUnavailable, "")
		seen := map[string]bool{}
		hits := r.Inject(testenv.Rule{Fault: busy, Match: func(request testenv.Request) bool {
			id := request.Method + request.URL.String() + request.Header.Get("Content-Range")
			defer func() { seen[id] = true }()
			return !seen[id]
		}})
		data := random(large)
		require.NoError(r, r.put("key", data))
		require.GreaterOrEqual(r, hits(), 3)
		r.requireStored("key", data)
	})
}

func TestARacingConditionalWriteIsRetried(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		r.Inject(testenv.Rule{Times: 2, Fault: testenv.Answer(http.StatusConflict, "<Error><Code>ConditionalRequestConflict</Code></Error>")})
		_, err := r.store.PutIf(r.Context(), "key", []byte("x"), store.Absent)
		require.NoError(r, err)
		r.requireStored("key", []byte("x"))
	})
}

func TestAnOutageIsAnErrorOfNoKnownKind(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		r.seed("key", []byte("x"))
		for _, fault := range []testenv.Fault{testenv.Outage, testenv.Answer(http.StatusBadGateway, "<html>")} {
			r.Heal()
			r.Inject(testenv.Rule{Fault: fault})
			for name, operation := range operations(r.Context(), r.store) {
				err := operation()
				require.ErrorContains(r, err, "gave up after 4 attempts", name)
				require.ErrorIs(r, err, store.ErrUnavailable, name)
				for _, kind := range []error{store.ErrNotFound, store.ErrConflict, store.ErrNoBucket, context.Canceled} {
					require.NotErrorIs(r, err, kind, name)
				}
			}
		}
	})
}

func TestADenialIsNotRetried(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		hits := r.Inject(testenv.Rule{Fault: testenv.Answer(http.StatusForbidden, "")})
		require.ErrorIs(r, r.put("key", nil), store.ErrDenied)
		require.Equal(r, 1, hits())
	})
}

func TestASilentServerTimesOut(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		r.reopen(time.Second, storeurl.Options{})
		hits := r.Inject(testenv.Rule{Times: 1, Fault: testenv.Silence})
		require.NoError(r, r.put("key", []byte("x")))
		require.Equal(r, 1, hits())
		r.requireStored("key", []byte("x"))
	})
}

func TestNowIsTheServersTime(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		want := time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)
		r.Inject(testenv.Rule{Times: 1, Fault: func(e *testenv.Exchange) {
			answer := e.Forward()
			answer.Header.Set("Date", want.Format(http.TimeFormat))
			e.Reply(answer)
		}})
		now, err := r.store.Now(r.Context())
		require.NoError(r, err)
		require.Equal(r, want, now)
		require.NoError(r, r.put("key", nil), "signing recovers from a clock that is far off")
	})
}
