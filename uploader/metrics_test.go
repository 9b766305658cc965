package uploader

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/ingest"
)

func TestStoredBytesAreCountedBesideKafkas(t *testing.T) {
	registry := prometheus.NewRegistry()
	var commit ingest.Commit
	commit.Bytes, commit.StoredBytes = 1000, 200
	NewAgent(AgentOptions{Metrics: registry}).metrics.countCommit(commit)
	families, err := registry.Gather()
	require.NoError(t, err)
	counted := map[string]float64{}
	for _, family := range families {
		counted[family.GetName()] = family.GetMetric()[0].GetCounter().GetValue()
	}
	require.EqualValues(t, 1000, counted["sediment_archived_bytes_total"])
	require.EqualValues(t, 200, counted["sediment_archived_stored_bytes_total"])
}
