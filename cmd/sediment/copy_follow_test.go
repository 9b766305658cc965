package main

import (
	"context"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// follower is a running "copy --follow".
type follower struct {
	*daemon
	stop func()
	// status waits for its end.
	status func() int
}

func startFollower(t *testing.T, source, target string) follower {
	ctx, stop := context.WithCancel(t.Context())
	f, ended, status := follower{daemon: &daemon{t: t}, stop: stop}, make(chan struct{}), 0
	go func() {
		defer close(ended)
		status = execute(ctx, []string{
			"copy", "--store", source, "--to", target, "--follow", "--interval", "20ms", "--listen", "127.0.0.1:0", "--json",
		}, f.daemon, f.daemon)
	}()
	f.status = func() int { <-ended; return status }
	t.Cleanup(func() { stop(); <-ended })
	return f
}

func TestAFollowerKeepsACopyCurrentAndEndsCleanly(t *testing.T) {
	s, target := newTenSegments(t), t.TempDir()
	s.archiveUpTo(90)
	f := startFollower(t, s.store, target)
	f.await(f.logged, `"lag_seconds":[\d.]+,"lag_bytes":0,"objects":27,.*"the copy is current"`)
	s.archiveUpTo(100)
	f.await(f.logged, `"topic":"orders",.*"objects":3,`)
	require.Equal(t, offsetRange(0, 100), consumedOffsets(t, target, "orders"))
	for _, route := range []string{"/livez", "/readyz", "/healthz"} {
		require.Equal(t, "ok\n", f.page(route)())
	}
	f.await(f.page("/metrics"), `(?s)\nsediment_copy_copied_bytes_total [1-9].*\nsediment_copy_problems 0\n.*\nsediment_healthy 1\n`)

	manifest := only(t, s.store, manifestPattern)
	require.NoError(t, os.Rename(manifest, manifest+".gone"))
	f.await(f.page("/healthz"), "^orders-0: the source has lost .*sediment repair --store "+s.store)
	require.NoError(t, os.Rename(manifest+".gone", manifest))
	f.await(f.page("/healthz"), "^ok\n")

	f.stop()
	require.Zero(t, f.status(), f.logged())
	require.Equal(t, 2, strings.Count(f.logged(), `"topic":"orders"`), "a run that changes nothing prints nothing")
}

func TestAFollowerEndsOnceItsCopyIsTakenOver(t *testing.T) {
	s, target := newTenSegments(t), t.TempDir()
	s.archiveUpTo(50)
	f := startFollower(t, s.store, target)
	f.await(f.logged, "the copy is current")
	inStore(t, target, "backfill --log-dir "+s.logDir).ok(t)
	require.Equal(t, exitFailed, f.status())
	require.Contains(t, f.logged(), "an agent or another writer has since written to it")
}

func TestAFollowerNamesAnAddressThatIsTaken(t *testing.T) {
	target := t.TempDir() + "/copy"
	copyTo(t, agedArchive(t), target, "--follow --listen "+listening(t, http.NotFoundHandler())).
		failed(t, exitFailed, "address already in use; choose another address with --listen\n")
	require.NoDirExists(t, target)
}
