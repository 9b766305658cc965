package compat

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// build returns the release's own binary, built from the commit or tag that its record is named after.
// It skips the test, loudly, in a shallow clone or a source archive, which nothing that CI installs can mend.
func (r release) build(t *testing.T) string {
	t.Helper()
	git, revision := testenv.Installed(t, "git"), filepath.Base(string(r))
	var complaint bytes.Buffer
	export := exec.CommandContext(t.Context(), git, "-C", "../../..", "archive", "--format=tar.gz", revision)
	export.Stderr = &complaint
	source, err := export.Output()
	if err != nil {
		reason := fmt.Sprintf("this checkout's history lacks release %s; use a full clone, or git fetch --unshallow: %s",
			revision, &complaint)
		fmt.Fprintf(os.Stderr, "WARNING: skipping %s: %s", t.Name(), reason)
		t.Skip(reason)
	}
	dir := t.TempDir()
	unpack(t, string(source), dir)
	build := exec.CommandContext(t.Context(), "go", "build", "-tags=disable_grpc_modules", "-buildvcs=false", "./cmd/sediment")
	build.Dir = dir
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return filepath.Join(dir, "sediment")
}

// with returns the same installation, for another binary to work in.
func (s *installation) with(binary string) *installation {
	other := *s
	other.binary = binary
	return &other
}
