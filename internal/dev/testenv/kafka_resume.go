package testenv

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// ResumeKafka starts a single broker on the files that an earlier one left in
// its [Cluster.Dir], so it has the same cluster id and topic ids. It gets new
// ports, and ends with the test.
func ResumeKafka(tb testing.TB, dir string) *Cluster {
	tb.Helper()
	toolDir(tb, kafkaTool())
	c, err := configureKafka(dir, KafkaOptions{})
	require.NoError(tb, err)
	tb.Cleanup(c.Close)
	require.NoError(tb, c.eachNode(tb.Context(), (*Broker).Start))
	require.NoError(tb, c.connect(tb.Context()))
	return c
}
