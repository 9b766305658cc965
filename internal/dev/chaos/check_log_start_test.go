package chaos

import (
	"encoding/json"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// requireFurthest requires that a log start passes at an offset, and at no later one.
func requireFurthest(t *testing.T, offset int64, start logStart, manifest string, truncations ...truncation) {
	t.Helper()
	var m storedManifest
	require.NoError(t, json.Unmarshal([]byte(manifest), &m))
	start.offset = offset
	requireOnly(t, checkLogStart(start, m, truncations))
	start.offset++
	requireOnly(t, checkLogStart(start, m, truncations), errAhead)
}

func TestALogStartAheadOfTheArchiveIsCaught(t *testing.T) {
	const data = `"end": 10, "entries": [{"first": 0, "kind": "data"}]`
	for name, c := range map[string]struct {
		furthest int64
		manifest string
	}{
		"no manifest":              {0, `{}`},
		"the end":                  {10, `{` + data + `}`},
		"an open transaction":      {4, `{` + data + `, "open_transactions": [{"first": 4}, {"first": 6}]}`},
		"an abandoned transaction": {6, `{` + data + `, "open_transactions": [{"first": 4, "abandoned": true}, {"first": 6}]}`},
		"a gap":                    {3, `{"end": 10, "entries": [{"kind": "data"}, {"first": 3, "kind": "gap"}]}`},
		"a gap in a page":          {5, `{"end": 10, "pages": [{"end": 5}, {"first": 5, "end": 10, "gaps": 1}]}`},
		"compacted offsets":        {10, `{"end": 10, "entries": [{"kind": "data"}, {"first": 3, "kind": "empty"}]}`},
		"a late start":             {0, `{"end": 10, "entries": [{"first": 3, "kind": "data"}]}`},
		"a late start in a page":   {2, `{"floor": 2, "end": 10, "pages": [{"first": 3, "end": 10}]}`},
		"expired entries":          {10, `{"floor": 3, "end": 10, "entries": [{"first": 3, "kind": "data"}]}`},
		"only expired entries":     {10, `{"floor": 10, "end": 10}`},
	} {
		t.Run(name, func(t *testing.T) { requireFurthest(t, c.furthest, logStart{partition: first}, c.manifest) })
	}
}

func TestALogStartIsHeldToItsOwnHistoryAfterAnUncleanElection(t *testing.T) {
	const (
		entries  = `"entries": [{"kind": "data"}]`
		diverged = `"diverged": [{"offset": 6, "pages": [{"first": 4, "end": 10}]}]`
		uncut    = `{"end": 10, ` + entries + `}`
		cut      = `{"end": 7, ` + entries + `, ` + diverged + `}`
		regrown  = `{"end": 12, ` + entries + `, ` + diverged + `}`
	)
	now := time.Now()
	oldLeader, newLeader := logStart{broker: 1, askedAt: now}, logStart{broker: 2, askedAt: now}
	election := truncation{first: 6, loser: 1}
	requireFurthest(t, 10, oldLeader, uncut, election)
	requireFurthest(t, 10, oldLeader, cut, election)
	requireFurthest(t, 12, oldLeader, regrown, election)
	requireFurthest(t, 6, newLeader, uncut, election)
	requireFurthest(t, 7, newLeader, cut, election)
	requireFurthest(t, 7, oldLeader, cut) // No election has excused this cut.

	election.rejoinedAt = now.Add(time.Second)
	requireFurthest(t, 10, oldLeader, cut, election)
	election.rejoinedAt = now.Add(-time.Second)
	requireFurthest(t, 7, oldLeader, cut, election)
}

func TestOnlyAListingByOffsetIsTakenForAnOffloadingRound(t *testing.T) {
	listing := func(prefix string) testenv.Request {
		return testenv.Request{Method: http.MethodGet, URL: &url.URL{RawQuery: url.Values{"prefix": {prefix}}.Encode()}}
	}
	require.True(t, isOffloadingProof(listing("01/c/t/id/0/0000000000000000012")))
	require.False(t, isOffloadingProof(listing("01/c/t/id/0/")))
}
