package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// hangReads blocks those who open a file, until release or the end of the test.
func hangReads(t *testing.T, path string) (release func() error) {
	t.Helper()
	release, err := testenv.HangReads(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, release()) })
	return release
}

func TestBackfillGoesOnPastAHungLogDirectory(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"partition.metadata", "replication-offset-checkpoint"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testenv.Directory(t))
			hung, healthy := r.newPartition("hung", nil), r.newPartition("healthy", nil)
			hung.produce(150)
			healthy.produce(150)
			// Copies, since the broker would soon replace a FIFO that stood for its checkpoint.
			r.logDirs = []string{hung.copyReplica(1), healthy.copyReplica(1)}
			dir := r.logDirs[0]
			if name == "partition.metadata" {
				dir = filepath.Join(dir, hung.String())
			}
			release := hangReads(t, filepath.Join(dir, name))

			r.startBackfill().wait().failed(t, 1, r.logDirs[0], "does not answer")
			healthy.requireCopy(healthy.end)

			require.NoError(t, release())
			r.startBackfill().wait().ok(t)
			hung.requireCopy(hung.end)
		})
	}
}
