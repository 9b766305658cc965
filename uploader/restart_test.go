package uploader

import (
	"context"
	"os"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/status"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// copyOfStore returns the fixture with a copy of its store, and the same state directory.
func (f *fixture) copyOfStore() *fixture {
	other := *f
	other.store = memstoretest.New()
	for _, key := range f.store.Keys("") {
		other.store.Write(key, f.store.Read(key))
	}
	return &other
}

// archiveAndStop runs an agent until it knows that the archive reaches end.
func (f *fixture) archiveAndStop(highWatermark, end int64, change ...func(*AgentOptions)) {
	agent := f.leading(highWatermark, change...)
	agent.awaitArchiveEnd(end)
	agent.stop()
}

func (r *running) awaitArchiveEnd(end int64) {
	r.Helper()
	r.awaitRow("the archive's end", func(p status.Partition) bool { return p.ArchiveStart >= 0 && p.ArchiveEnd == end })
}

func TestARestartOnAnOlderCopyOfTheStoreUploadsWhatThatLacks(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		f.archiveAndStop(200, 100)
		older := f.copyOfStore()
		f.log.Append(200)
		f.archiveAndStop(200, 200)

		older.leading(200).awaitArchiveEnd(200)
		older.requireBytes(st.Run(0, 200, 10))
		require.Contains(t, f.lines.String(), "gone back to an earlier revision")
	})
}

func TestATailThatOnlyTheCheckpointCallsArchivedIsAsOldAsItsSegment(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100)
		f.archiveAndStop(100, 0)
		older := f.copyOfStore()
		long := time.Now().Add(-2 * time.Hour)
		require.NoError(t, os.Chtimes(f.log.File(0), long, long))
		f.archiveAndStop(100, 100)

		older.leading(100)
		older.awaitShape("0-100")
	})
}

func TestUntilTheManifestIsReadNothingCountsAsArchivedAndSegmentsAreHeld(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		f.archiveAndStop(200, 100)
		older := f.copyOfStore()
		f.log.Append(200)
		f.archiveAndStop(200, 200)

		older.store.Before(memstoretest.Fail(memstoretest.Get, layout.ManifestName, errStore))
		agent := older.leading(200)
		row := agent.awaitRow("the partition", func(status.Partition) bool { return true })
		require.Equal(t, []int64{-1, 0}, []int64{row.ArchiveStart, row.ArchiveEnd})
		agent.awaitGauge("lag_offsets", 200)
		f.log.Delete(0, 100)
		older.store.Before(nil)
		older.awaitShape("0-100 100-200")
	})
}

func TestARestartReadsAnIdlePartitionsManifestAndNothingElseOfIt(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 0, 100, 200)
		f.archiveAndStop(200, 100)

		archived, _, err := f.load()
		require.NoError(t, err)
		var mu sync.Mutex
		var requested []string
		f.store.Before(func(_ context.Context, _ memstoretest.Op, key string) error {
			mu.Lock()
			defer mu.Unlock()
			if strings.HasPrefix(key, archived.Key("")) {
				requested = append(requested, path.Base(key))
			}
			return nil
		})
		agent := f.leading(200)
		agent.awaitArchiveEnd(100)
		agent.awaitPolls()
		agent.stop()
		require.Equal(t, []string{layout.ManifestName}, requested)
	})
}

func TestARunningAgentUploadsWhatAManifestHasLost(t *testing.T) {
	for name, kept := range map[string][]int64{"a gap": {0, 200}, "a later start": {100, 200}, "a lower end": {0}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				f.write(0, 0, 100, 200, 300, 400)
				agent := f.leading(400)
				agent.awaitArchiveEnd(300)

				// Its revision is higher than the agent's, as after a repair.
				other := f.replica(2)
				other.store = memstoretest.New()
				for _, first := range kept {
					part := other.replica(2)
					part.write(0, first, first+100)
					require.NoError(t, part.backfill().Err)
				}
				for other.manifest().Revision <= f.manifest().Revision {
					other.edit(func(edit *manifest.Edit) error { edit.RaiseGeneration(); return nil })
				}
				archived, _, err := other.load()
				require.NoError(t, err)
				for _, key := range other.store.Keys(archived.Key("")) {
					f.store.Write(key, other.store.Read(key))
				}

				f.log.Append(400)
				f.awaitShape("0-100 100-200 200-300 300-400")
				f.requireBytes(st.Run(0, 400, 10))
			})
		})
	}
}

func TestOnlyAManifestThatMayHaveLessIsAReasonToListAgain(t *testing.T) {
	t.Parallel()
	entry := func(kind manifest.Kind, first, end int64) manifest.Entry {
		e := manifest.Entry{Range: manifest.Range{First: first, End: end}, Kind: kind}
		if kind == manifest.Data {
			e.Records = end - first
		}
		return e
	}
	a, gap := entry(manifest.Data, 0, 10), entry(manifest.Gap, 10, 20)
	b, c, d := entry(manifest.Data, 20, 30), entry(manifest.Data, 30, 40), entry(manifest.Data, 40, 50)
	wider := entry(manifest.Gap, 10, 30)
	of := func(revision, generation, floor int64, entries ...manifest.Entry) *manifest.Manifest {
		return &manifest.Manifest{Revision: revision, Generation: generation, Floor: floor, Entries: entries, End: entries[len(entries)-1].End}
	}
	seen := summarizeManifest(of(5, 1, 0, a, gap, b, c))
	for name, c := range map[string]struct {
		m    *manifest.Manifest
		lost bool
	}{
		"the same":               {of(5, 1, 0, a, gap, b, c), false},
		"appended to":            {of(6, 1, 0, a, gap, b, c, d), false},
		"expired":                {of(6, 1, 20, b, c), false},
		"swept":                  {of(6, 2, 0, a, gap, b, c), false},
		"put back":               {of(4, 1, 0, a, wider, c), true},
		"put back and committed": {of(5, 1, 0, a, wider, c), true},
		"repaired":               {of(6, 2, 0, a, wider, c), true},
		"a later start":          {of(9, 1, 0, b, c), true},
	} {
		require.Equal(t, c.lost, seen.mayHaveLost(c.m), name)
	}
	whole := summarizeManifest(of(5, 1, 0, b, c))
	require.False(t, whole.mayHaveLost(of(6, 2, 0, entry(manifest.Data, 20, 40))), "merged")
	require.True(t, whole.mayHaveLost(of(6, 2, 0, b, entry(manifest.Gap, 30, 40))), "repaired")
}
