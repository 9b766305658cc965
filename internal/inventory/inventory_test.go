package inventory_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/inventory"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// flat hides a store's listing of folders.
type flat struct{ store.Store }

func TestPartitionsAreFoundUnderAnyEntropyWithOrWithoutFolders(t *testing.T) {
	t.Parallel()
	s := memstoretest.New()
	var want []inventory.Folder
	for index, bits := range []int{0, 3, 16} {
		// The name of this archive looks like an entropy prefix.
		folder := inventory.Folder{Cluster: "01", EntropyBits: bits}
		folder.Partition = layout.Partition{Topic: "t", TopicID: layout.ZeroTopicID, Index: int32(index)}
		want = append(want, folder)
		for first := range int64(3) {
			s.Write(folder.Prefix()+layout.Stem(first, 1, 1)+layout.LogSuffix, nil)
		}
		s.Write(layout.Dir("01", bits, layout.Partition{Topic: "left-out", TopicID: layout.ZeroTopicID})+layout.ManifestName, nil)
	}
	s.Write("photos/t/"+layout.ZeroTopicID+"/0/a.jpg", nil)
	for _, s := range []store.Store{s, flat{s}} {
		contents, err := inventory.Walk(t.Context(), s, "01", func(topic string) bool { return topic == "t" })
		require.NoError(t, err)
		require.Equal(t, want, contents.Folders)
		require.Contains(t, contents.Foreign, "photos/")

		archives, err := inventory.Archives(t.Context(), s, "")
		require.NoError(t, err)
		require.Len(t, archives, 1)
		require.NotEmpty(t, archives["01"].Evidence)
	}
}

func TestTheObjectsOfKnownArchivesAreNotListed(t *testing.T) {
	t.Parallel()
	s := memstoretest.New()
	s.Write(layout.ArchiveKey("prod"), nil)
	manifestOf := func(cluster string, index int32) string {
		return layout.Dir(cluster, 3, layout.Partition{Topic: "t", TopicID: layout.ZeroTopicID, Index: index}) + layout.ManifestName
	}
	for index := range int32(20) {
		s.Write(manifestOf("prod", index), nil)
	}
	archives, err := inventory.Archives(t.Context(), s, "")
	require.NoError(t, err)
	require.Len(t, archives, 1)
	// One is the catalog's. The others find the folders at the top, and in each of the eight entropy prefixes.
	require.LessOrEqual(t, s.Count(), 1+1+8)

	s.Write(manifestOf("lost", 0), nil)
	archives, err = inventory.Archives(t.Context(), s, "")
	require.NoError(t, err)
	require.Equal(t, manifestOf("lost", 0), archives["lost"].Evidence)
}
