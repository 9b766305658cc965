package offload_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/dev/rewritetest"
	"github.com/sediment-kafka/sediment/internal/offload"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func (f *fixture) merge(first, end int64) {
	rewritetest.Merge(f, f.archive, f.seen[0].Replica.ID, first, end)
}

func (f *fixture) erase(first, end int64) {
	rewritetest.Erase(f, f.archive, f.seen[0].Replica.ID, first, end)
}

func TestReplacedEntriesAreOffloadedAsBefore(t *testing.T) {
	for name, replace := range map[string]func(*fixture){
		"all merged":                     func(f *fixture) { f.merge(0, 400) },
		"merged across the new start":    func(f *fixture) { f.merge(200, 400) },
		"the last batch before it gone":  func(f *fixture) { f.erase(290, 300) },
		"the last record before it gone": func(f *fixture) { f.erase(299, 300) },
		"all erased":                     func(f *fixture) { f.erase(0, 400) },
	} {
		for when, run := range map[string]func(*fixture){
			"before": replace,
			"during": func(f *fixture) { f.duringProof(func() { replace(f) }) },
			"at the comparison": func(f *fixture) {
				f.store.Before(memstoretest.Once(memstoretest.GetRange, "", func() error { replace(f); return nil }))
			},
		} {
			t.Run(name+", "+when, func(t *testing.T) {
				simulate(t, func(f *fixture) {
					f.archiveFourSegments()
					run(f)
					f.requireRound(300, "")
					require.EqualValues(f, 2, f.manifest().Generation)
					require.Zero(f, f.logged("blocked"))
				})
			})
		}
	}
}

func TestAnErasedBatchOfOneRecordIsNoOtherLineage(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.write(f.log, 0, st.Run(0, 10, 1))
		f.write(f.log, 10, st.Run(10, 20, 1))
		f.backfill(f.dir, f.log, 20)
		f.lead(f.log, 0, 10, 20)
		time.Sleep(2 * time.Hour)
		f.erase(9, 10)
		f.requireRound(10, "")
	})
}

func TestALogStartInsideALostMergedEntryStays(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.archiveFourSegments()
		f.merge(100, 400)
		f.store.Remove(f.archived().Key(f.manifest().Entries[1].LogName()))
		f.requireRound(100, offload.Damage)
	})
}

func TestAnArchiveThatKeepsBeingRewrittenIsNotDamaged(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.archiveFourSegments()
		f.store.Before(func(_ context.Context, op memstoretest.Op, _ string) error {
			if op == memstoretest.List {
				f.merge(0, 400)
			}
			return nil
		})
		f.requireRound(0, offload.NotArchived)
		require.Zero(f, f.logged("blocked"))
		f.store.Before(nil)
		f.requireRound(300, "")
	})
}

func TestAPredecessorThatIsRewrittenDuringTheProofIsNotDamaged(t *testing.T) {
	simulate(t, func(f *fixture) {
		r := f.restoreTwice([2]bool{})
		f.duringProof(func() { rewritetest.Erase(f, r.archives[0], lostTopic, 0, 10) })
		f.requireRound(300, "")
		require.Nil(f, f.store.Read(r.logs[0]))
	})
}
