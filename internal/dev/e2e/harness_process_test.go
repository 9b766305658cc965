package e2e

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	// waitTimeout bounds every wait. Only a test that fails spends it.
	waitTimeout  = 2 * time.Minute
	pollInterval = 100 * time.Millisecond
)

// command returns the binary, set to run in an empty directory and with none
// of the developer's settings.
func command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(binary(t), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "SEDIMENT_") })
	cmd.Env = append(cmd.Env, "HOME="+cmd.Dir, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// process is a child that ends with its test.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// result is how a process ended. The status is -1 if a signal ended it.
type result struct {
	status         int
	stdout, stderr string
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.SysProcAttr = &p.stdout, dieWithParent()
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	started := make(chan error)
	go func() {
		// The parent-death signal comes when the thread that forked ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the outcome is in ProcessState
		}
	}()
	require.NoError(t, <-started)
	t.Cleanup(func() {
		p.kill()
		require.NotContains(t, p.stderr.String(), "DATA RACE")
	})
	return p
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) wait() result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(waitTimeout):
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // Go answers with its stacks
		<-p.exited
		p.t.Fatalf("%s did not end:\n%s", p.cmd, &p.stderr)
	}
	return result{p.cmd.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

// signal sends a signal, and waits for the end.
func (p *process) signal(s syscall.Signal) result {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(s))
	return p.wait()
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.exited
}

// ok requires that the command succeeded, and returns its standard output.
func (r result) ok(t *testing.T) string {
	t.Helper()
	require.Zero(t, r.status, "exit status; it printed:\n%s", cmp.Or(r.stderr, r.stdout))
	return r.stdout
}

// failed requires an exit status, and a message with each of these parts.
func (r result) failed(t *testing.T, status int, parts ...string) {
	t.Helper()
	require.Equal(t, status, r.status, "exit status; it printed:\n%s", r.stderr)
	for _, part := range parts {
		require.Contains(t, r.stderr, part)
	}
}

// output can be read while its process writes.
type output struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.data.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.data.String()
}

// waitFor polls on the test's own goroutine, so done may use require.
func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !done(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
