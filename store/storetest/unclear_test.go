package storetest_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/store"
)

func TestAWriteWhoseAnswerIsLostConflictsWithItself(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		version := store.Absent
		for _, data := range []string{"created", "replaced"} {
			r.Inject(testenv.Rule{Times: 1, Fault: testenv.LoseAnswer})
			_, err := r.store.PutIf(r.Context(), "key", []byte(data), version)
			require.ErrorIs(r, err, store.ErrConflict)
			r.requireStored("key", []byte(data))
			_, version, err = r.store.Get(r.Context(), "key")
			require.NoError(r, err)
		}
	})
}

func TestCleaningUpAfterALostCompletionKeepsTheObject(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		hits := r.Inject(testenv.Rule{Fault: testenv.LoseAnswer, Match: func(request testenv.Request) bool {
			query := request.URL.Query()
			return request.Method == http.MethodPost && query.Has("uploadId") ||
				query.Get("comp") == "blocklist" && request.Header.Get("If-None-Match") == "" ||
				request.Header.Get("X-Goog-Hash") != ""
		}})
		data := random(large)
		require.Error(r, r.put("key", data))
		require.Positive(r, hits())
		r.requireStored("key", data)
	})
}

func TestAWriteThatLandsLateCannotUndoANewerOne(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		first, err := r.store.PutIf(r.Context(), "key", []byte("first"), store.Absent)
		require.NoError(r, err)
		for _, expected := range []store.Version{store.Absent, first} {
			key := map[bool]string{true: "key", false: "new"}[expected == first]
			ctx, giveUp := context.WithCancel(r.Context())
			overtaken, landed := make(chan struct{}), make(chan int, 1)
			r.Inject(testenv.Rule{Times: 1, Fault: func(e *testenv.Exchange) {
				giveUp()
				select {
				case <-overtaken:
					landed <- e.Forward().Status
				case <-r.Context().Done():
				}
			}})
			_, err = r.store.PutIf(ctx, key, []byte("late"), expected)
			require.ErrorIs(r, err, context.Canceled)

			_, err = r.store.PutIf(r.Context(), key, []byte("newer"), expected)
			require.NoError(r, err)
			close(overtaken)
			require.Contains(r, []int{http.StatusConflict, http.StatusPreconditionFailed}, <-landed)
			r.requireStored(key, []byte("newer"))
		}
	})
}

func TestTheProbeRefusesAServerThatAcceptsEveryWrite(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		// The conditions are signed, so the proxy cannot remove them. It hides the refusal.
		accepted := map[string]testenv.Response{
			"s3":    {Status: http.StatusOK, Header: http.Header{"Etag": {`"1"`}}},
			"azure": {Status: http.StatusCreated, Header: http.Header{"Etag": {`"1"`}}},
			"gcs":   {Status: http.StatusOK, Body: []byte(`{"generation":"1"}`)},
		}[r.name]
		r.Inject(testenv.Rule{Match: isWrite, Fault: func(e *testenv.Exchange) {
			answer := e.Forward()
			if answer.Status == http.StatusConflict || answer.Status == http.StatusPreconditionFailed {
				answer = accepted
			}
			e.Reply(answer)
		}})
		require.ErrorContains(r, store.Probe(r.Context(), r.store, "probe/"), "conditional writes do not hold")
		r.requireEmpty()
	})
}

func TestTheProbePassesWhenEveryWinnersAnswerIsLost(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		r.Inject(testenv.Rule{Match: func(r testenv.Request) bool { return isWrite(r) && !r.URL.Query().Has("delete") }, Fault: func(e *testenv.Exchange) {
			answer := e.Forward()
			if answer.Status < http.StatusMultipleChoices {
				e.Drop()
			}
			e.Reply(answer)
		}})
		require.NoError(r, store.Probe(r.Context(), r.store, "probe/"))
		r.requireEmpty()
	})
}
