package storetest_test

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

// with opens the store again, with more in its URL's query.
func (r *fixture) with(query string) {
	r.Bucket.URL += "&" + query
	r.reopen(time.Minute, storeurl.Options{})
}

// writes returns the writing requests that f makes.
func (r *fixture) writes(f func() error) (requests []testenv.Request) {
	r.Helper()
	seen := make(chan testenv.Request, 100)
	r.Inject(testenv.Rule{Match: isWrite, Fault: func(e *testenv.Exchange) {
		seen <- e.Request
		e.Pass()
	}})
	defer r.Heal()
	require.NoError(r, f())
	for len(seen) > 0 {
		requests = append(requests, <-seen)
	}
	require.NotEmpty(r, requests)
	return requests
}

// eachWrite makes each kind of write, and says whether it was of records.
func (r *fixture) eachWrite(check func(key string, records bool, requests []testenv.Request)) {
	for key, size := range map[string]int{"small.log": small, "large.log": large, "a.index": small} {
		check(key, key != "a.index", r.writes(func() error { return r.put(key, make([]byte, size)) }))
	}
	check("manifest.json", false, r.writes(func() error {
		_, err := r.store.PutIf(r.Context(), "manifest.json", []byte("{}"), store.Absent)
		return err
	}))
}

// answered returns the headers with which the server answers a read of key.
func (r *fixture) answered(key string) http.Header {
	headers := make(chan http.Header, 1)
	r.Inject(testenv.Rule{Times: 1, Fault: func(e *testenv.Exchange) {
		response := e.Forward()
		headers <- response.Header
		e.Reply(response)
	}})
	_, err := r.readRange(key, 0, 1)
	require.NoError(r, err)
	return <-headers
}

func says(text string) func(testenv.Request) bool {
	return func(r testenv.Request) bool {
		for _, values := range r.Header {
			if slices.Contains(values, text) {
				return true
			}
		}
		return strings.Contains(r.URL.RawQuery, url.QueryEscape(text)) || bytes.Contains(r.Body[:min(len(r.Body), 1000)], []byte(text))
	}
}

func TestOnlyRecordsGetTheStorageClass(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		choice := map[string][2]string{
			"s3": {"storage_class", "REDUCED_REDUNDANCY"}, "azure": {"access_tier", "Cool"}, "gcs": {"storage_class", "NEARLINE"},
		}[r.name]
		r.with(choice[0] + "=" + strings.ToLower(choice[1]))
		r.eachWrite(func(key string, records bool, requests []testenv.Request) {
			require.Equal(r, records, slices.ContainsFunc(requests, says(choice[1])), key)
			if r.server == "s3" { // The others keep no class.
				require.Equal(r, records, r.answered(key).Get("X-Amz-Storage-Class") == choice[1], key)
			}
		})
	})
}

func TestMinIOEncryptsEveryObjectWithTheKMSKey(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		r.with("kms_key=test-key")
		r.eachWrite(func(key string, _ bool, _ []testenv.Request) {
			require.Contains(r, r.answered(key).Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"), "test-key", key)
		})
		r.requireStored("large.log", make([]byte, large))
		_, version, err := r.store.Get(r.Context(), "manifest.json")
		require.NoError(r, err)
		_, err = r.store.PutIf(r.Context(), "manifest.json", []byte("[]"), version)
		require.NoError(r, err)
		_, err = r.store.PutIf(r.Context(), "manifest.json", []byte("{}"), version)
		require.ErrorIs(r, err, store.ErrConflict)
	})
}

// The emulators do not encrypt, so these show only what is asked for.
func TestAzureIsToldTheScopeInEveryWrite(t *testing.T) {
	onServer(t, "azure", func(r *fixture) {
		r.with("encryption_scope=own-scope")
		r.eachWrite(func(key string, _ bool, requests []testenv.Request) {
			for _, request := range requests {
				require.Equal(r, "own-scope", request.Header.Get("X-Ms-Encryption-Scope"), key)
			}
		})
	})
}

func TestGCSIsToldTheKMSKeyOfEveryObject(t *testing.T) {
	onServer(t, "gcs", func(r *fixture) {
		const name = "projects/p/locations/l/keyRings/r/cryptoKeys/k"
		r.with("kms_key=" + name)
		r.eachWrite(func(key string, _ bool, requests []testenv.Request) {
			require.Equal(r, name, requests[0].URL.Query().Get("kmsKeyName"), key)
		})
	})
}

func TestAzureIsAskedForOneOlderVersion(t *testing.T) {
	onServer(t, "azure", func(r *fixture) {
		r.with("access_tier=cold")
		r.eachWrite(func(string, bool, []testenv.Request) {})
		r.seed("key", []byte("x"))
		for name, operation := range operations(r.Context(), r.store) {
			require.NoError(r, operation(), name)
		}
		for _, request := range r.Requests() {
			require.Equal(r, []string{"2023-11-03"}, request.Header.Values("X-Ms-Version"), request.URL)
		}
	})
}

func TestAServiceThatIgnoresTheKMSKeyGetsNoRecords(t *testing.T) {
	onServer(t, "versitygw", func(r *fixture) {
		r.with("kms_key=test-key")
		require.ErrorContains(r, store.Probe(r.Context(), r.store, "probe/"), "remove kms_key")
		for _, size := range []int{small, large} {
			require.ErrorContains(r, r.put("a.log", make([]byte, size)), "remove kms_key")
		}
		r.requireEmpty()
	})
}

func TestAServiceWithNoLifecycleRequestsHasNoRulesToShow(t *testing.T) {
	onServer(t, "versitygw", func(r *fixture) {
		for range 2 {
			got, err := r.store.(store.LifecycleReader).Lifecycle(r.Context(), "key")
			require.NoError(r, err)
			require.Equal(r, store.Lifecycle{RulesUnseen: true}, got)
			r.Inject(testenv.Rule{Fault: testenv.Answer(http.StatusNotImplemented, "")}) // nor any for versioning
		}
	})
}
