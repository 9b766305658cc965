package heartbeat

import (
	"encoding/json"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

func TestState(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		beat *Beat
		want State
	}{
		"none":            {nil, Missing},
		"a late one":      {&Beat{Time: now.Add(-100 * time.Second), Ready: true}, OK},
		"a little ahead":  {&Beat{Time: now.Add(2 * time.Second), Ready: true}, OK},
		"two minutes old": {&Beat{Time: now.Add(-2 * time.Minute), Ready: true}, Silent},
		"far ahead":       {&Beat{Time: now.Add(time.Hour), Ready: true}, Silent},
		"old and failing": {&Beat{Time: now.Add(-time.Hour), ProblemCount: 1}, Silent},
		"not ready":       {&Beat{Time: now}, Failing},
		"with a problem":  {&Beat{Time: now, Ready: true, ProblemCount: 1}, Failing},
		"stopped":         {&Beat{Time: now.Add(-time.Hour), Stopped: true}, Stopped},
	} {
		require.Equal(t, c.want, c.beat.State(now), name)
	}
}

func TestLoadReportsUnreadableHeartbeatsAndFailsWithTheStore(t *testing.T) {
	simulate(t, nil, func(t *testing.T, w *world) {
		w.plant(10, "a")
		w.store.Write(keyOf(2), []byte(`{"format":1,"node":2}`))
		w.store.Write(keyOf(3), w.store.Read(keyOf(10)))
		w.store.Write(keyOf(4), []byte(`{"format":2}`))
		for _, name := range []string{"readme", "010.json", "-1.json", "5", "6/7.json", "4294967306.json"} {
			w.store.Write(layout.AgentsPrefix("prod")+name, w.store.Read(keyOf(10)))
		}
		agents := w.load()
		require.Equal(t, []int32{2, 3, 4, 10}, agents.Nodes())
		require.Equal(t, OK, agents.State(10))
		for node, want := range map[int32]error{2: manifest.ErrDamaged, 3: manifest.ErrDamaged, 4: manifest.ErrNewerFormat} {
			require.ErrorIs(t, agents.ByNode[node].Unreadable, want, node)
			require.Equal(t, Missing, agents.State(node))
		}

		w.store.Before(memstoretest.Fail(memstoretest.Get, keyOf(10), store.ErrUnavailable))
		_, err := Load(t.Context(), w.archive)
		require.ErrorIs(t, err, store.ErrUnavailable)
	})
}

func TestTheRecordKeepsItsSpellingAndIsDocumented(t *testing.T) {
	const stored = `{"format":1,"node":3,"time":"2026-01-02T03:04:05Z","run_id":"R","version":"v1","stopped":true,` +
		`"ready":true,"problems":["p"],"problem_count":7,"lag_bytes":1,"lag_seconds":2,"margin_seconds":0,"rules_digest":"d"}`
	beat, err := codec.Decode("key", []byte(stored))
	require.NoError(t, err)
	encoded, err := json.Marshal(beat)
	require.NoError(t, err)
	require.JSONEq(t, stored, string(encoded))

	page, err := os.ReadFile("../../docs/format.md")
	require.NoError(t, err)
	section := regexp.MustCompile(`(?s)### Heartbeats.*?\n#`).FindString(string(page))
	for _, field := range regexp.MustCompile(`"(\w+)":`).FindAllStringSubmatch(stored, -1)[1:] {
		require.Contains(t, section, "`"+field[1]+"`")
	}
}
