package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
)

// ledger is what has been written to four topics, on whichever cluster had them at the time.
// It knows them without a rig's prefix, so it also describes their copies under other names.
type ledger struct {
	// committed is what a read_committed consumer must get. Each value is unique, and starts with its partition.
	committed map[topicPartition][]*kgo.Record
	// written also has those that were aborted or compacted away.
	written []*kgo.Record
	// key opens the topic "cards".
	key keystest.Key
}

var (
	orders   = topicPartition{"orders", 0}
	payments = topicPartition{"payments", 0} // transactional
	accounts = topicPartition{"accounts", 0} // compacted
	cards    = topicPartition{"cards", 0}    // encrypted

	ledgerPartitions = []topicPartition{accounts, cards, orders, {"orders", 1}, {"orders", 2}, payments}
	ledgerGroups     = []string{"franz-go", "java", "librdkafka"}
)

const (
	// Each partition starts with oldRecords that are oldAge old, and so lie below the local start.
	oldRecords, oldAge = 60, 72 * time.Hour
	// savedOffset is where the groups are. It lies inside a batch, and in payments at an aborted record.
	savedOffset = 13
)

func (r *rig) prefixed(p topicPartition) topicPartition {
	return topicPartition{r.prefix + p.topic, p.index}
}

// newLedger fills the topics, has agents archive them, and stops those. A transaction is left open.
func newLedger(r *rig, agentFlags ...string) *ledger {
	l := &ledger{committed: map[topicPartition][]*kgo.Record{}, key: keystest.New(r.t)}
	month := fmt.Sprint((30 * 24 * time.Hour).Milliseconds())
	r.newTopic(orders.topic, 3, configs{"segment.bytes": "4000", "retention.ms": month})
	r.newTopic(payments.topic, 1, configs{"segment.bytes": "4000"})
	r.newTopic(cards.topic, 1, configs{"segment.bytes": "4000"})
	r.newTopic(accounts.topic, 1, configs{"segment.bytes": "2000", "cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"})
	// The groups' offsets then have an epoch that the next cluster has not reached.
	if was := replicasOf(r.t, r.kafka, r.prefixed(orders)).Replicas; len(was) == 3 {
		require.NoError(r.t, r.kafka.Assign(r.t.Context(), r.prefix+orders.topic, 0, was[1], was[2], was[0]))
	}
	l.writeCompacted(r)
	kept, undone := r.beginTransaction("kept"), r.beginTransaction("undone")
	for range oldRecords / 20 {
		l.commit(payments, l.write(r, kept, payments, 10, oldAge))
		l.write(r, undone, payments, 10, oldAge)
	}
	for _, p := range ledgerPartitions[1:5] {
		l.commit(p, l.write(r, r.kafka.Client, p, oldRecords, oldAge))
	}
	r.commitLedgerGroups()
	agents := l.startAgents(r, agentFlags...)
	r.waitLedgerArchived() // so that no entry has both old and recent records

	// These two span the local start.
	l.commit(payments, l.write(r, kept, payments, 5, 0))
	l.write(r, undone, payments, 5, 0)
	require.NoError(r.t, kept.EndTransaction(r.t.Context(), kgo.TryCommit))
	require.NoError(r.t, undone.EndTransaction(r.t.Context(), kgo.TryAbort))
	l.writeMore(r)
	l.leaveOpen(r)
	r.waitLedgerArchived()
	r.waitGroupsSaved(savedOffset)
	stopAll(agents)
	return l
}

// mergeLedger merges the small entries of two of the topics, while no agent runs.
func (r *rig) mergeLedger() {
	for _, p := range []topicPartition{orders, payments} {
		there := r.partition(r.prefix+p.topic, p.index)
		before := len(there.entries())
		r.read("repack", "--topic", there.topic, "--yes").ok(r.t)
		require.Less(r.t, len(there.entries()), before)
	}
}

func (l *ledger) clone() *ledger {
	other := &ledger{maps.Clone(l.committed), slices.Clone(l.written), l.key}
	for p, records := range other.committed {
		other.committed[p] = slices.Clone(records)
	}
	return other
}

