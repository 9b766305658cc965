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

// LongestTransaction is Kafka's default transaction.max.timeout.ms.
const LongestTransaction = 15 * time.Minute

// Stability is how far a leader's transactions have ended. Its offsets are read
// in this order, so every transaction below Stable has its marker, if it ever
// had one, below HighWatermark.
type Stability struct {
	// Stable is the last stable offset.
	Stable, LogStart, HighWatermark int64
}

// Passed reports whether the leader has no transaction open that began at offset
// first. One whose start Kafka has deleted holds the stable offset at the log start.
func (s Stability) Passed(first int64) bool { return s.Stable > max(first, s.LogStart) }

// Stabilities asks about partitions that the node leads at these epochs, in four
// requests. It leaves out those for which it gets no answer.
func (n *Node) Stabilities(ctx context.Context, epochs map[Partition]int32) (map[Partition]Stability, error) {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	stable, err := n.offsetsAt(ctx, epochs, latest, readCommitted)
	if err != nil {
		return nil, err
	}
	starts, err := n.offsets(ctx, epochs, earliest)
	if err != nil {
		return nil, err
	}
	ends, err := n.offsets(ctx, epochs, latest)
	if err != nil {
		return nil, err
	}
	// Offsets go by name, and a re-created topic starts again at epoch 0.
	led, err := n.leadership(ctx, slices.Collect(maps.Keys(epochs)))
	if err != nil {
		return nil, err
	}
	answers := map[Partition]Stability{}
	for p, epoch := range epochs {
		if errors.Join(stable[p].err, starts[p].err, ends[p].err, led[p].Err) == nil && led[p].LeaderEpoch == epoch {
			answers[p] = Stability{stable[p].offset, starts[p].offset, ends[p].offset}
		}
	}
	return answers, nil
}

// Stability is [Node.Stabilities] for one partition. Calls that overlap share their requests.
func (n *Node) Stability(ctx context.Context, p Partition, epoch int32) (Stability, error) {
	return n.stabilities.call(ctx, p, epoch)
}

// Coordination is what the transaction coordinators say of a producer in one partition.
type Coordination int

const (
	// Unanswered means that some coordinator did not say, or that ACLs may hide the transaction.
	Unanswered Coordination = iota
	// Ongoing means that a coordinator is yet to write a marker there.
	Ongoing
	// Finished means that none will, for the records that the partition has so far.
	Finished
)

// Coordinations takes a producer for each partition. It asks every broker, and
// needs Describe on all transactional ids to find any of them [Finished].
func (c *Client) Coordinations(ctx context.Context, producers map[Partition]int64) map[Partition]Coordination {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	ongoing, err := c.ongoing(ctx, slices.Compact(slices.Sorted(maps.Values(producers))))
	if err == nil {
		err = c.seesAllTransactions(ctx)
	}
	answers := map[Partition]Coordination{}
	for p, producer := range producers {
		if ongoing[producer].Lookup(p.Topic, p.Index) {
			answers[p] = Ongoing
		} else if err == nil { // a failure is the zero answer, since callers have a way to do without
			answers[p] = Finished
		}
	}
	return answers
}

// Coordination is [Client.Coordinations] for one partition. Calls that overlap share their requests.
func (n *Node) Coordination(ctx context.Context, p Partition, producer int64) Coordination {
	answer, _ := n.coordinations.call(ctx, p, producer) // the only failure is to go unanswered
	return answer
}

// ongoing returns the partitions that are still due a marker of each producer.
func (c *Client) ongoing(ctx context.Context, producers []int64) (map[int64]kadm.TopicsSet, error) {
	states := []string{"Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"}
	listed, listErr := c.admin.ListTransactions(ctx, producers, states)
	if len(listed) == 0 {
		return nil, listErr
	}
	described, err := c.admin.DescribeTransactions(ctx, listed.TransactionalIDs()...)
	partitions := map[int64]kadm.TopicsSet{}
	for id, t := range described {
		partitions[listed[id].ProducerID], err = t.Topics, errors.Join(err, t.Err)
	}
	return partitions, errors.Join(listErr, err)
}

// seesAllTransactions asks about an id that no ACL is meant to spell out, since
// a listing leaves out with no error what the caller may not describe. Any
// broker checks the ACL before it finds that it is not the coordinator.
func (c *Client) seesAllTransactions(ctx context.Context) error {
	brokers := c.kafka.DiscoveredBrokers()
	if len(brokers) == 0 {
		return ErrNotReady
	}
	request := kmsg.NewPtrDescribeTransactionsRequest()
	request.TransactionalIDs = []string{"sediment-permission-probe"}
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

// Prospect is what will become of a transaction that is open at an archive's end.
type Prospect int

const (
	// Pending means that its marker may still come, or is yet to be archived.
	Pending Prospect = iota
	// Hanging means that the leader has it open too, and it does not end as it should.
	Hanging
	// Over means that it has ended, and the leader's log has no marker for it.
	Over
)

// TransactionEvidence is the cluster's word on a transaction. The coordinators
// must be asked first: a marker that they have written is then in the leader's answer.
type TransactionEvidence struct {
	Coordination
	Stability
}

// Judge is for a transaction that began at offset first, at least age ago, and
// that has no marker below archiveEnd.
func (e TransactionEvidence) Judge(first, archiveEnd int64, age time.Duration) Prospect {
	late := age > LongestTransaction
	switch {
	case !e.Passed(first) && (e.Coordination == Finished || late || first < e.LogStart):
		return Hanging
	case !e.Passed(first), archiveEnd < e.HighWatermark:
		return Pending
	// A replica that began after a transaction's records knows nothing of it,
	// and can lead when its commit arrives.
	case e.Coordination == Finished, e.Coordination == Unanswered && late:
		return Over
	}
	return Pending
}
