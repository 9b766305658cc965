package uploader

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/status"
)

func adviseAndRecheckSoon(o *AgentOptions) {
	o.RetentionInterval = 100 * time.Millisecond
	o.BackfillCommand = func(topics []string) string { return "copy " + strings.Join(topics, " ") }
}

func (r *running) awaitFetchable(offsets int64, state status.State) {
	r.Helper()
	r.awaitRow("fetchable offsets", func(p status.Partition) bool {
		return p.ArchiveEnd == 400 && p.FetchableOffsets == offsets && p.State() == state
	})
	r.awaitGauge("fetchable_offsets", float64(offsets))
}

// The broker's log starts at 0 and its disk at 300, as under Kafka's own tiered storage.
func TestHistoryThatIsNotOnDiskShowsUntilABackfillHasCopiedIt(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 300, 400, 410)
		for range 2 {
			agent := f.leading(410, adviseAndRecheckSoon)
			agent.awaitFetchable(300, status.Incomplete)
			require.Equal(t, "copy t", agent.Status().BackfillCommand)
			agent.stop()
		}
		agent := f.leading(410, adviseAndRecheckSoon)
		agent.awaitFetchable(300, status.Incomplete)
		require.Empty(t, agent.Health().Problems)

		agent.broker.startAt(f, 100)
		agent.awaitFetchable(200, status.Incomplete)
		other := f.replica(2)
		other.write(0, 100, 200, 300)
		other.backfill()
		agent.awaitFetchable(0, status.OK)
		require.Empty(t, agent.Status().BackfillCommand)
		require.Equal(t, 3, strings.Count(f.lines.String(), `"offsets":300,"command":"copy t"`), "once for each start")
	})
}

func TestAGapIsFetchableOnlyFromTheLogStartOn(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		other := f.replica(2)
		other.write(0, 0, 100)
		other.backfill()
		f.write(0, 300, 400, 410)
		agent := f.leading(410, adviseAndRecheckSoon)
		agent.awaitFetchable(200, status.Incomplete)

		other.write(0, 100, 150)
		other.backfill()
		agent.awaitFetchable(150, status.Incomplete)
		agent.broker.startAt(f, 300)
		agent.awaitFetchable(0, status.HasGaps)
	})
}

func TestWhatTheAgentCanReadOrWasRemovedOnPurposeIsNotFetchable(t *testing.T) {
	l := leaderState{archive: archiveSummary{loaded: true, start: 300, gaps: [][2]int64{{400, 500}}}}
	l.sync.known = true
	require.Zero(t, l.fetchableOffsets(), "no sync has passed them")
	l.sync.doneOffset = 600
	require.EqualValues(t, 400, l.fetchableOffsets())
	l.archive.floor = 300
	require.EqualValues(t, 100, l.fetchableOffsets())
}
