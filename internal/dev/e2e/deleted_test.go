package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestSegmentsThatAreAlreadyRenamedContinueAnArchive(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", configs{"file.delete.delay.ms": "3600000"})
	first := r.startAgent()
	p.waitEnd(0)
	first.stop()
	p.produce(450)
	p.deleteRecords(p.segments()[2].base)
	waitFor(t, "the broker has renamed two segments", func() bool { return len(glob(t, p.dir(), "*.log.deleted")) == 2 })

	r.startAgent()
	p.waitEnd(p.rolled())
	p.requireCopy(p.rolled())
}

func TestIdlePartitionsOnlySegmentExpires(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	agent := r.startAgent("--rescan-interval", "1h")
	p.waitEnd(0)
	p.produce(30)
	p.expire()
	p.waitEnd(30)
	p.requireCopy(30)
	agent.waitMetric("held_bytes", 0)
}

func TestOutageOfFiveTimesTheRetentionLosesNothing(t *testing.T) {
	t.Parallel()
	const retention = time.Second
	r := newRig(t, testenv.MinIO(t))
	proxy := r.proxy()
	p := r.newPartitionOn("orders", configs{"retention.ms": "1000"}, 1)
	agent := r.startAgent("--max-upload-interval", "500ms")
	p.waitEnd(0)

	proxy.Inject(testenv.Rule{Fault: testenv.Outage})
	began := time.Now()
	for turnovers := 0; turnovers < 5 || time.Since(began) < 5*retention; turnovers++ {
		p.produce(250)
		waitFor(t, "the broker has deleted all that it had", func() bool { return p.logStart() == p.end })
	}
	waitFor(t, "the files are unlinked", func() bool { return len(glob(t, p.dir(), "*.log*")) == 1 })
	require.Zero(t, p.extent()[1])

	proxy.Heal()
	p.waitEnd(p.end)
	p.requireAcknowledged(0, p.end)
	agent.waitMetric("held_bytes", 0)
}
