package file

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store"
)

const (
	roleVariable = "FILE_STORE_TEST_ROLE"
	increments   = 40
)

// TestMain lets the test binary act as another process on the same store.
func TestMain(m *testing.M) {
	role := os.Getenv(roleVariable)
	if role == "" {
		m.Run()
		return
	}
	if err := act(context.Background(), role, os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// waiting tells the parent that it is being read, and ends with the parent.
type waiting struct{}

func (waiting) Read(p []byte) (int, error) {
	fmt.Println("ready")
	return os.Stdin.Read(p)
}

func act(ctx context.Context, role, dir string) error {
	s, err := Open(Config{Path: dir})
	if err != nil {
		return err
	}
	switch role {
	case "count":
		return count(ctx, s)
	case "upload":
		return s.Put(ctx, "a/key", io.MultiReader(strings.NewReader("half"), waiting{}), 100)
	case "lock":
		return holdLock(ctx, dir)
	}
	return readWithoutRights(ctx, s)
}

func count(ctx context.Context, s store.Store) error {
	for done := 0; done < increments; {
		data, version, err := s.Get(ctx, "counter")
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		n, _ := strconv.Atoi(string(data))
		_, err = s.PutIf(ctx, "counter", []byte(strconv.Itoa(n+1)), version)
		if err == nil {
			done++
		} else if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return nil
}

func holdLock(ctx context.Context, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	f, err := lock(ctx, root, "key")
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.ReadAll(waiting{})
	return err
}

func readWithoutRights(ctx context.Context, s store.Store) error {
	const nobody = 65534
	if os.Getuid() == 0 { // Modes do not bind root.
		if err := syscall.Setuid(nobody); err != nil {
			return err
		}
	}
	if _, err := s.PutIf(ctx, "new", nil, store.Absent); !errors.Is(err, store.ErrDenied) {
		return errors.Join(errors.New("a write was not denied"), err)
	}
	_, _, err := s.Get(ctx, "key")
	return err
}

func child(t *testing.T, role, dir string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], dir)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role), os.Stderr
	return cmd
}

// startWaiting returns once the child is ready, with a function that kills it.
func startWaiting(t *testing.T, cmd *exec.Cmd) (kill func()) {
	t.Helper()
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	require.True(t, bufio.NewScanner(out).Scan())
	return func() {
		require.NoError(t, cmd.Process.Kill())
		require.Error(t, cmd.Wait())
	}
}

func TestProcessesLoseNoUpdate(t *testing.T) {
	dir := t.TempDir()
	counters := []*exec.Cmd{child(t, "count", dir), child(t, "count", dir), child(t, "count", dir)}
	for _, cmd := range counters {
		require.NoError(t, cmd.Start())
	}
	for _, cmd := range counters {
		require.NoError(t, cmd.Wait())
	}
	s := openAt(t, dir)
	data, _, err := s.Get(t.Context(), "counter")
	require.NoError(t, err)
	require.Equal(t, strconv.Itoa(len(counters)*increments), string(data))
	require.NoError(t, s.Delete(t.Context(), "counter"))
	requireNoFiles(t, dir)
}

func TestALockHoldsUntilItsProcessIsKilled(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, put(t, openAt(t, dir), "key"))
	kill := startWaiting(t, child(t, "lock", dir))
	synctest.Test(t, func(t *testing.T) {
		_, err := openAt(t, dir).PutIf(t.Context(), "key", nil, versionOf([]byte("data")))
		require.ErrorIs(t, err, errLockHeld)
	})
	kill()
	_, err := openAt(t, dir).PutIf(t.Context(), "key", nil, versionOf([]byte("data")))
	require.NoError(t, err)
}

func TestAKilledPutIsAnUnfinishedUpload(t *testing.T) {
	dir := t.TempDir()
	startWaiting(t, child(t, "upload", dir))()
	s := openAt(t, dir)
	for object := range s.List(t.Context(), "") {
		t.Fatalf("listed %v", object)
	}
	var keys []string
	for upload, err := range s.Unfinished(t.Context(), "a/") {
		require.NoError(t, err)
		keys = append(keys, upload.Key)
		require.NoError(t, s.Abort(t.Context(), upload))
		require.NoError(t, s.Abort(t.Context(), upload))
	}
	require.Equal(t, []string{"a/key"}, keys)
	requireNoFiles(t, dir)
}

func TestAReadOnlyDirectoryCanBeRead(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "key"), nil, 0o444))
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
	require.NoError(t, os.Chmod(dir, 0o555))
	t.Cleanup(func() { require.NoError(t, os.Chmod(dir, 0o700)) })
	require.NoError(t, child(t, "read", dir).Run())
}
