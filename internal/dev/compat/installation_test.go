package compat

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// waitTimeout only ends a test that hangs.
const waitTimeout = 3 * time.Minute

// The places in an installation.
const (
	configFile = "sediment.yaml"
	storeDir   = "store"
	stateDir   = "state"
	kafkaDir   = "kafka"
	logDir     = "kafka/node-1/data-0"
)

// An installation is a directory with all that one user has: settings, an archive, state
// and a broker's files. A binary runs in it, so no path needs to be absolute.
type installation struct {
	t           *testing.T
	binary, dir string
	// kafka is nil unless the broker runs.
	kafka *testenv.Cluster
}

func newInstallation(t *testing.T, binary string) *installation {
	return &installation{t: t, binary: binary, dir: t.TempDir()}
}

// unpackInstallation returns a copy of what a release stored.
func unpackInstallation(t *testing.T, r release, binary string) *installation {
	t.Helper()
	s := newInstallation(t, binary)
	unpack(t, r.read(t, storedFile), s.dir)
	return s
}

func (s *installation) path(name string) string { return filepath.Join(s.dir, name) }

func (s *installation) brokers() string { return s.kafka.Brokers[0].Address }

func (s *installation) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.binary, args...)
	cmd.Dir = s.dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SEDIMENT_") })
	// The second keeps the default of --state-dir from depending on the user.
	cmd.Env = append(cmd.Env, "SEDIMENT_CONFIG="+configFile, "STATE_DIRECTORY=$STATE_DIRECTORY")
	return cmd
}

// try runs a command to its end.
func (s *installation) try(args ...string) (stdout, stderr string, status int) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), waitTimeout)
	defer cancel()
	var out, log strings.Builder
	cmd := s.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &out, &log
	err := cmd.Run()
	require.NotNil(s.t, cmd.ProcessState, err)
	return out.String(), log.String(), cmd.ProcessState.ExitCode()
}

func (s *installation) runExpecting(status int, args ...string) string {
	s.t.Helper()
	stdout, stderr, got := s.try(args...)
	require.Equal(s.t, status, got, "the exit status of sediment %s\n%s%s", strings.Join(args, " "), stdout, stderr)
	return stdout
}

func (s *installation) run(args ...string) string {
	s.t.Helper()
	return s.runExpecting(0, args...)
}

func (s *installation) waitFor(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(waitTimeout); !done(); time.Sleep(200 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// A daemon is a running agent or server.
type daemon struct {
	installation *installation
	child        *testenv.Child
	http         string
	logPath      string
}

// start returns once the daemon is ready.
func (s *installation) start(args ...string) daemon {
	s.t.Helper()
	d := daemon{installation: s, http: s.freeAddress(), logPath: filepath.Join(s.t.TempDir(), "log")}
	var err error
	d.child, err = testenv.StartChild(s.command(context.Background(), append(args, "--http", d.http)...), d.logPath)
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		d.child.Kill()
		if log, err := os.ReadFile(d.logPath); err == nil && s.t.Failed() {
			s.t.Logf("the log of sediment %s ends:\n%s", args[0], log[max(0, len(log)-4096):])
		}
	})
	d.waitFor200("/readyz")
	return d
}

func (s *installation) startAgent() daemon { return s.start("run", "--brokers", s.brokers()) }

func (d daemon) stop() {
	d.installation.t.Helper()
	d.child.Stop(waitTimeout)
	require.True(d.installation.t, d.child.Ended().Success(), d.child.Ended())
}

func (s *installation) freeAddress() string {
	s.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s.t, err)
	defer listener.Close()
	return listener.Addr().String()
}
