package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/inspect/coverage"
)

// caveats returns what ls says of the partition, besides its offsets and gaps.
func (p *partition) caveats() (c struct {
	Stable           *int64     `json:"stable_offset"`
	MissingDeletions [][2]int64 `json:"missing_deletions"`
},
) {
	p.t.Helper()
	require.NoError(p.t, json.Unmarshal([]byte(p.rig.read("ls", "--json", "--topic", p.topic).ok(p.t)), &c))
	return c
}

// waitCompactedAway produces until the first segment has no batch at any of the offsets.
func (p *partition) waitCompactedAway(offsets ...int64) {
	p.t.Helper()
	waitFor(p.t, "compaction has removed the records", func() bool {
		p.produce(50) // the cleaner returns only for new segments
		for _, path := range glob(p.t, p.dir(), "*.log") {
			log, err := os.ReadFile(path) // a swap hides it for a moment
			for _, batch := range batches(log) {
				if slices.Contains(offsets, batch.first) {
					return false
				}
			}
			if err != nil {
				return false
			}
		}
		_, err := os.Stat(filepath.Join(p.dir(), "00000000000000000000.log"))
		return err == nil
	})
}

func TestATombstoneThatCompactionRemovedBeforeItsUploadIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	compacted := func(name, kept string) *partition {
		p := r.newPartitionOn(name, configs{"cleanup.policy": "compact", "delete.retention.ms": kept, "min.cleanable.dirty.ratio": "0"}, 1)
		p.keys = 1_000_000
		return p
	}
	late, timely := compacted("late", "100"), compacted("timely", "3600000")
	// With no producer id, the cleaner keeps no empty batch for the producer's sake.
	producer := r.kafka.NewClient(t, kgo.DisableIdempotentWrite())
	write := func(value []byte) {
		for _, p := range []*partition{late, timely} {
			require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: p.topic, Key: []byte("gone"), Value: value}).FirstErr())
			p.end++
		}
	}
	write([]byte("value"))
	agent := r.startAgent("--max-upload-interval", "100ms")
	late.waitEnd(1)
	timely.waitEnd(1)
	agent.stop()

	write([]byte("another value"))
	write(nil)
	timely.waitCompactedAway(0, 1)
	late.waitCompactedAway(0, 1, 2)
	agent = r.startAgent("--max-upload-interval", "100ms")
	late.waitEnd(late.end)
	timely.waitEnd(timely.end)
	agent.waitLog("deletions may be missing")
	agent.waitFor("the metric counts it", func() bool { return agent.metric("missing_deletions_total") > 0 })
	agent.stop()

	missing := late.caveats().MissingDeletions
	require.Len(t, missing, 1)
	require.True(t, missing[0][0] <= 2 && missing[0][1] > 2, "%v has the tombstone's offset", missing)
	require.Empty(t, timely.caveats().MissingDeletions)

	states := map[string]coverage.State{late.String(): coverage.Lost, timely.String(): coverage.Covered}
	v := r.coverage()
	v.is(false, states)
	require.Contains(t, v.lines[late.String()].Reason, "Deletions may be missing")
	require.Equal(t, new(int64(3600)), v.lines[timely.String()].MarginSeconds)
	r.coverage("--accept", "lost").is(true, states)

	for p, warned := range map[*partition]bool{late: true, timely: false} {
		notes := r.read("restore", "--topic", p.topic, "--rename", p.topic+"="+p.topic+".copy",
			"--to-brokers", r.kafka.Brokers[0].Address, "--dry-run").ok(t)
		require.Equal(t, warned, strings.Contains(notes, "may be missing deletions"), notes)
	}

	timely.produce(1)
	agent = r.startAgent()
	agent.waitFor("the margin counts delete.retention.ms", func() bool {
		margin := agent.metric("margin_seconds")
		return margin > 3000 && margin <= 3600
	})
}
