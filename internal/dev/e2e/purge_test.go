package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/manifest"
)

const purgeAtOnce = "retention: 30d, delete_grace: 0"

// purgeByGC repeats gc. Even a grace of 0 starts by the later of two clocks,
// and ends by the earlier.
func (p *partition) purgeByGC() {
	p.t.Helper()
	waitFor(p.t, "gc purges "+p.topic, func() bool {
		p.rig.gc().ok(p.t)
		return p.record().State == manifest.Purged
	})
	p.requirePurged()
}

func TestDeletedTopicIsPurgedAfterItsGrace(t *testing.T) {
	onS3AndAzure(t, func(t *testing.T, r *rig) {
		r.rules = []string{"retention: 30d, delete_grace: 2s"}
		// The second name begins as the first one's partition does.
		doomed, neighbour := r.newTopic("a", 2, nil), r.newPartition("a-1", nil)
		r.archiveAndStop(doomed[0], doomed[1], neighbour)
		agent := r.startAgent()
		agent.waitMetric("partitions_led", 3)

		began := time.Now().Truncate(time.Millisecond)
		doomed[0].deleteTopic()
		agent.waitLog("its archive goes when the grace ends")
		require.Contains(t, agent.waitDeleted(doomed[0]), `"reason":"topic_deleted"`)
		require.GreaterOrEqual(t, time.Since(began), 2*time.Second, "it went early")
		doomed[0].waitState(manifest.Purged)

		doomed[0].requirePurged()
		neighbour.waitRange(0, neighbour.rolled())
		r.waitOnlyNamed()
	})
}

func TestTopicDeletedWhileNoAgentRan(t *testing.T) {
	onS3AndAzure(t, func(t *testing.T, r *rig) {
		r.rules = []string{purgeAtOnce}
		byGC, byAgent := r.newPartition("by-gc", nil), r.newPartition("by-agent", nil)
		r.archiveAndStop(byGC, byAgent)

		byGC.deleteTopic()
		before := keys(t, r.bucket)
		require.Contains(t, r.read("gc").ok(t), "Without --brokers")
		require.Contains(t, r.gc("--dry-run").ok(t), byGC.topic)
		require.Equal(t, before, keys(t, r.bucket))
		require.Equal(t, manifest.Live, byGC.record().State)
		byGC.purgeByGC()
		byAgent.waitRange(0, byAgent.rolled())

		byAgent.deleteTopic()
		r.startAgent()
		byAgent.waitState(manifest.Purged)
		byAgent.requirePurged()
		r.waitOnlyNamed()
	})
}

func TestDeletedTopicIsKept(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ rule, logged, listed string }{
		"when told to":     {purgeAtOnce + ", on_topic_delete: keep", "its archive is kept", "keep"},
		"under forever":    {"delete_grace: 0", "its archive is kept", "keep"},
		"during its grace": {"retention: 30d", "its archive goes when the grace ends", "purge at "},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testenv.Directory(t))
			kept, control := r.newPartition("kept", nil), r.newPartition("control", nil)
			r.firstRule = fmt.Sprintf("match: %q, %s", control.topic, purgeAtOnce)
			r.rules = []string{test.rule}
			r.archiveAndStop(kept, control)
			kept.deleteTopic()
			control.deleteTopic()

			agent := r.startAgent()
			control.waitState(manifest.Purged)
			agent.waitLog(test.logged)
			r.gc("--confirm").ok(t)
			require.Regexp(t, "deleted .*"+test.listed, r.read("ls", "--topic", kept.topic).ok(t))
			kept.waitRange(0, kept.rolled())
			r.waitOnlyNamed()
		})
	}
}

func TestPurgeLeavesTheNewIncarnation(t *testing.T) {
	onS3AndAzure(t, func(t *testing.T, r *rig) {
		r.rules = []string{purgeAtOnce}
		old := r.newPartition("orders", nil)
		r.archiveAndStop(old)
		r.read("hold").ok(t)
		agent := r.startAgent("--sweep-interval", "1s")
		agent.waitMetric("lag_offsets", old.end-old.rolled()) // so it will save the tail too

		old.deleteTopic()
		fresh := r.newPartition("orders", nil)
		fresh.produce(450)
		fresh.waitRange(0, fresh.rolled())
		old.waitState(manifest.Deleted)
		old.waitRange(0, old.end)
		lines := r.ls()
		require.Len(t, lines, 2)
		require.Equal(t, []string{old.id, fresh.id}, []string{lines[0].TopicID, lines[1].TopicID}, "oldest first")

		ofFresh := func() []string {
			return slices.DeleteFunc(r.named(), func(key string) bool { return !strings.Contains(key, fresh.id) })
		}
		before := ofFresh()
		r.read("hold", "--release").ok(t)
		old.waitState(manifest.Purged)
		old.requirePurged()
		require.Equal(t, before, ofFresh())

		fresh.produce(200)
		fresh.waitRange(0, fresh.rolled())
		r.waitOnlyNamed()
	})
}

func TestMassDeletionWaitsForConfirmation(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	r.rules = []string{purgeAtOnce}
	var all []*partition
	for i := range 5 {
		all = append(all, r.newPartition(fmt.Sprint("topic", i), nil))
	}
	r.archiveAndStop(all...)
	survivor, doomed := all[0], all[1:]
	before := keys(t, r.bucket)
	for _, p := range doomed {
		p.deleteTopic()
	}

	agent := r.startAgent()
	agent.waitLog("none is purged until you run 'sediment gc --confirm'")
	agent.stop()
	require.Equal(t, len(doomed), strings.Count(r.gc().ok(t), "after gc --confirm"))
	require.Contains(t, r.gc("--topic", doomed[0].topic).ok(t), "after gc --confirm", "the brake counts all topics")
	require.Contains(t, r.gc("--confirm", "--dry-run").ok(t), "Would delete")
	require.Contains(t, r.read("ls", "--json").ok(t), `"needs_confirmation":true`)
	require.Equal(t, before, keys(t, r.bucket))

	r.gc("--confirm").ok(t)
	for _, p := range doomed {
		p.requirePurged()
	}
	survivor.waitRange(0, survivor.rolled())
	r.waitOnlyNamed()
}
