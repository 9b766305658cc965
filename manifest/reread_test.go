package manifest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

func TestRereadTellsAReplacedPageFromALostOne(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	for first := range int64(4) {
		f.commit(f.upload(first, first+1).add)
	}
	stale := f.m
	f.commit(expire(1))
	readPage := func(m *manifest.Manifest) error {
		_, err := f.ReadPage(f.ctx, m.Pages[0])
		return err
	}
	require.ErrorIs(t, readPage(stale), store.ErrNotFound)
	lost, err := f.Reread(f.ctx, stale, readPage)
	require.NoError(t, err)
	require.False(t, lost)

	f.store.Remove(f.Key(f.m.Pages[0].Name))
	lost, err = f.Reread(f.ctx, stale, readPage)
	require.ErrorIs(t, err, store.ErrNotFound)
	require.True(t, lost)
}

func TestRereadGivesUpOnAManifestThatKeepsChanging(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	lost, err := f.Reread(f.ctx, f.m, func(*manifest.Manifest) error {
		f.commit(raise)
		return store.ErrNotFound
	})
	require.ErrorIs(t, err, store.ErrNotFound)
	require.False(t, lost, "nothing has proved a loss")
}
