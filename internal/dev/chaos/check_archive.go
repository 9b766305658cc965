package chaos

import (
	"path"
	"strings"
)

// extent is a line of "sediment ls --json".
type extent struct {
	partition
	Start    int64      `json:"start_offset"`
	End      int64      `json:"end_offset"`
	Gaps     [][2]int64 `json:"gaps"`
	Diverged [][2]int64 `json:"diverged"`
	// Hold is also set once an agent has taken the cluster for an older copy of itself.
	Hold bool `json:"hold"`
}

type extents map[partition]extent

// checkGrowth compares two listings, at any moment of a run. No election is
// unclean and nothing expires, so no offset may ever leave the archive.
func checkGrowth(before, after extents) error {
	var v violations
	for p, was := range before {
		if now := after[p]; now.End < was.End {
			v.add(errShrunk, "%s from %d to %d", p, was.End, now.End)
		}
	}
	for p, now := range after {
		if len(now.Diverged) > 0 {
			v.add(errDiverged, "%s offsets %v", p, now.Diverged)
		}
		if now.Hold {
			v.add(errRewound, "%s", p)
		}
	}
	return v.err()
}

// checkCovered requires every offset below each partition's end.
func checkCovered(archive extents, ends map[partition]int64) error {
	var v violations
	for p, end := range ends {
		e := archive[p]
		if len(e.Gaps) > 0 {
			v.add(errGap, "%s offsets %v", p, e.Gaps)
		}
		if e.Start > 0 || e.End < end {
			v.add(errLost, "%s has offsets [%d, %d) of [0, %d)", p, e.Start, e.End, end)
		}
	}
	return v.err()
}

// entry is a line of "sediment ls --entries --json".
type entry struct {
	partition
	Cluster string `json:"cluster"`
	TopicID string `json:"topic_id"`
	// Key is that of the .log, if the entry has data.
	Key string `json:"key"`
}

// inventory is what a bucket holds, and what claims it.
type inventory struct {
	entries []entry
	// pages are the keys of those that a manifest names.
	pages            []string
	keys, unfinished []string
	// kept are uploads that never committed, and have records that compaction then removed.
	kept []string
}

// checkOrphans spells out docs/format.md by itself, so that it shares no mistake with the sweep.
func checkOrphans(in inventory) error {
	named := map[string]bool{}
	for _, key := range in.pages {
		named[key] = true
	}
	nameEntry := func(stem string) {
		for _, suffix := range []string{".log", ".index", ".timeindex", ".txn"} {
			named[stem+suffix] = true
		}
	}
	for _, key := range in.kept {
		nameEntry(strings.TrimSuffix(key, ".log"))
	}
	for _, e := range in.entries {
		named[path.Join("_catalog", e.Cluster, "archive.json")] = true
		named[path.Join("_catalog", e.Cluster, "topics", e.Topic, e.TopicID+".json")] = true
		if stem, ok := strings.CutSuffix(e.Key, ".log"); ok {
			named[path.Join(path.Dir(stem), manifestName)] = true
			nameEntry(stem)
		}
	}
	var v violations
	for _, key := range in.keys {
		if !named[key] && !isGroupRecord(key) {
			v.add(errOrphan, "%s", key)
		}
	}
	for _, key := range in.unfinished {
		v.add(errOrphan, "an unfinished upload of %s", key)
	}
	return v.err()
}

const manifestName = "manifest.json"

func isGroupRecord(key string) bool {
	parts := strings.Split(key, "/")
	return len(parts) > 3 && parts[0] == "_catalog" && parts[2] == "groups"
}
