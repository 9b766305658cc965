package uploader

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestAnAgentStartsOnAFullDiskAndMakesRoom(t *testing.T) {
	f := newFixture(t)
	disk := testenv.SmallDisk(t, 8<<20, 1000)
	target := testenv.Bucket{URL: disk}.Open(t)
	options := func(o *AgentOptions) {
		keeping(manifest.Policy{Retention: manifest.FollowTopic})(o)
		o.Store = target
	}
	grow := func(first, end int64) {
		for offset := first; offset < end; offset++ {
			f.log.Append(offset, st.Batch{First: offset, Value: make([]byte, 100_000)})
		}
		f.log.Append(end)
		f.log.SetHighWatermark(end)
	}
	awaitArchived := func(first, end int64) {
		f.await("the archive's range", func() bool {
			a, err := manifest.Open(f.Context(), target, st.ClusterID)
			if err != nil {
				return false
			}
			m, err := a.Partition(f.id).Load(f.Context())
			return err == nil && m.Start() == first && m.End == end && m.Totals().Records == end-first
		})
	}
	grow(0, 20)
	agent := f.leading(20, options)
	awaitArchived(0, 20)
	agent.stop()

	testenv.FillBytes(t, disk)
	agent = f.leading(20, options)
	agent.awaitHealthy()
	for start, end := int64(0), int64(30); end <= 50; end += 10 {
		testenv.FillBytes(t, disk)
		grow(end-10, end)
		agent.broker.lead(f, 0, end)
		agent.awaitProblem("no space left on device")
		// More goes than comes, so that the new entries fit beside the manifest's draft.
		start += 12
		agent.broker.startAt(f, start)
		awaitArchived(start, end)
		agent.awaitHealthy()
	}
	require.NotContains(t, f.lines.String(), "cannot delete")
}
