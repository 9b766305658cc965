package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// longestTransaction is Kafka's default transaction.max.timeout.ms. A cluster
	// can allow more, so an age above it is a reason to report and never a proof.
	longestTransaction = 15 * time.Minute
	// timeoutGrace allows for the coordinator's periodic check, and for its clock.
	timeoutGrace = 5 * time.Minute
)

// StableOffsets is how far a leader's transactions have ended. Its offsets are read
// in this order, so every transaction below Stable has its marker, if it ever
// had one, below HighWatermark.
type StableOffsets struct {
	// Stable is the last stable offset.
	Stable, LogStart, HighWatermark int64
}

// Passed reports whether the leader has no transaction open that began at offset
// first. One whose start Kafka has deleted holds the stable offset at the log start.
func (s StableOffsets) Passed(first int64) bool { return s.Stable > max(first, s.LogStart) }

// AwaitsUpload reports whether a transaction that began at offset first may have
// a marker from archiveEnd on. Only a stable offset at first rules that out: one at
// the log start is also that of an empty log, or of another transaction.
func (s StableOffsets) AwaitsUpload(first, archiveEnd int64) bool {
	return s.Stable != first && archiveEnd < s.HighWatermark
}

// ListStableOffsets asks about partitions that the node leads at these epochs, in four
// requests. It leaves out those for which it gets no answer.
func (n *Node) ListStableOffsets(ctx context.Context, epochs map[Partition]int32) (map[Partition]StableOffsets, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stable, err := n.offsets(ctx, epochs, latest, readCommitted)
	if err != nil {
		return nil, err
	}
	positions, err := n.positionsAt(ctx, epochs)
	if err != nil {
		return nil, err
	}
	answers := map[Partition]StableOffsets{}
	for p, position := range positions {
		if stable[p].err == nil && position.Err == nil {
			answers[p] = StableOffsets{stable[p].offset, position.LogStart, position.HighWatermark}
		}
	}
	return answers, nil
}

// StableOffsets is [Node.ListStableOffsets] for one partition. Calls that overlap share their requests.
func (n *Node) StableOffsets(ctx context.Context, p Partition, epoch int32) (StableOffsets, error) {
	return n.stabilities.call(ctx, p, epoch)
}

// CoordinatorState is what the transaction coordinators say of a producer in one partition.
type CoordinatorState int

const (
	// Unanswered means that some coordinator did not say, or that ACLs may hide the transaction.
	Unanswered CoordinatorState = iota
	// Ongoing means that a coordinator is yet to write a marker there.
	Ongoing
	// Overdue is Ongoing, well past the transaction's own time-out.
	Overdue
	// Finished means that none will, for the records that the partition has so far.
	Finished
)

// CoordinatorStates takes a producer for each partition. It asks every broker, and
// needs Describe on all transactional ids to find any of them [Finished].
func (c *Client) CoordinatorStates(ctx context.Context, producers map[Partition]int64) map[Partition]CoordinatorState {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ongoing, err := c.ongoingTransactions(ctx, slices.Compact(slices.Sorted(maps.Values(producers))))
	if err == nil {
		err = c.checkTransactionACL(ctx)
	}
	answers := map[Partition]CoordinatorState{}
	for p, producer := range producers {
		if t := ongoing[producer]; t.Topics.Lookup(p.Topic, p.Index) {
			answers[p] = ongoingOrOverdue(t, time.Now())
		} else if err == nil { // a failure is the zero answer, since callers have a way to do without
			answers[p] = Finished
		}
	}
	return answers
}

func ongoingOrOverdue(t kadm.DescribedTransaction, now time.Time) CoordinatorState {
	timeout := time.Duration(t.TimeoutMillis) * time.Millisecond
	if t.StartTimestamp > 0 && now.Sub(time.UnixMilli(t.StartTimestamp)) > timeout+timeoutGrace {
		return Overdue
	}
	return Ongoing
}

