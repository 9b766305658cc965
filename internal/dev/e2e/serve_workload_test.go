package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func (r *rig) producerForEachCodec() (producers []*kgo.Client) {
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		producers = append(producers, r.kafka.NewClient(r.t, kgo.ProducerBatchCompression(codec)))
	}
	return producers
}

// workload writes random records to a plain topic, one that the broker dates, and one that it compacts.
type workload struct {
	*rig
	random                    *rand.Rand
	plain, stamped, compacted *partition
	producers, transactors    []*kgo.Client
	open                      map[*kgo.Client]bool
	// times has every timestamp that was sent.
	times []int64
}

func (r *rig) newWorkload(seed uint64) *workload {
	topic := func(name, timestampType string) *partition {
		return r.newPartition(name, configs{
			"segment.bytes": "20000", "message.timestamp.type": timestampType, "min.cleanable.dirty.ratio": "0",
			// Odd timestamps must be accepted, and must not roll segments.
			"message.timestamp.after.max.ms": "9223372036854775807", "segment.ms": "9223372036854775807",
		})
	}
	w := &workload{
		rig: r, random: rand.New(rand.NewPCG(seed, 0)), producers: r.producerForEachCodec(), open: map[*kgo.Client]bool{},
		plain: topic("plain", "CreateTime"), stamped: topic("stamped", "LogAppendTime"), compacted: topic("compacted", "CreateTime"),
	}
	// Most bytes come uncompressed, or the archive would compress no entry.
	w.producers = append(w.producers, slices.Repeat(w.producers[:1], 4)...)
	for i, codec := range []kgo.CompressionCodec{kgo.Lz4Compression(), kgo.NoCompression(), kgo.NoCompression()} {
		w.transactors = append(w.transactors, r.kafka.NewClient(r.t,
			kgo.TransactionalID(fmt.Sprint(r.prefix, i)), kgo.TransactionTimeout(10*time.Minute), kgo.ProducerBatchCompression(codec)))
	}
	return w
}

func (w *workload) partitions() []*partition { return []*partition{w.plain, w.stamped, w.compacted} }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// advance may leave transactions open.
func (w *workload) advance(steps int) {
	for range steps {
		switch transactor := pick(w.random, w.transactors...); w.random.IntN(8) {
		case 0:
			w.end(transactor)
		case 1, 2, 3:
			w.begin(transactor)
			w.send(transactor, pick(w.random, w.partitions()...))
		default:
			w.send(pick(w.random, w.producers...), pick(w.random, w.partitions()...))
		}
	}
}

// finish leaves the log at rest, with a transaction open in the plain topic.
func (w *workload) finish() {
	for _, transactor := range w.transactors {
		w.end(transactor)
	}
	for _, p := range w.partitions() {
		p.waitMarkers()
		w.send(w.producers[0], p) // so that every reader's last record is a known one
	}
	w.compact()
	w.begin(w.transactors[0])
	w.send(w.transactors[0], w.plain)
	w.send(w.producers[1], w.plain)
}

func (w *workload) begin(transactor *kgo.Client) {
	if !w.open[transactor] {
		require.NoError(w.t, transactor.BeginTransaction())
		w.open[transactor] = true
	}
}

func (w *workload) end(transactor *kgo.Client) {
	if w.open[transactor] {
		require.NoError(w.t, transactor.EndTransaction(w.t.Context(), pick(w.random, kgo.TryCommit, kgo.TryAbort)))
		w.open[transactor] = false
	}
}

func (w *workload) send(producer *kgo.Client, p *partition) {
	records := make([]*kgo.Record, 1+w.random.IntN(20))
	for i := range records {
		records[i] = &kgo.Record{Topic: p.topic, Key: w.bytes(), Value: w.bytes(), Timestamp: time.UnixMilli(w.time())}
		if p == w.compacted {
			records[i].Key = fmt.Append(nil, w.random.IntN(pick(w.random, 10, 1000)))
		}
		for range w.random.IntN(4) {
			records[i].Headers = append(records[i].Headers, kgo.RecordHeader{Key: pick(w.random, "", "trace", "trace", "ключ"), Value: w.bytes()})
		}
	}
	require.NoError(w.t, producer.ProduceSync(w.t.Context(), records...).FirstErr())
	p.end = records[len(records)-1].Offset + 1
}

func (w *workload) bytes() []byte {
	data := make([]byte, w.random.IntN(100))
	for i := range data {
		data[i] = pick[byte](w.random, 0, 'a', 'b', 0xff)
	}
	return pick(w.random, nil, []byte{}, data, data)
}

// time mostly rises, so that lookups land all over the log. Some times lie
// back by more than 32 bits can say, and some are missing.
func (w *workload) time() int64 {
	t := 1_700_000_000_000 + int64(len(w.times))*1000 + w.random.Int64N(20_000)
	if w.random.IntN(20) == 0 {
		t = pick(w.random, -1, 0, t-1<<33, t+500_000)
	}
	w.times = append(w.times, t)
	return t
}

// compact turns the cleaner on after the last record, so that its one pass is final.
func (w *workload) compact() {
	p := w.compacted
	p.link()
	p.configure("cleanup.policy", "compact")
	waitFor(w.t, "the cleaner has finished", func() bool {
		cleaned, _ := os.ReadFile(filepath.Join(p.dir(), "..", "cleaner-offset-checkpoint")) // it may not exist yet
		return bytes.Contains(cleaned, fmt.Appendf(nil, "\n%s 0 %d\n", p.topic, p.rolled())) && len(glob(w.t, p.dir(), "*.deleted")) == 0
	})
}
