package archivetest

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Edit commits a change to a partition's manifest.
func Edit(t testing.TB, a *manifest.Archive, p layout.Partition, change func(*manifest.Edit) error) {
	m, err := a.Partition(p).Load(t.Context())
	require.NoError(t, err)
	_, err = a.Partition(p).Update(t.Context(), m, change)
	require.NoError(t, err)
}

// Truncate cuts a partition at an entry's start, as the agent of a new leader does after an unclean election.
func Truncate(t testing.TB, a *manifest.Archive, p layout.Partition, leaderEpoch int32, offset int64) {
	Edit(t, a, p, func(e *manifest.Edit) error {
		return errors.Join(e.Fence(leaderEpoch), e.Truncate(t.Context(), offset, time.Now()))
	})
}
