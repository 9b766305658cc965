package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/inspect/coverage"
)

// newErasedPartition returns a partition whose log start DeleteRecords has moved
// into a batch of its second segment. The first is still there, renamed.
func (r *rig) newErasedPartition() (p *partition, logStart int64) {
	p = r.newPartition("orders", configs{"file.delete.delay.ms": "3600000"})
	p.produceWith(r.kafka.NewClient(r.t, kgo.ProducerLinger(pollInterval)), 350)
	second := p.segments()[1]
	found := batches(readFile(r.t, second.path))
	for i, batch := range found[1:] {
		if batch.first-found[i].first > 1 {
			logStart = batch.first - 1
		}
	}
	require.Positive(r.t, logStart, "no batch has several records")
	p.deleteRecords(logStart)
	waitFor(r.t, "the broker has renamed a segment", func() bool { return len(glob(r.t, p.dir(), "*.log.deleted")) == 1 })
	p.waitCheckpointed()
	return p, logStart
}

func TestAnAgentLeavesOutWhatDeleteRecordsHasErased(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p, logStart := r.newErasedPartition()
	for range 2 {
		p.produce(1)
		agent := r.startAgent("--max-upload-interval", "100ms")
		p.waitEnd(p.end)
		agent.stop()
		p.requireAcknowledged(logStart, p.end)
	}
	r.coverage().is(true, p.inState(coverage.Covered))

	r.startBackfill("--include-deleted").wait().ok(t)
	p.requireCopy(p.end)
}

// The broker notes its log start in two files, and either is enough.
func TestABackfillLeavesOutWhatDeleteRecordsHasErased(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p, logStart := r.newErasedPartition()
	notes := map[string]string{
		"log-start-offset-checkpoint":                        fmt.Sprintf("\n%s 0 %d\n", p.topic, logStart),
		filepath.Join(p.String(), "leader-epoch-checkpoint"): fmt.Sprintf("\n0 %d\n", logStart),
	}
	logDir := filepath.Dir(p.dir())
	for name, line := range notes {
		waitFor(t, "the broker has noted the log start in "+name, func() bool {
			text, _ := os.ReadFile(filepath.Join(logDir, name)) // it may not exist yet
			return bytes.Contains(text, []byte(line))
		})
	}
	for note := range notes {
		copied := t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(copied, p.String()), 0o750))
		names := []string{filepath.Join(p.String(), "partition.metadata"), "meta.properties", "replication-offset-checkpoint", note}
		for _, path := range glob(t, p.dir(), "*.log*") {
			names = append(names, filepath.Join(p.String(), filepath.Base(path)))
		}
		for _, name := range names {
			require.NoError(t, os.WriteFile(filepath.Join(copied, name), readFile(t, filepath.Join(logDir, name)), 0o600))
		}
		r.bucket = testenv.Directory(t)
		r.storeURL, r.logDirs = r.bucket.URL, []string{copied}
		for range 2 {
			require.Contains(t, r.startBackfill().wait().ok(t), fmt.Sprintf("left out offsets [0, %d)", logStart), note)
		}
		p.requireAcknowledged(logStart, p.end)
	}
}
