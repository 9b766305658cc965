package uploader

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/status"
	"github.com/sediment-kafka/sediment/manifest"
)

func (r *running) awaitRow(what string, matches func(status.Partition) bool) (row status.Partition) {
	r.Helper()
	r.await(what, func() bool {
		for _, row = range r.Status().Partitions {
			if matches(row) {
				return true
			}
		}
		return false
	})
	return row
}

func TestTheStatusShowsTheArchiveItsGapsAndTheLagAlsoAfterARestart(t *testing.T) {
	for name, gaps := range map[string][][2]int64{"whole": nil, "with a gap": {{200, 300}}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.write(0, 100, 200)
			f.backfill()
			f.write(0, 200, 300, 400, 450)
			if gaps != nil {
				f.log.Delete(100, 200)
			}
			for range 2 {
				agent := f.leading(450)
				row := agent.awaitRow("the archive's end", func(p status.Partition) bool {
					return p.ArchiveStart >= 0 && p.ArchiveEnd == 400 && p.MarginSeconds != nil && p.LagBytes == int64(len(st.Run(400, 450, 10).Bytes()))
				})
				require.Equal(t, gaps, row.Gaps)
				require.Equal(t, []int64{100, 100 * int64(len(gaps)), 450}, []int64{row.ArchiveStart, row.GapOffsets, row.HighWatermark})
				require.InDelta(t, 3600, *row.MarginSeconds+row.LagSeconds, 1)
				require.Equal(t, []int32{1}, agent.Status().Brokers)
				agent.stop()
			}
		})
	}
}

func TestTheStatusFollowsExpiryAndAFilledGap(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100)
		f.backfill()
		f.log.Delete(0)
		f.write(0, 200, 300, 310)
		agent := f.leading(310, func(o *AgentOptions) {
			o.RetentionInterval, o.SweepInterval = time.Millisecond, 300*time.Millisecond
			o.Rules = func(string) Rule {
				return Rule{Upload: true, MaxUploadInterval: time.Hour, Policy: manifest.Policy{Retention: manifest.FollowTopic}}
			}
		})
		agent.awaitRow("the gap", func(p status.Partition) bool { return p.GapOffsets == 100 })
		other := f.replica(2)
		other.write(0, 100, 150)
		f.await("a backfill that no sweep overtakes", func() bool { return other.backfill().Err == nil })
		agent.awaitRow("a smaller gap", func(p status.Partition) bool { return p.GapOffsets == 50 })
		agent.broker.startAt(f, 200)
		agent.awaitRow("a later start", func(p status.Partition) bool { return p.ArchiveStart == 200 && p.Gaps == nil })
	})
}

func TestInAnOutageTheMarginRunsOutAndTheStoresErrorsAreCounted(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 200)
	require.NoError(t, os.Chtimes(f.log.File(0), time.Now(), time.Now().Add(-40*time.Minute)))
	end := f.outage()
	agent := f.leading(200)
	row := agent.awaitRow("a problem", func(p status.Partition) bool { return p.Problem != "" && p.MarginSeconds != nil })
	require.InDelta(t, 40*60, row.LagSeconds, 120)
	require.InDelta(t, 20*60, agent.gauge("margin_seconds"), 120)
	agent.awaitGauge("lag_bytes", float64(len(st.Run(0, 200, 10).Bytes())))

	f.log.Append(200)
	f.log.Delete(0, 100)
	agent.awaitGauge("margin_seconds", 0)
	end()
	agent.awaitGauge("margin_seconds", math.Inf(1))
	agent.awaitGauge("lag_seconds", 0)
	failed := func(operation string) float64 {
		return testutil.ToFloat64(agent.metrics.storeErrors.WithLabelValues(operation))
	}
	require.Positive(t, failed("put"))
	require.Greater(t, testutil.ToFloat64(agent.metrics.storeRequests.WithLabelValues("put")), failed("put"))
	require.Zero(t, failed("get")+failed("put_if"), "a missing key and the proof's lost races are no errors")
}

func TestSeriesAreBoundedAndNameTheWorstPartitions(t *testing.T) {
	series := func(partitions int) (int, *Agent) {
		registry := prometheus.NewPedanticRegistry()
		agent := NewAgent(AgentOptions{Metrics: registry})
		var rows []statusRow
		for i := range partitions {
			r := statusRow{Partition: status.Partition{Topic: fmt.Sprint("t", i)}}
			r.lag.lossAt = time.Now().Add(time.Duration(partitions-i) * time.Hour)
			rows = append(rows, r, r) // on two brokers during a handover
		}
		agent.addWorker("/logs").snapshot.Store(&snapshot{rows: rows})
		n, err := testutil.GatherAndCount(registry)
		require.NoError(t, err)
		return n, agent
	}
	few, _ := series(worstPartitions)
	many, agent := series(4000)
	require.Equal(t, few, many)
	require.Equal(t, "t3999", worst(agent.rows(), time.Now())[0].Topic)
}

func TestWorstKeepsEachNamesGreatestRiskInAnyOrder(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now()
	var rows []*statusRow
	for i := range 3 * worstPartitions {
		for _, hours := range []int{i + 1, i + 2, 1000 - i} {
			lossAt := now.Add(time.Duration(hours) * time.Hour)
			rows = append(rows, &statusRow{Partition: status.Partition{Partition: int32(i)}, lag: lag{lossAt: lossAt}})
		}
	}
	for range 100 {
		random.Shuffle(len(rows), reflect.Swapper(rows))
		chosen := worst(slices.Values(rows), now)
		require.Len(t, chosen, worstPartitions)
		for i, r := range chosen {
			require.EqualValues(t, i, r.Partition.Partition)
			require.InDelta(t, 3600*(i+1), r.marginSeconds, 0.001)
		}
	}
}

// addWorker gives an agent one worker, which does not run.
func (a *Agent) addWorker(path string) *dirWorker {
	withoutFileEvents(&a.options)
	w := newDirWorker(a, path, func() {})
	a.workers.set(map[string]*dirWorker{path: w})
	return w
}

func TestAWorkerThatIsStuckShowsInHealth(t *testing.T) {
	agent := NewAgent(AgentOptions{})
	w := agent.addWorker("/logs")
	w.busySince.Store(new(time.Now()))
	require.Empty(t, agent.Health().Problems)
	w.busySince.Store(new(time.Now().Add(-2 * stuckAfter)))
	require.Contains(t, agent.Health().Problems[0], "waiting on a disk for over 2m0s; check that of /logs")
}

func TestANewRateReachesTheUploadUnderWay(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 1000, 1010)
		agent := f.leading(1010, func(o *AgentOptions) { o.UploadRate = 1 })
		f.await("throttling", func() bool { return agent.quota.Throttled() > 0 })
		require.Empty(t, f.shape())
		agent.SetUploadRate(0)
		f.awaitShape("0-1000")
	})
}
