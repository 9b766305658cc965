package offload_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/offload"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
)

func TestSegmentsGoAsTheyAgeAndCostNothingInBetween(t *testing.T) {
	simulate(t, func(f *fixture) {
		for base := int64(0); base < 400; base += 100 {
			f.write(f.log, base, segment(base))
			time.Sleep(10 * time.Minute)
		}
		f.backfill(f.dir, f.log, 400)
		f.lead(f.log, 0, 300, 400)
		f.requireRound(0, "")
		time.Sleep(11 * time.Minute)
		for _, logStart := range []int64{0, 100, 200} {
			f.store.ResetCounts()
			f.questions = 0
			time.Sleep(8 * time.Minute)
			f.requireRound(logStart, "")
			require.Zero(f, f.store.Count()+f.questions)
			time.Sleep(2 * time.Minute)
			f.requireRound(logStart+100, "")
		}
		time.Sleep(time.Hour)
		f.requireRound(300, "")
		require.Len(f, f.requests, 3, "the active segment stays")
		require.Equal(f, 3, f.logged("moved the log start"))
		require.Contains(f, f.lines.String(), fmt.Sprintf(
			`"partition":"t-0","topic_id":%q,"first":100,"end":200,"bytes":%d,"reason":"local_retention 1h"`, st.TopicID, segmentSize))
	})
}

func TestGrowthOfTheActiveSegmentAndANewLimitMakeSegmentsDue(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.retention = offload.Retention{Bytes: 3*segmentSize + 1}
		f.archiveFourSegments()
		f.requireRound(0, "")
		f.write(f.log, 300, st.Records(400, 401))
		f.lead(f.log, 0, 300, 401)
		f.requireRound(100, "")
		f.retention.Bytes = 2 * segmentSize
		f.requireRound(200, "")
		require.Equal(f, 2, f.logged(`"reason":"local_retention_bytes `))
	})
}

func TestOnlyWhatThisAgentDeletesIsCounted(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.archiveFourSegments()
		f.change(func(p *cluster.Position) { p.LogStart = 150 })
		f.requireRound(300, "")
		require.Equal(f, 2*segmentSize, f.metric("offloaded_bytes_total", ""))
		require.Equal(f, 1, f.logged(`"first":150,"end":300`))
	})
	t.Run("nothing is left", func(t *testing.T) {
		simulate(t, func(f *fixture) {
			f.archiveFourSegments()
			f.change(func(p *cluster.Position) { p.LogStart = 350 })
			f.requireRound(350, "")
			require.Empty(f, f.requests)
		})
	})
}

func TestARequestWithNoAnswerIsLoggedAndMadeAgain(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.archiveFourSegments()
		f.answer = errors.New("the connection broke")
		f.requireRound(0, offload.BrokerFailed)
		require.Regexp(f, `the connection broke.*"first":0,"end":300.*did not confirm`, f.lines.String())
		f.answer = nil
		f.requireRound(300, "")
	})
}

// leadMore adds partitions of the same topic, each with a segment that is due and one that is active.
func (f *fixture) leadMore(partitions int32) {
	for index := int32(1); index <= partitions; index++ {
		log := f.dir.Partition("t", index, st.TopicID)
		f.write(log, 0, st.Records(0, 1))
		f.write(log, 1)
		log.SetHighWatermark(1)
		f.lead(log, index, 1, 1)
	}
	f.backfill(f.dir, f.log, 400)
	time.Sleep(2 * time.Hour)
}

func TestPartitionsShareRequests(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.archiveFourSegments()
		f.leadMore(offload.BatchSize + 9)
		f.requireRound(300, "")
		require.Len(f, f.requests, 2)
		require.EqualValues(f, 2, f.metric("offload_requests_total", ""))
		require.Len(f, f.requests[0], offload.BatchSize)
		require.Len(f, f.requests[1], 10)
		require.Equal(f, 6, f.questions)
	})
}

func TestATopicsProblemIsNamedOnce(t *testing.T) {
	for why, fault := range map[string]func(*fixture){
		"needs Delete":              func(f *fixture) { f.denied = true },
		"cleanup.policy is compact": func(f *fixture) { f.configs = cluster.Retention{Compacts: true} },
	} {
		t.Run(why, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				f.archiveFourSegments()
				f.leadMore(3)
				fault(f)
				f.store.ResetCounts()
				f.retention.Age = 100 * time.Hour
				f.requireRound(0, "")
				require.Equal(f, 1, f.logged(why), "it is named before anything is due")
				f.retention.Age = time.Hour
				for _, err := range []error{nil, cluster.ErrNotReady, nil, nil} {
					f.configs.Err = err
					f.Round(f.Context(), f.archive)
				}
				require.Equal(f, 1, f.logged(why))
				require.Equal(f, 1, f.logged(`"topic":"t"`))
				require.Zero(f, f.store.Count())

				f.denied, f.configs = false, cluster.Retention{Deletes: true}
				f.requireRound(300, "")
			})
		})
	}
}

func TestABlockageIsTimedFromTheLastMoveAndARoutineOneIsLoggedLate(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.archiveFourSegments()
		f.seen[0].Archived = 0
		f.requireRound(0, offload.NotArchived)
		time.Sleep(9 * time.Minute)
		f.requireRound(0, offload.NotArchived)
		require.Zero(f, f.logged("offloading is blocked"))
		for range 2 {
			time.Sleep(2 * time.Minute)
			f.requireRound(0, offload.NotArchived)
			require.Equal(f, 1, f.logged("offloading is blocked"))
		}
		require.EqualValues(f, 13*60, f.metric("offload_blocked_seconds", offload.NotArchived))

		f.seen[0].Archived = 100
		f.requireRound(100, offload.NotArchived)
		require.Zero(f, f.metric("offload_blocked_seconds", offload.NotArchived))

		f.seen[0].Archived = 400
		f.store.Remove(f.archived().Key(f.manifest().Entries[1].Stem + layout.LogSuffix))
		f.requireRound(100, offload.Damage)
		require.Equal(f, 1, f.logged("sediment repair"))

		f.seen = nil
		f.Round(f.Context(), f.archive)
		require.Zero(f, f.metric("offload_blocked_bytes", offload.Damage), "another broker leads")
	})
}
