package uploader

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/retention"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func includeDeleted(o *BackfillOptions) { o.IncludeDeleted = true }

// leadingFrom starts an agent whose broker has this log start from the first.
func (f *fixture) leadingFrom(logStart, highWatermark int64) *running {
	broker := newFakeBroker()
	broker.lead(f, 0, highWatermark)
	broker.startAt(f, logStart)
	return f.start(broker)
}

// backfillAsPlanned requires that a dry run says what the backfill then does.
func (f *fixture) backfillAsPlanned(change ...func(*BackfillOptions)) Backfilled {
	f.Helper()
	planned := f.backfill(append(change, func(o *BackfillOptions) { o.DryRun = true })...)
	result := f.backfill(change...)
	require.NoError(f, result.Err)
	planned.Records = result.Records
	require.Equal(f, planned, result)
	return result
}

// Batches have ten records, and the first of three segments is already renamed.
var logStartCases = []struct {
	logStart, floor int64
	shape           string
}{
	{100, 0, "100-200 200-300"},
	{150, 0, "150-200 200-300"},
	{155, 155, "150-200 200-300"},
	{250, 0, "250-300"},
	{300, 0, ""},
}

func (f *fixture) writeWithLogStart(logStart int64) {
	f.write(0, 0, 100, 200, 300)
	f.log.Append(300)
	f.log.Drop(0)
	if logStart > 100 {
		f.log.SetLogStart(logStart)
	}
}

func TestAnAgentBeginsTheArchiveAtTheLogStartAlsoAfterARestart(t *testing.T) {
	for _, c := range logStartCases {
		t.Run(fmt.Sprint(c.logStart), func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				f.writeWithLogStart(c.logStart)
				for range 2 {
					agent := f.leadingFrom(c.logStart, 300)
					agent.awaitArchiveEnd(300)
					agent.awaitGauge("lag_offsets", 0)
					agent.stop()
					require.Equal(t, c.shape, f.shape())
					require.Equal(t, []int64{c.logStart, c.floor}, []int64{f.manifest().Start(), f.manifest().Floor})
					require.NoError(t, os.RemoveAll(f.stateDir()))
				}
			})
		})
	}
}

func TestABackfillBeginsTheArchiveAtTheLogStartUnlessToldOtherwise(t *testing.T) {
	for _, c := range logStartCases {
		t.Run(fmt.Sprint(c.logStart), func(t *testing.T) {
			f := newFixture(t)
			f.writeWithLogStart(c.logStart)
			for range 2 {
				require.Equal(t, manifest.Range{End: c.logStart}, f.backfillAsPlanned().BelowLogStart)
				require.Equal(t, c.shape, f.shape())
				require.Equal(t, []int64{c.logStart, c.floor}, []int64{f.manifest().Start(), f.manifest().Floor})
			}
			require.Zero(t, f.backfillAsPlanned(includeDeleted).BelowLogStart)
			require.Zero(t, f.manifest().Start())
			f.requireBytes(st.Run(0, 300, 10))
		})
	}
}

func TestALogStartInTheActiveSegmentHoldsWhenThatRolls(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100)
		agent := f.leadingFrom(35, 100)
		agent.awaitArchiveEnd(35)
		agent.awaitGauge("lag_offsets", 65)
		f.log.Append(100)
		f.awaitShape("30-100")
		require.EqualValues(t, 35, f.manifest().Start())
	})
}

func TestIncludeDeletedReachesAnArchiveThatHasOnlyItsFloor(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100)
		agent := f.leadingFrom(35, 100)
		agent.awaitArchiveEnd(35)
		agent.stop()
		f.backfillAsPlanned(includeDeleted)
		require.Equal(t, "0-30 30-100", f.shape())
		require.Zero(t, f.manifest().Start())
	})
}

func TestTheNextWriterSetsAFloorThatTheFirstDidNotGetTo(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	f.log.SetLogStart(35)
	f.store.After(memstoretest.Once(memstoretest.PutIf, layout.ManifestName, func() error {
		f.store.Before(memstoretest.Fail(memstoretest.PutIf, layout.ManifestName, errStore))
		return nil
	}))
	require.ErrorIs(t, f.backfill().Err, errStore)
	require.Equal(t, []int64{0, 35}, []int64{f.manifest().Floor, f.manifest().End})

	f.store.Before(nil)
	older := f.replica(2)
	older.write(0, 0, 100)
	require.NoError(t, older.backfill().Err)
	require.Equal(t, "30-100", f.shape())
	require.EqualValues(t, 35, f.manifest().Start())
}

func TestIncludeDeletedNeverUndoesATrim(t *testing.T) {
	for trim, start := range map[int64]int64{20: 20, 35: 35, 37: 37} {
		t.Run(fmt.Sprint(trim), func(t *testing.T) {
			f := newFixture(t)
			f.write(0, 0, 100)
			f.log.SetLogStart(35)
			f.backfill()
			f.expire(trim)
			require.Equal(t, manifest.Range{End: trim}, f.backfillAsPlanned(includeDeleted).BelowFloor)
			require.Equal(t, start, f.manifest().Start())
		})
	}
}

func TestAnOlderCopyExtendsTheArchiveDownToItsOwnLogStart(t *testing.T) {
	f := newFixture(t)
	f.write(0, 200, 300)
	f.log.SetLogStart(250)
	f.backfill()
	older := f.replica(2)
	older.write(0, 0, 100, 280)
	older.log.SetLogStart(35)
	require.Equal(t, manifest.Range{End: 35}, older.backfillAsPlanned().BelowLogStart)
	require.Equal(t, "30-100 100-250 250-300", f.shape())
	require.EqualValues(t, 35, f.manifest().Start())
}

