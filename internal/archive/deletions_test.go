package archive

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/manifest"
)

func TestWhereDeletionsMayBeMissing(t *testing.T) {
	t.Parallel()
	// Each entry has ten offsets. Times are in hours, and tombstones last a day.
	type entry struct {
		records, written, uploaded int64
		deletions                  manifest.Deletions
		kind                       manifest.Kind
		transactional              bool
	}
	whole, late := entry{records: 10}, entry{records: 5, written: 1, uploaded: 30}
	judged := func(e entry, d manifest.Deletions) entry { e.deletions = d; return e }
	second := []manifest.Range{{First: 10, End: 20}}
	for name, c := range map[string]struct {
		policy  string
		entries []entry
		want    []manifest.Range
	}{
		"copied late":                {"compact", []entry{whole, late}, second},
		"all of the backlog":         {"compact", []entry{whole, late, late, {records: 5, written: 29, uploaded: 30}, late}, []manifest.Range{{First: 10, End: 40}}},
		"all of it compacted away":   {"compact", []entry{whole, {kind: manifest.Empty}, {records: 10, uploaded: 30}}, second},
		"a gap":                      {"compact", []entry{whole, {kind: manifest.Gap}, whole}, second},
		"no broker has described it": {"", []entry{whole, late}, second},
		"a topic that only expires":  {"delete", []entry{whole, {kind: manifest.Gap}, late}, nil},
		"copied in time":             {"compact", []entry{whole, {records: 5, written: 1, uploaded: 23}}, nil},
		"late and whole":             {"compact", []entry{whole, {records: 10, written: 1, uploaded: 30}}, nil},
		"an old log, copied at once": {"compact", []entry{late, late}, nil},
		"markers after a quiet week": {"compact", []entry{whole, {records: 5, written: 168, uploaded: 169, transactional: true}}, nil},
		"late, and perhaps markers":  {"compact", []entry{whole, {records: 5, written: 1, uploaded: 30, transactional: true}}, nil},
		"too many for markers":       {"compact", []entry{whole, {records: 3, written: 1, uploaded: 30, transactional: true}}, second},
		"later in the backlog": {
			"compact", []entry{whole, {records: 10, written: 1, uploaded: 30}, late}, []manifest.Range{{First: 20, End: 30}},
		},
		"after the backlog":        {"compact", []entry{whole, late, {records: 5, written: 2, uploaded: 31}}, second},
		"the writer knows better":  {"compact", []entry{whole, judged(late, manifest.DeletionsKept), judged(late, manifest.DeletionsUnneeded)}, nil},
		"the writer knows worse":   {"compact", []entry{whole, {records: 5, deletions: manifest.DeletionsMissing}}, second},
		"its keys have expired":    {"compact", []entry{judged(late, manifest.DeletionsMissing)}, nil},
		"an older copy put before": {"compact", []entry{{records: 10, uploaded: 31}, judged(late, manifest.DeletionsUnneeded)}, second},
	} {
		check := NewDeletionCheck(&manifest.Topic{CleanupPolicy: c.policy})
		for i, e := range c.entries {
			at := func(hours int64) time.Time { return time.Unix(1e9+hours*3600, 0) }
			stored := manifest.Entry{Range: manifest.Range{First: int64(i) * 10, End: int64(i+1) * 10}, Kind: e.kind, Deletions: e.deletions}
			if e.kind == "" {
				stored.Kind, stored.Records, stored.Uploaded = manifest.Data, e.records, at(e.uploaded)
				stored.FirstTimestamp, stored.MaxTimestamp = at(e.written).UnixMilli(), at(e.written).UnixMilli()
			}
			if e.transactional {
				stored.Txn.Size = 1
			}
			check.Add(stored)
		}
		require.Equal(t, c.want, check.Missing(), name)
	}
}

func TestSteadyUploadsOfAnEarlierReleaseLackNoDeletions(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		retentionMs string
		behind      time.Duration
	}{
		"timestamps two days behind": {"86400000", 48 * time.Hour},
		"tombstones last an hour":    {"3600000", time.Hour},
	} {
		check := NewDeletionCheck(&manifest.Topic{
			CleanupPolicy: "compact", Configs: map[string]string{"delete.retention.ms": c.retentionMs},
		})
		for i := range int64(40) {
			uploaded := time.Unix(1e9+i*3601, 0)
			stamp := uploaded.Add(-c.behind).UnixMilli()
			check.Add(manifest.Entry{
				Range: manifest.Range{First: i * 10, End: i*10 + 10}, Kind: manifest.Data, Txn: manifest.Object{Size: 1},
				Records: 1 + i%9, FirstTimestamp: stamp, MaxTimestamp: stamp, Uploaded: uploaded,
			})
		}
		require.Empty(t, check.Missing(), name)
	}
}
