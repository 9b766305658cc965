package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// encrypted is an archive of orders-0 whose key has changed. Offsets [0, 10) are
// plain, [10, 20) are encrypted to old, and [20, 30) are compressed and encrypted to current.
type encrypted struct {
	t                   *testing.T
	store, logDir       string
	old, current, wrong keystest.Key
}

func newEncrypted(t *testing.T) encrypted {
	dir := st.NewDir(t, st.ClusterID, 1)
	e := encrypted{t, t.TempDir(), dir.Path, keystest.New(t), keystest.New(t), keystest.New(t)}
	p := dir.Partition("orders", 0, st.TopicID)
	for i, flags := range []string{"", "--encrypt-to " + e.old.Public, "--compression zstd --encrypt-to " + e.current.Public} {
		first := 10 * int64(i)
		p.Append(first, compressible(first, first+10))
		p.SetHighWatermark(first + 10)
		e.run("backfill --cluster prod --log-dir " + dir.Path + " " + flags).ok(t)
		e.run("upgrade --yes").ok(t)
	}
	return e
}

func compressible(first, end int64) st.Batch {
	return st.Batch{First: first, End: end, Value: bytes.Repeat([]byte("ann@example.com "), 64)}
}

// run runs a command on the archive with some keys, and requires that it shows none of them.
func (e encrypted) run(command string, keys ...keystest.Key) result {
	e.t.Helper()
	args := append(strings.Fields(command), "--store", e.store, "--log-level", "trace")
	for _, key := range keys {
		args = append(args, "--identity-file", key.File)
	}
	r := sediment(e.t, args...)
	requireNoSecret(e.t, r.stdout+r.stderr)
	return r
}

// object returns the path of the .log object that starts at an offset of two digits.
func (e encrypted) object(offset string) string {
	return only(e.t, e.store, "*/prod/orders/*/0/000000000000000000"+offset+".*.log*")
}

// needsKey requires a failure that names the entry at an offset, and its recipient.
func (e encrypted) needsKey(r result, offset string, key keystest.Key) {
	e.t.Helper()
	r.failed(e.t, exitFailed, filepath.Base(e.object(offset)), key.Public)
	require.NotRegexp(e.t, "repair|damaged|trying again", r.stdout+r.stderr)
}

func requireNoSecret(t *testing.T, output string) {
	t.Helper()
	require.NotContains(t, strings.ToUpper(output), "AGE-SECRET-KEY-1")
}

// writeSettings replaces a file in one step, as a mounted ConfigMap does.
func writeSettings(t *testing.T, path string, lines ...string) string {
	require.NoError(t, os.WriteFile(path+".new", []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	require.NoError(t, os.Rename(path+".new", path))
	return path
}

// deadBroker returns an address at which every connection is closed at once.
func deadBroker(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = conn.Close()
		}
	})
	t.Cleanup(func() { _ = listener.Close(); accepting.Wait() })
	return listener.Addr().String()
}

// daemon is a command that runs until its test ends, and serves HTTP.
type daemon struct {
	t   *testing.T
	mu  sync.Mutex
	log strings.Builder
}

func startDaemon(t *testing.T, args ...string) *daemon {
	d := &daemon{t: t}
	ctx, stop := context.WithCancel(t.Context())
	status := make(chan int, 1)
	go func() { status <- execute(ctx, append(args, "--http", "127.0.0.1:0"), d, d) }()
	t.Cleanup(func() {
		stop()
		require.Zero(t, <-status, d.logged())
		requireNoSecret(t, d.logged())
	})
	return d
}

func (d *daemon) Write(line []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.Write(line)
}

func (d *daemon) logged() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.String()
}

// await returns the submatches of a pattern, once text has it.
func (d *daemon) await(text func() string, pattern string) []string {
	d.t.Helper()
	compiled := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		seen := text()
		if match := compiled.FindStringSubmatch(seen); match != nil {
			return match
		}
		require.True(d.t, time.Now().Before(deadline), "no %s in %s", pattern, seen)
	}
}

// address returns that of the log line which starts with a message.
func (d *daemon) address(message string) string {
	return d.await(d.logged, `"address":"([^"]+)".*"message":"`+message)[1]
}

func (d *daemon) page(route string) func() string {
	return func() string {
		response, err := http.Get("http://" + d.address("serving /healthz") + route)
		require.NoError(d.t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(d.t, err)
		requireNoSecret(d.t, string(body))
		return string(body)
	}
}
