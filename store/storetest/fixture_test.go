package storetest_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/parts"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

const (
	attempts = 4
	small    = 10_000
	large    = parts.Size + small
)

// servers has each protocol's usual server under the protocol's name.
var servers = map[string]struct {
	protocol  string
	newBucket func(testing.TB) testenv.Bucket
}{
	"s3": {"s3", testenv.MinIO}, "versitygw": {"s3", testenv.VersityGW},
	"azure": {"azure", testenv.Azurite}, "gcs": {"gcs", testenv.GCS},
}

// fixture is one bucket, reached both through a proxy and directly.
type fixture struct {
	*testing.T
	*testenv.Proxy
	server        string
	name          string // of the protocol
	store, direct store.Store
	log           bytes.Buffer // of store
}

func newFixture(t *testing.T, server string) *fixture {
	t.Helper()
	bucket := servers[server].newBucket(t)
	r := &fixture{T: t, Proxy: testenv.NewProxy(t, bucket), direct: bucket.Open(t)}
	r.server, r.name = server, servers[server].protocol
	r.reopen(time.Minute, storeurl.Options{})
	return r
}

func (r *fixture) reopen(stall time.Duration, options storeurl.Options) {
	policy := remote.RetryPolicy{
		StallTimeout: stall, InitialBackoff: time.Millisecond, MaxAttempts: attempts, MaxElapsed: time.Hour,
	}
	ctx := zerolog.New(zerolog.SyncWriter(&r.log)).WithContext(r.Context())
	var err error
	r.store, err = storeurl.Open(remote.WithRetryPolicy(ctx, policy), r.Bucket.URL, options)
	require.NoError(r, err)
}

func onEachServer(t *testing.T, test func(*fixture)) {
	t.Parallel()
	for name := range servers {
		t.Run(name, func(t *testing.T) { onServer(t, name, test) })
	}
}

func onServer(t *testing.T, name string, test func(*fixture)) {
	t.Parallel()
	test(newFixture(t, name))
}

func random(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data) // Never fails.
	return data
}

func (r *fixture) put(key string, data []byte) error {
	return r.store.Put(r.Context(), key, bytes.NewReader(data), int64(len(data)))
}

func (r *fixture) seed(key string, data []byte) {
	require.NoError(r, r.direct.Put(r.Context(), key, bytes.NewReader(data), int64(len(data))))
}

func (r *fixture) readRange(key string, offset, length int64) ([]byte, error) {
	body, err := r.store.GetRange(r.Context(), key, offset, length)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func (r *fixture) requireStored(key string, want []byte) {
	r.Helper()
	got, _, err := r.direct.Get(r.Context(), key)
	require.NoError(r, err)
	require.True(r, bytes.Equal(want, got), "%s holds other bytes", key)
}

func (r *fixture) requireEmpty() {
	r.Helper()
	require.Empty(r, r.keys(r.direct))
	require.Empty(r, r.unfinished(""))
}

func (r *fixture) keys(s store.Store) (keys []string) {
	for object, err := range s.List(r.Context(), "") {
		require.NoError(r, err)
		keys = append(keys, object.Key)
	}
	return keys
}

func (r *fixture) unfinished(prefix string) (uploads []store.Upload) {
	for upload, err := range r.direct.Unfinished(r.Context(), prefix) {
		require.NoError(r, err)
		uploads = append(uploads, upload)
	}
	return uploads
}

func isWrite(r testenv.Request) bool {
	return r.Method == http.MethodPut || r.Method == http.MethodPost
}

func carriesData(r testenv.Request) bool { return len(r.Body) >= small }

func carriesFullPart(r testenv.Request) bool { return len(r.Body) == parts.Size }

func carriesLastPart(r testenv.Request) bool { return len(r.Body) == large-parts.Size }

func onEachS3(t *testing.T, test func(*fixture)) {
	t.Parallel()
	for _, name := range []string{"s3", "versitygw"} {
		t.Run(name, func(t *testing.T) { onServer(t, name, test) })
	}
}