// write produces batches of up to ten records.
func (l *ledger) write(r *rig, client *kgo.Client, p topicPartition, count int, age time.Duration) (records []*kgo.Record) {
	r.t.Helper()
	for range count {
		value := fmt.Sprintf("%s/%d/%06d/%s", p.topic, p.index, len(l.written), strings.Repeat(".", 60))
		if p == cards {
			value += strings.Repeat(privateWord, 4)
		}
		record := &kgo.Record{Topic: r.prefix + p.topic, Partition: p.index, Value: []byte(value), Timestamp: time.Now().Add(-age)}
		if p == accounts {
			record.Key = fmt.Append(nil, len(l.written))
			if len(l.written) < oldRecords/2 {
				record.Key = []byte("overwritten")
			}
		}
		records, l.written = append(records, record), append(l.written, record)
	}
	for batch := range slices.Chunk(records, 10) {
		produceAll(r.t, client, batch...)
	}
	return records
}

func (l *ledger) commit(p topicPartition, records []*kgo.Record) {
	l.committed[p] = append(l.committed[p], records...)
}

// writeCompacted goes first, and leaves the cleaner nothing more to remove.
func (l *ledger) writeCompacted(r *rig) {
	l.commit(accounts, l.write(r, r.kafka.Client, accounts, oldRecords, oldAge)[oldRecords/2-1:])
	p := r.prefixed(accounts)
	waitFor(r.t, "the topic is compacted", func() bool {
		return len(readPartitions(r.t, r.kafka, []topicPartition{p}, kgo.ReadUncommitted())[p]) == len(l.committed[accounts])
	})
}

func (r *rig) beginTransaction(id string) *kgo.Client {
	client := r.kafka.NewClient(r.t, kgo.TransactionalID(r.prefix+id), kgo.TransactionTimeout(15*time.Minute))
	require.NoError(r.t, client.BeginTransaction())
	return client
}

// writeMore adds recent records to each partition, and to payments an aborted and a committed transaction.
func (l *ledger) writeMore(r *rig) {
	r.t.Helper()
	client := r.kafka.NewClient(r.t)
	defer client.Close()
	for _, p := range ledgerPartitions {
		l.commit(p, l.write(r, client, p, 20, 0))
	}
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		producer := r.beginTransaction(fmt.Sprint("commits-", outcome))
		records := l.write(r, producer, payments, 5, 0)
		require.NoError(r.t, producer.EndTransaction(r.t.Context(), outcome))
		producer.Close()
		if outcome == kgo.TryCommit {
			l.commit(payments, records)
		}
	}
	r.partition(r.prefix+payments.topic, payments.index).waitMarkers()
}

// leaveOpen begins a transaction that is lost with its cluster, and writes a record after it.
func (l *ledger) leaveOpen(r *rig) {
	l.write(r, r.beginTransaction("left-open"), payments, 5, 0)
	l.commit(payments, l.write(r, r.kafka.NewClient(r.t), payments, 1, 0))
}

func (r *rig) commitLedgerGroups() {
	var offsets kadm.Offsets
	for _, p := range ledgerPartitions {
		offsets.AddOffset(r.prefix+p.topic, p.index, savedOffset, replicasOf(r.t, r.kafka, r.prefixed(p)).LeaderEpoch)
	}
	for _, group := range ledgerGroups {
		waitFor(r.t, "the group commits", func() bool {
			return r.kafka.Admin.CommitAllOffsets(r.t.Context(), group, offsets) == nil
		})
	}
}

// recordLine is how every kind of reader reports a record.
func recordLine(offset int64, value []byte) string { return fmt.Sprint(offset, " ", string(value)) }

// lines returns the committed records of some partitions from an offset on.
func (l *ledger) lines(from int64, partitions ...topicPartition) (lines []string) {
	for _, p := range partitions {
		for _, record := range l.committed[p] {
			if record.Offset >= from {
				lines = append(lines, recordLine(record.Offset, record.Value))
			}
		}
	}
	return lines
}

// requireLines compares with what a reader got, in which the partitions may be interleaved.
func requireLines(t *testing.T, want, got []string, reader string) {
	t.Helper()
	partitionOf := func(line string) []string {
		_, value, _ := strings.Cut(line, " ")
		return strings.SplitN(value+"/", "/", 3)[:2]
	}
	slices.SortStableFunc(got, func(a, b string) int { return slices.Compare(partitionOf(a), partitionOf(b)) })
	require.NotEmpty(t, want)
	require.Equal(t, want, got, reader)
}
