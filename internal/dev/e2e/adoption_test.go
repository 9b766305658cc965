package e2e

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// byAdoption brings the ledger back from a lost cluster, loses the new one too, and brings it back on a third.
func (r *recovery) byAdoption(t *testing.T) {
	l := r.ledger
	adopt := append([]string{"--adopt", "--topic", "*", "--groups"}, identityFlags(l.key)...)

	second := r.ledgerRig.movedTo(t, r.kafka)
	agents := l.startAgents(second)
	// The brokers create this topic on first use, and only while all three are up.
	waitFor(t, "transactions have a coordinator", func() bool {
		return r.kafka.Admin.FindTxnCoordinators(t.Context(), "any").Error() == nil
	})
	printed := second.restoreEverywhere(adopt...)
	for _, part := range append(slices.Clone(ledgerGroups), "sediment serve") {
		require.Contains(t, printed, part, "the groups lie below the local start")
	}
	second.killLeaderOf(orders)
	second.requireLogStarts(oldRecords)
	l.writeMore(second)
	require.EqualValues(t, oldRecords+20, l.committed[orders][oldRecords+20].Offset, "the first new record")
	l.requireGroupsResume(second)
	l.leaveOpen(second)
	second.waitLedgerArchived()
	second.waitGroupsSaved(oldRecords)
	stopAll(agents)
	r.kafka.Close()

	third := second.movedTo(t, testenv.NewKafka(t, testenv.KafkaOptions{LogDirs: 2}))
	third.restoreEverywhere(append(adopt, "--local", "0")...)
	require.EqualValues(t, oldRecords+40, committedOffset(t, third.kafka, "java", third.prefixed(orders)))
	l.writeMore(third)
	agents = l.startAgents(third)
	third.waitLedgerArchived()
	l.requireOneLog(third)
	l.requireStoredOnce(third)
	l.requireEveryServerAgrees(third)
	third.plainCoverage().ok(t)
	stopAll(agents)
	l.requireFirstEntriesExpire(third)
}

// killLeaderOf returns once each of the ledger's partitions has a live leader again.
func (r *rig) killLeaderOf(p topicPartition) {
	leader := replicasOf(r.t, r.kafka, r.prefixed(p)).Leader
	r.kafka.Broker(leader).Kill()
	for _, p := range ledgerPartitions {
		waitFor(r.t, "the killed broker is out of sync", func() bool {
			replicas, err := r.kafka.Replicas(r.t.Context(), r.prefix+p.topic, p.index)
			return err == nil && !slices.Contains(replicas.ISR, leader)
		})
	}
}

func (l *ledger) requireGroupsResume(r *rig) {
	relay := r.startRelay(identityFlags(l.key)...)
	want := l.lines(savedOffset, ledgerPartitions...)
	var reading sync.WaitGroup
	for _, group := range ledgerGroups {
		reading.Go(func() {
			r.t.Run(group, func(t *testing.T) {
				requireLines(t, want, r.resumeGroup(t, group, relay.bootstrap, len(want)), group)
			})
		})
	}
	reading.Wait()
	require.False(r.t, r.t.Failed())
	require.Positive(r.t, relay.metric("serve_fetched_bytes_total"))
	require.Positive(r.t, relay.metric("serve_relayed_bytes_total"))
	relay.stop()
}

func (l *ledger) requireEveryServerAgrees(r *rig) {
	servers := []*server{startServe(r.t, r.storeURL, r.t.TempDir(), identityFlags(l.key)...)}
	for _, mode := range []string{"kafka-preferred", "archive-preferred", "archive-only"} {
		servers = append(servers, r.startRelay(append(identityFlags(l.key), "--mode", mode)...))
	}
	for _, s := range servers {
		l.requireServed(r, s.bootstrap, 0, ledgerPartitions...)
		s.stop()
	}
}

// requireFirstEntriesExpire shortens the retention, which only the first cluster's old records are past.
func (l *ledger) requireFirstEntriesExpire(r *rig) {
	agents := l.startAgents(r, "--retention", "2d")
	expiring := ledgerPartitions[1:5]
	waitFor(r.t, "the old records have left the store", func() bool {
		for _, data := range contents(r.t, r.bucket) {
			if slices.ContainsFunc(expiring, func(p topicPartition) bool {
				return strings.Contains(data, string(l.committed[p][oldRecords-1].Value))
			}) {
				return false
			}
		}
		return r.ls("--topic", r.prefix+cards.topic)[0].Start == oldRecords
	})
	stopAll(agents)
	l.requireConsumed(r, oldRecords, expiring)
	r.read(append([]string{"verify", "--deep"}, identityFlags(l.key)...)...).ok(r.t)
}
