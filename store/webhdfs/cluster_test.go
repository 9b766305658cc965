package webhdfs_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/parts"
	"github.com/sediment-kafka/sediment/store/internal/remote"
	"github.com/sediment-kafka/sediment/store/storetest"
	"github.com/sediment-kafka/sediment/store/webhdfs"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// realStore is a store in a new directory of a real cluster.
type realStore struct {
	store.Store
	t       *testing.T
	cluster *testenv.HDFSCluster
	config  webhdfs.Config
}

func newRealStore(t *testing.T) realStore {
	t.Helper()
	cluster := testenv.SharedHDFS(t)
	config := webhdfs.Config{
		NameNodes: cluster.NameNodes, Path: "/test-" + rand.Text() + "/archive", User: testenv.HDFSUser, CreateBucket: true,
	}
	s := realStore{t: t, cluster: cluster, config: config}
	s.Store = s.openAgain()
	return s
}

// openAgain is patient, since one DataNode serves all tests.
func (s realStore) openAgain() store.Store {
	s.t.Helper()
	policy := remote.RetryPolicyOf(s.t.Context())
	policy.StallTimeout, policy.MaxElapsed = 3*time.Minute, time.Hour
	opened, err := webhdfs.Open(remote.WithRetryPolicy(s.t.Context(), policy), s.config)
	require.NoError(s.t, err)
	return opened
}

// curl makes a request as any other client of HDFS would, and returns the answer.
func (s realStore) curl(method, path, query string) string {
	s.t.Helper()
	address := url.URL{
		Scheme: "http", Host: s.cluster.NameNodes[0], Path: "/webhdfs/v1" + s.config.Path + "/" + path,
		RawQuery: query + "&user.name=" + testenv.HDFSSuperuser,
	}
	request, err := http.NewRequestWithContext(s.t.Context(), method, address.String(), nil)
	require.NoError(s.t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.Less(s.t, response.StatusCode, http.StatusMultipleChoices, "%s", answer)
	return string(answer)
}

// requireInodes counts what the store costs the NameNode. Its own directory is one.
func (s realStore) requireInodes(directories, files int) {
	s.t.Helper()
	summary := s.curl(http.MethodGet, "", "op=GETCONTENTSUMMARY")
	require.Contains(s.t, summary, fmt.Sprintf(`"directoryCount":%d,`, directories))
	require.Contains(s.t, summary, fmt.Sprintf(`"fileCount":%d,`, files))
}

func (s realStore) put(key, text string) error {
	return s.Put(s.t.Context(), key, strings.NewReader(text), int64(len(text)))
}

func (s realStore) keys(prefix string) (keys []string) {
	s.t.Helper()
	for object, err := range s.List(s.t.Context(), prefix) {
		require.NoError(s.t, err)
		keys = append(keys, object.Key)
	}
	return keys
}

func TestConformance(t *testing.T) {
	t.Parallel()
	require.Implements(t, (*store.FolderLister)(nil), newRealStore(t).Store)
	storetest.Run(t, func(t *testing.T) store.Store {
		// These take most of the time. The cluster's pages are short, so the other tests cross pages too.
		if strings.Contains(t.Name(), "over_a_thousand") {
			needFullRun(t)
		}
		return newRealStore(t).Store
	})
}

func TestObjectsAndRecordsArePlainFilesThatLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	s := newRealStore(t)
	require.NoError(t, s.put("a/b/0.log", "batches"))
	version := store.Absent
	for i := range 5 {
		var err error
		version, err = s.PutIf(t.Context(), "a/b/manifest.json", fmt.Append(nil, "revision ", i), version)
		require.NoError(t, err)
	}
	require.Equal(t, "batches", s.curl(http.MethodGet, "a/b/0.log", "op=OPEN"))
	require.Equal(t, "revision 4", s.curl(http.MethodGet, "a/b/manifest.json", "op=OPEN"))
	require.Contains(t, s.curl(http.MethodGet, "a/b/0.log", "op=GETFILESTATUS"), `"permission":"640"`)
	s.requireInodes(3, 2)

	require.NoError(t, s.Delete(t.Context(), "a/b/0.log/below", "a/b"))
	s.requireInodes(3, 2)
	require.NoError(t, s.Delete(t.Context(), "a/b/0.log", "a/b/manifest.json"))
	s.requireInodes(1, 0)
}

