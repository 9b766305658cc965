package storetest_test

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

func (r *fixture) openError(rawURL string) error {
	_, err := storeurl.Open(r.Context(), rawURL, storeurl.Options{Write: true})
	return err
}

func (r *fixture) address() (bucket, endpoint string) {
	u, err := url.Parse(r.Bucket.URL)
	require.NoError(r, err)
	return u.Host, u.Query().Get("endpoint")
}

func TestOpeningAMissingBucketSaysHowToCreateIt(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		err := r.openError(strings.Replace(r.Bucket.URL, "://test-", "://missing-", 1))
		require.ErrorIs(r, err, store.ErrNoBucket)
		require.ErrorContains(r, err, "--create-bucket")
	})
}

func TestABucketThatVanishesIsNeverAMissingKey(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		r.Inject(testenv.Rule{Fault: map[string]testenv.Fault{
			"s3":    testenv.Answer(http.StatusNotFound, "<Error><Code>NoSuchBucket</Code></Error>"),
			"azure": testenv.Answer(http.StatusNotFound, "<Error><Code>ContainerNotFound</Code></Error>"),
			"gcs": func(e *testenv.Exchange) {
				e.URL.Path, e.URL.RawPath = strings.Replace(e.URL.Path, "/test-", "/missing-", 1), ""
				if isWrite(e.Request) { // The emulator would create the bucket.
					e.Reply(testenv.Response{Status: http.StatusNotFound})
					return
				}
				e.Pass()
			},
		}[r.name]})
		for name, operation := range operations(r.Context(), r.store) {
			err := operation()
			require.ErrorIs(r, err, store.ErrNoBucket, name)
			require.NotErrorIs(r, err, store.ErrNotFound, name)
		}
	})
}

func TestOpeningOnlyReads(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		r.reopen(time.Minute, storeurl.Options{CreateBucket: true, Write: true})
		require.NotEmpty(r, r.Requests())
		for _, request := range r.Requests() {
			require.Equal(r, http.MethodGet, request.Method)
		}
	})
}

func TestAWrongEndpointIsNamed(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		for _, fault := range []testenv.Fault{
			testenv.Outage,
			testenv.Answer(http.StatusOK, "<html><body>It works</body></html>"),
			testenv.Answer(http.StatusNotFound, "<html>Not Found</html>"),
		} {
			r.Heal()
			r.Inject(testenv.Rule{Fault: fault})
			require.ErrorContains(r, r.openError(r.Bucket.URL), "endpoint")
		}
	})
}

func TestAnUntrustedCertificateIsNamedAndABundleMendsIt(t *testing.T) {
	r := newFixture(t, "s3")
	_, endpoint := r.address()
	target, err := url.Parse(endpoint)
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(target))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	r.Bucket.URL = strings.Replace(r.Bucket.URL, endpoint, server.URL, 1)
	require.ErrorContains(t, r.openError(r.Bucket.URL), "certificate")

	bundle := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	t.Setenv("AWS_CA_BUNDLE", bundle)
	r.reopen(time.Minute, storeurl.Options{})
	// Only over TLS would the SDK choose a trailing checksum.
	r.Inject(testenv.Rule{Fault: testenv.Answer(http.StatusBadRequest, ""), Match: func(r testenv.Request) bool {
		return r.Header.Get("X-Amz-Trailer") != ""
	}})
	for _, size := range []int{small, large} {
		data := random(size)
		require.NoError(t, r.put("key", data))
		r.requireStored("key", data)
	}
}
