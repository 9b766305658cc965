package restore

import (
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	return data
}

// batchOf gives the records their offsets, and those without one a timestamp.
func batchOf(c segmenttest.Compression, records ...kgo.Record) segmenttest.Encoded {
	for i := range records {
		records[i].Offset = int64(i)
		if records[i].Timestamp.IsZero() {
			records[i].Timestamp = time.UnixMilli(at(int64(i)).Timestamp)
		}
	}
	return segmenttest.Encoded{Magic: 2, Compression: c, Records: records}
}

func (l *live) requireSame(want []kgo.Record) {
	l.t.Helper()
	client := l.kafka.NewClient(l.t, kgo.ConsumeTopics(l.name()))
	for len(want) > 0 {
		fetches := client.PollFetches(l.t.Context())
		require.NoError(l.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			require.True(l.t, string(want[0].Value) == string(r.Value), "the value at offset %d differs", r.Offset)
			require.Equal(l.t, want[0].Key, r.Key)
			require.Equal(l.t, want[0].Timestamp.UnixMilli(), r.Timestamp.UnixMilli())
			want = want[1:]
		}
	}
}

func TestTheTargetTakesWhateverTheSourceHeld(t *testing.T) {
	type configs = map[string]string
	var plain segmenttest.Compression
	small, future := kgo.Record{Key: []byte("k"), Value: []byte("v")}, time.Now().Add(1000*time.Hour)
	for name, c := range map[string]struct {
		configs configs
		// exists means that the user has created the target, with these configs.
		exists bool
		batch  segmenttest.Encoded
		note   string
		// kept is what stays changed.
		kept configs
	}{
		"large": {batch: batchOf(plain, small, kgo.Record{Value: noise(3 << 20)}, small), note: "set max.message.bytes=31458"},
		"lowered": {
			configs: configs{maxMessageBytes: "1000"}, exists: true,
			batch: batchOf(plain, kgo.Record{Value: noise(1500)}, kgo.Record{Value: noise(5000)}), note: "for a batch of 5070 bytes",
		},
		"segment": {
			configs: configs{segmentSize: "1048576", maxMessageBytes: "9000000"}, kept: configs{segmentSize: "2097152"},
			batch: batchOf(plain, kgo.Record{Value: noise(1 << 20)}), note: "set segment.bytes=2097152",
		},
		"uncompressed": {
			configs: configs{compressionType: "uncompressed"},
			batch:   segmenttest.Expanding(segmenttest.Gzip, 0, 1, 3<<20), note: "set max.message.bytes",
		},
		"decompressed": {
			configs: configs{maxDecompressedBytes: "5000", cleanupPolicy: "compact"}, kept: configs{maxDecompressedBytes: "10000"},
			batch: segmenttest.Expanding(segmenttest.Gzip, 0, 1, 6000), note: "bytes, and records without a key",
		},
		"keyless": {
			configs: configs{cleanupPolicy: "compact", retentionTime: "1"}, exists: true,
			batch: batchOf(plain, small, kgo.Record{Value: []byte("keyless")}),
			note:  "set cleanup.policy=delete, retention.ms=-1 for records without a key",
		},
		"restamping": {
			configs: configs{timestampType: "LogAppendTime", timestampBefore: "1000"},
			batch:   batchOf(plain, small), note: "set back message.timestamp",
		},
		"future": {
			configs: configs{timestampAfter: "1000"}, exists: true,
			batch: batchOf(plain, kgo.Record{Timestamp: future}), note: "for the records' timestamps",
		},
		"ancient": {
			configs: configs{compressionType: "lz4"},
			batch:   batchOf(plain, kgo.Record{Timestamp: time.UnixMilli(-5000)}, small), note: "timestamps before 1970",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.configs[maxDecompressedBytes] != "" && !testenv.KafkaAtLeast(4, 4) {
				t.Skip("this release of Kafka has no such limit")
			}
			l := newLive(t)
			l.add(0, c.batch)
			l.configure(c.configs)
			want := configs{retentionTime: unlimited, retentionBytes: unlimited}
			maps.Copy(want, c.configs)
			if c.exists {
				require.NoError(t, l.kafka.CreateTopic(t.Context(), l.name(), 1, want))
			}
			topics, err := l.produce()
			require.NoError(t, err)
			require.Contains(t, notesOf(topics[0]), c.note)
			l.requireSame(c.batch.Records)
			maps.Copy(want, c.kept)
			l.requireOverrides(want)
		})
	}
}

func TestTheNextRunSetsBackWhatAStoppedOneRelaxed(t *testing.T) {
	l := newLive(t)
	l.add(0, batchOf(segmenttest.Gzip, kgo.Record{Value: noise(2000)}))
	l.add(1, segmenttest.Expanding(segmenttest.Gzip, 1, 1, 2<<20))
	l.configure(map[string]string{maxMessageBytes: "1000"})
	l.options.Reader.MaxRecordBytes = 1 << 20
	topics, err := l.produce()
	require.ErrorContains(t, err, "too large to decode")
	require.Contains(t, notesOf(topics[0]), "set max.message.bytes")

	l.cluster.Check = true
	_, err = l.produce()
	require.ErrorContains(t, err, "has not finished")

	l.cluster.Check, l.options.Reader.MaxRecordBytes = false, 0
	_, err = l.produce()
	require.NoError(t, err)
	l.requireOverrides(map[string]string{maxMessageBytes: "1000", retentionTime: unlimited, retentionBytes: unlimited})
}

func TestADryRunSeesLargeRecords(t *testing.T) {
	l := newLive(t)
	l.add(0, segmenttest.Batch{Value: noise(3_000_000)})
	l.options.DryRun, l.options.Reader.MaxRecordBytes = true, 2<<20
	topics, err := l.produce()
	require.NoError(t, err)
	require.Regexp(t, `a record of about 30000\d\d bytes or more, and max.message.bytes=1048588`, notesOf(topics[0]))
	require.Contains(t, notesOf(topics[0]), "raise --max-record-bytes")
	require.Contains(t, notesOf(topics[0]), "was originally the cluster's default retention.ms (here 604800000)")
}
