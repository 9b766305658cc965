package chaos

import (
	"slices"
	"testing"
	"time"
)

func TestAnOffsetThatLeavesTheArchiveIsCaught(t *testing.T) {
	before, nothing := extents{first: {End: 10}}, allowance{}
	requireOnly(t, checkGrowth(nil, before, nothing))
	requireOnly(t, checkGrowth(before, extents{first: {End: 10}, second: {End: 1}}, nothing))
	requireOnly(t, checkGrowth(before, extents{first: {End: 9}}, nothing), errShrunk)
	requireOnly(t, checkGrowth(before, extents{}, nothing), errShrunk)
	requireOnly(t, checkGrowth(before, extents{first: {Start: 1, End: 10}}, nothing), errLost)
	requireOnly(t, checkGrowth(before, extents{first: {End: 20, Diverged: [][2]int64{{8, 10}}}}, nothing), errDiverged)
	requireOnly(t, checkGrowth(before, extents{first: {End: 10, Hold: true}}, nothing), errRewound)
}

func TestOnlyWhatTheClusterLostMayDiverge(t *testing.T) {
	lost := [][2]int64{{8, 10}}
	allowed := allowance{truncations: map[partition][][2]int64{first: lost}}
	before, after := extents{first: {End: 10}}, extents{first: {End: 8, Diverged: lost}}
	requireOnly(t, checkGrowth(before, before, allowed))
	requireOnly(t, checkGrowth(before, after, allowed))
	requireOnly(t, checkGrowth(before, extents{first: {End: 8}}, allowed), errShrunk)
	requireOnly(t, checkGrowth(before, extents{first: {End: 7, Diverged: lost}}, allowed), errShrunk)
	requireOnly(t, checkGrowth(before, extents{first: {End: 7, Diverged: [][2]int64{{7, 10}}}}, allowed), errDiverged)
	requireOnly(t, checkGrowth(extents{first: {End: 12, Diverged: lost}}, after, allowed), errShrunk)
	requireOnly(t, checkGrowth(after, before, allowed), errLost)
}

func TestOnlyOldRecordsMayExpireAndTheyMust(t *testing.T) {
	var l ledger
	now := time.Now()
	for offset := range int64(10) {
		l.acknowledge(record{partition: first, Offset: offset}, now.Add(time.Duration(offset)*time.Second))
	}
	allowed := allowance{expirable: map[partition]int64{first: l.firstAfter(first, now.Add(4*time.Second))}}
	before := extents{first: {Start: 2, End: 10}}
	requireOnly(t, checkGrowth(before, extents{first: {Start: 5, End: 10}}, allowed))
	requireOnly(t, checkGrowth(before, extents{first: {Start: 6, End: 10}}, allowed), errLost)
	requireOnly(t, checkGrowth(before, extents{first: {Start: 1, End: 10}}, allowed), errUnexpired)

	entries := []entry{{partition: first, MaxTimestamp: now.UnixMilli()}}
	requireOnly(t, checkExpired(entries, first.Topic, now))
	requireOnly(t, checkExpired(entries, "another", now.Add(time.Second)))
	requireOnly(t, checkExpired(entries, first.Topic, now.Add(time.Second)), errUnexpired)
}

func TestAnOffsetThatTheArchiveLacksIsCaught(t *testing.T) {
	ends := map[partition]int64{first: 10}
	requireOnly(t, checkCovered(extents{first: {End: 10}}, ends))
	requireOnly(t, checkCovered(extents{first: {End: 9}}, ends), errLost)
	requireOnly(t, checkCovered(extents{second: {End: 10}}, ends), errLost)
	requireOnly(t, checkCovered(extents{first: {End: 10, Gaps: [][2]int64{{3, 4}}}}, ends), errGap)
}

func TestEachKindOfOrphanIsCaught(t *testing.T) {
	const dir = "01/c/t/id/0/"
	clean := inventory{
		partitions: extents{first: {Cluster: "c", TopicID: "id"}},
		entries:    []entry{{partition: first, Key: dir + "0.1-a.log"}, {partition: first}, {partition: first, Key: dir + "5.1-a.log.zst.age"}},
		heads:      []string{dir + "5.2-a"},
		pages:      []string{dir + "page-1-a.json"},
		keys: []string{
			"_catalog/c/archive.json", "_catalog/c/topics/t/id.json", "_catalog/c/groups/saved.json",
			"_catalog/c/agents/1.json", "_catalog/c/access/quotas.json",
			"_catalog/c/erasures/t/id/all/a.json", "_catalog/c/erasures/t/id/0/a.json",
			dir + "manifest.json", dir + "page-1-a.json",
			dir + "0.1-a.log", dir + "0.1-a.index", dir + "0.1-a.timeindex", dir + "0.1-a.txn",
			dir + "5.1-a.log.zst.age", dir + "5.1-a.batches", dir + "5.2-a.index", dir + "5.2-a.batches",
		},
	}
	requireOnly(t, checkOrphans(clean))
	for _, key := range []string{
		dir + "0.1-b.log", dir + "0.1-b.index", dir + "page-1-b.json", "01/c/t/id/1/0.1-a.log",
		dir + "0.1-a.batches", dir + "0.1-a.log.zst", dir + "5.1-a.log", dir + "5.2-a.log.zst.age",
		"01/c/t/other/0/manifest.json", "02/c/t/id/0/manifest.json", "_catalog/c/topics/t/other.json", "_catalog/_probe/a",
		"_catalog/c/erasures/t/other/all/a.json", "_catalog/c/erasures/t/id/1/a.json",
	} {
		in := clean
		in.keys = append(slices.Clone(in.keys), key)
		requireOnly(t, checkOrphans(in), errOrphan)
	}
	clean.unfinished = []string{dir + "0.1-a.log"}
	requireOnly(t, checkOrphans(clean), errOrphan)
}
