package uploader

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/dev/rewritetest"
	"github.com/sediment-kafka/sediment/internal/failure"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func notMerging(o *AgentOptions) { o.Rules = ruleWith(func(r *Rule) { r.MergeOff = true }) }

func TestUploadsThatACommandVoidsAreRepeatedAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		agent := f.leadingSmall(notMerging)
		var voided atomic.Int64
		f.onUpload(smallEnd, func(context.Context) error {
			if n := voided.Add(1); n <= 12 {
				rewritetest.Erase(t, f.archive(), f.id, 10*n, 10*n+5)
			}
			return nil
		})
		agent.roll(f, smallEnd, 340)
		time.Sleep(13 * overtakenPause)
		require.EqualValues(t, 340, f.manifest().End)
		agent.requireNoAlarm()
	})
}

func TestUploadsThatNeverGetThroughAreAProblem(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		agent := f.leadingSmall(notMerging)
		f.onUpload(smallEnd, func(context.Context) error {
			rewritetest.Merge(t, f.archive(), f.id, 0, 10)
			return nil
		})
		agent.roll(f, smallEnd, 340)
		time.Sleep(failure.Tolerance)
		agent.awaitProblem("repack, erase or gc")
	})
}

func TestAnotherWritersMergeDoesNotMakeTheAgentStartOver(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		agent := f.leadingSmall(notMerging)
		rewritetest.Merge(t, f.archive(), f.id, 0, 100)
		rewritetest.Erase(t, f.archive(), f.id, 325, smallEnd)
		f.store.ResetCounts()
		agent.roll(f, smallEnd, 340)
		time.Sleep(3 * time.Second)
		require.Zero(t, f.store.Count(memstoretest.GetRange), "it would compare the last batches again")
		require.EqualValues(t, 340, f.manifest().End)
		time.Sleep(2 * time.Minute) // for a sweep
		agent.requireNoAlarm()
	})
}

func TestExpiryGoesOnWhenThePageThatItReadsIsReplaced(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		for base := int64(0); base < 700; base += 10 {
			f.write(0, base, base+10)
		}
		require.NoError(t, f.backfillTo(700).Err)
		agent := f.leading(700, merging, notMerging)
		time.Sleep(2 * time.Second)
		f.store.Before(memstoretest.Once(memstoretest.Get, f.manifest().Pages[0].Name, func() error {
			rewritetest.Merge(t, f.archive(), f.id, 20, 50)
			return nil
		}))
		kept := int64(len(st.Run(20, 700, 10).Bytes()))
		agent.SetRules(ruleWith(func(r *Rule) {
			r.MergeOff, r.Policy = true, manifest.Policy{Retention: manifest.ByAge, MaxAge: century, MaxBytes: kept}
		}))
		time.Sleep(15 * time.Second)
		require.Regexp(t, "^20-50 50-60", f.shape())
		agent.requireNoAlarm()
	})
}

func TestTheOldestTimestampIsThatOfARecordThatIsLeft(t *testing.T) {
	emptied := manifest.Entry{Range: manifest.Range{End: 10}, Kind: manifest.Data, FirstTimestamp: -1, Erased: 10}
	kept := manifest.Entry{Range: manifest.Range{First: 10, End: 20}, Kind: manifest.Data, FirstTimestamp: 5}
	require.EqualValues(t, 5, oldestTimestamp([]manifest.Entry{emptied, kept}, 0))
}

// A transaction that began below the floor makes each sync read .txn objects.
func TestTransactionUpkeepGoesOnWhenItsObjectsAreReplaced(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		for base := int64(0); base < 30; base += 10 {
			f.log.Append(base, st.Batch{First: base, End: base + 10, Producer: 7, Transactional: true})
		}
		f.log.Append(30)
		require.NoError(t, f.backfillTo(30).Err)
		f.expire(5)
		f.store.Before(memstoretest.Once(memstoretest.Get, layout.TxnSuffix, func() error {
			rewritetest.Merge(t, f.archive(), f.id, 0, 30)
			return nil
		}))
		agent := f.leading(30, merging, notMerging)
		f.awaitMerged("0-30")
		agent.awaitGauge("unstable_offsets", 25)
		agent.requireNoAlarm()
	})
}

func (f *fixture) backfillTo(end int64) Backfilled {
	f.log.SetHighWatermark(end)
	return f.backfill(func(o *BackfillOptions) { o.Format = manifest.Format2 })
}
