package retention

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func (a archived) sweep() Findings {
	a.f.Helper()
	findings, err := a.f.SweepAndReport(a.f.Context(), a.record(), 0)
	require.NoError(a.f, err)
	return findings
}

func (a archived) has(e manifest.Entry) bool {
	for name := range e.Objects() {
		if len(a.f.store.Keys(a.Key(name))) == 0 {
			return false
		}
	}
	return true
}

func TestAnUnnamedLogGoesOnlyWithProof(t *testing.T) {
	thinned := st.Batch{First: 300, End: 310, Keep: []int64{305}}
	for name, c := range map[string]struct {
		first   int64
		batches []st.Piece
		worth   audit.Worth
	}{
		"below the floor":            {0, []st.Piece{st.Run(0, 50, 10)}, audit.Redundant},
		"across the floor":           {0, []st.Piece{st.Run(0, 80, 10)}, audit.Redundant},
		"across two entries":         {70, []st.Piece{st.Run(70, 150, 10)}, audit.Redundant},
		"a compacted copy":           {100, []st.Piece{st.Batch{First: 110, End: 120, Keep: []int64{111}}}, audit.Redundant},
		"a copy of a diverged one":   {400, []st.Piece{st.Run(400, 420, 10)}, audit.Redundant},
		"too short for a record":     {900, []st.Piece{st.Raw("stub")}, audit.Redundant},
		"more of a thinned batch":    {300, []st.Piece{st.Records(300, 310)}, audit.Uncompacted},
		"the head of a diverged one": {500, []st.Piece{st.Run(500, 520, 10)}, audit.Needed},
		"a batch compacted away":     {310, []st.Piece{st.Records(310, 320)}, audit.Uncompacted},
		"in an empty range":          {350, []st.Piece{st.Records(350, 360)}, audit.Uncompacted},
		"from the floor into a gap":  {0, []st.Piece{st.Run(0, 210, 10)}, audit.Needed},
		"in a gap":                   {200, []st.Piece{st.Run(200, 300, 10)}, audit.Needed},
		"past the end":               {400, []st.Piece{st.Run(400, 500, 10)}, audit.Needed},
		"far past the end":           {900, []st.Piece{st.Run(900, 910, 10)}, audit.Needed},
		"of another epoch":           {100, []st.Piece{st.Run(100, 150, 10).InEpoch(1)}, audit.Needed},
		"other records":              {100, []st.Piece{st.Batch{First: 100, End: 110, Value: []byte("other")}}, audit.Needed},
		"other batches":              {100, []st.Piece{st.Run(100, 150, 25)}, audit.Needed},
		"damaged":                    {100, []st.Piece{st.Flip(st.Records(100, 110)), st.Records(110, 120)}, audit.Needed},
		"damaged below the floor":    {0, []st.Piece{st.Raw(make([]byte, 100))}, audit.Needed},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			a := f.topic("a", manifest.Policy{})
			for _, e := range []manifest.Entry{
				a.uploadBatches(0, 100, st.Run(0, 100, 10)), a.uploadBatches(100, 200, st.Run(100, 200, 10)),
				a.uploadBatches(300, 350, thinned, st.Records(340, 350)),
				{Range: manifest.Range{First: 350, End: 400}, Kind: manifest.Empty},
				a.uploadBatches(400, 450, st.Run(400, 450, 10)), a.uploadBatches(500, 550, st.Run(500, 550, 10)),
			} {
				require.NoError(t, a.commit(e))
			}
			a.cut(520)
			a.cut(400)
			require.NoError(t, f.Trim(t.Context(), a.record(), 0, Trim{BeforeOffset: 50}))
			orphan := a.uploadBatches(c.first, c.first+1, c.batches...)

			findings := a.sweep()
			require.Equal(t, c.worth != audit.Redundant, a.has(orphan))
			require.NoError(t, findings.Err(), "it may have been an upload under way")
			findings = a.sweep()
			require.Equal(t, c.worth != audit.Redundant, len(findings.Kept) == 1)
			require.Equal(t, c.worth == audit.Needed, findings.Err() != nil, findings.Err())
		})
	}
}