func TestEightWritersCountWithoutLosingAStep(t *testing.T) {
	t.Parallel()
	const writers, steps = 8, 5
	s := newRealStore(t)
	var wins sync.Map
	var group errgroup.Group
	for writer := range writers {
		own := s.openAgain()
		group.Go(func() error {
			for exists := false; ; exists = true {
				data, version, err := own.Get(t.Context(), "counter")
				if err != nil && (exists || !errors.Is(err, store.ErrNotFound)) || len(data) == steps {
					return err
				}
				switch _, err = own.PutIf(t.Context(), "counter", append(data, byte(writer)), version); {
				case errors.Is(err, store.ErrConflict):
					continue
				case err != nil:
					return err
				}
				if other, taken := wins.LoadOrStore(len(data), byte(writer)); taken {
					return fmt.Errorf("writers %d and %d both won step %d", writer, other, len(data))
				}
			}
		})
	}
	require.NoError(t, group.Wait())
	data, _, err := s.Get(t.Context(), "counter")
	require.NoError(t, err)
	for step, writer := range data {
		winner, _ := wins.Load(step)
		require.Equal(t, writer, winner, "step %d", step)
	}
	s.requireInodes(1, 1)
}

// TestARenameThatIsHeldUpFindsNothingToRename has HDFS itself do what the model does for all other faults.
func TestARenameThatIsHeldUpFindsNothingToRename(t *testing.T) {
	t.Parallel()
	s := newRealStore(t)
	held, resume := make(chan struct{}), make(chan struct{})
	nameNode := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.cluster.NameNodes[0]})
	holdOnce := sync.OnceFunc(func() {
		close(held)
		<-resume
	})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("op") == "RENAME" {
			holdOnce()
		}
		nameNode.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	release := sync.OnceFunc(func() { close(resume) })
	defer release()
	proxied := s
	proxied.config.NameNodes = []string{proxy.Listener.Addr().String()}
	slow, outcome := proxied.openAgain(), make(chan error, 1)

	version, err := s.PutIf(t.Context(), "key", []byte("first"), store.Absent)
	require.NoError(t, err)
	go func(expected store.Version) {
		_, err := slow.PutIf(t.Context(), "key", []byte("stale"), expected)
		outcome <- err
	}(version)
	select {
	case <-held:
	case err := <-outcome:
		require.FailNow(t, "the write ended before its rename", err)
	}
	for range 3 {
		version, err = s.PutIf(t.Context(), "key", []byte("current"), version)
		require.NoError(t, err)
	}
	release()
	require.ErrorIs(t, <-outcome, store.ErrConflict)
	require.Equal(t, "current", s.curl(http.MethodGet, "key", "op=OPEN"))
	s.requireInodes(1, 1)
}

func TestAVersionThatASnapshotKeepsIsStillStale(t *testing.T) {
	t.Parallel()
	s := newRealStore(t)
	first, err := s.PutIf(t.Context(), "key", []byte("first"), store.Absent)
	require.NoError(t, err)
	s.curl(http.MethodPut, "", "op=ALLOWSNAPSHOT")
	s.curl(http.MethodPut, "", "op=CREATESNAPSHOT&snapshotname=backup")
	_, err = s.PutIf(t.Context(), "key", []byte("second"), first)
	require.NoError(t, err)
	_, err = s.PutIf(t.Context(), "key", []byte("stale"), first)
	require.ErrorIs(t, err, store.ErrConflict)
	require.Equal(t, []string{"key"}, s.keys(""))
}

func TestKeysThatHDFSOrAURLTreatsSpecially(t *testing.T) {
	t.Parallel()
	s := newRealStore(t)
	keys := []string{
		".snapshot/x", ".reserved", "a:b/c:d", "a%3Ab", "100%", "a;b=c", "a+b", "{a}[b]*", `"a"|^`, "~", " ", "0",
		"e\u0301", "\u00e9", "a\u00a0b", "😀", "x._COPYING_", "x.CAAAAAAAAAAAAAAA._COPYING_",
		strings.Repeat("t", 249) + "/" + strings.Repeat("n", 228),
	}
	for _, key := range keys {
		version, err := s.PutIf(t.Context(), key, []byte(key), store.Absent)
		require.NoError(t, err)
		data, read, err := s.Get(t.Context(), key)
		require.NoError(t, err)
		require.Equal(t, key, string(data))
		require.Equal(t, version, read)
		require.Equal(t, []string{key}, s.keys(key))
	}
	slices.Sort(keys)
	require.Equal(t, keys, s.keys(""))
	require.NoError(t, s.Delete(t.Context(), keys...))
	s.requireInodes(1, 0)
}

