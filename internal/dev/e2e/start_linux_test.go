package e2e

import (
	"testing"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestAgentRunsWithAFullStateDir(t *testing.T) {
	t.Parallel()
	disk := testenv.SmallDisk(t, 1<<20, 100)
	testenv.FillBytes(t, disk)
	requireRunsWithoutCheckpoint(t, disk)
}
