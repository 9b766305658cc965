package audit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/audit"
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
