package chaos

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// extent is a line of "sediment ls --json".
type extent struct {
	partition
	Cluster  string     `json:"cluster"`
	TopicID  string     `json:"topic_id"`
	Start    int64      `json:"start_offset"`
	End      int64      `json:"end_offset"`
	Gaps     [][2]int64 `json:"gaps"`
	Diverged [][2]int64 `json:"diverged"`
	// Hold is also set once an agent has taken the cluster for an older copy of itself.
	Hold bool `json:"hold"`
}

type extents map[partition]extent

// allowance is all that may leave the archive.
type allowance struct {
	// expirable is the offset below which records are older than the archive's retention.
	expirable map[partition]int64
	// truncations are the offsets that unclean elections have taken, in order.
	truncations map[partition][][2]int64
}

// checkGrowth compares two listings, at any moment of a run.
func checkGrowth(before, after extents, allowed allowance) error {
	var v violations
	for p, was := range before {
		now, least := after[p], was.End
		if len(now.Diverged) > len(was.Diverged) {
			least = min(least, now.Diverged[len(was.Diverged)][0])
		}
		if now.End < least {
			v.add(errShrunk, "%s from %d to %d", p, was.End, now.End)
		}
		if now.Start < was.Start {
			v.add(errUnexpired, "%s started at %d, and now at %d", p, was.Start, now.Start)
		}
		if len(now.Diverged) < len(was.Diverged) {
			v.add(errLost, "%s had %v as diverged, and now has %v", p, was.Diverged, now.Diverged)
		}
	}
	for p, now := range after {
		if now.Start > allowed.expirable[p] {
			v.add(errLost, "%s starts at %d, and must keep all from %d", p, now.Start, allowed.expirable[p])
		}
		expected := allowed.truncations[p]
		if !slices.Equal(now.Diverged, expected[:min(len(expected), len(now.Diverged))]) {
			v.add(errDiverged, "%s offsets %v, where the cluster lost %v", p, now.Diverged, expected)
		}
		if now.Hold {
			v.add(errRewound, "%s", p)
		}
	}
	return v.err()
}

// checkCovered requires every offset from the archive's start, which checkGrowth checks, to each end.
func checkCovered(archive extents, ends map[partition]int64) error {
	var v violations
	for p, end := range ends {
		e := archive[p]
		if len(e.Gaps) > 0 {
			v.add(errGap, "%s offsets %v", p, e.Gaps)
		}
		if e.End < end {
			v.add(errLost, "%s has offsets [%d, %d) of [0, %d)", p, e.Start, e.End, end)
		}
	}
	return v.err()
}

// entry is a line of "sediment ls --entries --json".
type entry struct {
	partition
	// Key is that of the .log, if the entry has data.
	Key          string `json:"key"`
	MaxTimestamp int64  `json:"max_timestamp"`
}

// checkExpired requires that a topic has no entry left that was wholly written before a deadline.
// One whose records were all erased has no timestamp.
func checkExpired(entries []entry, topic string, deadline time.Time) error {
	var v violations
	for _, e := range entries {
		if e.Topic == topic && e.MaxTimestamp >= 0 && e.MaxTimestamp < deadline.UnixMilli() {
			v.add(errUnexpired, "%s, %s past its retention", e.Key, deadline.Sub(time.UnixMilli(e.MaxTimestamp)))
		}
	}
	return v.err()
}

// inventory is what a bucket holds, and what claims it.
type inventory struct {
	partitions extents
	entries    []entry
	// pages are the keys of those that a manifest names.
	pages            []string
	keys, unfinished []string
	// heads are the stems of the entries that share the .log of another.
	heads []string
	// kept are uploads that never committed, and have records that compaction then removed.
	kept []string
	// merged counts the entries that a merge has made.
	merged int
}

// checkOrphans spells out docs/format.md by itself, so that it shares no mistake with the sweep.
func checkOrphans(in inventory) error {
	named := map[string]bool{}
	for _, key := range in.pages {
		named[key] = true
	}
	nameIndexes := func(stem string, encrypted bool) {
		for _, suffix := range []string{".index", ".timeindex", ".txn"} {
			named[stem+suffix] = true
		}
		named[stem+".batches"] = encrypted
	}
	logs := slices.Clone(in.kept)
	for _, e := range in.entries {
		logs = append(logs, e.Key)
	}
	for _, key := range logs {
		if stem, suffix := splitLogKey(key); suffix != "" {
			named[key] = true
			nameIndexes(stem, strings.HasSuffix(suffix, ".age"))
		}
	}
	for _, stem := range in.heads {
		nameIndexes(stem, true)
	}
	// A manifest outlives its entries, so it goes by its key without the hash in front.
	manifests, erasureFolders := map[string]bool{}, map[string]bool{}
	for p, e := range in.partitions {
		named[path.Join("_catalog", e.Cluster, "archive.json")] = true
		named[path.Join("_catalog", e.Cluster, "topics", p.Topic, e.TopicID+".json")] = true
		manifests[path.Join(e.Cluster, p.Topic, e.TopicID, fmt.Sprint(p.Index), manifestName)] = true
		for _, scope := range []string{"all", fmt.Sprint(p.Index)} {
			erasureFolders[path.Join("_catalog", e.Cluster, "erasures", p.Topic, e.TopicID, scope)] = true
		}
	}
	var v violations
	for _, key := range in.keys {
		_, unhashed, _ := strings.Cut(key, "/")
		isErasure := erasureFolders[path.Dir(key)] && path.Ext(key) == ".json"
		if !named[key] && !manifests[unhashed] && !isErasure && !isBrokersRecord(key) {
			v.add(errOrphan, "%s", key)
		}
		delete(manifests, unhashed) // A partition has only one.
	}
	for _, key := range in.unfinished {
		v.add(errOrphan, "an unfinished upload of %s", key)
	}
	return v.err()
}

// isBrokersRecord reports whether a key is that of an agent's heartbeat, or of the groups, ACLs or quotas that it saves.
func isBrokersRecord(key string) bool {
	parts := strings.Split(key, "/")
	return len(parts) > 3 && parts[0] == "_catalog" && (parts[2] == "groups" || parts[2] == "agents" || parts[2] == "access")
}
