package e2e

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestBackfillFromARunningBroker(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	proxy := r.proxy()
	p := r.newPartition("orders", nil)
	p.produce(350)
	p.waitCheckpointed()

	require.Contains(t, r.startBackfill("--dry-run").wait().ok(t), fmt.Sprintf("Would copy %d entries", len(p.segments())))
	require.Empty(t, keys(t, r.bucket))

	require.Contains(t, r.startBackfill("--brokers", r.kafka.Brokers[0].Address).wait().ok(t), "Copied 350 records")
	p.requireCopy(350)
	listed := p.archived()
	require.Contains(t, string(r.object(fmt.Sprintf("_catalog/%s/topics/%s/%s.json", r.kafka.ID, p.topic, listed.TopicID))), `"retention.ms":"-1"`)
	require.Contains(t, r.startBackfill().wait().ok(t), "Copied 0 records")

	// An agent goes on from the middle of the segment where the backfill stopped.
	r.startAgent()
	p.produce(200)
	p.waitArchived(p.rolled())
	p.requireCopy(p.rolled())
	requireEachUploadedOnce(t, proxy, p)
}

func TestBackfillBesideAnAgent(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	p := r.newPartition("orders", nil)
	direct, proxy := r.storeURL, r.proxy()
	agent := r.startAgent()
	p.waitArchived(0)
	r.storeURL = direct

	// The agent's commit is held until a backfill has taken the same offsets.
	overtaken := make(chan struct{})
	held := proxy.Inject(testenv.Rule{Match: isCommit, Times: 1, Fault: func(e *testenv.Exchange) {
		select {
		case <-overtaken:
		case <-t.Context().Done():
		}
		e.Pass()
	}})
	p.produce(350)
	agent.waitFor("it commits", func() bool { return held() == 1 })
	p.waitCheckpointed()
	r.startBackfill().wait().ok(t)
	close(overtaken)

	// Then they race freely.
	for range 3 {
		backfill := r.startBackfill()
		p.produce(300)
		backfill.wait().ok(t)
	}
	p.produce(200)
	p.waitArchived(p.rolled())
	agent.stop()
	p.requireCopy(p.rolled())
}

func TestBackfillInterrupted(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testenv.MinIO(t))
			proxy := r.proxy()
			p := r.newPartition("orders", nil)
			p.produce(650)
			p.waitCheckpointed()
			middle := p.segments()[3].base
			proxy.Inject(testenv.Rule{Fault: testenv.Silence, Match: func(r testenv.Request) bool {
				first, ok := logUpload(r)
				return ok && first == middle
			}})

			backfill := r.startBackfill()
			p.waitArchived(middle)
			if ended := backfill.signal(signal); signal == syscall.SIGINT {
				ended.failed(t, 1, "interrupted", "running it again")
			}
			p.requireCopy(middle) // later segments were uploaded, and must not be committed

			proxy.Heal()
			require.Contains(t, r.startBackfill().wait().ok(t), fmt.Sprintf("Copied %d records", p.end-middle))
			p.requireCopy(p.end)
			for _, s := range p.segments()[:3] {
				require.Equal(t, 1, logUploads(proxy)[s.base])
			}
		})
	}
}
