package storetest_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store/internal/parts"
)

func TestASmallObjectTakesOneRequestWhateverItsLimit(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		before := len(r.Requests())
		require.NoError(r, r.store.Put(r.Context(), "key", bytes.NewReader(random(small)), 1<<30))
		require.Len(r, r.Requests(), before+1)
	})
}

func TestPartsGoInParallel(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"s3", "versitygw", "azure"} {
		t.Run(name, func(t *testing.T) {
			onServer(t, name, func(r *fixture) {
				// The first part is held until the second has arrived.
				arrived := make(chan struct{})
				r.Inject(testenv.Rule{Times: 1, Match: carriesLastPart, Fault: func(e *testenv.Exchange) {
					close(arrived)
					e.Pass()
				}})
				r.Inject(testenv.Rule{Match: carriesFullPart, Fault: func(e *testenv.Exchange) {
					select {
					case <-arrived:
						e.Pass()
					case <-r.Context().Done():
					}
				}})
				data := random(large)
				require.NoError(r, r.put("key", data))
				r.requireStored("key", data)
			})
		})
	}
}

func TestManyUploadsShareMemoryForOnePart(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		r.reopen(time.Minute, storeurl.Options{MaxMemory: parts.Size})
		// Each of these must give its memory back, or the rest wait for ever.
		for _, part := range []func(testenv.Request) bool{isWrite, carriesFullPart, carriesLastPart} {
			r.Inject(testenv.Rule{Match: part, Fault: testenv.Answer(http.StatusForbidden, "")})
			require.Error(r, r.put("refused", make([]byte, large)))
			r.Heal()
		}
		data := random(large)
		size := func(i int) int { return map[bool]int{true: large, false: i * small}[i%12 == 0] }
		var uploads errgroup.Group
		for i := range 24 {
			uploads.Go(func() error { return r.store.Put(r.Context(), fmt.Sprint(i), bytes.NewReader(data[:size(i)]), 1<<30) })
		}
		require.NoError(r, uploads.Wait())
		for i := range 24 {
			r.requireStored(fmt.Sprint(i), data[:size(i)])
		}
	})
}

// gated waits for a channel before it reads.
type gated struct {
	open <-chan struct{}
	io.Reader
}

func (g gated) Read(p []byte) (int, error) {
	<-g.open
	return g.Reader.Read(p)
}

// abandon leaves an upload as a crash would: with one part, and not cleaned up.
func (r *fixture) abandon(key string) {
	sent := make(chan struct{})
	done := sync.OnceFunc(func() { close(sent) })
	r.Inject(testenv.Rule{Match: carriesFullPart, Fault: func(e *testenv.Exchange) {
		defer done()
		e.Pass()
		r.Inject(testenv.Rule{Fault: testenv.Outage})
	}})
	body := io.MultiReader(bytes.NewReader(make([]byte, parts.Size)), gated{sent, iotest.ErrReader(iotest.ErrTimeout)})
	require.ErrorIs(r, r.store.Put(r.Context(), key, body, large), iotest.ErrTimeout)
	r.Heal()
}

func TestAnAbandonedUploadIsListedAndAborted(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"s3", "versitygw", "azure"} {
		t.Run(name, func(t *testing.T) {
			onServer(t, name, func(r *fixture) {
				r.seed("a/empty", nil)
				r.abandon("a/b/key")
				require.Equal(r, []string{"a/empty"}, r.keys(r.direct))
				uploads := r.unfinished("")
				require.Len(r, uploads, 1)
				require.Equal(r, "a/b/key", uploads[0].Key)
				require.Equal(r, uploads, r.unfinished("a/b/"))
				require.Empty(r, r.unfinished("a/c/"))
				require.Empty(r, newFixture(t, name).unfinished(""), "another bucket")

				for range 2 {
					require.NoError(r, r.store.Abort(r.Context(), uploads[0]))
					require.Empty(r, r.unfinished(""))
					require.Equal(r, []string{"a/empty"}, r.keys(r.direct))
				}
				r.seed("a/b/key", []byte("finished"))
				require.NoError(r, r.store.Abort(r.Context(), uploads[0]))
				r.requireStored("a/b/key", []byte("finished"))
			})
		})
	}
}

func TestAnAbortThatBreaksOffOnAzureLeavesNoObject(t *testing.T) {
	onServer(t, "azure", func(r *fixture) {
		r.abandon("key")
		r.Inject(testenv.Rule{Fault: testenv.Outage, Match: func(r testenv.Request) bool { return r.Method == http.MethodDelete }})
		require.Error(r, r.store.Abort(r.Context(), r.unfinished("")[0]))
		require.Empty(r, r.keys(r.direct))
		require.Len(r, r.unfinished(""), 1)
		require.NoError(r, r.direct.Abort(r.Context(), r.unfinished("")[0]))
		r.requireEmpty()
	})
}

func TestAFailedUploadCancelsItsGCSSession(t *testing.T) {
	onServer(t, "gcs", func(r *fixture) {
		body := io.MultiReader(bytes.NewReader(make([]byte, parts.Size)), iotest.ErrReader(iotest.ErrTimeout))
		require.ErrorIs(r, r.store.Put(r.Context(), "key", body, large), iotest.ErrTimeout)
		require.True(r, slices.ContainsFunc(r.Requests(), func(r testenv.Request) bool {
			return r.Method == http.MethodDelete && r.URL.Query().Has("upload_id")
		}))
	})
}