func TestTheEndAndGapsOfAnArchiveTakeWhatIsBelowTheLogStart(t *testing.T) {
	for name, write := range map[string]func(*fixture){
		"agent":    func(f *fixture) { f.leadingFrom(455, 500).awaitArchiveEnd(500) },
		"backfill": func(f *fixture) { require.Equal(f, manifest.Range{End: 100}, f.backfillAsPlanned().BelowLogStart) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			for _, first := range []int64{100, 300} {
				part := f.replica(2)
				part.write(0, first, first+100)
				part.backfill()
			}
			f.write(0, 0, 250, 500)
			f.log.Append(500)
			f.log.Drop(0)
			f.log.SetLogStart(455)
			write(f)
			f.requireBytes(st.Run(100, 500, 10))
			require.Zero(t, f.manifest().Floor)
		})
	}
}

func TestWhatIsDeletedAfterFirstSightIsStillArchived(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100, 200, 210)
		f.store.Before(memstoretest.Fail(memstoretest.PutIf, layout.ManifestName, errStore))
		agent := f.leadingFrom(50, 210)
		agent.awaitProblem(errStore.Error())
		agent.broker.startAt(f, 205)
		f.log.Delete(0, 100)
		agent.awaitPolls()
		f.store.Before(nil)
		f.awaitShape("50-100 100-200 200-210") // the tail goes too, since the log start has passed the archive's end
	})
}

func TestABackfillThatPlansAgainKeepsItsFirstLogStart(t *testing.T) {
	f := newFixture(t)
	f.write(0, 200, 300)
	f.backfill()
	longer := f.replica(2)
	longer.write(0, 0, 100, 200, 300)
	var once sync.Once
	f.onUpload(100, func(context.Context) error {
		once.Do(func() {
			longer.log.Drop(0, 100)
			f.edit(func(edit *manifest.Edit) error { edit.RaiseGeneration(); return nil })
		})
		return nil
	})
	require.NoError(t, longer.backfill().Err)
	require.Equal(t, "0-100 100-200 200-300", f.shape())
}

func TestWhichOfABrokersNotesGiveItsLogStart(t *testing.T) {
	const checkpoint = "log-start-offset-checkpoint"
	for name, c := range map[string]struct {
		starts, epochs string
		age            time.Duration
		want           int64
	}{
		"none":                          {want: 0},
		"CRLF":                          {starts: "0\r\n1\r\nt 0 30\r\n", want: 30},
		"another partition's":           {starts: "0\n1\nt 1 30\n", want: 0},
		"at the log's end":              {starts: "0\n1\nt 0 100\n", want: 100},
		"past the log's end":            {starts: "0\n1\nt 0 101\n", want: 0},
		"older than the topic":          {starts: "0\n1\nt 0 30\n", epochs: "0\n1\n1 0\n", age: time.Hour, want: 0},
		"copied long before the log":    {starts: "0\n1\nt 0 50\n", epochs: "0\n1\n2 50\n", age: time.Hour, want: 50},
		"behind the epochs":             {starts: "0\n1\nt 0 30\n", epochs: "0\r\n2\r\n1 40\r\n2 50\r\n", want: 40},
		"epochs that were lost earlier": {epochs: "0\n1\n3 100\n", want: 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.log.Append(0, st.Run(0, 50, 10).InEpoch(1), st.Run(50, 100, 10).InEpoch(2))
			f.log.SetHighWatermark(100)
			path, written := filepath.Join(f.dir.Path, checkpoint), f.identify().Created.Add(-c.age)
			require.NoError(t, os.WriteFile(path, []byte(c.starts), 0o600))
			require.NoError(t, os.Chtimes(path, written, written))
			require.NoError(t, os.WriteFile(filepath.Join(f.log.Path, "leader-epoch-checkpoint"), []byte(c.epochs), 0o600))
			f.backfillAsPlanned()
			require.Equal(t, c.want, f.manifest().Start())
		})
	}
	t.Run("damaged", func(t *testing.T) {
		f := newFixture(t)
		f.write(0, 0, 100)
		require.NoError(t, os.WriteFile(filepath.Join(f.dir.Path, checkpoint), []byte("0\n2\nt 0 3"), 0o600))
		require.Regexp(t, checkpoint+".*--include-deleted", f.backfill().Err)
		require.Equal(t, "none", f.shape())
		require.EqualValues(t, 100, f.backfillAsPlanned(includeDeleted).Records)
	})
}

func TestAFloorAtTheLogStartIsNoReasonToSweep(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100)
	f.log.SetLogStart(35)
	f.backfill()
	archived, _, err := f.load()
	require.NoError(t, err)
	earlier := f.store.Read(archived.Key(layout.ManifestName))
	f.backfill(includeDeleted)
	f.store.Write(archived.Key(layout.ManifestName), earlier)

	archive, err := manifest.Open(t.Context(), f.store, st.ClusterID)
	require.NoError(t, err)
	keeper := retention.Collector{Archive: archive, Log: zerolog.Nop()}
	findings, err := keeper.SweepAndReport(t.Context(), f.topic(), 0)
	require.NoError(t, err)
	require.Len(t, findings.Kept, 1)
	require.Equal(t, 2, f.logObjects())
}
