package webhdfs_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

var fullRun = flag.Bool("hdfs-full", false, "also run the slow tests, and those that start a cluster of their own")

func needFullRun(t *testing.T) {
	if !*fullRun {
		t.Skip("make test-hdfs runs this")
	}
}

func openURL(t *testing.T, url string) (store.Store, error) {
	policy := remote.RetryPolicy{
		StallTimeout: time.Minute, InitialBackoff: 50 * time.Millisecond, MaxAttempts: 4, MaxElapsed: time.Hour,
	}
	return storeurl.Open(remote.WithRetryPolicy(t.Context(), policy), url, storeurl.Options{CreateBucket: true})
}

func mustOpenURL(t *testing.T, url string) store.Store {
	t.Helper()
	s, err := openURL(t, url)
	require.NoError(t, err)
	return s
}

func requireOpenFails(t *testing.T, url string, kind error, text string) {
	t.Helper()
	_, err := openURL(t, url)
	t.Log(err)
	require.ErrorContains(t, err, text)
	if kind != nil {
		require.ErrorIs(t, err, kind)
	}
}

// writeAndRead goes through a NameNode and the DataNode, both ways.
func writeAndRead(ctx context.Context, s store.Store, key string) error {
	data := []byte(rand.Text())
	if err := s.Put(ctx, key, bytes.NewReader(data), int64(len(data))); err != nil {
		return err
	}
	got, _, err := s.Get(ctx, key)
	if err == nil && !bytes.Equal(got, data) {
		return fmt.Errorf("%s holds other bytes", key)
	}
	return err
}

// appendOnce adds a word to a record, however unclear the outcome of each write is.
func appendOnce(ctx context.Context, s store.Store, word string) error {
	for {
		data, version, err := s.Get(ctx, "words")
		if err == nil && bytes.Contains(data, []byte(word)) {
			return nil
		}
		if err == nil || errors.Is(err, store.ErrNotFound) {
			_, err = s.PutIf(ctx, "words", append(data, word...), version)
		}
		if !errors.Is(err, store.ErrConflict) && !errors.Is(err, store.ErrUnavailable) && !errors.Is(err, store.ErrAborted) {
			return err
		}
	}
}

func TestClusterFailsOverUnderWrites(t *testing.T) {
	needFullRun(t)
	hdfs := testenv.NewHDFS(t, testenv.HDFSOptions{NameNodes: 2})
	s := mustOpenURL(t, hdfs.NewURL()+"?user=ann")
	var written atomic.Int64
	var stop atomic.Bool
	writers, ctx := errgroup.WithContext(t.Context())
	for range 3 {
		writers.Go(func() error {
			for !stop.Load() {
				if err := appendOnce(ctx, s, rand.Text()+" "); err != nil {
					return err
				}
				written.Add(1)
			}
			return nil
		})
	}
	awaitWrites := func() {
		goal := written.Load() + 10
		reached := func() bool { return written.Load() > goal || ctx.Err() != nil }
		require.Eventually(t, reached, 5*time.Minute, 10*time.Millisecond)
		require.NoError(t, context.Cause(ctx))
	}
	for _, steps := range [][]string{
		{"0 standby", "1 active"}, {"1 standby", "1 observer", "0 active"}, {"1 standby", "0 stop", "1 active"},
	} {
		awaitWrites()
		for _, step := range steps {
			hdfs.Admin(t, int(step[0]-'0'), step[2:])
		}
	}
	awaitWrites()
	stop.Store(true)
	require.NoError(t, writers.Wait())
	data, _, err := s.Get(t.Context(), "words")
	require.NoError(t, err)
	require.Len(t, strings.Fields(string(data)), int(written.Load()))
}

func TestClusterWithAnObserverAndInSafeMode(t *testing.T) {
	needFullRun(t)
	lagging := map[string]string{"dfs.ha.tail-edits.period": "1h"}
	hdfs := testenv.NewHDFS(t, testenv.HDFSOptions{NameNodes: 2, Settings: lagging})
	url := hdfs.NewURL() + "?user=ann"
	reader, writer := mustOpenURL(t, url), mustOpenURL(t, url)
	hdfs.Admin(t, 0, "standby")
	requireOpenFails(t, url, store.ErrUnavailable, "check that one is active")
	hdfs.Admin(t, 0, "observer")
	hdfs.Admin(t, 1, "active")
	require.NoError(t, writeAndRead(t.Context(), writer, "new"))

	_, path, _ := strings.Cut(strings.TrimSuffix(url, "?user=ann"), hdfs.NameNodes[1])
	address := "http://" + hdfs.NameNodes[0] + "/webhdfs/v1" + path + "/new?op=GETFILESTATUS&user.name=ann"
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, http.NoBody)
	require.NoError(t, err)
	stale, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, stale.Body.Close())
	require.Equal(t, http.StatusNotFound, stale.StatusCode, "the observer does give stale answers")
	_, _, err = reader.Get(t.Context(), "new")
	require.NoError(t, err)
	requireOpenFails(t, "webhdfs://"+hdfs.NameNodes[0]+path, store.ErrUnavailable, "name every NameNode")

	hdfs.Admin(t, 1, "safemode ENTER")
	err = writer.Delete(t.Context(), "new")
	require.ErrorIs(t, err, store.ErrUnavailable)
	require.ErrorContains(t, err, "until it leaves safe mode")
	_, _, err = reader.Get(t.Context(), "new")
	require.NoError(t, err)
	hdfs.Admin(t, 1, "safemode LEAVE")
	require.NoError(t, writeAndRead(t.Context(), writer, "new"))

	// The DataNode answers, and hangs up, while most of the body is still to be sent.
	hdfs.Admin(t, 1, "quota "+path+" 1000 2000000")
	for range 10 {
		const size = 200 << 20
		require.ErrorIs(t, writer.Put(t.Context(), "large", io.LimitReader(rand.Reader, size), size), store.ErrFull)
	}
	requireOpenFails(t, "webhdfs://"+hdfs.NameNodes[1]+path+"?user=bob", store.ErrDenied, "user=bob")
	requireOpenFails(t, "swebhdfs://"+hdfs.NameNodes[1]+path, nil, "scheme")
	requireOpenFails(t, "webhdfs://"+hdfs.Admin(t, 1, "rpc-address")+path, nil, "Hadoop's RPC port")
}

