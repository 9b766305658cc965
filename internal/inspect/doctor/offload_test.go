package doctor

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/offload"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/watcher"
)

func TestTheBackstop(t *testing.T) {
	const day = 24 * time.Hour
	// The partition has taken 3,600 bytes in the hour since its oldest segment was written: 86,400 a day.
	dir, now := t.TempDir(), time.Now()
	for i, size := range []int{1 << 20, 3000, 600} {
		path := filepath.Join(dir, fmt.Sprintf("%020d.log", i))
		require.NoError(t, os.WriteFile(path, make([]byte, size), 0o600))
		require.NoError(t, os.Chtimes(path, now, now.Add(-time.Hour/time.Duration(i+1))))
	}
	hour := offload.Retention{Age: time.Hour}
	for name, test := range map[string]struct {
		local     offload.Retention
		interval  time.Duration
		ms, bytes int64
		fix       string
	}{
		"unlimited":             {hour, time.Hour, -1, -1, ""},
		"the largest limits":    {hour, time.Hour, math.MaxInt64, math.MaxInt64, ""},
		"a day of each":         {hour, time.Hour, day.Milliseconds(), 86_400, ""},
		"under a day":           {hour, time.Hour, day.Milliseconds() - 1, -1, "retention.ms of orders to at least 86400000"},
		"near the local age":    {offload.Retention{Age: 4 * day}, time.Hour, 7 * day.Milliseconds(), -1, "(8d)"},
		"near the uploads":      {hour, day, day.Milliseconds(), -1, "(2d)"},
		"under a day's traffic": {hour, time.Hour, -1, 86_399, "retention.bytes of orders to at least 86400"},
		"near the local size":   {offload.Retention{Bytes: 1 << 30}, time.Hour, -1, 2<<30 - 1, "(2.0 GiB)"},
	} {
		c := &checker{
			Options: Options{
				Upload: func(string) bool { return true }, Offload: func(string) offload.Retention { return test.local },
				MaxUploadInterval: func(string) time.Duration { return test.interval }, Now: func() time.Time { return now },
			},
			partitions: []replica{{Partition: watcher.Partition{Name: watcher.Name{Topic: "orders"}, Path: dir}}},
			offloaded:  map[string]cluster.Retention{"orders": {Deletes: true, Ms: test.ms, Bytes: test.bytes}},
		}
		found := c.checkBackstop(t.Context())
		require.Equal(t, map[bool]Result{true: OK, false: Warning}[test.fix == ""], found.Result, name)
		require.Contains(t, found.Fix, test.fix, name)
	}
}

func TestTheFixGrantsDeleteOnNoMoreThanTheRulesOffload(t *testing.T) {
	for want, matches := range map[string]func(string) bool{
		"--topic '*'": func(string) bool { return true },
		"--resource-pattern-type prefixed --topic orders.": func(name string) bool { return strings.HasPrefix(name, "orders.") },
		"--topic orders.eu": func(name string) bool { return name == "orders.eu" },
	} {
		c := &checker{Options: Options{Offload: func(name string) offload.Retention {
			return map[bool]offload.Retention{true: {Age: time.Hour}}[matches(name)]
		}}}
		prefixes := c.offloadedPrefixes([]string{"orders.eu"})
		require.Equal(t, aclCommand("--operation Delete "+want), grantDelete("orders.eu", prefixes))
	}
}

// withOneSegment has a topic with a local retention of an hour, whose only segment has these bytes.
func withOneSegment(t *testing.T, log []byte, own cluster.Retention, now time.Time) *checker {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "00000000000000005000.log"), log, 0o600))
	return &checker{
		Options: Options{
			Offload:           func(string) offload.Retention { return offload.Retention{Age: time.Hour} },
			MaxUploadInterval: func(string) time.Duration { return time.Hour }, Now: func() time.Time { return now },
		},
		partitions: []replica{{Partition: watcher.Partition{Name: watcher.Name{Topic: "orders"}, Path: dir}}},
		offloaded:  map[string]cluster.Retention{"orders": own},
	}
}

func TestTheBackstopOfAPartitionWithOneSegment(t *testing.T) {
	now := time.UnixMilli(segmenttest.BaseTime)
	stamped := func(ms int64) []byte { return segmenttest.Batch{First: 5000, Time: ms}.Bytes() }
	hourOld := stamped(now.Add(-time.Hour).UnixMilli())
	for name, test := range map[string]struct {
		log    []byte
		bytes  int64
		result Result
		detail string
	}{
		"two hours' traffic": {hourOld, 2 * int64(len(hourOld)), Warning, "or about 2h of its traffic"},
		"two days' traffic":  {hourOld, 48 * int64(len(hourOld)), OK, "outlasts"},
		"no timestamp":       {stamped(-1), 1 << 20, Warning, "the traffic of orders is unknown"},
		"dated next year":    {stamped(now.AddDate(1, 0, 0).UnixMilli()), 1 << 20, Warning, "is unknown"},
		"no batch":           {make([]byte, 1000), 1 << 20, Warning, "is unknown"},
		"no limit":           {stamped(-1), -1, OK, "outlasts"},
		"no records":         {nil, 1 << 20, OK, "is unknown for orders"},
	} {
		own := cluster.Retention{Deletes: true, Ms: -1, Bytes: test.bytes}
		found := withOneSegment(t, test.log, own, now).checkBackstop(t.Context())
		require.Equal(t, test.result, found.Result, name)
		require.Contains(t, found.Detail, test.detail, name)
	}
}

func TestSegmentsThatRollTooRarely(t *testing.T) {
	const week = 7 * 24 * time.Hour
	now := time.UnixMilli(segmenttest.BaseTime)
	hourOld := segmenttest.Batch{First: 5000, Time: now.Add(-time.Hour).UnixMilli()}.Bytes()
	for name, test := range map[string]struct {
		log        []byte
		segmentAge time.Duration
		fillsIn    int // hours
		every      string
	}{
		"slow by time and size": {hourOld, week, 1000, "about every 7d"},
		"slow by size":          {hourOld, week, 5, "about every 5h"},
		"rolls by size":         {hourOld, week, 1, ""},
		"rolls by time":         {hourOld, 2 * time.Hour, 1000, ""},
		"no records":            {nil, week, 1000, ""},
	} {
		own := cluster.Retention{SegmentMs: test.segmentAge.Milliseconds(), SegmentBytes: int64(test.fillsIn * len(hourOld))}
		found := withOneSegment(t, test.log, own, now).checkSegmentRoll(t.Context())
		require.Equal(t, map[bool]Result{true: OK, false: Warning}[test.every == ""], found.Result, name)
		require.Contains(t, found.Detail, test.every, name)
	}
}
