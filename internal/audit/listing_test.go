package audit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestAListingIsComparedWithAnEntry(t *testing.T) {
	t.Parallel()
	e := manifest.Entry{Kind: manifest.Data, Stem: "s", Log: manifest.Object{Size: 90}, TimeIndex: manifest.Object{Size: 12}}
	for name, c := range map[string]struct {
		sizes      map[string]int64
		hasAll     bool
		unreadable string
	}{
		"whole":                     {map[string]int64{"s.log": 90, "s.index": 0, "s.timeindex": 12}, true, ""},
		"an empty index is missing": {map[string]int64{"s.log": 90, "s.timeindex": 12}, false, ""},
		"an index is missing":       {map[string]int64{"s.log": 90, "s.index": 0}, false, "s.timeindex"},
		"the log is short":          {map[string]int64{"s.log": 89, "s.index": 0, "s.timeindex": 12}, false, "s.log"},
	} {
		listing := audit.Listing{Objects: map[string]audit.Object{}}
		for object, size := range c.sizes {
			listing.Objects[object] = audit.Object{Name: object, Size: size}
		}
		require.Equal(t, c.hasAll, listing.HasAll(e), name)
		require.Equal(t, c.unreadable, listing.Unreadable(e), name)
	}
}

func TestListingAroundEntriesCostsTheSameInAnyPartition(t *testing.T) {
	s := memstoretest.New()
	archive, err := manifest.Claim{Cluster: "c", ClusterID: "id"}.Open(t.Context(), s)
	require.NoError(t, err)
	partition := archive.Partition(layout.Partition{Topic: "t", TopicID: layout.ZeroTopicID})
	var entries []manifest.Entry
	for first := int64(0); first < 21000; first += 7 {
		e := manifest.Entry{Range: manifest.Range{First: first}, Stem: layout.Stem(first, 1, 1)}
		s.Write(partition.Key(e.Stem+layout.LogSuffix), []byte("log"))
		entries = append(entries, e)
	}
	for _, count := range []int{0, 1, 2, 14, 15, 140, 150, 1400} {
		wanted := entries[1428:][:count] // they start just below 10,000
		s.ResetCounts()
		listing, err := audit.ListAround(t.Context(), partition, wanted)
		require.NoError(t, err)
		for _, e := range wanted {
			require.Contains(t, listing.Objects, e.Stem+layout.LogSuffix)
		}
		require.LessOrEqual(t, len(listing.Objects), 3*count)
		require.LessOrEqual(t, s.Count(), min(count, 11))
	}
}
