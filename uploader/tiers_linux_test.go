package uploader

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
)

func TestAReadForTheStatusThatHangsHoldsUpNeitherItNorUploads(t *testing.T) {
	f := newFixture(t)
	f.write(0, 0, 100, 110)
	agent := f.leading(110)
	agent.awaitGauge("lag_offsets", 10)
	// The first segment is archived, so only the status opens its index.
	index := strings.TrimSuffix(f.log.File(0), ".log") + ".index"
	require.NoError(t, os.WriteFile(index, nil, 0o600))
	release := f.hang(index)

	began := time.Now()
	row := agent.Status().Partitions[0]
	require.Less(t, time.Since(began), iotimeout.DefaultTimeout/2)
	require.Nil(t, row.BrokerTier)
	require.Equal(t, tierOf(0, 100), row.ArchiveTier)

	f.write(0, 110, 120)
	agent.broker.lead(f, 0, 120)
	f.awaitShape("0-100 100-110")
	release()
	agent.awaitTiers(tierOf(0, 110), tierOf(0, 120))
}