func TestKeysThatHDFSCannotHold(t *testing.T) {
	t.Parallel()
	s := newRealStore(t)
	require.NoError(t, s.put("a/b", "x"))
	for key, cause := range map[string]string{
		strings.Repeat("n", 229): "max-component-length",
		"a":                      "a directory has that name",
		"a/b/c":                  "is not a directory",
	} {
		err := s.put(key, "y")
		require.ErrorContains(t, err, cause)
		require.NotErrorIs(t, err, store.ErrUnavailable, "it is not retried")
	}
	s.requireInodes(2, 1)
}

func TestAQuotaRefusesEntriesBeforeTheCommitsThatMakeRoom(t *testing.T) {
	t.Parallel()
	s := newRealStore(t)
	version, err := s.PutIf(t.Context(), "p/manifest.json", []byte("first"), store.Absent)
	require.NoError(t, err)
	s.cluster.Admin(t, 0, fmt.Sprintf("quota %s 100 %d", s.config.Path, 64<<20)) // less than a block
	for _, size := range []int64{1, parts.Size - 1, 5 * parts.Size} {
		err := s.Put(t.Context(), "p/0.log", bytes.NewReader(make([]byte, size)), size)
		require.ErrorIs(t, err, store.ErrFull, "%d bytes", size)
	}
	require.NoError(t, s.Put(store.WithReserve(t.Context()), "p/page.json", strings.NewReader("x"), 1))
	version, err = s.PutIf(t.Context(), "p/manifest.json", []byte("second"), version)
	require.NoError(t, err)
	s.requireInodes(2, 2)

	s.cluster.Admin(t, 0, fmt.Sprintf("quota %s 4 %d", s.config.Path, 1<<40))
	_, err = s.PutIf(t.Context(), "p/manifest.json", []byte("third"), version)
	require.ErrorIs(t, err, store.ErrFull)
	require.ErrorIs(t, s.Put(t.Context(), "p/0.log", bytes.NewReader(make([]byte, 3*parts.Size)), 1<<30), store.ErrFull)
}

// watchedBody calls then once its reader has taken all that came before it.
type watchedBody func()

func (then watchedBody) Read([]byte) (int, error) {
	then()
	return 0, io.EOF
}

func TestAnUploadIsHiddenUntilItEndsAndCanBeAborted(t *testing.T) {
	t.Parallel()
	s := newRealStore(t)
	var uploads []store.Upload
	var failures []error
	abort := func() {
		for len(uploads) == 0 && t.Context().Err() == nil { // The DataNode makes the file in its own time.
			for upload, err := range s.Unfinished(t.Context(), "p/0") {
				uploads, failures = append(uploads, upload), append(failures, err)
			}
		}
		for object, err := range s.List(t.Context(), "") {
			failures = append(failures, err, fmt.Errorf("%s is listed", object.Key))
		}
		failures = append(failures, s.Abort(t.Context(), uploads[0]))
	}
	body := io.MultiReader(bytes.NewReader(make([]byte, parts.Size+10)), watchedBody(abort))
	require.ErrorIs(t, s.Put(t.Context(), "p/0.log", body, 1<<30), store.ErrAborted)
	require.NoError(t, errors.Join(failures...))
	require.Len(t, uploads, 1)
	require.Equal(t, "p/0.log", uploads[0].Key)
	require.NoError(t, s.Abort(t.Context(), uploads[0]))
	s.requireInodes(1, 0)
}

func TestADirectoryThatHasGoneIsNoMissingKey(t *testing.T) {
	t.Parallel()
	s := newRealStore(t)
	s.curl(http.MethodDelete, "", "op=DELETE")
	_, _, errGet := s.Get(t.Context(), "a/b")
	_, errRange := s.GetRange(t.Context(), "a/b", 0, 1)
	_, errNow := s.Now(t.Context())
	s.config.CreateBucket = false
	_, errOpen := webhdfs.Open(t.Context(), s.config)
	var errList error
	for _, errList = range s.List(t.Context(), "a/") {
		require.Error(t, errList)
	}
	for _, err := range []error{errGet, errRange, errNow, errOpen, errList} {
		require.ErrorIs(t, err, store.ErrNoBucket)
	}
}

func TestOpenRefusesAPathThatIsNoDirectoryOfItsOwn(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"", "/", "/a/../b", "/a//b", "/a:b"} {
		_, err := webhdfs.Open(t.Context(), webhdfs.Config{NameNodes: []string{"127.0.0.1:0"}, User: "u", Path: path})
		require.ErrorContains(t, err, "must name a directory below the root", path)
	}
}
