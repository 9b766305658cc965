package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func (r *recovery) byFiles(t *testing.T) {
	selections := [][]string{{"--topic", "*"}, append(r.window(), "--rename", "plain=slice")}
	restoreOn := func(b *testenv.Broker, selection []string) result {
		return r.command(t, append([]string{"restore", "--to-log-dir", b.LogDirs[0]}, selection...)...)
	}
	for _, selection := range selections {
		advice := restoreOn(r.kafka.Brokers[0], selection)
		advice.failed(t, 1, "no partition to restore into")
		r.follow(t, advice.stdout)
	}
	waitFor(t, "each broker has its replicas", func() bool {
		return !slices.ContainsFunc(r.kafka.Brokers, func(b *testenv.Broker) bool { return len(glob(t, b.LogDirs[0], "slice-?/partition.metadata")) < 3 })
	})
	restoreOn(r.kafka.Brokers[0], selections[0]).failed(t, 1, "a running broker")

	for _, b := range r.kafka.Brokers {
		b.Stop()
	}
	var starting errgroup.Group
	for _, b := range r.kafka.Brokers {
		require.Contains(t, restoreOn(b, selections[0]).ok(t), "Restored 6 partitions")
		restoreOn(b, selections[1]).ok(t)
	}
	// As after a crash, one broker checks and indexes the logs itself.
	for _, name := range []string{".kafka_cleanshutdown", "recovery-point-offset-checkpoint"} {
		require.NoError(t, os.Remove(filepath.Join(r.kafka.Brokers[0].LogDirs[0], name)))
	}
	for _, b := range r.kafka.Brokers {
		starting.Go(func() error { return b.Start(t.Context()) })
	}
	require.NoError(t, starting.Wait())

	r.awaitRetention(t)
	// The others must answer from the indexes that the restore wrote.
	require.NoError(t, r.kafka.Assign(t.Context(), "txn", 0, 2, 3, 1))
	require.NoError(t, r.kafka.Assign(t.Context(), "plain", 0, 2, 1, 3))
	r.requireSame(t)
	slice := topicPartition{"slice", 0}
	require.Equal(t, r.all[lostPartitions[0]][205:255], readPartitions(t, r.kafka, []topicPartition{slice}, kgo.ReadCommitted())[slice])
	at, err := r.kafka.Admin.ListOffsetsAfterMilli(t.Context(), r.cut.UnixMilli(), "plain")
	require.NoError(t, err)
	require.EqualValues(t, 255, at["plain"][0].Offset)
	sediment(t, r.toBrokers("--topic", "*", "--groups")...).ok(t)
	r.requireResumed(t, "")

	r.produceMore(t, "before")
	r.failOver(t)
}

// follow does what the printed commands say. Kafka's own tool runs one, since it starts slowly.
func (r *recovery) follow(t *testing.T, advice string) {
	for line := range strings.Lines(strings.ReplaceAll(advice, `"$BROKERS"`, r.kafka.Bootstrap()[0])) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] != "kafka-topics.sh" {
			continue
		}
		flags := pflag.NewFlagSet(words[0], pflag.ContinueOnError)
		flags.String("bootstrap-server", "", "")
		flags.Bool("create", false, "")
		topic, partitions, given := flags.String("topic", "", ""), flags.Int32("partitions", 0, ""), flags.StringToString("config", nil, "")
		require.NoError(t, flags.Parse(words[1:]))
		if *topic == "slice" {
			testenv.KafkaTool(t, "org.apache.kafka.tools.TopicCommand", words[1:]...)
		} else {
			require.NoError(t, r.kafka.CreateTopic(t.Context(), *topic, *partitions, *given))
		}
	}
}

func (r *recovery) requireSame(t *testing.T) {
	t.Helper()
	require.Equal(t, r.all, readPartitions(t, r.kafka, lostPartitions, kgo.ReadUncommitted()))
	require.Equal(t, r.committed, readPartitions(t, r.kafka, lostPartitions, kgo.ReadCommitted()))
}

// produceMore has new producers write to the restored topics, and expects their records from now on.
func (r *recovery) produceMore(t *testing.T, id string) {
	write := func(client *kgo.Client, p topicPartition, committed bool) {
		record := &kgo.Record{Topic: p.topic, Partition: p.index, Value: []byte(id)}
		produceAll(t, client, record)
		r.all[p] = append(r.all[p], seenOf(record))
		if committed {
			r.committed[p] = append(r.committed[p], seenOf(record))
		}
	}
	txn := topicPartition{"txn", 0}
	transactional, idempotent := r.kafka.NewClient(t, kgo.TransactionalID(id)), r.kafka.NewClient(t)
	for _, commit := range []bool{false, true} {
		require.NoError(t, transactional.BeginTransaction())
		write(transactional, txn, commit)
		require.NoError(t, transactional.EndTransaction(t.Context(), kgo.TransactionEndTry(commit)))
	}
	for _, p := range []topicPartition{txn, {"plain", 0}, {"plain", 2}} {
		write(idempotent, p, true)
	}
}

// failOver stops a leader, and then has it lead again with a log that it got from the others.
func (r *recovery) failOver(t *testing.T) {
	txn := topicPartition{"txn", 0}
	waitFor(t, "all replicas are in sync", func() bool { return len(replicasOf(t, r.kafka, txn).ISR) == 3 })
	leader := r.kafka.Broker(replicasOf(t, r.kafka, txn).Leader)
	leader.Stop()
	r.produceMore(t, "after")
	r.requireSame(t)

	require.NoError(t, os.RemoveAll(leader.PartitionDir("txn", 0)))
	require.NoError(t, leader.Start(t.Context()))
	require.NoError(t, r.kafka.Assign(t.Context(), "txn", 0, leader.ID))
	r.requireSame(t)

	// The new cluster hands out the old one's producer ids, each at epoch 0.
	batch := segmenttest.Batch{Producer: r.producerID, Time: time.Now().UnixMilli()}
	request := kmsg.NewPtrProduceRequest()
	topics, err := r.kafka.Admin.ListTopics(t.Context(), "txn")
	require.NoError(t, err)
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: "txn", TopicID: topics["txn"].ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch.Bytes()}}}}
	response, err := request.RequestWith(t.Context(), r.kafka.Client.Broker(int(leader.ID)))
	require.NoError(t, err)
	answer := response.Topics[0].Partitions[0]
	require.NoError(t, kerr.ErrorForCode(answer.ErrorCode))
	require.Greater(t, answer.BaseOffset, r.ends[txn], "it was taken for a duplicate")
}
