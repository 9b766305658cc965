package uploader

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/ingest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

// The cluster's metadata was rebuilt over a log that had reached epoch 7.
func TestALogWhoseEpochsStartAgainIsArchivedWhole(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(7, 0, 100)
		f.log.Append(100, st.Run(100, 150, 10).InEpoch(7), st.Run(150, 200, 10))
		agent := f.leading(200)
		f.awaitShape("0-100")
		require.Equal(t, manifest.NoEpoch, f.manifest().EndEpoch)
		agent.stop()

		f.write(0, 200, 210)
		f.leading(210)
		f.awaitShape("0-100 100-200")
		f.requireBytes(st.Run(0, 150, 10).InEpoch(7), st.Run(150, 200, 10))
		require.EqualValues(t, 0, f.manifest().EndEpoch)
	})
}

func TestEpochsFromBeforeTheyStartedAgainCauseNoTruncation(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(0, 100, 200)
		f.write(2, 200, 300)
		f.backfill()
		f.log.Append(0, st.Run(0, 100, 10).InEpoch(7))
		require.NoError(t, f.backfill().Err)
		require.EqualValues(t, 2, f.manifest().EndEpoch)

		// An unclean election takes back epoch 2, and no more.
		elected, broker := f.replica(2), newFakeBroker()
		elected.write(0, 100, 200)
		elected.write(9, 200, 250, 260)
		broker.epochEnds[2], broker.epochEnds[0] = ingest.EpochOffset{Offset: 200, Epoch: 0}, ingest.EpochOffset{Offset: 200, Epoch: 0}
		broker.lead(elected, 9, 260)
		elected.start(broker)
		f.awaitShape("0-100 100-200 200-250")
	})
}

// The broker forgets the old epochs, so it cannot vouch for an archive that ends in one.
func TestAnArchiveThatEndsWithTheLeadersOwnBatchIsNeverTruncated(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.write(7, 0, 100)
		f.backfill()
		f.write(0, 100, 200)
		f.write(9, 200, 210)
		broker := newFakeBroker()
		broker.epochEnds[7] = ingest.EpochOffset{Offset: 200, Epoch: 0}
		broker.lead(f, 9, 210)
		f.start(broker)
		f.awaitShape("0-100 100-200")
		require.Empty(t, f.manifest().Diverged)
	})
}

func TestAnEpochThatCompactionRemovedIsNoDivergence(t *testing.T) {
	for shape, kept := range map[string]st.Batch{"0-100 100-200 200-300": st.Records(90, 100), "0-100 100-300": st.Records(150, 160)} {
		t.Run(shape, func(t *testing.T) {
			simulate(t, func(_ *testing.T, f *fixture) {
				f.write(0, 0, 100)
				f.write(1, 100, 200)
				f.backfill()
				rebuilt, broker := f.replica(2), newFakeBroker()
				rebuilt.log.Append(0, kept, st.Run(200, 300, 10).InEpoch(2))
				rebuilt.log.Append(300)
				broker.policy, broker.epochEnds[1], broker.epochEnds[0] = "compact", ingest.EpochOffset{Offset: 200, Epoch: 0}, ingest.EpochOffset{Offset: 200, Epoch: 0}
				broker.lead(rebuilt, 3, 300)
				rebuilt.start(broker)
				f.awaitShape(shape)
			})
		})
	}
}
