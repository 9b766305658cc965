package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestAgentsFindsTheBrokersArchiveAmongSeveral(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	r.archiveAndStop(r.newPartition("orders", nil))
	_, err := manifest.Claim{Cluster: "other", ClusterID: "another-id"}.Open(t.Context(), r.bucket.Open(t))
	require.NoError(t, err)
	agents := func(flags ...string) result {
		return start(t, command(t, append([]string{"agents", "--json", "--config", r.settings()}, flags...)...)).wait()
	}
	agents().failed(t, 2, "several archives")
	found := agents("--brokers", strings.Join(r.kafka.Bootstrap(), ","))
	require.Contains(t, found.stdout, `"cluster":"`+r.kafka.ID+`"`, found.stderr)
}
