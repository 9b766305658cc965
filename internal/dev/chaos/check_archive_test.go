package chaos

import (
	"slices"
	"testing"
)

func TestAnOffsetThatLeavesTheArchiveIsCaught(t *testing.T) {
	before := extents{first: {End: 10}}
	requireOnly(t, checkGrowth(nil, before))
	requireOnly(t, checkGrowth(before, extents{first: {End: 10}, second: {End: 1}}))
	requireOnly(t, checkGrowth(before, extents{first: {End: 9}}), errShrunk)
	requireOnly(t, checkGrowth(before, extents{}), errShrunk)
	requireOnly(t, checkGrowth(before, extents{first: {End: 20, Diverged: [][2]int64{{8, 10}}}}), errDiverged)
	requireOnly(t, checkGrowth(before, extents{first: {End: 10, Hold: true}}), errRewound)
}

func TestAnOffsetThatTheArchiveLacksIsCaught(t *testing.T) {
	ends := map[partition]int64{first: 10}
	requireOnly(t, checkCovered(extents{first: {End: 10}}, ends))
	requireOnly(t, checkCovered(extents{first: {End: 9}}, ends), errLost)
	requireOnly(t, checkCovered(extents{first: {Start: 1, End: 10}}, ends), errLost)
	requireOnly(t, checkCovered(extents{second: {End: 10}}, ends), errLost)
	requireOnly(t, checkCovered(extents{first: {End: 10, Gaps: [][2]int64{{3, 4}}}}, ends), errGap)
}

func TestEachKindOfOrphanIsCaught(t *testing.T) {
	const dir = "01/c/t/id/0/"
	clean := inventory{
		entries: []entry{{first, "c", "id", dir + "0.1-a.log"}, {first, "c", "id", ""}},
		pages:   []string{dir + "page-1-a.json"},
		keys: []string{
			"_catalog/c/archive.json", "_catalog/c/topics/t/id.json", "_catalog/c/groups/saved.json",
			dir + "manifest.json", dir + "page-1-a.json", dir + "0.1-a.log", dir + "0.1-a.index", dir + "0.1-a.timeindex", dir + "0.1-a.txn",
		},
	}
	requireOnly(t, checkOrphans(clean))
	for _, key := range []string{
		dir + "0.1-b.log", dir + "0.1-b.index", dir + "page-1-b.json", "01/c/t/id/1/0.1-a.log",
		"01/c/t/other/0/manifest.json", "_catalog/c/topics/t/other.json", "_catalog/_probe/a",
	} {
		in := clean
		in.keys = append(slices.Clone(in.keys), key)
		requireOnly(t, checkOrphans(in), errOrphan)
	}
	clean.unfinished = []string{dir + "0.1-a.log"}
	requireOnly(t, checkOrphans(clean), errOrphan)
}
