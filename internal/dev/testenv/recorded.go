package testenv

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed all:testdata/logdir
var recorded embed.FS

// RecordedLogDir returns a private copy of a log directory that a real broker
// wrote. It needs no tools. testdata/README.md says what is in it.
func RecordedLogDir(tb testing.TB) string {
	tb.Helper()
	dir := tb.TempDir()
	require.NoError(tb, CopyRecordedLogDir(dir))
	return dir
}

// CopyRecordedLogDir writes the same files into dir, for programs that are not tests.
func CopyRecordedLogDir(dir string) error {
	files, err := fs.Sub(recorded, "testdata/logdir")
	if err == nil {
		err = os.CopyFS(dir, files)
	}
	if err != nil {
		return fmt.Errorf("copy the recorded log directory to %s: %w", dir, err)
	}
	return nil
}
