package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestDeletedKeysAreErasedAndNoOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	r.rules = []string{"compression: zstd"}
	// With no producer id, the cleaner keeps no empty batch for the producer's sake.
	producer := r.kafka.NewClient(t, kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0))
	// write takes keys, with a dash before each that gets a tombstone. It returns their offsets.
	write := func(p *partition, keys string) (offsets []int64) {
		for key := range strings.FieldsSeq(keys) {
			record := &kgo.Record{Topic: p.topic, Key: []byte(strings.TrimPrefix(key, "-")), Timestamp: time.Now().Add(-p.age)}
			if key[0] != '-' {
				record.Value = []byte("value")
			}
			produceAll(t, producer, record)
			offsets, p.end = append(offsets, record.Offset), record.Offset+1
		}
		return offsets
	}
	archive := func(partitions ...*partition) {
		agent := r.startAgent("--max-upload-interval", "100ms")
		for _, p := range partitions {
			p.waitEnd(p.end)
		}
		agent.stop()
	}
	compacted := func(name, policy string) *partition {
		p := r.newPartitionOn(name, configs{"cleanup.policy": policy, "delete.retention.ms": "100", "min.cleanable.dirty.ratio": "0"}, 1)
		p.keys = 1_000_000 // the fillers' keys are numbers, and all differ
		return p
	}
	profiles, sessions := compacted("profiles", "compact"), compacted("sessions", "compact,delete")
	both := []*partition{profiles, sessions}

	sessions.age = 48 * time.Hour
	write(sessions, "expired")
	sessions.age = 0
	archive(sessions)
	sessions.configure("retention.ms", "86400000")
	waitFor(t, "retention has taken the old record", func() bool { return sessions.logStart() == 1 })
	write(sessions, "cut")
	doomed := map[*partition][]int64{}
	for _, p := range both {
		doomed[p] = write(p, "gone missed live back -gone -back")
		write(p, "live back")
	}
	archive(both...)
	sessions.deleteRecords(2)

	// No agent sees the next tombstone.
	for _, p := range both {
		doomed[p] = append(doomed[p], write(p, "-missed")...)
		waitFor(t, "compaction has removed the tombstones", func() bool {
			p.produce(50) // the cleaner returns only for new segments
			only := topicPartition{p.topic, 0}
			live := readPartitions(t, r.kafka, []topicPartition{only}, kgo.ReadUncommitted())[only]
			return !slices.ContainsFunc(live, func(s seenRecord) bool { return slices.Contains(doomed[p], s.offset) })
		})
	}
	archive(both...)

	for p, more := range map[*partition]string{profiles: "", sessions: "expired cut "} {
		require.Equal(t, more+"gone missed live back -gone -back live back", p.namedKeys())
		fillers := p.archived().Records - int64(len(strings.Fields(p.namedKeys())))
		p.erase("--deleted-keys").ok(t)
		require.Equal(t, more+"missed live back -back live back", p.namedKeys())
		p.erase("--deleted-keys", "--brokers", r.kafka.Bootstrap()[0]).ok(t)
		require.Equal(t, more+"live back -back live back", p.namedKeys())
		require.EqualValues(t, len(strings.Fields(p.namedKeys())), p.archived().Records-fillers)
	}
	r.waitOnlyNamed()
}

// namedKeys returns the archive's keys that are no numbers, with a dash before each that has a tombstone.
func (p *partition) namedKeys() string {
	p.t.Helper()
	var keys []string
	for text := range strings.Lines(p.rig.read("consume", "--topic", p.topic, "--format", "json", "--encoding", "base64").ok(p.t)) {
		switch record := decode[struct{ Key, Value []byte }](p.t, []byte(text)); {
		case record.Key[0] <= '9':
		case record.Value == nil:
			keys = append(keys, "-"+string(record.Key))
		default:
			keys = append(keys, string(record.Key))
		}
	}
	return strings.Join(keys, " ")
}
