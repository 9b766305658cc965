package e2e

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const (
	servedPartitions = 3
	servedEach       = 1000
	servedRecords    = servedPartitions * servedEach
)

// readAll returns a line "partition offset value" for each record, as a member of the group "audit".
type readAll func(t *testing.T, s *server, topic string) []string

func TestClientsReadTheArchiveWithNoCluster(t *testing.T) {
	t.Parallel()
	kafka := testenv.NewKafka(t, testenv.KafkaOptions{})
	r := newRigOn(t, kafka, testenv.Directory(t))
	topic, want := r.writeInEveryCodec("orders")
	kafka.Brokers[0].Kill()

	for name, c := range map[string]struct {
		bucket func(testing.TB) testenv.Bucket
		read   readAll
	}{
		"console consumer from s3": {testenv.MinIO, readWithJava},
		"kcat from azure":          {testenv.Azurite, readWithKcat},
		"franz-go from gcs":        {testenv.GCS, readWithFranz},
		"sarama from a directory":  {testenv.Directory, readWithSarama},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, stateDir := c.bucket(t).URL, t.TempDir()
			sediment(t, "backfill", "--log-dir", r.logDirs[0], "--store", store).ok(t)
			s := startServe(t, store, stateDir)
			got := c.read(t, s, topic)
			slices.SortStableFunc(got, func(a, b string) int { return int(a[0]) - int(b[0]) }) // by partition alone
			require.Equal(t, want, got)
			require.Positive(t, s.metric("serve_fetched_bytes_total"))
			s.stop()
			requireCommittedAll(t, startServe(t, store, stateDir), topic)
		})
	}
}

func (r *rig) writeInEveryCodec(name string) (topic string, lines []string) {
	producers := r.producerForEachCodec()
	for _, p := range r.newTopic(name, servedPartitions, configs{"segment.bytes": "5000"}) {
		for batch := range servedEach / 50 {
			var records []*kgo.Record
			for range 50 {
				value := fmt.Sprintf("order-%d-%d", p.index, p.end)
				records = append(records, &kgo.Record{Topic: p.topic, Partition: p.index, Value: []byte(value)})
				lines = append(lines, fmt.Sprint(p.index, p.end, " ", value))
				p.end++
			}
			require.NoError(r.t, producers[batch%len(producers)].ProduceSync(r.t.Context(), records...).FirstErr())
		}
		p.waitCheckpointed()
	}
	return r.prefix + name, lines
}

func requireCommittedAll(t *testing.T, s *server, topic string) {
	committed, err := kadm.NewClient(newClient(t, s.bootstrap)).FetchOffsets(t.Context(), "audit")
	require.NoError(t, err)
	require.Len(t, committed[topic], servedPartitions)
	for _, offset := range committed[topic] {
		require.EqualValues(t, servedEach, offset.At)
	}
}

func readWithJava(t *testing.T, s *server, topic string) (lines []string) {
	printed := testenv.KafkaTool(t, "org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", s.bootstrap,
		"--topic", topic, "--from-beginning", "--group", "audit", "--max-messages", fmt.Sprint(servedRecords),
		"--property", "print.partition=true", "--property", "print.offset=true")
	for _, fields := range regexp.MustCompile(`(?m)^Partition:(\d+)\tOffset:(\d+)\t(.*)$`).FindAllStringSubmatch(printed, -1) {
		lines = append(lines, strings.Join(fields[1:], " "))
	}
	described := testenv.KafkaTool(t, "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", "--timeout", "60000",
		"--bootstrap-server", s.bootstrap, "--describe", "--all-groups")
	require.Regexp(t, fmt.Sprintf(`audit +%s +2 +%d +%[2]d +0 `, topic, servedEach), described)
	return lines
}

func readWithKcat(t *testing.T, s *server, topic string) []string {
	printed := kcat(t, "-b", s.bootstrap, "-X", "auto.offset.reset=earliest", "-e", "-f", `%p %o %s\n`, "-G", "audit", topic).ok(t)
	return strings.Split(strings.TrimSpace(printed), "\n")
}

func readWithFranz(t *testing.T, s *server, topic string) (lines []string) {
	client := newClient(t, s.bootstrap, kgo.ConsumerGroup("audit"), kgo.ConsumeTopics(topic))
	defer client.Close()
	for _, r := range pollUntil(t, client, func(read []*kgo.Record) bool { return len(read) >= servedRecords }) {
		lines = append(lines, fmt.Sprintf("%d %d %s", r.Partition, r.Offset, r.Value))
	}
	require.NoError(t, client.CommitUncommittedOffsets(t.Context()))
	return lines
}

func readWithSarama(t *testing.T, s *server, topic string) []string {
	settings := sarama.NewConfig()
	settings.Consumer.Offsets.Initial = sarama.OffsetOldest
	group, err := sarama.NewConsumerGroup([]string{s.bootstrap}, "audit", settings)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	handler := &saramaHandler{done: cancel}
	require.NoError(t, group.Consume(ctx, []string{topic}, handler))
	require.NoError(t, group.Close())
	return handler.lines
}

type saramaHandler struct {
	mu    sync.Mutex
	lines []string
	done  func()
}

func (*saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h *saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		session.MarkMessage(m, "")
		h.mu.Lock()
		h.lines = append(h.lines, fmt.Sprintf("%d %d %s", m.Partition, m.Offset, m.Value))
		if len(h.lines) == servedRecords {
			h.done()
		}
		h.mu.Unlock()
	}
	return nil
}
