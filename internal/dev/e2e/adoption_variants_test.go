package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

func (d *drill) dryRun() {
	for _, mode := range [][]string{{"--adopt"}, {"--clone"}, nil} {
		// It waits for no other host.
		printed := allOK(d.t, d.startRestores(d.kafka.Brokers[:1], d.flags(append(mode, "--dry-run"))...))
		require.Contains(d.t, printed, d.prefix+orders.topic)
		require.Equal(d.t, d.before, contents(d.t, d.bucket), mode)
		require.Empty(d.t, append(d.inLogDirs("sediment-*"), d.inLogDirs(d.prefix+"*")...), mode)
		d.requireNoTopics()
	}
}

func (d *drill) plainRestore() {
	d.restoreEverywhere(d.flags(nil)...)
	d.requireLogStarts(0)
	d.ledger.writeMore(d.rig)
	d.ledger.requireServed(d.rig, d.kafka.Bootstrap()[0], 0, ledgerPartitions...)
	want := d.ledger.lines(savedOffset, ledgerPartitions...)
	requireLines(d.t, want, d.resumeGroup(d.t, "franz-go", d.kafka.Bootstrap()[0], len(want)), "the group")
	d.restoreEverywhere(d.flags(nil)...)
	d.ledger.requireServed(d.rig, d.kafka.Bootstrap()[0], 0, ledgerPartitions...)
	d.requireTidyLogDirs()
	d.requireSourceWhole()
}

func (d *drill) noTail() {
	proxy := d.proxy()
	d.restoreEverywhere(d.adopt("--local", "0")...)
	for _, request := range proxy.Requests() {
		isLog := strings.Contains(request.URL.Path, ".log")
		require.False(d.t, isLog && strings.Contains(request.URL.Path, orders.topic), "it has downloaded %s", request.URL.Path)
	}
	p := []topicPartition{d.prefixed(orders)}
	require.EqualValues(d.t, len(d.ledger.committed[orders]), listedOffsets(d.t, d.kafka.Admin.ListStartOffsets, p)[p[0]])
	d.requireGoesOn()
}

// clone also does to the clone what would harm a source that was adopted.
func (d *drill) clone() {
	own := []string{"--cluster", d.kafka.ID}
	d.restoreEverywhere(d.flags([]string{"--clone"})...)
	d.requireLogStarts(oldRecords)
	d.requireGoesOn(own...)
	agents := d.ledger.startAgents(d.rig)
	d.waitLedgerArchived()
	d.ledger.requireOneLog(d.rig, own...)
	stopAll(agents)

	agents = d.ledger.startAgents(d.rig, "--retention", "2d", "--on-topic-delete", "delete", "--sweep-interval", "1s")
	waitFor(d.t, "the clone's old records expire", func() bool {
		return d.ls(append(own, "--topic", d.prefix+cards.topic)...)[0].Start == oldRecords
	})
	d.read(append(own, "trim", "--topic", d.prefix+orders.topic, "--all", "--yes")...).ok(d.t)
	d.deleteTopic(cards.topic)
	waitFor(d.t, "the clone is purged", func() bool {
		d.gc(own...).ok(d.t)
		return !strings.Contains(d.read(append(own, "ls", "--json")...).ok(d.t), d.prefix+cards.topic)
	})
	stopAll(agents)
	require.Equal(d.t, d.before, sourceObjects(contents(d.t, d.bucket)))
}

func (r *rig) deleteTopic(topic string) {
	r.t.Helper()
	_, err := r.kafka.Admin.DeleteTopic(r.t.Context(), r.prefix+topic)
	require.NoError(r.t, err)
	waitFor(r.t, "the brokers have let go of "+topic, func() bool {
		return len(glob(r.t, r.kafka.Dir, "node-*/data-*/"+r.prefix+topic+"-[0-9]")) == 0
	})
}

// withAgents gives the new cluster's agents the lost cluster's settings. With the old name, they cannot start first.
func (d *drill) withAgents(first bool, flags ...string) {
	var agents []*agent
	if first {
		agents = d.ledger.startUnreadyAgents(d.rig, append(flags, "--retry-start")...)
	}
	d.restoreEverywhere(d.adopt()...)
	d.ledger.writeMore(d.rig)
	if !first {
		agents = d.ledger.startAgents(d.rig, flags...)
	}
	d.waitLedgerArchived()
	d.ledger.requireOneLog(d.rig)
	d.ledger.requireStoredOnce(d.rig)
	d.requireGoesOn(flags...)
	stopAll(agents)
}

