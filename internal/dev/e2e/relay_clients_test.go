package e2e

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const commitInterval = 500 * time.Millisecond

// tierReader reads busyRecords from the earliest offset, as a member of a group
// that commits as it goes. It returns a line "partition offset value" for each.
type tierReader func(t *testing.T, bootstrap, topic, group string) []string

// tierReaders go by the names of their groups.
func tierReaders() map[string]tierReader {
	readers := map[string]tierReader{
		"java-classic": followWithJava("classic"),
		"kcat":         followWithKcat,
		"franz-go":     followWithFranz,
		"sarama":       followWithSarama,
		"kafka-go":     followWithKafkaGo,
	}
	if testenv.KafkaAtLeast(4, 0) {
		readers["java-kip-848"] = followWithJava("consumer")
	}
	return readers
}

func followWithJava(protocol string) tierReader {
	return func(t *testing.T, bootstrap, topic, group string) (lines []string) {
		printed := testenv.KafkaTool(t, "org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", bootstrap,
			"--topic", topic, "--from-beginning", "--group", group, "--max-messages", fmt.Sprint(busyRecords),
			"--consumer-property", "group.protocol="+protocol, "--consumer-property", "auto.commit.interval.ms=500",
			"--property", "print.partition=true", "--property", "print.offset=true")
		for _, fields := range regexp.MustCompile(`(?m)^Partition:(\d+)\tOffset:(\d+)\t(.*)$`).FindAllStringSubmatch(printed, -1) {
			lines = append(lines, strings.Join(fields[1:], " "))
		}
		return lines
	}
}

func hasKcat() bool {
	_, err := exec.LookPath("kcat")
	return err == nil
}

func followWithKcat(t *testing.T, bootstrap, topic, group string) []string {
	printed := kcat(t, "-b", bootstrap, "-X", "auto.offset.reset=earliest", "-X", "auto.commit.interval.ms=500",
		"-c", fmt.Sprint(busyRecords), "-f", `%p %o %s\n`, "-G", group, topic).ok(t)
	return strings.Split(strings.TrimSpace(printed), "\n")
}

func followWithFranz(t *testing.T, bootstrap, topic, group string) (lines []string) {
	client := newClient(t, bootstrap, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.AutoCommitInterval(commitInterval),
		kgo.GreedyAutoCommit(), kgo.MetadataMinAge(commitInterval))
	for _, r := range pollUntil(t, client, func(read []*kgo.Record) bool { return len(read) >= busyRecords }) {
		lines = append(lines, fmt.Sprintf("%d %d %s", r.Partition, r.Offset, r.Value))
	}
	return lines
}

func followWithKafkaGo(t *testing.T, bootstrap, topic, group string) (lines []string) {
	reader := kafkago.NewReader(kafkago.ReaderConfig{
		Brokers: []string{bootstrap}, Topic: topic, GroupID: group, CommitInterval: commitInterval, MaxWait: time.Second,
	})
	defer reader.Close()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	for len(lines) < busyRecords {
		m, err := reader.ReadMessage(ctx)
		// A new leader refuses ListOffsets until its followers have fetched. kafka-go
		// reports that after three attempts, and goes on trying.
		if errors.Is(err, kafkago.LeaderNotAvailable) || errors.Is(err, kafkago.NotLeaderForPartition) {
			t.Log(err)
			continue
		}
		require.NoError(t, err, "after %d records", len(lines))
		lines = append(lines, fmt.Sprintf("%d %d %s", m.Partition, m.Offset, m.Value))
	}
	return lines
}

func followWithSarama(t *testing.T, bootstrap, topic, group string) []string {
	settings := sarama.NewConfig()
	settings.Consumer.Offsets.Initial, settings.Consumer.Retry.Backoff = sarama.OffsetOldest, commitInterval
	member, err := sarama.NewConsumerGroup([]string{bootstrap}, group, settings)
	require.NoError(t, err)
	defer member.Close()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	handler := &saramaFollower{done: cancel}
	for ctx.Err() == nil { // a claim that starts as its leader moves ends the generation
		if err := member.Consume(ctx, []string{topic}, handler); err != nil {
			t.Log(err)
		}
	}
	return handler.lines
}

type saramaFollower struct {
	mu    sync.Mutex
	lines []string
	done  func()
}

func (*saramaFollower) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*saramaFollower) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (f *saramaFollower) ConsumeClaim(member sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		member.MarkMessage(m, "")
		f.mu.Lock()
		f.lines = append(f.lines, fmt.Sprintf("%d %d %s", m.Partition, m.Offset, m.Value))
		if len(f.lines) == busyRecords {
			f.done()
		}
		f.mu.Unlock()
	}
	return nil
}
