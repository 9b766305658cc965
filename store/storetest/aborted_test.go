package storetest_test

import (
	"bytes"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/parts"
)

// abortAll does what a sweep does. It may be called from any goroutine.
func abortAll(t *testing.T, s store.Store) {
	aborted := 0
	for upload, err := range s.Unfinished(t.Context(), "") {
		assert.NoError(t, err)
		assert.NoError(t, s.Abort(t.Context(), upload))
		aborted++
	}
	assert.Equal(t, 1, aborted)
}

func completesUpload(r testenv.Request) bool {
	query := r.URL.Query()
	return r.Method == http.MethodPost && query.Has("uploadId") || query.Get("comp") == "blocklist"
}

func TestAPutThatIsAbortedSaysSo(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"s3", "versitygw", "azure"} {
		for when, match := range map[string]func(testenv.Request) bool{"midway": carriesLastPart, "at the end": completesUpload} {
			t.Run(name+" "+when, func(t *testing.T) {
				onServer(t, name, func(r *fixture) {
					r.reopen(time.Minute, storeurl.Options{MaxMemory: parts.Size}) // one part at a time
					r.Inject(testenv.Rule{Times: 1, Match: match, Fault: func(e *testenv.Exchange) {
						abortAll(t, r.direct)
						e.Pass()
					}})
					data := random(large)
					require.ErrorIs(r, r.put("key", data), store.ErrAborted)
					r.requireEmpty()
					require.NoError(r, r.put("key", data))
					r.requireStored("key", data)
				})
			})
		}
	}
}

// No sweep can find a session, but GCS ends one by itself.
func TestAPutWhoseGCSSessionHasEndedSaysSo(t *testing.T) {
	onServer(t, "gcs", func(r *fixture) {
		for _, status := range []int{http.StatusNotFound, http.StatusGone, 499} {
			for _, part := range []func(testenv.Request) bool{carriesFullPart, carriesLastPart} {
				r.Inject(testenv.Rule{Times: 1, Match: part, Fault: testenv.Answer(status, "")})
				require.ErrorIs(r, r.put("key", make([]byte, large)), store.ErrAborted)
			}
		}
	})
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

func TestAPutWhoseTemporaryFileIsAbortedSaysSo(t *testing.T) {
	s := testenv.Directory(t).Open(t)
	require.NoError(t, s.Put(t.Context(), "old/key", bytes.NewReader(nil), 0))
	for _, key := range []string{"new/key", "old/key"} {
		body := readerFunc(func([]byte) (int, error) {
			abortAll(t, s)
			return 0, io.EOF
		})
		require.ErrorIs(t, s.Put(t.Context(), key, body, small), store.ErrAborted)
	}
}
