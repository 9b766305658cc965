package coverage

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/manifest"
)

// tiered keeps two hours on disk, from offset 8000, and a week in Kafka's own tiered storage, from 5000.
func tiered() *evaluation {
	e := sound()
	e.configs.Tiered, e.configs.TieredMs, e.configs.Ms = true, e.configs.Ms, (2 * time.Hour).Milliseconds()
	e.localStart = 8000
	return e
}

func TestWhatTheBrokersStillServeIsFetchable(t *testing.T) {
	type ranges = []manifest.Range
	for name, c := range map[string]struct {
		change     func(*archiveSummary)
		state      State
		fetchable  bool
		remoteOnly ranges
		reason     string
	}{
		"all archived": {func(*archiveSummary) {}, Covered, false, nil, ""},
		"starts with the disk": {
			func(a *archiveSummary) { a.First = 8000 }, Incomplete, true, ranges{{First: 5000, End: 8000}}, "tiered storage",
		},
		"ends before the disk": {
			func(a *archiveSummary) { a.End = 7000 }, Incomplete, true, ranges{{First: 7000, End: 8000}}, "tiered storage",
		},
		"a gap across both tiers": {
			func(a *archiveSummary) { a.gaps = ranges{{First: 4000, End: 9000}} },
			Incomplete, true,
			ranges{{First: 5000, End: 8000}},
			"tiered storage",
		},
		"a gap on disk": {
			func(a *archiveSummary) { a.gaps = ranges{{First: 8000, End: 9000}} }, Incomplete, true, nil, "--from-brokers, or",
		},
		"a gap that Kafka has lost too": {
			func(a *archiveSummary) { a.gaps = ranges{{First: 4000, End: 5000}} }, Lost, false, nil, "copy of a replica",
		},
		"trimmed on purpose": {func(a *archiveSummary) { a.First, a.floor = 8000, 8000 }, Covered, false, nil, ""},
		"sealed": {
			func(a *archiveSummary) { a.First, a.sealed = 8000, true },
			Incomplete, false,
			ranges{{First: 5000, End: 8000}},
			"sealed",
		},
	} {
		e := tiered()
		e.Cut = 0
		c.change(e.archived)
		p := e.verdict()
		require.Equal(t, c.state, p.State, name)
		require.Equal(t, c.fetchable, p.Fetchable, name)
		require.Equal(t, c.remoteOnly, p.RemoteOnly, name)
		require.Contains(t, p.Reason, c.reason, name)
	}
}

func TestACutThatSparesTheDiskStillDeletesKafkasTieredHistory(t *testing.T) {
	e := tiered()
	require.Equal(t, new(110*time.Minute), e.verdict().Margin, "an agent reads only the disk")
	require.True(t, e.verdict().Safe)

	e.policy.Retention = manifest.FollowTopic
	require.Equal(t, Shortened, e.verdict().State)

	e = tiered()
	e.rule.Upload = false
	require.False(t, e.verdict().Safe, "the cut would delete the only copy")
	e.Cut = 8 * 24 * time.Hour
	require.True(t, e.verdict().Safe)
}
