package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

var sparkPartitions = flag.Int("spark-partitions", 0, "run Spark on this many partitions, as make test-spark does")

// documented returns the example in this language from docs/tools.md, so that the page cannot drift from what works.
func documented(t *testing.T, language string) string {
	example := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(readFile(t, "../../../docs/tools.md"))
	require.NotNil(t, example)
	return string(example[1])
}

// history is a topic with records around one day, in several entries for each busy partition.
type history struct {
	*rig
	topic string
	// visible are the records that a read_committed consumer gets.
	visible []*kgo.Record
}

// The partitions of a history take turns at these.
const (
	throughout = iota
	transactional
	endsBefore
	startsAfter
	skipsTheDay
	endsInside
	onlyAborted
	empty
	leftOpen
	partitionKinds
)

// hasRecordsAt takes the hour since the day began.
func hasRecordsAt(kind, hour int) bool {
	before, after := hour < 0, hour >= 24
	switch kind {
	case endsBefore:
		return before
	case startsAfter:
		return after
	case skipsTheDay:
		return before || after
	case endsInside:
		return hour < 12
	}
	return kind != empty
}

// archiveHistory returns once an agent has archived all of it, and has stopped.
func (r *rig) archiveHistory(partitions int, dayStart time.Time) *history {
	small := configs{"segment.bytes": "4096", "message.timestamp.after.max.ms": "9223372036854775807"}
	h := &history{rig: r, topic: r.newTopic("orders", int32(partitions), small)[0].topic}
	transactor := func(name string) *kgo.Client {
		return r.kafka.NewClient(r.t, kgo.TransactionalID(r.prefix+name), kgo.TransactionTimeout(15*time.Minute))
	}
	producers, ending, hanging := r.producerForEachCodec(), transactor("ending"), transactor("hanging")
	require.NoError(r.t, hanging.BeginTransaction())
	r.t.Cleanup(func() { _ = hanging.EndTransaction(context.Background(), kgo.TryAbort) }) // the broker is shared
	for step, hour := 0, -9; hour < 33; step, hour = step+1, hour+3 {
		// Each batch straddles its hour, so both ends of the range lie inside batches.
		send := func(producer *kgo.Client, kinds ...int) (records []*kgo.Record) {
			for p := range partitions {
				for i := -5; i < 5; i++ {
					if kind := p % partitionKinds; slices.Contains(kinds, kind) && hasRecordsAt(kind, hour+min(i, 0)) {
						records = append(records, h.record(p, dayStart.Add(time.Duration(hour)*time.Hour+time.Duration(i)*time.Millisecond)))
					}
				}
			}
			require.NoError(r.t, producer.ProduceSync(r.t.Context(), records...).FirstErr())
			return records
		}
		transact := func(end kgo.TransactionEndTry, kinds ...int) []*kgo.Record {
			require.NoError(r.t, ending.BeginTransaction())
			records := send(ending, kinds...)
			require.NoError(r.t, ending.EndTransaction(r.t.Context(), end))
			return records
		}
		plain := []int{throughout, endsBefore, startsAfter, skipsTheDay, endsInside}
		if hour < 12 {
			plain = append(plain, leftOpen)
		} else {
			send(hanging, leftOpen)
		}
		h.visible = append(h.visible, send(producers[step%len(producers)], plain...)...)
		h.visible = append(h.visible, transact(kgo.TryCommit, transactional)...)
		transact(kgo.TryAbort, transactional, onlyAborted)
	}
	for index := range partitions {
		if kind := index % partitionKinds; kind == transactional || kind == onlyAborted {
			r.partition(h.topic, int32(index)).waitMarkers()
		}
	}
	h.archive()
	return h
}

func (h *history) record(partition int, at time.Time) *kgo.Record {
	name := fmt.Sprint(partition, "@", at.UnixMilli())
	return &kgo.Record{
		Topic: h.topic, Partition: int32(partition), Timestamp: at, Key: []byte(name),
		Value: fmt.Append(nil, name, "/", time.Now().UnixNano()), Headers: []kgo.RecordHeader{{Key: "name", Value: []byte(name)}},
	}
}

func (h *history) archive() {
	agent := h.startAgent("--max-upload-interval", "100ms", "--rescan-interval", "200ms")
	behind := func() int {
		ends, err := h.kafka.Admin.ListEndOffsets(h.t.Context(), h.topic)
		require.NoError(h.t, err)
		for _, l := range h.ls("--topic", h.topic) {
			if ends[h.topic][l.Partition].Offset == l.End {
				delete(ends[h.topic], l.Partition)
			}
		}
		return len(ends[h.topic])
	}
	// The time-out is for each step, so that a topic can be of any width.
	for left := behind(); left > 0; left = behind() {
		agent.waitFor("another partition is archived", func() bool { return behind() < left })
	}
	agent.stop()
}

