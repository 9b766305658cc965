package coverage

import (
	"context"
	"fmt"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
)

// markerOverdue is longer than any transaction is expected to last. The archive of a busy
// partition is never at the leader's end, so there only age shows that no marker waits.
const markerOverdue = 24 * time.Hour

func (f *partitionInfo) hasOpenTransaction() bool { return f.archived != nil && f.archived.open != nil }

func (c *collector) queryCoordinators(ctx context.Context) error {
	producers := map[cluster.Partition]int64{}
	for _, f := range c.partitions {
		if f.hasOpenTransaction() {
			producers[f.Partition] = f.archived.open.Producer
		}
	}
	if len(producers) == 0 {
		return nil
	}
	answers := c.Brokers.CoordinatorStates(ctx, producers)
	for _, f := range c.partitions {
		f.coordination = answers[f.Partition]
	}
	return nil
}

func fetchStableOffsets(ctx context.Context, node *cluster.Node, led []*partitionInfo) error {
	epochs := map[cluster.Partition]int32{}
	for _, f := range led {
		if f.hasOpenTransaction() {
			epochs[f.Partition] = f.position.LeaderEpoch
		}
	}
	if len(epochs) == 0 {
		return nil
	}
	answers, err := node.ListStableOffsets(ctx, epochs)
	for _, f := range led {
		if answer, ok := answers[f.Partition]; ok {
			f.stability = &answer
		}
	}
	return err
}

// checkTransaction passes a transaction that only waits for the next upload.
func (e evaluation) checkTransaction() finding {
	a := e.archived
	switch {
	case a.open == nil:
		return finding{}
	case e.stability == nil:
		return finding{Unknown, fmt.Sprintf("Broker %d did not say whether a transaction has ended; try again.", e.leader)}
	}
	evidence := cluster.TransactionEvidence{CoordinatorState: e.coordination, StableOffsets: *e.stability}
	outlook := evidence.Status(a.open.First, a.End, e.now.Sub(a.open.Since))
	// Records have been archived that were written when its marker was long due.
	due := a.open.Since.Add(markerOverdue)
	overdue := a.uploaded.After(due) && time.UnixMilli(a.newest).After(due)
	switch {
	case outlook.Stuck():
		return finding{Hanging, "A transaction does not end, and read_committed readers stop at it. " + outlook.Advice()}
	case outlook == cluster.EndedWithoutMarker:
		return finding{Hanging, fmt.Sprintf("The archive has a transaction open that the leader does not, and read_committed "+
			"readers stop at it. If the agent of broker %d does not end it, upgrade that agent, "+
			"and grant it Describe on all transactional ids.", e.leader)}
	case overdue && e.coordination != cluster.Ongoing:
		return finding{Hanging, fmt.Sprintf(
			"A transaction has had no marker for a day, and read_committed readers stop at it. "+
				"The log of the agent of broker %d says what to do; if not, upgrade that agent.", e.leader)}
	}
	return finding{}
}
