package status

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func get(t *testing.T, r Report, target string) string {
	t.Helper()
	w := httptest.NewRecorder()
	Handler(func() Report { return r }).ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	require.Equal(t, http.StatusOK, w.Code, w.Body.String())
	return w.Body.String()
}

// tier has its times in seconds from the start of 2026.
func tier(bytes, oldest, newest int64) *Tier {
	const start = 1767225600
	return &Tier{Bytes: bytes, OldestTimestamp: new((start + oldest) * 1000), NewestTimestamp: new((start + newest) * 1000)}
}

func healthy(partitions int) Report {
	r := Report{Cluster: "prod", Ready: true, Brokers: []int32{1}}
	for i := range partitions {
		r.Partitions = append(r.Partitions, Partition{
			Topic: fmt.Sprintf("topic%02d", i/100), Partition: int32(i % 100), ArchiveEnd: 900, LogStart: 500, HighWatermark: 1000,
			ArchiveTier: tier(9<<20, 0, 900), BrokerTier: tier(5<<20, 500, 1000),
		})
	}
	return r
}

func TestWorstComesFirst(t *testing.T) {
	r := Report{Partitions: []Partition{
		{Topic: "idle"},
		{Topic: "far", LagBytes: 9, LagSeconds: 5, MarginSeconds: new(900.0)},
		{Topic: "nearer", LagBytes: 1, LagSeconds: 5, MarginSeconds: new(60.0)},
		{Topic: "blocked", MarginSeconds: new(9000.0), OffloadBlocked: "acl", OffloadBlockedBytes: 1},
		{Topic: "unread", ArchiveStart: -1},
		{Topic: "lost", GapOffsets: 1},
		{Topic: "half spent", LagSeconds: 600, MarginSeconds: new(500.0), OffloadBlocked: "store", OffloadBlockedBytes: 9},
		{Topic: "held", MarginSeconds: new(0.0)},
		{Topic: "damaged", Problem: "bad checksum"},
	}}
	var got Report
	require.NoError(t, json.Unmarshal([]byte(get(t, r, "/status.json")), &got))
	var order []string
	for _, p := range got.Partitions {
		order = append(order, p.Topic)
	}
	require.Equal(t, []string{"damaged", "held", "half spent", "lost", "unread", "blocked", "nearer", "far", "idle"}, order)
	require.Equal(t, "idle", r.Partitions[0].Topic, "the agent's own slice is left alone")
	require.Equal(t, []Count{{Failing, 1}, {AtRisk, 2}, {HasGaps, 1}, {Starting, 1}, {OK, 4}}, r.Counts())
}

func TestEmptyListsAreNotNull(t *testing.T) {
	require.NotContains(t, get(t, Report{}, "/status.json"), "null")
	require.Contains(t, get(t, healthy(1), "/status.json"), `"gaps":[]`)
	require.Contains(t, get(t, Report{}, "/status"), "archives no partition")
}

func TestPagesAndSearch(t *testing.T) {
	for query, want := range map[string]string{
		"":                     "1–100 of 250",
		"page=3":               "201–250 of 250",
		"page=99":              "201–250 of 250",
		"page=-1":              "1–100 of 250",
		"page=x":               "1–100 of 250",
		"find=+TOPIC02-4+":     "1–11 of 11",
		"find=absent&page=2":   "No partition here matches",
		"find=topic&refresh=1": `href="?find=topic&amp;page=2&amp;refresh=1"`,
	} {
		page := get(t, healthy(250), "/status?"+query)
		require.Contains(t, page, want, query)
		require.LessOrEqual(t, strings.Count(page, `scope="rowgroup"`), pageSize)
	}
}

func TestAnyTimestampCanBeShown(t *testing.T) {
	r := healthy(1)
	r.Partitions[0].BrokerTier = &Tier{OldestTimestamp: new(int64(0)), NewestTimestamp: new(int64(math.MaxInt64))}
	r.Partitions[0].ArchiveTier = &Tier{}
	require.Contains(t, get(t, r, "/status.json"),
		`"broker_tier":{"bytes":0,"oldest_timestamp":0,"newest_timestamp":9223372036854775807},"archive_tier":{"bytes":0}`)
	require.Contains(t, get(t, r, "/status"), "1970-01-01 00:00:00")
}

func TestSeconds(t *testing.T) {
	for seconds, want := range map[float64]string{-3: "0s", 59.9: "59s", 60: "1m", 3599: "59m59s", 21600: "6h", 90061: "1d1h"} {
		require.Equal(t, want, Seconds(seconds))
	}
}