// deletedTopic happens in a cluster that has adopted the topics, so each restore has two links to follow.
func (d *drill) deletedTopic() {
	d.restoreEverywhere(d.adopt()...)
	agents := d.ledger.startAgents(d.rig)
	d.ledger.writeMore(d.rig)
	time.Sleep(2 * time.Millisecond) // timestamps are in whole milliseconds
	earlier, cut := d.ledger.clone(), time.Now()
	d.ledger.writeMore(d.rig)
	d.waitLedgerArchived()

	back := append([]string{"--adopt", "--groups", "--topic", d.prefix + payments.topic}, identityFlags(d.ledger.key)...)
	d.waitGroupsSaved(savedOffset)
	d.deleteTopic(payments.topic)
	d.restoreEverywhere(back...)
	require.EqualValues(d.t, savedOffset, committedOffset(d.t, d.kafka, "java", d.prefixed(payments)))
	d.requireGoesOn()
	d.waitLedgerArchived()
	d.ledger.requireConsumed(d.rig, 0, ledgerPartitions)
	d.ledger.requireStoredOnce(d.rig)

	renamed := d.movedTo(d.t, d.kafka)
	renamed.prefix += "earlier."
	rewind := []string{
		"--adopt", "--topic", d.prefix + orders.topic, "--until-time", fmt.Sprint(cut.UnixMilli()),
		"--rename", d.prefix + orders.topic + "=" + renamed.prefix + orders.topic,
	}
	d.startRestores(d.kafka.Brokers[:1], rewind...)[0].wait().failed(d.t, 1, "is live", "--clone")
	d.deleteTopic(orders.topic)
	d.restoreEverywhere(rewind...)
	added := earlier.write(renamed, d.kafka.NewClient(d.t), orders, 5, 0)
	require.EqualValues(d.t, len(earlier.committed[orders]), added[0].Offset)
	earlier.commit(orders, added)
	earlier.requireServed(renamed, d.startRelay().bootstrap, 0, ledgerPartitions[2:5]...)
	waitFor(d.t, "the agents archive the new topic", func() bool {
		return d.ls("--topic", renamed.prefix+orders.topic)[0].End == added[4].Offset+1
	})
	earlier.requireConsumed(renamed, 0, ledgerPartitions[2:5])
	stopAll(agents)
	d.read(append([]string{"verify", "--deep"}, identityFlags(d.ledger.key)...)...).ok(d.t)
}

// oldAgent brings the lost cluster back, with agents that would upload, expire and purge.
func (d *drill) oldAgent() {
	old := d.source.withStore(d.t, d.bucket)
	agents := d.ledger.startAgents(old, "--cluster", lostName)
	waitFor(d.t, "the old agent has reported", func() bool { return d.read("agents").status == 0 })
	d.startRestores(d.kafka.Brokers[:1], d.adopt()...)[0].wait().failed(d.t, 1, "stop its agents", "--clone")
	stopAll(agents)
	d.restoreEverywhere(d.adopt()...)
	logs := func() []string {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(sourceObjects(contents(d.t, d.bucket)))),
			func(key string) bool { return strings.HasPrefix(key, "_catalog/") })
	}
	sealed, listed := logs(), d.ls("--cluster", lostName)

	d.ledger.clone().write(old, old.kafka.Client, orders, 100, 0)
	agents = d.ledger.startAgents(old, "--cluster", lostName, "--retention", "1d", "--on-topic-delete", "delete", "--sweep-interval", "1s")
	agents[0].waitLog("adopted")
	old.deleteTopic(cards.topic)
	time.Sleep(3 * time.Second) // the grace, and a sweep
	for range 2 {               // a purge needs the deletion confirmed twice
		old.gc("--cluster", lostName, "--confirm").ok(d.t)
		time.Sleep(time.Second)
	}
	stopAll(agents)
	require.Equal(d.t, sealed, logs())
	require.Equal(d.t, listed, d.ls("--cluster", lostName))
	d.requireAdopted()
}
