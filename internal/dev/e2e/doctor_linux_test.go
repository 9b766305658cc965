package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/inspect/doctor"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// inUserNamespace runs cmd in a user namespace of its own.
func inUserNamespace(cmd *exec.Cmd, args ...string) *exec.Cmd {
	wrapped := exec.Command("unshare", append(args, cmd.Args...)...)
	wrapped.Dir, wrapped.Env = cmd.Dir, cmd.Env
	return wrapped
}

func TestDoctorNamesMissingPermissions(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	needMountNamespaces(t)
	diagnose(t, withReadOnly(r.doctorCommand(), r.stateDir)).names("state directory", doctor.Failed, "read-only file system", "state_dir")

	storeDir := t.TempDir()
	diagnose(t, withReadOnly(r.doctorCommand("--store", storeDir), storeDir)).names("store permissions", doctor.Failed, "read-only file system", storeDir)

	dir := segmenttest.NewDir(t, r.kafka.ID, 1)
	p := dir.Partition(r.prefix+"orders", 0, segmenttest.TopicID)
	p.Append(0, segmenttest.Records(0, 10))
	require.NoError(t, os.Chmod(p.File(0), 0))
	// As an ordinary user there, not even root may read it.
	diagnose(t, inUserNamespace(r.doctorCommand("--log-dir", dir.Path), "--map-user=1001")).names("segments", doctor.Failed, "uid 1001", p.File(0), "broker's user")
}
