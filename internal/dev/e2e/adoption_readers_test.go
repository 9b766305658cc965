package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func (r *rig) topicsOf(partitions []topicPartition) (topics []string) {
	for _, p := range partitions {
		topics = append(topics, r.prefix+p.topic)
	}
	return slices.Compact(topics)
}

// resumeGroup reads so many committed records as a member of one of ledgerGroups, with
// the client of that name. An offset that is missing or out of range is an error.
func (r *rig) resumeGroup(t *testing.T, group, bootstrap string, count int) (lines []string) {
	topics := r.topicsOf(ledgerPartitions)
	switch group {
	case "java":
		printed := testenv.KafkaTool(t, "org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", bootstrap,
			"--include", strings.Join(topics, "|"), "--group", group, "--max-messages", fmt.Sprint(count),
			"--isolation-level", "read_committed", "--consumer-property", "auto.offset.reset=none", "--property", "print.offset=true")
		for _, fields := range regexp.MustCompile(`(?m)^Offset:(\d+)\t(.*)$`).FindAllStringSubmatch(printed, -1) {
			lines = append(lines, fields[1]+" "+fields[2])
		}
		return lines
	case "librdkafka":
		args := []string{
			"-b", bootstrap, "-X", "auto.offset.reset=error", "-X", "isolation.level=read_committed",
			"-c", fmt.Sprint(count), "-f", `%o %s\n`, "-G", group,
		}
		printed := start(t, testenv.RecentKcat(t, append(args, topics...)...)).wait().ok(t)
		return strings.Split(strings.TrimSpace(printed), "\n")
	default:
		client := newClient(t, bootstrap, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topics...),
			kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		defer client.Close()
		lines = pollLines(t, client, count)
		require.NoError(t, client.CommitUncommittedOffsets(t.Context()))
		return lines
	}
}

func pollLines(t *testing.T, client *kgo.Client, count int) (lines []string) {
	t.Helper()
	for _, record := range pollUntil(t, client, func(read []*kgo.Record) bool { return len(read) >= count }) {
		lines = append(lines, recordLine(record.Offset, record.Value))
	}
	return lines
}

// requireServed reads the partitions from their earliest offsets, and requires the committed records from an offset on.
func (l *ledger) requireServed(r *rig, bootstrap string, from int64, partitions ...topicPartition) {
	r.t.Helper()
	client := newClient(r.t, bootstrap, kgo.ConsumeTopics(r.topicsOf(partitions)...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer client.Close()
	want := l.lines(from, partitions...)
	requireLines(r.t, want, pollLines(r.t, client, len(want)), "a consumer of "+bootstrap)
}

// requireConsumed requires that "sediment consume" prints the committed records from an offset on.
func (l *ledger) requireConsumed(r *rig, from int64, partitions []topicPartition, flags ...string) {
	r.t.Helper()
	var got []string
	for _, topic := range r.topicsOf(partitions) {
		args := slices.Concat([]string{"consume", "--topic", topic, "--format", "json"}, identityFlags(l.key), flags)
		for text := range strings.Lines(r.read(args...).ok(r.t)) {
			record := decode[struct {
				Offset int64
				Value  string
			}](r.t, []byte(text))
			got = append(got, recordLine(record.Offset, []byte(record.Value)))
		}
	}
	requireLines(r.t, l.lines(from, partitions...), got, "sediment consume")
}

// requireOneLog requires that the commands show each partition whole, from offset 0 to the brokers' end.
func (l *ledger) requireOneLog(r *rig, flags ...string) {
	r.t.Helper()
	l.requireConsumed(r, 0, ledgerPartitions, flags...)
	listed := r.ls(append(flags, "--topic", r.prefix+"*")...)
	require.Len(r.t, listed, len(ledgerPartitions))
	for _, row := range listed {
		p := topicPartition{row.Topic, row.Partition}
		require.Zero(r.t, row.Start, p)
		require.Equal(r.t, endOffsets(r.t, r.kafka, []topicPartition{p})[p], row.End, p)
		require.Empty(r.t, row.Gaps, p)
	}
	r.read(slices.Concat([]string{"verify", "--deep"}, identityFlags(l.key), flags)...).ok(r.t)
}

// requireStoredOnce searches the whole store for each record. The encrypted ones must not show at all.
func (l *ledger) requireStoredOnce(r *rig) {
	r.t.Helper()
	var all strings.Builder
	for key, data := range contents(r.t, r.bucket) {
		requireDiscreet(r.t, key, data, l.key)
		all.WriteString(data)
	}
	for _, record := range l.written {
		if !strings.HasSuffix(record.Topic, cards.topic) && string(record.Key) != "overwritten" {
			require.Equal(r.t, 1, strings.Count(all.String(), string(record.Value)), "copies of %s", record.Value)
		}
	}
}

// requireLogStarts requires that the brokers' logs start at an offset, but for the compacted one, which is whole.
func (r *rig) requireLogStarts(want int64) {
	r.t.Helper()
	for _, short := range ledgerPartitions {
		p := r.prefixed(short)
		got := listedOffsets(r.t, r.kafka.Admin.ListStartOffsets, []topicPartition{p})[p]
		if short == accounts {
			require.LessOrEqual(r.t, got, int64(oldRecords/2-1), p)
		} else {
			require.Equal(r.t, want, got, p)
		}
	}
}