// CoordinatorState is [Client.CoordinatorStates] for one partition. Calls that overlap share their requests.
func (n *Node) CoordinatorState(ctx context.Context, p Partition, producer int64) CoordinatorState {
	answer, _ := n.coordinations.call(ctx, p, producer) // the only failure is to go unanswered
	return answer
}

// ongoingTransactions returns each producer's transaction that is still due its markers.
func (c *Client) ongoingTransactions(ctx context.Context, producers []int64) (map[int64]kadm.DescribedTransaction, error) {
	states := []string{"Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"}
	listed, listErr := c.admin.ListTransactions(ctx, producers, states)
	if len(listed) == 0 {
		return nil, listErr
	}
	described, err := c.admin.DescribeTransactions(ctx, listed.TransactionalIDs()...)
	byProducer := map[int64]kadm.DescribedTransaction{}
	for id, t := range described {
		byProducer[listed[id].ProducerID], err = t, errors.Join(err, t.Err)
	}
	return byProducer, errors.Join(listErr, err)
}

// checkTransactionACL asks any broker about [PermissionProbe]. A broker checks
// the ACL before it finds that it is not the coordinator.
func (c *Client) checkTransactionACL(ctx context.Context) error {
	brokers := c.kafka.DiscoveredBrokers()
	if len(brokers) == 0 {
		return ErrNotReady
	}
	request := kmsg.NewPtrDescribeTransactionsRequest()
	request.TransactionalIDs = []string{PermissionProbe}
	response, err := request.RequestWith(ctx, brokers[0])
	if err != nil {
		return fmt.Errorf("describe a transaction: %w", err)
	}
	for _, state := range response.TransactionStates {
		if state.ErrorCode == kerr.TransactionalIDAuthorizationFailed.Code {
			return kerr.TransactionalIDAuthorizationFailed
		}
	}
	return nil
}

// TxnStatus is what will become of a transaction that is open at an archive's end.
type TxnStatus int

const (
	// Pending means that its marker may still come, or is yet to be archived.
	Pending TxnStatus = iota
	// Hanging means that the leader may have it open too, and it does not end as it should.
	Hanging
	// Unconfirmed means that it is old and the leader does not have it open, but only
	// the coordinators can tell that it has ended, and they have not answered.
	Unconfirmed
	// EndedWithoutMarker means that it has ended, and the leader's log has no marker for it.
	EndedWithoutMarker
)

// Stuck reports whether the transaction needs an operator.
func (s TxnStatus) Stuck() bool { return s == Hanging || s == Unconfirmed }

// Advice says what to do about a transaction that is stuck.
func (s TxnStatus) Advice() string {
	if s == Unconfirmed {
		return "Nothing proves that it has ended. Grant the agent Describe on all transactional ids, " +
			"or delete the records up to its last one with sediment trim --before-offset."
	}
	return "Confirm that with kafka-transactions.sh find-hanging first, and abort it only if that lists it."
}

// TransactionEvidence is what the cluster says of a transaction. The coordinators
// must be asked first: a marker that they have written is then in the leader's answer.
type TransactionEvidence struct {
	CoordinatorState
	StableOffsets
}

// Status is for a transaction that began at offset first, at least age ago, and
// that has no marker below archiveEnd.
func (e TransactionEvidence) Status(first, archiveEnd int64, age time.Duration) TxnStatus {
	switch {
	case e.CoordinatorState == Ongoing, e.AwaitsUpload(first, archiveEnd):
		return Pending
	case e.CoordinatorState == Overdue:
		return Hanging
	// A replica that began after a transaction's records knows nothing of it, and
	// can lead when its commit arrives. So its answer is proof only if it has them.
	case e.Passed(first) && (first >= e.LogStart || e.CoordinatorState == Finished):
		return EndedWithoutMarker
	case e.CoordinatorState == Unanswered && age <= longestTransaction:
		return Pending
	case e.Passed(first):
		return Unconfirmed
	}
	return Hanging
}
