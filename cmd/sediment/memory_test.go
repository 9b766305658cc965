package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheMemoryLimitGivesWayOnlyToWhatIsInUse(t *testing.T) {
	const mib, cache = 1 << 20, 256 << 20
	for inUse, want := range map[int64]int64{0: 336, 256: 336, 304: 336, 320: 352, 1256: 1756} {
		require.Equal(t, want, memoryLimit(cache, inUse*mib)/mib, "%d MiB in use", inUse)
	}
}
