package uploader

import (
	"context"
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/transaction"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// usualTransaction is how long a transaction is left in peace. It is the producers' default time-out.
	usualTransaction = time.Minute
	// transactionRecheck is how often the cluster is asked about an older one.
	transactionRecheck = 30 * time.Second
)

// transactionWatch follows the transaction at which readers of a partition's archive stop.
type transactionWatch struct {
	finder *transaction.Finder
	// outdated means that the last search has failed.
	outdated bool
	// open is nil if there is none. The other fields are about it.
	open    *manifest.OpenTransaction
	status  cluster.TxnStatus
	checked time.Time
	// awaited is set once the leader of that epoch may have ended it. The archive must
	// then reach the high watermark of that moment to show whether there is a marker.
	awaited *cluster.TransactionEvidence
	epoch   int32
	// coordinated means that the coordinators were asked before awaited was.
	coordinated bool
}

// track notes which transaction the archive has open, and forgets what was known of another.
func (w *transactionWatch) track(ctx context.Context, p *ingest.Partition) error {
	if w.finder == nil {
		w.finder = new(transaction.Finder)
	}
	open, err := w.finder.Oldest(ctx, p.Archived(), p.Manifest())
	w.outdated = err != nil
	if err != nil {
		return fmt.Errorf("find the oldest open transaction: %w", err)
	}
	if open == nil || w.open == nil || open.Producer != w.open.Producer || open.First != w.open.First {
		*w = transactionWatch{finder: w.finder, open: open}
	}
	return nil
}

// overdue reports whether the transaction is worth a question.
func (w *transactionWatch) overdue(position cluster.Position, now time.Time) bool {
	return w.open != nil && (w.open.First < position.LogStart || now.Sub(w.open.Since) > usualTransaction)
}

// awaitsUpload reports whether only an upload can tell more.
func (w *transactionWatch) awaitsUpload(position cluster.Position, archiveEnd int64) bool {
	return w.awaited != nil && w.epoch == position.LeaderEpoch && archiveEnd < w.awaited.HighWatermark
}

// due reports whether the transaction alone is a reason to sync.
func (w *transactionWatch) due(position cluster.Position, archiveEnd int64, now time.Time) bool {
	if w.outdated {
		return true
	}
	return w.overdue(position, now) && !w.awaitsUpload(position, archiveEnd) && now.Sub(w.checked) >= transactionRecheck
}

func (j *syncJob) transactionDue() bool {
	return j.archive.transaction.due(j.position, j.sync.doneOffset, time.Now())
}

// watchTransactions ends each open transaction that the leader shows to be over
// with no marker, and notes whether the one that is left hangs.
func (j *syncJob) watchTransactions(ctx context.Context, p *ingest.Partition) error {
	w := &j.archive.transaction
	for {
		if err := w.track(ctx, p); err != nil {
			return err
		}
		end, now := p.Manifest().End, j.conn.engine.Now()
		j.sync.stable = end
		if w.open != nil {
			j.sync.stable = w.open.First
		}
		if j.state != leading || !w.overdue(j.position, now) || w.awaitsUpload(j.position, end) {
			return nil
		}
		evidence, err := j.transactionEvidence(ctx, w, end)
		if err != nil {
			// Uploads do not depend on it, and those that fail say why.
			j.log.Debug().Err(err).Msg("the broker did not say whether a transaction has ended")
			return nil
		}
		if evidence.AwaitsUpload(w.open.First, end) {
			return nil // the last verdict stands, or it would come and go in a busy partition
		}
		status := evidence.Status(w.open.First, end, now.Sub(w.open.Since))
		if status != w.status && status.Stuck() {
			j.log.Warn().Int64("stable_offset", w.open.First).Int64("producer_id", w.open.Producer).
				Msg("a transaction hangs, and read_committed readers stop at it. " + status.Advice())
		}
		w.status = status
		if status != cluster.EndedWithoutMarker {
			return nil
		}
		if ended, err := p.AbandonTransaction(ctx, *w.open, evidence.Stable); err != nil || !ended {
			return err
		}
	}
}

// transactionEvidence asks the leader alone at first. Most transactions have
// ended there, and their markers come with the next upload. The coordinators
// are all the brokers, so they are asked only about the others.
func (j *syncJob) transactionEvidence(
	ctx context.Context, w *transactionWatch, archiveEnd int64,
) (evidence cluster.TransactionEvidence, err error) {
	earlier := w.awaited
	if w.epoch != j.position.LeaderEpoch {
		earlier = nil
	}
	w.checked, w.awaited, w.epoch = time.Now(), nil, j.position.LeaderEpoch
	if earlier != nil && w.coordinated {
		return *earlier, nil
	}
	if earlier == nil && !w.status.Stuck() {
		evidence.StableOffsets, err = j.fence.broker.StableOffsets(ctx, j.fence.partition, w.epoch)
		if err != nil {
			return evidence, err
		}
		if evidence.AwaitsUpload(w.open.First, archiveEnd) {
			w.awaited, w.coordinated = &evidence, false
			return evidence, nil
		}
	}
	evidence.CoordinatorState = j.fence.broker.CoordinatorState(ctx, j.fence.partition, w.open.Producer)
	evidence.StableOffsets, err = j.fence.broker.StableOffsets(ctx, j.fence.partition, w.epoch)
	if err != nil {
		return evidence, err
	}
	if evidence.AwaitsUpload(w.open.First, archiveEnd) {
		w.awaited, w.coordinated = &evidence, true
	}
	return evidence, nil
}
