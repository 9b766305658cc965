package storetest

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/store"
)

func folderLister(t *testing.T, s store.Store) store.FolderLister {
	t.Helper()
	lister, ok := s.(store.FolderLister)
	if !ok {
		t.Skip("the store has no ListFolder, which is optional")
	}
	return lister
}

func listFolder(t *testing.T, s store.Store) {
	lister := folderLister(t, s)
	for _, key := range []string{"a-1/x", "a.b", "a/x/1", "a/x/2", "a/x/deep/3", "a/y", "a/ü +%/4", "b"} {
		put(t, s, key, []byte(key))
	}
	for prefix, want := range map[string][]store.Object{
		"":        {{Key: "a-1/"}, {Key: "a.b", Size: 3}, {Key: "a/"}, {Key: "b", Size: 1}},
		"a/":      {{Key: "a/x/"}, {Key: "a/y", Size: 3}, {Key: "a/ü +%/"}},
		"a/x/":    {{Key: "a/x/1", Size: 5}, {Key: "a/x/2", Size: 5}, {Key: "a/x/deep/"}},
		"a/ü +%/": {{Key: "a/ü +%/4", Size: 9}},
		"b/":      nil,
		"c/d/":    nil,
	} {
		require.ElementsMatch(t, want, collect(t, lister.ListFolder(t.Context(), prefix)), "prefix %q", prefix)
	}
	for _, err := range lister.ListFolder(t.Context(), "") {
		require.NoError(t, err)
		break // The runtime panics if the listing goes on.
	}
	var failure error
	for _, failure = range lister.ListFolder(t.Context(), "a") {
		require.Error(t, failure)
	}
	require.Error(t, failure, "a prefix without its slash is no folder")
}

// manyFolders takes more than one page, with objects on both sides of the folders.
func manyFolders(t *testing.T, s store.Store) {
	lister := folderLister(t, s)
	want := []store.Object{{Key: "many/a"}, {Key: "many/z"}}
	keys := []string{"many/a", "many/z"}
	for i := range 1005 {
		folder := fmt.Sprintf("many/f%04d/", i)
		want, keys = append(want, store.Object{Key: folder}), append(keys, folder+"x")
		if i >= 995 {
			keys = append(keys, folder+"y") // A page ends at one of these.
		}
	}
	var writers errgroup.Group
	writers.SetLimit(8)
	for _, key := range keys {
		writers.Go(func() error { return s.Put(t.Context(), key, bytes.NewReader(nil), 0) })
	}
	require.NoError(t, writers.Wait())
	require.ElementsMatch(t, want, collect(t, lister.ListFolder(t.Context(), "many/")))
}
