package e2e

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/groups"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/manifest"
)

const restoredGroup = "billing"

// lostCluster is what a cluster held when it was destroyed, and its archive.
type lostCluster struct {
	storeURL string
	// all and committed go by partition, at the two isolation levels.
	all, committed map[topicPartition][]seenRecord
	ends, group    map[topicPartition]int64
	// cut is a time that falls inside a batch of plain-0.
	cut time.Time
	// producerID, which is above 0, has written to txn-0.
	producerID int64
	// erased are the offsets of txn-0 whose records the archive has lost to an erasure.
	erased []int64
	// ledger is further topics, which ledgerRig has archived to a store of their own.
	ledger    *ledger
	ledgerRig *rig
}

type topicPartition struct {
	topic string
	index int32
}

// seenRecord tells null from empty.
type seenRecord struct {
	offset  int64
	content string
}

var lostPartitions = []topicPartition{{"plain", 0}, {"plain", 1}, {"plain", 2}, {"txn", 0}, {"compacted", 0}, {"stamped", 0}}

// erasedTransactionKeys are those of a whole committed transaction, a whole aborted one, both ends of a longer one, and the last record.
var erasedTransactionKeys = []string{"short0 0", "short0 1", "long1 0", "long1 3", "after"}

// newSteadyCluster does not take a slow broker for a dead one. A killed broker,
// and on Kafka 4 each restart, costs the test one session timeout.
func newSteadyCluster(t *testing.T) *testenv.Cluster {
	return testenv.NewKafka(t, testenv.KafkaOptions{Brokers: 3, Properties: configs{"broker.session.timeout.ms": "12000"}})
}