func TestClusterWithKerberosAndTLS(t *testing.T) {
	needFullRun(t)
	kdc, authority, dir := testenv.NewKDC(t), testenv.NewAuthority(t), t.TempDir()
	cache, token := filepath.Join(dir, "cache"), filepath.Join(dir, "token")
	t.Setenv("KRB5_CONFIG", kdc.ConfigPath)
	t.Setenv("KRB5CCNAME", "FILE:"+cache)
	const sessionSeconds = 2
	hdfs := testenv.NewHDFS(t, testenv.HDFSOptions{
		NameNodes: 2, TLS: new(authority.Issue(t, "hdfs")),
		Settings: map[string]string{
			"hadoop.http.authentication.token.validity": strconv.Itoa(sessionSeconds), "dfs.ha.tail-edits.period": "1h",
		},
	}.WithKerberos(t, kdc))
	bare, keytab := hdfs.NewURL(), kdc.Keytab(t, "ann")
	url := bare + "?ca_file=" + authority.CertPath
	byKeytab := url + "&principal=ann&keytab=" + keytab

	agent := mustOpenURL(t, byKeytab)
	for i := range 5 {
		require.NoError(t, writeAndRead(t.Context(), agent, strconv.Itoa(i)))
	}
	require.Equal(t, "1", hdfs.Admin(t, 0, "expire-tokens"), "all reads and writes share a token")
	time.Sleep((sessionSeconds + 1) * time.Second) // the NameNode's clock cannot be faked
	require.NoError(t, writeAndRead(t.Context(), agent, "after the token and the session have ended"))

	requireOpenFails(t, bare+"?principal=ann&keytab="+keytab, nil, "ca_file")
	requireOpenFails(t, url+"&user=ann", store.ErrDenied, "the cluster asks for Kerberos")
	requireOpenFails(t, url, store.ErrDenied, "run kinit")
	requireOpenFails(t, url+"&principal=bob&keytab="+kdc.Keytab(t, "bob"), store.ErrDenied, "user=bob")
	requireOpenFails(t, url+"&ticket_cache="+keytab, store.ErrDenied, "not a ticket cache")
	kdc.Kinit(t, "ann", keytab, cache, "5s")
	requireOpenFails(t, url, store.ErrDenied, "ends at")
	kdc.Kinit(t, "ann", keytab, cache, "1h")
	require.NoError(t, writeAndRead(t.Context(), mustOpenURL(t, url), "by the default cache"))
	require.NoError(t, writeAndRead(t.Context(), mustOpenURL(t, url+"&ticket_cache="+cache), "by a named cache"))

	hdfs.Admin(t, 0, "fetchdt ann "+token)
	job := mustOpenURL(t, url+"&token_file="+token)
	require.NoError(t, writeAndRead(t.Context(), job, "by token"))
	hdfs.Admin(t, 0, "standby")
	hdfs.Admin(t, 0, "observer")
	hdfs.Admin(t, 1, "active")
	require.NoError(t, writeAndRead(t.Context(), agent, "after a failover"))
	_, _, err := job.Get(t.Context(), "after a failover") // The observer lacks it.
	require.NoError(t, err)
	hdfs.Admin(t, 0, "standby") // As an observer that lags for good, it would refuse the DataNode each new token.
	hdfs.Admin(t, 1, "expire-tokens")
	err = writeAndRead(t.Context(), job, "by token")
	require.ErrorIs(t, err, store.ErrDenied)
	require.ErrorContains(t, err, "has expired")
	require.ErrorContains(t, err, "get a new delegation token")
	require.NoError(t, os.Remove(token))
	hdfs.Admin(t, 1, "fetchdt ann "+token)
	require.NoError(t, writeAndRead(t.Context(), job, "by a new token"))

	kdc.Stop()
	require.NoError(t, writeAndRead(t.Context(), agent, "without a KDC"))
	requireOpenFails(t, byKeytab, store.ErrUnavailable, "no KDC")
	kdc.Start(t)
	kdc.Admin(t, testenv.Realm, "cpw", "-randkey", "ann")
	requireOpenFails(t, byKeytab, store.ErrDenied, "does not have the current key of ann")
	kdc.Admin(t, testenv.Realm, "cpw", "-randkey", "HTTP/127.0.0.1")
	requireOpenFails(t, url, store.ErrDenied, "current key of HTTP/127.0.0.1")
}
