package e2e

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const (
	// Each partition gets three phases of records: before the readers start, while
	// they read history, and after they have caught up.
	phaseRecords, phases = 1000, 3
	busyRecords          = servedPartitions * phaseRecords * phases
)

// busyTopic is written to, trimmed by Kafka's retention and moved between three brokers.
type busyTopic struct {
	*rig
	partitions []*partition
	// producer goes through the relay.
	producer *kgo.Client
	moves    int32
	// rolledApart is whether two replicas were seen to start segments at different offsets.
	rolledApart bool
}

// These share three brokers.
func TestBothTiersUnderLoad(t *testing.T) {
	t.Parallel()
	kafka := testenv.NewKafka(t, testenv.KafkaOptions{Brokers: 3})
	t.Run("every client reads while leaders move", func(t *testing.T) {
		testEveryClientReadsWhileLeadersMove(t, newRigOn(t, kafka, testenv.Directory(t)))
	})
	t.Run("outages cost disk and no record", func(t *testing.T) {
		testOutagesCostDiskAndNoRecord(t, newRigOn(t, kafka, testenv.MinIO(t)))
	})
}

func testEveryClientReadsWhileLeadersMove(t *testing.T, r *rig) {
	for _, b := range r.kafka.Brokers {
		r.logDirs, r.stateDir = b.LogDirs, t.TempDir()
		r.startAgent("--rescan-interval", "500ms")
	}
	s := r.startRelay()
	b := &busyTopic{rig: r, producer: newClient(t, s.bootstrap,
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(pollInterval))}
	b.partitions = r.newTopic("orders", servedPartitions, configs{
		"segment.bytes": "4000", "retention.bytes": "16000", "segment.ms": "1000", "segment.jitter.ms": "1000",
	})
	topic := b.partitions[0].topic
	b.producePhase()
	for _, p := range b.partitions {
		waitFor(t, fmt.Sprint("every replica has dropped the start of ", p), func() bool {
			return !slices.ContainsFunc(b.bases(p), func(names []string) bool { return slices.Contains(names, "00000000000000000000.log") })
		})
	}

	var reading sync.WaitGroup
	defer reading.Wait()
	for group, read := range tierReaders() {
		reading.Go(func() {
			t.Run(group, func(t *testing.T) { requireEachOnceInOrder(t, read(t, s.bootstrap, topic, group)) })
		})
	}
	b.producePhase()
	b.waitCaughtUp()
	b.producePhase()
	reading.Wait()

	require.True(t, b.rolledApart, "the replicas should roll at different offsets")
	for _, p := range b.partitions {
		require.Empty(t, p.archived().Gaps)
	}
	r.read("verify", "--deep").ok(t)
	require.Positive(t, s.metric("serve_fetched_bytes_total"))
	require.Positive(t, s.metric("serve_relayed_bytes_total"))
	require.Zero(t, s.metric("serve_refused_connections_total"))
}

func orderLine(partition int32, offset int64) string {
	return fmt.Sprintf("%d %d order-%[1]d-%020[2]d", partition, offset)
}

func requireEachOnceInOrder(t *testing.T, lines []string) {
	slices.SortStableFunc(lines, func(a, b string) int { return int(a[0]) - int(b[0]) }) // by partition alone
	for i, line := range lines {
		require.Equal(t, orderLine(int32(i/(phaseRecords*phases)), int64(i%(phaseRecords*phases))), line)
	}
	require.Len(t, lines, busyRecords)
}

// producePhase lets the agents trail by less than the topic retains, however slow the machine is.
func (b *busyTopic) producePhase() {
	const batch, trail, moveEvery = 25, 200, 16
	for step := range phaseRecords / batch {
		var records []*kgo.Record
		for _, p := range b.partitions {
			for range batch {
				records = append(records, &kgo.Record{Topic: p.topic, Partition: p.index, Value: fmt.Appendf(nil, "order-%d-%020d", p.index, p.end)})
				p.end++
			}
		}
		require.NoError(b.t, b.producer.ProduceSync(b.t.Context(), records...).FirstErr())
		for _, p := range b.partitions {
			if p.end > trail {
				p.waitEnd(p.end - trail)
			}
		}
		if step%moveEvery == moveEvery-1 {
			b.moveLeaders()
		}
	}
}

func (b *busyTopic) moveLeaders() {
	b.moves++
	ctx, topic := b.t.Context(), b.partitions[0].topic
	leader := func(index, rank int32) int32 { return (index+b.moves+rank)%3 + 1 }
	var order kadm.AlterPartitionAssignmentsReq
	var moving kadm.TopicsSet
	for _, p := range b.partitions {
		order.Assign(topic, p.index, []int32{leader(p.index, 0), leader(p.index, 1), leader(p.index, 2)})
		moving.Add(topic, p.index)
		bases := b.bases(p)
		b.rolledApart = b.rolledApart || slices.ContainsFunc(bases[0], func(name string) bool {
			return name > bases[1][0] && name < bases[1][len(bases[1])-1] && !slices.Contains(bases[1], name)
		})
	}
	assigned, err := b.kafka.Admin.AlterPartitionAssignments(ctx, order)
	require.NoError(b.t, errors.Join(err, assigned.Error()))
	waitFor(b.t, "the leaders have moved", func() bool {
		err := b.kafka.Elect(ctx, kadm.ElectPreferredReplica, moving)
		require.NoError(b.t, err)
		// kadm would answer from a cache.
		resp, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}).RequestWith(ctx, b.kafka.Client)
		require.NoError(b.t, err)
		return !slices.ContainsFunc(resp.Topics[0].Partitions, func(p kmsg.MetadataResponseTopicPartition) bool {
			return p.Leader != leader(p.Partition, 0)
		})
	})
}

// bases returns the names of each replica's segments.
func (b *busyTopic) bases(p *partition) (replicas [][]string) {
	for _, broker := range b.kafka.Brokers {
		var names []string
		for _, path := range glob(b.t, broker.PartitionDir(p.topic, p.index), "*.log") {
			names = append(names, filepath.Base(path))
		}
		replicas = append(replicas, names)
	}
	return replicas
}

// waitCaughtUp asks the real cluster, which is where the groups must be.
func (b *busyTopic) waitCaughtUp() {
	for group := range tierReaders() {
		waitFor(b.t, group+" has caught up", func() bool {
			committed, _ := b.kafka.Admin.FetchOffsets(b.t.Context(), group) // the coordinator may still be loading
			behind := func(p *partition) bool { return committed[p.topic][p.index].At < p.end }
			return b.t.Failed() || group == "kcat" && !hasKcat() || !slices.ContainsFunc(b.partitions, behind)
		})
	}
}