// loseCluster fills three brokers, archives them with an agent each, and kills them.
func loseCluster(t *testing.T) *lostCluster {
	kafka := newSteadyCluster(t)
	defer kafka.Close()
	lost := &lostCluster{storeURL: t.TempDir(), cut: time.Now().Add(-30 * 24 * time.Hour).Truncate(time.Second)}
	ctx := t.Context()
	require.NoError(t, kafka.CreateTopic(ctx, "plain", 3, configs{"segment.bytes": "20000", "retention.ms": "-1"}))
	require.NoError(t, kafka.CreateTopic(ctx, "txn", 1, configs{"segment.bytes": "2000"}))
	require.NoError(t, kafka.CreateTopic(ctx, "stamped", 1, configs{"message.timestamp.type": "LogAppendTime"}))
	require.NoError(t, kafka.CreateTopic(ctx, "compacted", 1, configs{"segment.bytes": "2000", "cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}))
	lost.fillPlain(t, kafka)
	fillCompacted(t, kafka)
	lost.fillTransactions(t, kafka)
	produceAll(t, kafka.Client, &kgo.Record{Topic: "stamped", Value: []byte("a")}, &kgo.Record{Topic: "stamped", Value: []byte("b")})

	lost.ends = endOffsets(t, kafka, lostPartitions)
	lost.all = readPartitions(t, kafka, lostPartitions, kgo.ReadUncommitted())
	// The second is an aborted record, and the third was compacted away.
	lost.group = map[topicPartition]int64{{"plain", 0}: 123, {"txn", 0}: 9, {"compacted", 0}: 3, {"plain", 1}: lost.ends[topicPartition{"plain", 1}]}
	var offsets kadm.Offsets
	for p, offset := range lost.group {
		offsets.AddOffset(p.topic, p.index, offset, 7)
	}
	waitFor(t, "the group commits", func() bool { return kafka.Admin.CommitAllOffsets(ctx, restoredGroup, offsets) == nil })
	lost.archive(t, kafka)

	// The archive has one transaction open. The source shows what a restore must make of it.
	fence := kafka.NewClient(t, kgo.TransactionalID("left-open"))
	waitFor(t, "the open transaction is aborted", func() bool { _, _, err := fence.ProducerID(ctx); return err == nil })
	lost.committed = readPartitions(t, kafka, lostPartitions, kgo.ReadCommitted())
	require.Less(t, len(lost.committed[topicPartition{"txn", 0}]), len(lost.all[topicPartition{"txn", 0}]))
	lost.erase(t)

	lost.ledgerRig = newRigOn(t, kafka, testenv.MinIO(t))
	lost.ledger = newLedger(lost.ledgerRig)
	lost.ledgerRig.mergeLedger()
	return lost
}

func produceAll(t *testing.T, client *kgo.Client, records ...*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	require.NoError(t, client.ProduceSync(ctx, records...).FirstErr())
}

// fillPlain leaves partition 2 empty. Partition 0 gets a later leader epoch, and 1 a later start.
func (l *lostCluster) fillPlain(t *testing.T, kafka *testenv.Cluster) {
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for round, codec := range append(codecs, kgo.NoCompression(), kgo.NoCompression()) {
		var records []*kgo.Record
		for i := round * 200; i < (round+1)*200; i++ {
			records = append(records, &kgo.Record{
				Topic: "plain", Partition: int32(i % 2), Timestamp: l.cut.Add(time.Duration(i-510) * time.Second),
				Key:     [][]byte{nil, {}, fmt.Append(nil, i)}[i%3],
				Value:   [][]byte{nil, {}, bytes.Repeat(fmt.Append(nil, i), 200), {0xff, 0}, []byte("v")}[i%5],
				Headers: []kgo.RecordHeader{{Key: "h", Value: nil}, {Key: "h", Value: []byte{}}, {Key: "", Value: []byte("x")}}[:i%4],
			})
		}
		produceAll(t, kafka.NewClient(t, kgo.ProducerBatchCompression(codec)), records...)
		if round == 3 {
			was := replicasOf(t, kafka, lostPartitions[0]).Replicas
			require.NoError(t, kafka.Assign(t.Context(), "plain", 0, was[1], was[2], was[0]))
		}
	}
	var before kadm.Offsets // inside a batch, so that the archive gets a floor there
	before.AddOffset("plain", 1, 250, -1)
	deleted, err := kafka.Admin.DeleteRecords(t.Context(), before)
	require.NoError(t, err)
	require.NoError(t, deleted.Error())
}

func replicasOf(t *testing.T, kafka *testenv.Cluster, p topicPartition) kmsg.MetadataResponseTopicPartition {
	replicas, err := kafka.Replicas(t.Context(), p.topic, p.index)
	require.NoError(t, err)
	return replicas
}

// fillCompacted ends with keys that differ, so that the cleaner has nothing more to remove.
func fillCompacted(t *testing.T, kafka *testenv.Cluster) {
	for i := range 60 {
		key := fmt.Sprint("last-", i)
		if i < 30 {
			key = fmt.Sprint(i % 5)
		}
		produceAll(t, kafka.Client, &kgo.Record{Topic: "compacted", Key: []byte(key), Value: bytes.Repeat([]byte{byte(i)}, 150)})
	}
	p := topicPartition{"compacted", 0}
	waitFor(t, "the topic is compacted", func() bool {
		return len(readPartitions(t, kafka, []topicPartition{p}, kgo.ReadUncommitted())[p]) == 35
	})
}

// fillTransactions interleaves two producers across segments, and leaves a third open.
func (l *lostCluster) fillTransactions(t *testing.T, kafka *testenv.Cluster) {
	var written int64
	write := func(client *kgo.Client, text string) {
		written++
		record := &kgo.Record{Topic: "txn", Key: []byte(text), Value: []byte(strings.Repeat(text, 40))}
		produceAll(t, client, record)
		if slices.Contains(erasedTransactionKeys, text) {
			l.erased = append(l.erased, record.Offset)
		}
		if record.Attrs.IsTransactional() {
			l.producerID = max(l.producerID, record.ProducerID)
		}
	}
	begin := func(client *kgo.Client) *kgo.Client {
		require.NoError(t, client.BeginTransaction())
		return client
	}
	// The broker writes a marker after it answers. Waiting fixes its offset, and those of the other producer's records.
	end := func(client *kgo.Client, outcome kgo.TransactionEndTry) {
		require.NoError(t, client.EndTransaction(t.Context(), outcome))
		written++
		p := topicPartition{"txn", 0}
		waitFor(t, "the marker is written", func() bool { return endOffsets(t, kafka, []topicPartition{p})[p] == written })
	}
	newClient := func(id string) *kgo.Client {
		return kafka.NewClient(t, kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute))
	}
	long, short := newClient("long"), newClient("short")
	for round := range 2 {
		begin(long)
		for i := range 4 {
			write(long, fmt.Sprint("long", round, i))
			write(begin(short), fmt.Sprint("short", round, i))
			end(short, i%2 == round)
		}
		end(long, round == 1)
	}
	write(begin(newClient("left-open")), "open")
	write(kafka.Client, "after")
}

func (l *lostCluster) archive(t *testing.T, kafka *testenv.Cluster) {
	var agents []*agent
	for _, broker := range kafka.Brokers {
		agents = append(agents, startAgent(t, command(t, "run", "--store", l.storeURL, "--log-dir", broker.LogDirs[0], "--brokers", broker.Address,
			"--state-dir", t.TempDir(), "--http", "127.0.0.1:0", "--retention", "forever",
			"--max-upload-interval", "1s", "--groups-interval", "1s")))
	}
	a := openArchiveAt(t, l.storeURL)
	waitFor(t, "all is archived", func() bool {
		topics, _, err := a.Topics(t.Context(), func(string, string) bool { return true })
		require.NoError(t, err)
		done := 0
		for _, topic := range topics {
			for index := range topic.Partitions {
				m, err := a.Partition(topic.Partition(index)).Load(t.Context())
				if err == nil && m.End == l.ends[topicPartition{topic.Name, index}] && topic.CleanupPolicy != "" {
					done++
				}
			}
		}
		positions, err := groups.Load(t.Context(), a)
		require.NoError(t, err)
		return done == len(lostPartitions) && len(positions) == 3
	})
	for _, agent := range agents {
		agent.stop()
	}
	// As if a month had passed, in which Kafka and the archive would both have dropped the records.
	topics, _, err := a.Topics(t.Context(), func(name, _ string) bool { return name == "plain" })
	require.NoError(t, err)
	_, err = a.UpdateTopic(t.Context(), "plain", topics[0].ID, func(topic *manifest.Topic) error {
		topic.Configs["retention.ms"], topic.Policy = "3600000", manifest.Policy{Retention: manifest.ByAge, MaxAge: 3600000}
		topic.Configs["max.message.bytes"] = "2000" // so that producing takes many steps
		return nil
	})
	require.NoError(t, err)
}

// erase leaves emptied batches in txn-0, which brokers must then load, recover and replicate.
func (l *lostCluster) erase(t *testing.T) {
	require.Len(t, l.erased, len(erasedTransactionKeys))
	sediment(t, "upgrade", "--store", l.storeURL, "--yes").ok(t)
	keys := tempFile(t, strings.Join(erasedTransactionKeys, "\n"))
	sediment(t, "erase", "--store", l.storeURL, "--topic", "txn", "--keys-file", keys, "--yes").ok(t)
	p := topicPartition{"txn", 0}
	for _, records := range []map[topicPartition][]seenRecord{l.all, l.committed} {
		records[p] = slices.DeleteFunc(records[p], func(r seenRecord) bool { return slices.Contains(l.erased, r.offset) })
	}
}

func openArchiveAt(t *testing.T, url string) *manifest.Archive {
	s, err := storeurl.Open(t.Context(), url, storeurl.Options{})
	require.NoError(t, err)
	a, err := manifest.Open(t.Context(), s, "")
	require.NoError(t, err)
	return a
}
