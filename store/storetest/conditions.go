package storetest

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store"
)

func conditionalWrites(t *testing.T, s store.Store) {
	first, err := s.PutIf(t.Context(), "dir/key", nil, store.Absent)
	require.NoError(t, err)
	require.NotEqual(t, store.Absent, first)
	require.Equal(t, first, requireObject(t, s, "dir/key", nil))

	second, err := s.PutIf(t.Context(), "dir/key", []byte("second"), first)
	require.NoError(t, err)
	for _, stale := range []store.Version{store.Absent, first, "from-another-store"} {
		_, err = s.PutIf(t.Context(), "dir/key", []byte("refused"), stale)
		require.ErrorIs(t, err, store.ErrConflict, "at version %q", stale)
	}
	require.Equal(t, second, requireObject(t, s, "dir/key", []byte("second")))
	require.Empty(t, collect(t, s.Unfinished(t.Context(), "")))
}

func racingWriters(t *testing.T, s store.Store) {
	const rounds, writers = 10, 8
	version := store.Absent
	for round := range rounds {
		data := func(writer int) []byte { return fmt.Appendf(nil, "round %d, writer %d", round, writer) }
		var errs [writers]error
		var racers sync.WaitGroup
		for i := range writers {
			racers.Go(func() { _, errs[i] = s.PutIf(t.Context(), "key", data(i), version) })
		}
		racers.Wait()

		var winners []int
		for i, err := range errs {
			if !errors.Is(err, store.ErrConflict) {
				require.NoError(t, err)
				winners = append(winners, i)
			}
		}
		require.Len(t, winners, 1, "round %d", round)
		version = requireObject(t, s, "key", data(winners[0]))
	}
}

// staleWriters catches a store that forgets its old versions, and so takes a writer from long ago for the next one.
func staleWriters(t *testing.T, s store.Store) {
	const versions = 12
	stale := []store.Version{store.Absent}
	for i := range versions {
		version, err := s.PutIf(t.Context(), "key", fmt.Append(nil, "version ", i), stale[i])
		require.NoError(t, err)
		stale = append(stale, version)
	}
	errs := make([]error, len(stale))
	var racers sync.WaitGroup
	for i, version := range stale {
		racers.Go(func() { _, errs[i] = s.PutIf(t.Context(), "key", fmt.Append(nil, "after ", i), version) })
	}
	racers.Wait()
	for i, err := range errs[:versions] {
		require.ErrorIs(t, err, store.ErrConflict, "the writer that read version %d of %d", i, versions)
	}
	require.NoError(t, errs[versions], "stale writers do not stop the one that is current")
	requireObject(t, s, "key", fmt.Append(nil, "after ", versions))
	require.Equal(t, []string{"key"}, listKeys(t, s, ""))
	require.Empty(t, collect(t, s.Unfinished(t.Context(), "")))
}

func otherWritesEndAVersion(t *testing.T, s store.Store) {
	requireStale := func(versions ...store.Version) {
		t.Helper()
		for _, version := range versions {
			_, err := s.PutIf(t.Context(), "key", []byte("refused"), version)
			require.ErrorIs(t, err, store.ErrConflict)
		}
	}
	first, err := s.PutIf(t.Context(), "key", []byte("first"), store.Absent)
	require.NoError(t, err)
	put(t, s, "key", []byte("second"))
	requireStale(store.Absent, first)
	second := requireObject(t, s, "key", []byte("second"))
	third, err := s.PutIf(t.Context(), "key", []byte("third"), second)
	require.NoError(t, err)

	require.NoError(t, s.Delete(t.Context(), "key"))
	again, err := s.PutIf(t.Context(), "key", []byte("again"), store.Absent)
	require.NoError(t, err)
	requireStale(first, second, third)
	require.Equal(t, again, requireObject(t, s, "key", []byte("again")))
}

func probe(t *testing.T, s store.Store) {
	require.NoError(t, store.Probe(t.Context(), s, "_probe/"))
	requireEmpty(t, s)
}
