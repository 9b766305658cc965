package file

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/store"
)

func openAt(t *testing.T, dir string) store.Store {
	t.Helper()
	s, err := Open(Config{Path: dir, Create: true})
	require.NoError(t, err)
	return s
}

func put(t *testing.T, s store.Store, key string) error {
	return s.Put(t.Context(), key, strings.NewReader("data"), 4)
}

func requireNoFiles(t *testing.T, dir string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func TestOnlyAWriterCreatesTheDirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "b")
	_, err := Open(Config{Path: dir})
	require.ErrorIs(t, err, store.ErrNoBucket)
	require.NoDirExists(t, dir)
	openAt(t, dir)
	requireNoFiles(t, dir)
}

func TestAVanishedDirectoryIsNoBucket(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	s := openAt(t, dir)
	require.NoError(t, put(t, s, "key"))
	requireNoBucket := func() {
		_, _, errGet := s.Get(t.Context(), "key")
		_, errNow := s.Now(t.Context())
		var errList error
		for _, errList = range s.List(t.Context(), "") {
			break
		}
		for _, err := range []error{errGet, errNow, errList, put(t, s, "a/key"), s.Delete(t.Context(), "key")} {
			require.ErrorIs(t, err, store.ErrNoBucket)
			require.NotErrorIs(t, err, store.ErrNotFound)
		}
	}
	require.NoError(t, os.Rename(dir, dir+".away"))
	requireNoBucket()
	require.NoError(t, os.Mkdir(dir, 0o700)) // As an unmounted volume leaves it.
	requireNoBucket()
	requireNoFiles(t, dir)
}

func TestALinkCannotLeadOutOfTheDirectory(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	secret := filepath.Join(outside, "secret")
	require.NoError(t, os.WriteFile(secret, nil, 0o600))
	require.NoError(t, os.Symlink(outside, filepath.Join(dir, "link")))
	s := openAt(t, dir)

	_, _, err := s.Get(t.Context(), "link/secret")
	require.Error(t, err)
	require.Error(t, put(t, s, "link/new"))
	require.Error(t, s.Delete(t.Context(), "link/secret"))
	require.NoError(t, s.Abort(t.Context(), store.Upload{Key: "a", ID: "/../../secret"}))
	require.FileExists(t, secret)
	require.NoFileExists(t, filepath.Join(outside, "new"))
}

func TestPruningNeverFailsAPut(t *testing.T) {
	dir := t.TempDir()
	s := openAt(t, dir)
	var writers errgroup.Group
	for writer := range 3 {
		key := fmt.Sprintf("a/b/c/%d", writer)
		writers.Go(func() (err error) {
			for i := 0; i < 200 && err == nil; i++ {
				err = put(t, s, key)
				if err == nil {
					err = s.Delete(t.Context(), key)
				}
			}
			return err
		})
	}
	require.NoError(t, writers.Wait())
	requireNoFiles(t, dir)
}

func TestAKeyThatIsADirectoryOrATemporaryFileIsRefused(t *testing.T) {
	s := openAt(t, t.TempDir())
	require.NoError(t, put(t, s, "a/b"))
	require.Error(t, put(t, s, "a"))
	require.Error(t, put(t, s, "a/b/c"))
	require.ErrorContains(t, put(t, s, "x"+tempSuffix), "reserved")
}

func TestAVersionOfAMissingKeyIsAConflict(t *testing.T) {
	dir := t.TempDir()
	_, err := openAt(t, dir).PutIf(t.Context(), "a/key", nil, versionOf(nil))
	require.ErrorIs(t, err, store.ErrConflict)
	requireNoFiles(t, dir)
}

func TestAFileCutDuringAReadIsAnError(t *testing.T) {
	dir := t.TempDir()
	s := openAt(t, dir)
	require.NoError(t, put(t, s, "key"))
	body, err := s.GetRange(t.Context(), "key", 0, 4)
	require.NoError(t, err)
	defer body.Close()
	require.NoError(t, os.Truncate(filepath.Join(dir, "key"), 2))
	_, err = io.ReadAll(body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}
