package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestCompactionSwapsASegmentDuringItsUpload(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("profiles", configs{"segment.bytes": "1000000", "min.cleanable.dirty.ratio": "0"})
	p.keys = 100
	p.produce(2100)
	original := p.segments()[0]
	agent := r.startAgent("--upload-rate", "400KiB/s")
	p.waitEnd(0)
	require.NoError(t, agent.cmd.Process.Signal(syscall.SIGSTOP))
	require.Zero(t, p.extent()[1], "the upload is under way")

	p.configure("cleanup.policy", "compact")
	waitFor(t, "the first segment is another file", func() bool {
		now, err := os.Stat(filepath.Join(p.dir(), filepath.Base(original.path)))
		return err == nil && now.Size() < 500_000
	})
	require.NoError(t, agent.cmd.Process.Signal(syscall.SIGCONT))
	p.waitEnd(p.rolled())

	require.Empty(t, p.archived().Gaps)
	offsets, values := p.consumed()
	p.requireValues(values)
	require.True(t, slices.IsSorted(offsets))
	require.Len(t, offsets, len(values))
	require.Subset(t, offsets, countUp(p.rolled()-p.keys, p.rolled()), "each key's last value")
}

func TestAnAbortThatCompactionRemovedIsNotReadAsACommit(t *testing.T) {
	t.Parallel()
	const marker = 10
	r := newRig(t, testenv.Directory(t))
	p := r.newPartitionOn("profiles", configs{"cleanup.policy": "compact", "delete.retention.ms": "100", "min.cleanable.dirty.ratio": "0"}, 1)
	p.keys = 1_000_000
	producer := r.kafka.NewClient(t, kgo.TransactionalID(p.topic), kgo.TransactionTimeout(2*waitTimeout))
	require.NoError(t, producer.BeginTransaction())
	p.produceWith(producer, marker)
	agent := r.startAgent("--max-upload-interval", "100ms")
	p.waitEnd(marker)
	agent.stop()

	require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	require.NoError(t, producer.BeginTransaction())
	p.produceWith(producer, 10)
	require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	p.waitMarkers()
	waitFor(t, "compaction has removed the abort", func() bool {
		p.produce(50)                                                             // the cleaner returns only for new segments
		log, _ := os.ReadFile(filepath.Join(p.dir(), "00000000000000000000.log")) // a swap hides it for a moment
		return len(log) > 0 && batches(log)[0].first > marker
	})

	agent = r.startAgent("--max-upload-interval", "100ms")
	p.waitEnd(p.end)
	offsets, values := p.consumed()
	require.EqualValues(t, marker+1, offsets[0])
	require.Equal(t, p.end-1, offsets[len(offsets)-1])
	p.requireValues(values)
	agent.waitLog("they count as aborted")
}
