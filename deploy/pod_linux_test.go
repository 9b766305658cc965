package deploy

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// pod stands in for a kubelet. It runs a pod's container with its user, groups,
// arguments and variables, in a root directory that holds only the binary and
// the pod's volumes, and in which the user can write only to an emptyDir.
type pod struct {
	spec podSpec
	root string
	user syscall.Credential
}

func newPod(t *testing.T, all objects, kind string) *pod {
	t.Helper()
	spec := all.pod(t, kind)
	c := spec.Containers[0]
	p := &pod{spec: spec, root: t.TempDir(), user: syscall.Credential{
		Uid: cmp.Or(c.Security.User, spec.Security.User), Gid: cmp.Or(c.Security.Group, spec.Security.Group), Groups: spec.Security.Groups,
	}}
	require.NotZero(t, p.user.Uid)
	require.NoError(t, os.Chmod(p.root, 0o755))
	require.NoError(t, os.Link(testenv.StaticProgram(t), filepath.Join(p.root, "sediment")))
	for _, m := range c.Mounts {
		dir := filepath.Join(p.root, m.Path)
		require.NoError(t, os.MkdirAll(dir, 0o755))
		switch v := spec.Volumes[slices.IndexFunc(spec.Volumes, func(v volume) bool { return v.Name == m.Name })]; {
		case v.ConfigMap != nil:
			for name, text := range all.find(t, "ConfigMap", v.ConfigMap.Name).Data {
				write(t, filepath.Join(dir, name), text)
			}
		case v.EmptyDir != nil:
			require.NoError(t, os.Chmod(dir, 0o777))
		case v.HostPath != nil:
			require.Equal(t, v.HostPath.Path, m.Path)
		}
	}
	return p
}

// mounted returns where a path of the container is, which a volume must hold.
func (p *pod) mounted(t *testing.T, path string) string {
	t.Helper()
	holds := func(m mount) bool { return strings.HasPrefix(path, m.Path+"/") }
	require.True(t, slices.ContainsFunc(p.spec.Containers[0].Mounts, holds), "no volume holds %s", path)
	return filepath.Join(p.root, path)
}

// command is the container's, or with args what kubectl exec would run. The variables stand for a Secret.
func (p *pod) command(env []string, args ...string) *exec.Cmd {
	c := p.spec.Containers[0]
	if args == nil {
		args = c.Args
	}
	cmd := exec.Command("/sediment", args...)
	cmd.Dir, cmd.Env = "/", slices.Clone(env)
	for _, v := range c.Env {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: p.root, Credential: &p.user, Pdeathsig: syscall.SIGKILL}
	return cmd
}

// runShards runs each pod of the CronJob's Job in turn.
func (p *pod) runShards(t *testing.T, all objects, env []string) (printed string, failed int) {
	t.Helper()
	for index := range all.find(t, "CronJob", "").Spec.Job.Spec.Completions {
		cmd := p.command(env)
		for i, arg := range cmd.Args { // as the kubelet does with the variable that the Job's controller adds
			cmd.Args[i] = strings.ReplaceAll(arg, "$(JOB_COMPLETION_INDEX)", strconv.Itoa(index))
		}
		text, err := cmd.CombinedOutput()
		printed += string(text)
		if err != nil {
			failed++
		}
	}
	return printed, failed
}

// awaitProbes waits until the container passes each of its probes.
func (p *pod) awaitProbes(t *testing.T, address string) {
	t.Helper()
	c := p.spec.Containers[0]
	for _, probe := range []probe{c.Startup, c.Liveness, c.Readiness} {
		require.NotEmpty(t, probe.Get.Path)
		awaitPage(t, address, probe.Get.Path, "ok")
	}
}