func TestSparkReadsATimeRange(t *testing.T) {
	if *sparkPartitions == 0 {
		t.Skip("make test-spark runs it")
	}
	// The broker stamps markers with its own clock, and a time lookup stops at them. So the day must not be past.
	from := time.Now().Add(48 * time.Hour).Truncate(time.Hour)
	until := from.Add(24 * time.Hour)
	h := newRig(t, testenv.MinIO(t)).archiveHistory(*sparkPartitions, from)
	s := startServe(t, h.bucket.URL, t.TempDir())
	example := strings.NewReplacer("127.0.0.1:9092", s.bootstrap, "orders", h.topic,
		"1768435200000", fmt.Sprint(from.UnixMilli()), "1768521600000", fmt.Sprint(until.UnixMilli()),
	).Replace(documented(t, "python"))
	var options, want []string
	for _, option := range regexp.MustCompile(`\.option\("(.+)", "(.+)"\)`).FindAllStringSubmatch(example, -1) {
		options = append(options, option[1]+"="+option[2])
	}
	for _, r := range h.visible {
		if !r.Timestamp.Before(from) && r.Timestamp.Before(until) {
			want = append(want, fmt.Sprintf("%d %d %d %s\n", r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Value))
		}
	}
	require.NotEmpty(t, want)

	rows := filepath.Join(t.TempDir(), "rows")
	began, spark := time.Now(), start(t, testenv.SparkRead(t, rows, options...))
	<-spark.exited // at any width, so only the time-out of go test bounds it
	spark.wait().ok(t)
	slices.Sort(want)
	require.Equal(t, want, slices.Sorted(strings.Lines(string(readFile(t, rows)))))
	require.False(t, s.logged(`"level":"warn"`) || s.logged(`"level":"error"`), "the server refused something")
	t.Logf("Spark read %d of %d records in %s", len(want), len(h.visible), time.Since(began))
}

func TestMirrorMakerCopiesATopic(t *testing.T) {
	t.Parallel()
	h := newRig(t, testenv.Directory(t)).archiveHistory(partitionKinds, time.Now().AddDate(-1, 0, 0))
	s := startServe(t, h.bucket.URL, t.TempDir())
	// The alias names MirrorMaker's own topics and group, which must be new on the shared broker.
	alias := "archive" + strings.TrimSuffix(h.prefix, ".")
	text := strings.NewReplacer("127.0.0.1:9092", s.bootstrap, "kafka-1:9092", h.kafka.Bootstrap()[0],
		"orders", h.topic, "archive", alias).Replace(documented(t, "properties"))
	// Few partitions start sooner, and the copy gets the original's tiny segments, which a batch must fit.
	text += "offset.storage.partitions = 1\nstatus.storage.partitions = 1\nlive.producer.batch.size = 1024\n"
	properties := filepath.Join(t.TempDir(), "mm2.properties")
	require.NoError(t, os.WriteFile(properties, []byte(text), 0o600))
	mirror := &agent{process: start(t, testenv.MirrorMaker(t, properties))}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("log of MirrorMaker:\n%s", &mirror.stderr)
		}
	})

	copied := alias + "." + h.topic
	count := func() (n int64) {
		ends, _ := h.kafka.Admin.ListEndOffsets(t.Context(), copied) // it may not exist yet
		for _, end := range ends[copied] {
			n += max(end.Offset, 0)
		}
		return n
	}
	mirror.waitFor("all is copied", func() bool { return count() >= int64(len(h.visible)) })

	// It follows the archive, and a last record in each partition proves that nothing more came before it.
	var last []*kgo.Record
	for p := range partitionKinds {
		if p != leftOpen {
			last = append(last, h.record(p, time.Now()))
		}
	}
	require.NoError(t, h.kafka.Client.ProduceSync(t.Context(), last...).FirstErr())
	h.visible = append(h.visible, last...)
	h.archive()
	mirror.waitFor("the new records are copied", func() bool { return count() >= int64(len(h.visible)) })

	got := pollUntil(t, h.kafka.NewClient(t, kgo.ConsumeTopics(copied)), func(read []*kgo.Record) bool {
		return int64(len(read)) >= count()
	})
	require.Equal(t, byPartition(h.visible), byPartition(got))
	described, err := h.kafka.Admin.DescribeTopicConfigs(t.Context(), copied)
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool {
		return c.Key == "retention.ms" && c.MaybeValue() == "-1"
	}), "the copy has the original's configs")
	require.NotContains(t, mirror.stderr.String(), "] ERROR ")
	require.False(t, s.logged(`"level":"warn"`) || s.logged(`"level":"error"`), "the server refused something")
}

// byPartition spells out all of each record but its offset, in order.
func byPartition(records []*kgo.Record) map[int32][]string {
	texts := map[int32][]string{}
	for _, r := range records {
		texts[r.Partition] = append(texts[r.Partition], fmt.Sprintf("%d %s %s %s", r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers))
	}
	return texts
}
