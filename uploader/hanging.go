package uploader

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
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
	// open is nil if there is none. The other fields are about it.
	open     *manifest.OpenTransaction
	prospect cluster.Prospect
	checked  time.Time
	// awaited is set once the leader of that epoch may have ended it. The archive must
	// then reach the high watermark of that moment to show whether there is a marker.
	awaited *cluster.TransactionEvidence
	epoch   int32
	// coordinated means that the coordinators were asked before awaited was.
	coordinated bool
}

// track notes which transaction m has open, and forgets what was known of another.
func (w *transactionWatch) track(ctx context.Context, place *manifest.Partition, m *manifest.Manifest) error {
	if w.finder == nil {
		w.finder = new(transaction.Finder)
	}
	open, err := w.finder.Oldest(ctx, place, m)
	if err != nil {
		return fmt.Errorf("find the oldest open transaction: %w", err)
	}
	if open == nil || w.open == nil || open.Producer != w.open.Producer || open.First != w.open.First {
		*w = transactionWatch{finder: w.finder, open: open}
	}
	return nil
}

// suspect reports whether the transaction is worth a question.
func (w *transactionWatch) suspect(position cluster.Position, now time.Time) bool {
	return w.open != nil && (w.open.First < position.LogStart || now.Sub(w.open.Since) > usualTransaction)
}

// waits reports whether only an upload can tell more.
func (w *transactionWatch) waits(position cluster.Position, archiveEnd int64) bool {
	return w.awaited != nil && w.epoch == position.LeaderEpoch && archiveEnd < w.awaited.HighWatermark
}

// due reports whether the transaction alone is a reason to sync.
func (w *transactionWatch) due(position cluster.Position, archiveEnd int64, now time.Time) bool {
	return w.suspect(position, now) && !w.waits(position, archiveEnd) && now.Sub(w.checked) >= transactionRecheck
}

func (r *round) transactionDue() bool {
	return r.leading && r.outline.transaction.due(r.position, r.done, time.Now())
}

// watchTransactions ends each open transaction that the leader shows to be over
// with no marker, and notes whether the one that is left hangs.
func (r *round) watchTransactions(ctx context.Context, p *pass) error {
	w := &r.outline.transaction
	for {
		if err := w.track(ctx, p.place, p.current); err != nil {
			return err
		}
		if r.stable = p.current.End; w.open != nil {
			r.stable = w.open.First
		}
		if !r.leading || !w.suspect(r.position, r.stamp()) || w.waits(r.position, p.current.End) {
			return nil
		}
		evidence, err := r.transactionEvidence(ctx, w, p.current.End)
		if err != nil {
			// Uploads do not depend on it, and those that fail say why.
			r.log.Debug().Err(err).Msg("the broker did not say whether a transaction has ended")
			return nil
		}
		if evidence.AwaitsUpload(w.open.First, p.current.End) {
			return nil // the last verdict stands, or it would come and go in a busy partition
		}
		prospect := evidence.Judge(w.open.First, p.current.End, r.stamp().Sub(w.open.Since))
		if prospect != w.prospect && prospect.Stuck() {
			r.log.Warn().Int64("stable_offset", w.open.First).Int64("producer_id", w.open.Producer).
				Msg("a transaction hangs, and read_committed readers stop at it. " + prospect.Advice())
		}
		w.prospect = prospect
		if prospect != cluster.Over {
			return nil
		}
		if ended, err := p.abandonOver(ctx, *w.open, evidence.Stable); err != nil || !ended {
			return err
		}
	}
}

// transactionEvidence asks the leader alone at first. Most transactions have
// ended there, and their markers come with the next upload. The coordinators
// are all the brokers, so they are asked only about the others.
func (r *round) transactionEvidence(
	ctx context.Context, w *transactionWatch, archiveEnd int64,
) (evidence cluster.TransactionEvidence, err error) {
	earlier := w.awaited
	if w.epoch != r.position.LeaderEpoch {
		earlier = nil
	}
	w.checked, w.awaited, w.epoch = time.Now(), nil, r.position.LeaderEpoch
	if earlier != nil && w.coordinated {
		return *earlier, nil
	}
	if earlier == nil && !w.prospect.Stuck() {
		if evidence.Stability, err = r.node.Stability(ctx, r.partition(), w.epoch); err != nil {
			return evidence, err
		}
		if evidence.AwaitsUpload(w.open.First, archiveEnd) {
			w.awaited, w.coordinated = &evidence, false
			return evidence, nil
		}
	}
	evidence.Coordination = r.node.Coordination(ctx, r.partition(), w.open.Producer)
	if evidence.Stability, err = r.node.Stability(ctx, r.partition(), w.epoch); err != nil {
		return evidence, err
	}
	if evidence.AwaitsUpload(w.open.First, archiveEnd) {
		w.awaited, w.coordinated = &evidence, true
	}
	return evidence, nil
}

// abandonOver ends a transaction of which the leader has nothing open below its
// stable offset. Later records of the producer may be those of its next
// transaction, which the archive cannot tell apart, so that one's marker decides.
func (p *pass) abandonOver(ctx context.Context, o manifest.OpenTransaction, stable int64) (ended bool, _ error) {
	before := p.current
	for e, err := range p.place.Entries(ctx, before, stable) {
		if err != nil {
			return false, err
		}
		t, err := p.place.ReadTransactions(ctx, e)
		if err != nil || slices.ContainsFunc(t.Open, func(later manifest.OpenTransaction) bool { return later.Producer == o.Producer }) {
			return false, err
		}
	}
	if err := p.confirm(ctx, before.End); err != nil {
		return false, err
	}
	next, err := p.place.Update(ctx, before, func(edit *manifest.Edit) error {
		if edit.Base().Revision != before.Revision {
			return manifest.ErrStale
		}
		edit.Abandon(o.Producer)
		return edit.Fence(p.leaderEpoch)
	})
	if err != nil {
		return false, err
	}
	p.current = next
	p.log.Warn().Int64("first", o.First).Int64("producer_id", o.Producer).
		Msg("a transaction is over, and the leader's log has no marker for it; its records count as aborted")
	return true, nil
}
