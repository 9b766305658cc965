package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestAgentStartsBeforeItsBrokerAndOutlivesIt(t *testing.T) {
	t.Parallel()
	kafka := testenv.NewKafka(t, testenv.KafkaOptions{})
	broker := kafka.Brokers[0]
	r := newRigOn(t, kafka, testenv.MinIO(t))
	proxy := r.proxy()
	p := r.newPartition("orders", nil)
	p.produce(250)
	broker.Stop()

	agent := r.startAgent()
	comeBack := func() {
		require.Contains(t, agent.waitStatus("/healthz", http.StatusServiceUnavailable), broker.Address)
		require.NoError(t, broker.Start(t.Context()))
		p.produce(250)
		p.waitArchived(p.rolled())
		p.requireCopy(p.rolled())
		agent.waitStatus("/healthz", http.StatusOK)
	}
	require.Empty(t, r.ls(), "only a broker can say what is committed")
	comeBack()

	broker.Kill()
	comeBack()
	requireEachUploadedOnce(t, proxy, p)

	broker.Kill()
	agent.stop()
}

func TestBackfillFromAKilledBroker(t *testing.T) {
	t.Parallel()
	kafka := testenv.NewKafka(t, testenv.KafkaOptions{LogDirs: 2, Properties: map[string]string{"log.preallocate": "true"}})
	r := newRigOn(t, kafka, testenv.Directory(t))
	padded, plain := r.newPartition("padded", nil), r.newPartition("plain", configs{"preallocate": "false"})
	for _, p := range []*partition{padded, plain} {
		p.produce(350)
		p.waitCheckpointed()
	}
	kafka.Brokers[0].Kill()
	segments := padded.segments()
	active := readFile(t, segments[len(segments)-1].path)
	require.Len(t, active, 100_000)
	require.Equal(t, make([]byte, 1000), active[99_000:], "the active segment ends in padding")

	require.Contains(t, r.startBackfill().wait().ok(t), "Copied 700 records")
	padded.requireCopy(350)
	plain.requireCopy(350)
	// Padding is no record, even for one who wants all that there is.
	require.Contains(t, r.startBackfill("--include-uncommitted").wait().ok(t), "Copied 0 records")
}
