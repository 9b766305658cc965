package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// withReadOnly makes cmd run in a mount namespace of its own, where dirs are read-only.
func withReadOnly(cmd *exec.Cmd, dirs ...string) *exec.Cmd {
	const script = `while [ "$1" != -- ]; do mount --bind -o ro "$1" "$1" || exit; shift; done; shift; exec "$@"`
	args := append([]string{"--map-root-user", "--mount", "--propagation", "private", "sh", "-c", script, "sh"}, dirs...)
	wrapped := exec.Command("unshare", append(append(args, "--"), cmd.Args...)...)
	wrapped.Dir, wrapped.Env = cmd.Dir, cmd.Env
	return wrapped
}

func needMountNamespaces(t *testing.T) {
	t.Helper()
	output, err := withReadOnly(exec.Command("true"), t.TempDir()).CombinedOutput()
	if err == nil {
		return
	}
	reason := fmt.Sprintf("cannot make a read-only mount with unshare: %v: %s", err, output)
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	fmt.Fprintf(os.Stderr, "WARNING: skipping %s: %s\n", t.Name(), reason)
	t.Skip(reason)
}

func TestLogDirectoriesMountedReadOnly(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	needMountNamespaces(t)
	p := r.newPartition("orders", nil)
	p.produce(250)

	// With no rescan, only events can tell the agent of later segments.
	agent := startAgent(t, withReadOnly(r.agentCommand("--rescan-interval", "1h"), r.logDirs...))
	asTheAgentSeesIt := fmt.Sprintf("/proc/%d/root%s", agent.cmd.Process.Pid, p.dir())
	require.ErrorIs(t, os.Mkdir(filepath.Join(asTheAgentSeesIt, "probe"), 0o700), syscall.EROFS)

	p.waitArchived(p.rolled())
	p.produce(250)
	p.expire()
	p.waitArchived(p.end)
	agent.stop()
	p.requireCopy(p.end)
}

// A read-only mount would hide a write whose failure is ignored. So this gives
// the agent a writable copy, in which no broker changes anything either.
func TestLogDirectoryIsLeftAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.produce(350)
	p.waitCheckpointed()
	dir := p.copyLogDir()
	r.logDirs = []string{dir}
	before := describeFiles(t, dir)

	agent := r.startAgent()
	p.waitArchived(p.rolled())
	require.NotContains(t, string(readFile(t, fmt.Sprintf("/proc/%d/maps", agent.cmd.Process.Pid))), dir)
	agent.stop()
	r.startBackfill().wait().ok(t)

	p.requireCopy(p.end)
	require.Equal(t, before, describeFiles(t, dir))
}

// copyLogDir returns a log directory that has only this partition's segments.
func (p *partition) copyLogDir() string {
	dir := p.t.TempDir()
	require.NoError(p.t, os.Mkdir(filepath.Join(dir, p.String()), 0o700))
	source := filepath.Dir(p.dir())
	names := []string{"meta.properties", "replication-offset-checkpoint", filepath.Join(p.String(), "partition.metadata")}
	for _, s := range p.segments() {
		names = append(names, filepath.Join(p.String(), filepath.Base(s.path)))
	}
	for _, name := range names {
		require.NoError(p.t, os.WriteFile(filepath.Join(dir, name), readFile(p.t, filepath.Join(source, name)), 0o600))
	}
	return dir
}

// describeFiles has each change time, which any write, link, chmod or short-lived file moves.
func describeFiles(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			files[path] = fmt.Sprint(info.Size(), info.Mode(), info.ModTime(), info.Sys().(*syscall.Stat_t).Ctim)
		}
		return err
	}))
	return files
}
