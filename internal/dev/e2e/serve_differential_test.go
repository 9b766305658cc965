package e2e

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
)

// Set WORKLOAD_SEED to try another workload.
func TestArchiveBrokerAnswersAsTheBrokerDoes(t *testing.T) {
	t.Parallel()
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("WORKLOAD_SEED"), "1"), 10, 64)
	require.NoError(t, err)
	r := newRig(t, testenv.Directory(t))
	w, key := r.newWorkload(seed), keystest.New(t)
	w.runWithMixedEncodings(key)
	s := startServe(t, r.bucket.URL, t.TempDir(), identityFlags(key)...)

	for _, p := range w.partitions() {
		require.Greater(t, len(p.entries()), 1, "transactions should span entries")
		var counts [2]int
		for isolation := range int8(2) {
			broker, archived := newSource(p, r.kafka.Bootstrap()[0], isolation), newSource(p, s.bootstrap, isolation)
			counts[isolation] = w.compare(broker, archived)
		}
		if p != w.compacted { // the cleaner drops what was aborted
			require.Less(t, counts[1], counts[0], "the workload should abort something in %s", p)
		}
	}
	require.Less(t, w.compacted.archived().Records, w.compacted.end*3/4, "the cleaner should have removed records")
}

// runWithMixedEncodings archives the workload in four parts, between which the settings change and transactions stay open.
func (w *workload) runWithMixedEncodings(key keystest.Key) {
	plain := []string{".log", ".log.zst", ".log.age", ".log.zst.age"}
	stamped := []string{".log.zst", ".log", ".log.zst", ".log"}
	for part := range plain {
		w.advance(100)
		// The compacted topic waits for the cleaner, or the archive would have more than the broker.
		flags := []string{"--include-uncommitted", "--topic", w.plain.topic, "--topic", w.stamped.topic}
		if part == len(plain)-1 {
			w.finish()
			flags = nil
			for _, p := range w.partitions() {
				p.waitCheckpointed()
			}
		}
		w.firstRule = fmt.Sprintf("match: %q, %s}\n  - {match: %q, %s",
			w.plain.topic, encodingRule(plain[part], key), w.stamped.topic, encodingRule(stamped[part], key))
		w.rules = []string{encodingRule(".log.zst.age", key)}
		w.startBackfill(flags...).wait().ok(w.t)
	}
	require.ElementsMatch(w.t, plain, w.plain.suffixes())
	require.Equal(w.t, []string{".log", ".log.zst"}, w.stamped.suffixes())
	require.Contains(w.t, w.compacted.suffixes(), ".log.zst.age")
}

// compare returns the number of records.
func (w *workload) compare(broker, archived source) int {
	end := broker.lookUp(-1).offset
	all := broker.read(0, end, 1<<20)
	require.Equal(w.t, all, archived.read(0, end, 1<<20), "%s", broker)
	for range 5 {
		from, limit := w.random.Int64N(end), pick[int32](w.random, 1, 3000, 1<<20)
		require.Equal(w.t, broker.read(from, end, 1<<20), archived.read(from, end, limit), "%s from %d by %d bytes", broker, from, limit)
	}
	times := []int64{-3, -2, -1, 0, 1 << 62}
	if testenv.KafkaAtLeast(4, 2) { // those of Kafka's own tiered storage
		times = append(times, -4, -5, -6)
	}
	for range 100 {
		times = append(times, max(0, pick(w.random, pick(w.random, w.times...), pick(w.random, all...).Timestamp)+pick[int64](w.random, -1, 0, 1)))
	}
	for _, timestamp := range times {
		require.Equal(w.t, broker.lookUp(timestamp), archived.lookUp(timestamp), "%s at time %d", broker, timestamp)
	}
	return len(all)
}

// source is one partition as one server shows it at one isolation level.
type source struct {
	*partition
	bootstrap string
	isolation int8
	client    *kgo.Client
}

func newSource(p *partition, bootstrap string, isolation int8) source {
	return source{p, bootstrap, isolation, newClient(p.t, bootstrap)}
}

func (s source) String() string { return fmt.Sprint(s.partition, " at isolation level ", s.isolation) }

// seen is all that a consumer learns of a record. Null and empty bytes differ in it.
type seen struct {
	Offset, Timestamp, Producer int64
	Key, Value                  []byte
	Headers                     []kgo.RecordHeader
	Attributes                  kgo.RecordAttrs
}

func (s source) read(from, end int64, limit int32) (records []seen) {
	client := newClient(s.t, s.bootstrap,
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{s.topic: {0: kgo.NewOffset().At(from)}}),
		kgo.FetchIsolationLevel([]kgo.IsolationLevel{kgo.ReadUncommitted(), kgo.ReadCommitted()}[s.isolation]),
		kgo.FetchMaxPartitionBytes(limit), kgo.FetchMaxWait(100*time.Millisecond))
	defer client.Close()
	for _, r := range pollUntil(s.t, client, func(read []*kgo.Record) bool { return read[len(read)-1].Offset >= end-1 }) {
		records = append(records, seen{r.Offset, r.Timestamp.UnixMilli(), r.ProducerID, r.Key, r.Value, r.Headers, r.Attrs})
	}
	return records
}

type found struct{ offset, timestamp int64 }

func (s source) lookUp(timestamp int64) found {
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = s.isolation
	req.Topics = []kmsg.ListOffsetsRequestTopic{{
		Topic: s.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}
	resp, err := req.RequestWith(s.t.Context(), s.client)
	require.NoError(s.t, err)
	answer := resp.Topics[0].Partitions[0]
	require.Zero(s.t, answer.ErrorCode)
	return found{answer.Offset, answer.Timestamp}
}
