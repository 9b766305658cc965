package deploy

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// atRoot is a command that runs in the repository's root.
func atRoot(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	registerFiles(t, "../internal/dev/image")
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = "..", append(os.Environ(), "CGO_ENABLED=0")
	return cmd
}

func TestTheDockerfileIsWhatTheImagesDescriptionGives(t *testing.T) {
	t.Parallel()
	printed := output(t, atRoot(t, "go", "run", "-trimpath", "./internal/dev/image", "-dockerfile"))
	require.Equal(t, printed, read(t, "Dockerfile"), "run make dockerfile")
	release := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(read(t, "../go.mod"))[1]
	require.Contains(t, printed, " golang:"+release+" ")
}
