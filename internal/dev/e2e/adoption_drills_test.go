package e2e

import (
	"flag"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

var adoptionDrills = flag.Bool("adoption", false, "run the slow tests of adoption, as make test-adoption does")

// lostName is the name of the archive that the drills restore from.
const lostName = "production"

// drill is one attempt to restore the ledger. It has a copy of the store, and names of its own for the topics.
type drill struct {
	*rig
	ledger *ledger
	source *rig
	// before is the store's contents at the start.
	before map[string]string
}

// The drills share a source and a target. They take turns, since a log directory has one restore at a time.
func TestAdoptionDrills(t *testing.T) {
	if !*adoptionDrills {
		t.Skip("make test-adoption runs it")
	}
	source := newRig(t, testenv.MinIO(t))
	l := newLedger(source, "--cluster", lostName)
	target := testenv.NewKafka(t, testenv.KafkaOptions{Brokers: 3, LogDirs: 2, Properties: configs{
		"broker.session.timeout.ms": "12000",
		// Long enough for a restore to run again before a restarted broker deletes what it has found.
		"log.segment.delete.delay.ms": "20000",
	}})
	archived := contents(t, source.bucket)
	newDrill := func(t *testing.T) *drill {
		d := &drill{newRigOn(t, target, testenv.MinIO(t)), l.clone(), source, archived}
		into := d.bucket.Open(t)
		for key, data := range archived {
			require.NoError(t, into.Put(t.Context(), key, strings.NewReader(data), int64(len(data))))
		}
		return d
	}
	run := func(name string, test func(*drill)) { t.Run(name, func(t *testing.T) { test(newDrill(t)) }) }

	run("dry run", (*drill).dryRun)
	run("plain restore", (*drill).plainRestore)
	run("no tail", (*drill).noTail)
	run("clone", (*drill).clone)
	run("agents first", func(d *drill) { d.withAgents(true) })
	run("agents first with the old name", func(d *drill) { d.withAgents(true, "--cluster", lostName) })
	run("agents last", func(d *drill) { d.withAgents(false) })
	run("agents last with the old name", func(d *drill) { d.withAgents(false, "--cluster", lostName) })
	run("deleted topic", (*drill).deletedTopic)

	run("missing host", (*drill).missingHost)
	run("cancel while staging", (*drill).cancelWhileStaging)
	run("cancel once created", (*drill).cancelOnceCreated)
	run("existing topic", (*drill).existingTopic)
	run("topic created meanwhile", (*drill).topicCreatedMeanwhile)
	run("leader at the wrong offset", (*drill).leaderAtWrongOffset)
	run("follower at the wrong offset", (*drill).followerAtWrongOffset)
	run("restart while staging", (*drill).restartWhileStaging)
	run("restart once placed", (*drill).restartOncePlaced)
	run("restart before creation", (*drill).restartBeforeCreation)

	run("killed beside agents", (*drill).killedBesideAgents)
	t.Run("killed at each step", func(t *testing.T) { killAtEachStep(t, newDrill) })
	run("old agent", (*drill).oldAgent) // it deletes the source's topics
}

// flags choose the topics of some partitions, or else all, and give them the drill's names.
func (d *drill) flags(more []string, partitions ...topicPartition) []string {
	if len(partitions) == 0 {
		partitions = ledgerPartitions
	}
	flags := slices.Concat([]string{"--groups"}, identityFlags(d.ledger.key), more)
	for _, topic := range d.source.topicsOf(partitions) {
		flags = append(flags, "--topic", topic, "--rename", topic+"="+d.prefix+strings.TrimPrefix(topic, d.source.prefix))
	}
	return flags
}

func (d *drill) adopt(more ...string) []string { return d.flags(append(more, "--adopt")) }

// requireAdopted requires the right offsets on the brokers, the groups, the whole history, and topics that take records.
func (d *drill) requireAdopted() {
	d.t.Helper()
	d.requireLogStarts(oldRecords)
	for _, p := range ledgerPartitions {
		require.EqualValues(d.t, savedOffset, committedOffset(d.t, d.kafka, "java", d.prefixed(p)), p)
	}
	d.ledger.requireConsumed(d.rig, 0, ledgerPartitions)
	d.requireGoesOn()
	d.requireTidyLogDirs()
}

// requireGoesOn writes more records, and reads them through the relay with all that came before.
func (d *drill) requireGoesOn(flags ...string) {
	d.t.Helper()
	d.ledger.writeMore(d.rig)
	relay := d.startRelay(append(flags, identityFlags(d.ledger.key)...)...)
	d.ledger.requireServed(d.rig, relay.bootstrap, 0, ledgerPartitions...)
	relay.stop()
}

// inLogDirs returns the paths that match a pattern in any log directory of the target.
func (d *drill) inLogDirs(pattern string) []string {
	return glob(d.t, d.kafka.Dir, filepath.Join("node-*", "data-*", pattern))
}

// requireTidyLogDirs requires that the restore has left only the directories that the brokers use.
// Those that a restarted broker has renamed to "-stray" are the operator's to remove.
func (d *drill) requireTidyLogDirs() {
	d.t.Helper()
	waitEqual(d.t, "what is left in the log directories", func() (want, got []string) {
		got = d.inLogDirs("sediment-*")
		for _, dir := range d.inLogDirs(d.prefix + "*-[0-9]") {
			if len(glob(d.t, dir, "partition.metadata")) == 0 {
				got = append(got, dir)
			}
		}
		return nil, got
	})
}

func (d *drill) requireNoTopics() {
	d.t.Helper()
	for _, p := range ledgerPartitions {
		waitFor(d.t, "there is no topic "+p.topic, func() bool { return d.topicID(p.topic) == "" })
	}
}

// sourceObjects returns the objects of the archive that is restored from.
func sourceObjects(all map[string]string) map[string]string {
	all = maps.Clone(all)
	maps.DeleteFunc(all, func(key, _ string) bool { return !slices.Contains(strings.Split(key, "/"), lostName) })
	return all
}

// requireSourceWhole requires that the source has the objects that it had, and still reads as it did.
func (d *drill) requireSourceWhole() {
	d.t.Helper()
	now := contents(d.t, d.bucket)
	for key, data := range d.before {
		require.Contains(d.t, now, key)
		require.True(d.t, now[key] == data || strings.HasSuffix(key, ".json"), "%s has changed", key)
	}
	d.read(append([]string{"verify", "--deep", "--cluster", lostName}, identityFlags(d.ledger.key)...)...).ok(d.t)
}
