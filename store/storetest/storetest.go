// Package storetest checks that a backend keeps the promises of [store.Store].
package storetest

import (
	"bytes"
	"crypto/rand"
	"io"
	"iter"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store"
)

// Run runs the whole suite. open returns an empty store of the test's own.
// The tests of [store.FolderLister] are skipped for a store that is none.
func Run(t *testing.T, open func(t *testing.T) store.Store) {
	t.Helper()
	for _, test := range []struct {
		name string
		run  func(*testing.T, store.Store)
	}{
		{"objects of every size come back", sizes},
		{"a put replaces the object", replaces},
		{"a failed body leaves nothing", failedBody},
		{"a cancelled put leaves nothing", cancelledPut},
		{"a body over its limit is refused", overLimit},
		{"unusual keys come back", unusualKeys},
		{"invalid keys are refused", invalidKeys},
		{"a missing key is not found", missingKey},
		{"ranges", ranges},
		{"conditional writes", conditionalWrites},
		{"one racing writer wins", racingWriters},
		{"stale writers lose after many versions", staleWriters},
		{"a put or a delete ends a version", otherWritesEndAVersion},
		{"the probe passes and cleans up", probe},
		{"a listing is in byte order", listOrder},
		{"a folder is listed one level deep", listFolder},
		{"over a thousand folders", manyFolders},
		{"delete removes only its keys", deletes},
		{"over a thousand keys", manyKeys},
		{"the clock", clock},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(t, open(t))
		})
	}
}

func random(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data) // Never fails.
	return data
}

func put(t *testing.T, s store.Store, key string, data []byte) {
	t.Helper()
	require.NoError(t, s.Put(t.Context(), key, bytes.NewReader(data), int64(len(data))))
}

func requireObject(t *testing.T, s store.Store, key string, want []byte) store.Version {
	t.Helper()
	got, version, err := s.Get(t.Context(), key)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got), "%s: wrote %d bytes, and read %d that differ", key, len(want), len(got))
	return version
}

func readRange(t *testing.T, s store.Store, key string, offset, length int64) ([]byte, error) {
	t.Helper()
	body, err := s.GetRange(t.Context(), key, offset, length)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func collect[T store.Object | store.Upload](t *testing.T, listing iter.Seq2[T, error]) []T {
	t.Helper()
	var items []T
	for item, err := range listing {
		require.NoError(t, err)
		items = append(items, item)
	}
	return items
}

func listKeys(t *testing.T, s store.Store, prefix string) []string {
	t.Helper()
	var keys []string
	for _, object := range collect(t, s.List(t.Context(), prefix)) {
		keys = append(keys, object.Key)
	}
	return keys
}

func requireEmpty(t *testing.T, s store.Store) {
	t.Helper()
	require.Empty(t, listKeys(t, s, ""))
	require.Empty(t, collect(t, s.Unfinished(t.Context(), "")))
}