func TestACopyOfALostOrDamagedEntryIsKept(t *testing.T) {
	for name, spoil := range map[string]func(*memstoretest.Store, string){
		"missing":   func(s *memstoretest.Store, key string) { s.Remove(key) },
		"truncated": func(s *memstoretest.Store, key string) { s.Write(key, s.Read(key)[:500]) },
		"flipped":   func(s *memstoretest.Store, key string) { s.Write(key, st.Flip(st.Raw(s.Read(key)))) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			a := f.topic("a", manifest.Policy{}, 0)
			spare := a.duplicate()
			spoil(f.store, a.Key(a.manifest().Entries[0].Stem+layout.LogSuffix))
			findings := a.sweep()
			require.True(t, a.has(spare))
			require.Contains(t, findings.Kept[0].Why, "missing or damaged")
			require.Equal(t, name != "flipped", len(findings.Missing) == 1, "a listing shows sizes")
		})
	}
}

func TestNoWriterStartsAfreshOverALostManifest(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{Purge: true}, 0, 0)
	f.store.Remove(a.Key(layout.ManifestName))
	_, err := a.Create(t.Context(), 200)
	require.ErrorIs(t, err, manifest.ErrNeedsRepair)
	require.Nil(t, f.store.Read(a.Key(layout.ManifestName)))
}

func TestWhatAManifestThatIsPutBackLeavesOutIsKept(t *testing.T) {
	for _, raised := range []bool{false, true} {
		t.Run(map[bool]string{false: "of the same generation", true: "of an older generation"}[raised], func(t *testing.T) {
			f := newFixture(t)
			a := f.topic("a", manifest.Policy{}, 0)
			old := f.store.Read(a.Key(layout.ManifestName))
			spare := a.duplicate()
			if raised {
				require.NoError(t, a.edit(func(e *manifest.Edit) error { e.RaiseGeneration(); return nil }))
			}
			a.add(func(*manifest.Entry) {})
			f.store.Write(a.Key(layout.ManifestName), old)
			var findings Findings
			for range 3 {
				findings, _ = f.SweepAndReport(t.Context(), a.record(), 0)
			}
			require.ErrorIs(t, findings.Err(), manifest.ErrNeedsRepair)
			require.Len(t, findings.Stranded(), 1)
			require.Contains(t, a.logs(), 100)
			require.Equal(t, raised, a.has(spare), "a later generation stops the sweep")
		})
	}
}

func TestASweepReportsUnderAHold(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{}, 0)
	a.upload()
	f.store.Remove(a.Key(a.manifest().Entries[0].Stem + layout.IndexSuffix))
	topic := a.change(func(t *manifest.Topic) { t.Hold = true })
	first, err := f.SweepAndReport(t.Context(), topic, 0)
	require.ErrorIs(t, err, ErrHeld)
	require.ErrorContains(t, first.Err(), ".index is missing")
	require.Empty(t, first.Stranded())
	second, _ := f.Recheck(t.Context(), topic, 0)
	require.Len(t, second.After(first).Stranded(), 1)
}

func TestWhatExpiresDuringASweepIsNotMissing(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{}, 0, 0)
	f.store.Before(memstoretest.Once(memstoretest.List, "", func() error {
		return a.edit(func(e *manifest.Edit) error { _, err := e.Expire(t.Context(), 100); return err })
	}))
	require.True(t, a.sweep().IsEmpty())
	a.requireLogs(100)
}

func TestARecheckVoidsNoUpload(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{}, 0)
	underWay := a.upload()
	_, err := f.Recheck(t.Context(), a.record(), 0)
	require.NoError(t, err)
	require.NoError(t, a.commit(underWay))
}

// withDeleteHorizon returns a batch as a cleaner leaves it that has found a tombstone in it.
func withDeleteHorizon(b st.Batch, horizon uint64) st.Raw {
	const crcAt, attributesAt, firstTimeAt = 17, 21, 27
	data := b.Bytes()
	data[attributesAt+1] |= 1 << 6
	binary.BigEndian.PutUint64(data[firstTimeAt:], horizon)
	binary.BigEndian.PutUint32(data[crcAt:], manifest.Describe(data[attributesAt:]).CRC32C)
	return data
}

func TestEachReplicasCleanerMarksABatchInItsOwnWay(t *testing.T) {
	f := newFixture(t)
	a := f.topic("a", manifest.Policy{})
	require.NoError(t, a.commit(a.uploadBatches(0, 10, withDeleteHorizon(st.Records(0, 10), 1))))
	a.uploadBatches(0, 10, st.Records(0, 10))
	a.uploadBatches(0, 10, withDeleteHorizon(st.Records(0, 10), 2))
	other := a.uploadBatches(0, 10, withDeleteHorizon(st.Batch{End: 10, Time: 5}, 2))
	require.Len(t, a.sweep().Kept, 1)
	require.True(t, a.has(other))
	a.requireLogs(0, 0)
}
