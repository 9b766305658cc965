package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/manifest"
)

// heldHost is a restore whose requests to the store stop at a chosen one.
type heldHost struct {
	*process
	reached atomic.Bool
	release func()
}

// startHeld starts the restore on one host. If lands, the store carries out the request that it stops at.
func (d *drill) startHeld(b *testenv.Broker, at func(testenv.Request) bool, lands bool, flags []string) *heldHost {
	behind, released := *d.rig, make(chan struct{})
	h := &heldHost{release: sync.OnceFunc(func() { close(released) })}
	behind.proxy().Inject(testenv.Rule{Match: at, Times: 1, Fault: func(e *testenv.Exchange) {
		if lands {
			e.Forward()
		}
		h.reached.Store(true)
		<-released
		if lands || !h.running() {
			e.Drop()
		}
		e.Pass()
	}})
	h.process = behind.startRestores([]*testenv.Broker{b}, flags...)[0]
	d.t.Cleanup(h.release)
	return h
}

// waitBegun waits until a host has begun a restore, which makes it the coordinator, or can go no further.
func (d *drill) waitBegun(h *heldHost) {
	d.t.Helper()
	waitFor(d.t, "the restore has begun", func() bool {
		return h.reached.Load() || !h.running() ||
			slices.ContainsFunc(keys(d.t, d.bucket), func(key string) bool { return path.Base(key) == "state.json" })
	})
}

// holdCoordinator starts all hosts, and returns once the first has stopped before a request.
func (d *drill) holdCoordinator(at func(testenv.Request) bool, flags []string) (*heldHost, []*process) {
	d.t.Helper()
	first := d.startHeld(d.kafka.Brokers[0], at, false, flags)
	d.waitBegun(first)
	hosts := append([]*process{first.process}, d.startRestores(d.kafka.Brokers[1:], flags...)...)
	waitFor(d.t, "the coordinator gets there", func() bool {
		require.True(d.t, first.running(), "the coordinator has ended")
		return first.reached.Load()
	})
	// Otherwise it would soon send the request again.
	require.NoError(d.t, first.cmd.Process.Signal(syscall.SIGSTOP))
	passOn := first.release
	first.release = func() {
		require.NoError(d.t, first.cmd.Process.Signal(syscall.SIGCONT))
		passOn()
	}
	return first, hosts
}

func writes(suffix, text string) func(testenv.Request) bool {
	return func(r testenv.Request) bool {
		return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, suffix) && bytes.Contains(r.Body, []byte(text))
	}
}

var (
	// At oncePlaced every host has put its replicas in place, and no topic exists.
	oncePlaced = writes("/state.json", `"creating"`)
	// At beforeCreation the other hosts know that the topics are about to be created.
	beforeCreation = writes("/archive.json", `"restoring"`)
	// At onceCreated the topics exist, and are neither checked nor linked.
	onceCreated = writes("/plan.json", `"target_id"`)
)

func allFailed(t *testing.T, hosts []*process, parts ...string) {
	t.Helper()
	for _, host := range hosts {
		host.wait().failed(t, 1, parts...)
	}
}

func (d *drill) missingHost() {
	hosts := d.startRestores(d.kafka.Brokers[:2], d.adopt("--wait", "3s")...)
	allFailed(d.t, hosts, "--wait", "broker 3 (127.0.0.1)", "run the same command")
	d.requireNoTopics()
	require.Empty(d.t, d.inLogDirs(d.prefix+"*"), "a topic of the name would start at these offsets")

	hosts = d.startRestores(d.kafka.Brokers[:2], d.adopt()...)
	waitFor(d.t, "a host says whom it is waiting for", func() bool {
		return regexp.MustCompile(`(?i)waiting.*broker 3 `).MatchString(hosts[0].stderr.String())
	})
	allOK(d.t, append(hosts, d.startRestores(d.kafka.Brokers[2:], d.adopt()...)...))
	d.requireAdopted()
}

func (d *drill) cancelWhileStaging() {
	hosts := d.startStaging()
	hosts[0].kill()
	allOK(d.t, d.startRestores(d.kafka.Brokers[:1], d.adopt("--cancel")...))
	hosts[1].wait().failed(d.t, 1, "--cancel")
	d.requireCancelled()
}

// startStaging returns once two hosts have downloaded their replicas. They wait for the third.
func (d *drill) startStaging() []*process {
	hosts := d.startRestores(d.kafka.Brokers[:2], d.adopt()...)
	waitFor(d.t, "two hosts have staged", func() bool {
		return len(slices.DeleteFunc(keys(d.t, d.bucket), func(key string) bool { return path.Ext(key) != ".staged" })) == 2
	})
	return hosts
}

func (d *drill) cancelOnceCreated() {
	_, hosts := d.holdCoordinator(onceCreated, d.adopt())
	for _, host := range hosts {
		host.kill()
	}
	d.restoreEverywhere(d.adopt("--cancel")...)
	d.requireCancelled()
}

// requireCancelled requires that nothing is left, that the source is unsealed, and that the restore can begin anew.
func (d *drill) requireCancelled() {
	d.t.Helper()
	d.requireNoTopics()
	d.requireTidyLogDirs()
	d.requireSourceWhole()
	for key, data := range sourceObjects(contents(d.t, d.bucket)) {
		require.NotContains(d.t, data, `"sealed"`, key)
	}
	d.restoreEverywhere(d.adopt()...)
	d.requireAdopted()
}

func (d *drill) existingTopic() {
	d.newTopic(orders.topic, 3, nil)
	allFailed(d.t, d.startRestores(d.kafka.Brokers, d.adopt()...), "already has topic "+d.prefix+orders.topic, "--exclude")
	require.Equal(d.t, d.before, contents(d.t, d.bucket))
	d.deleteTopic(orders.topic)
	d.restoreEverywhere(d.adopt()...)
	d.requireAdopted()
}

// topicCreatedMeanwhile stands for a client that creates its topic on first use.
func (d *drill) topicCreatedMeanwhile() {
	coordinator, hosts := d.holdCoordinator(oncePlaced, d.adopt())
	d.newTopic(orders.topic, 1, nil)
	coordinator.release()
	allFailed(d.t, hosts, d.prefix+orders.topic, "another client has created it")
	require.NotEmpty(d.t, d.topicID(orders.topic), "it is not the restore's to delete")
	d.deleteTopic(orders.topic)
	d.restoreEverywhere(d.adopt()...)
	d.requireAdopted()
}

// plannedReplicas returns the brokers of a partition, the leader first.
func (d *drill) plannedReplicas(p topicPartition) []int32 {
	all := keys(d.t, d.bucket)
	plan := decode[struct {
		Topics []struct {
			Name     string
			Replicas [][]int32
		}
	}](d.t, d.object(all[slices.IndexFunc(all, func(key string) bool { return path.Base(key) == "plan.json" })]))
	for _, topic := range plan.Topics {
		if topic.Name == d.prefix+p.topic {
			return topic.Replicas[p.index]
		}
	}
	return nil
}

// loseSeed removes the directory of one replica of orders-0 before its broker takes it.
func (d *drill) loseSeed(rank int) []*process {
	coordinator, hosts := d.holdCoordinator(oncePlaced, d.adopt())
	dir := d.kafka.Broker(d.plannedReplicas(orders)[rank]).PartitionDir(d.prefix+orders.topic, 0)
	require.DirExists(d.t, dir)
	require.NoError(d.t, os.RemoveAll(dir))
	coordinator.release()
	return hosts
}

func (d *drill) leaderAtWrongOffset() {
	allFailed(d.t, d.loseSeed(0), d.prefix+"orders-0 with offsets [0, 0)", "same command again")
	waitFor(d.t, "the wrong topic is deleted", func() bool { return d.topicID(orders.topic) == "" })
	d.restoreEverywhere(d.adopt()...)
	d.requireAdopted()
	d.requireSourceWhole()
}

// followerAtWrongOffset is no failure, since a follower copies its leader's log.
func (d *drill) followerAtWrongOffset() {
	allOK(d.t, d.loseSeed(1))
	was := d.plannedReplicas(orders)
	require.NoError(d.t, d.kafka.Assign(d.t.Context(), d.prefix+orders.topic, 0, was[1], was[2], was[0]))
	d.requireAdopted()
}

func (d *drill) restart(b *testenv.Broker) {
	b.Stop()
	require.NoError(d.t, b.Start(d.t.Context()))
}

// requireLogDirsOnline fails if a broker has met a file that was changed under it.
func (d *drill) requireLogDirsOnline() {
	d.t.Helper()
	for _, b := range d.kafka.Brokers {
		dirs, err := d.kafka.Admin.DescribeBrokerLogDirs(d.t.Context(), b.ID, nil)
		require.NoError(d.t, err)
		require.NoError(d.t, dirs.Error())
		require.NotContains(d.t, string(readFile(d.t, b.OutputPath)), "KafkaStorageException")
	}
}

func (d *drill) restartWhileStaging() {
	hosts := d.startStaging()
	d.restart(d.kafka.Brokers[1])
	hosts[1].wait().failed(d.t, 1, "has restarted", "same command again")
	d.requireNoTopics()
	allOK(d.t, append(d.startRestores(d.kafka.Brokers[1:], d.adopt()...), hosts[0]))
	d.requireAdopted()
	d.requireLogDirsOnline()
}

// restartOncePlaced has the broker find directories of topics that do not exist. Only under ZooKeeper does it keep them.
func (d *drill) restartOncePlaced() {
	coordinator, hosts := d.holdCoordinator(oncePlaced, d.adopt())
	d.restart(d.kafka.Brokers[1])
	hosts[1].wait().failed(d.t, 1, "has restarted", "same command again")
	coordinator.release()
	allOK(d.t, append(d.startRestores(d.kafka.Brokers[1:2], d.adopt()...), hosts[0], hosts[2]))
	d.requireAdopted()
	d.requireLogDirsOnline()
}

// restartBeforeCreation comes too late for any host to notice, so only the check of the replicas is left.
func (d *drill) restartBeforeCreation() {
	coordinator, hosts := d.holdCoordinator(beforeCreation, d.adopt())
	d.restart(d.kafka.Brokers[1])
	coordinator.release()
	if testenv.UnderZooKeeper() {
		allOK(d.t, hosts)
	} else {
		allFailed(d.t, hosts, "broker 2 started "+d.prefix+orders.topic, "same command again")
	}
	for _, p := range ledgerPartitions {
		d.requireNeverWrong(p)
	}
	d.restoreEverywhere(d.adopt()...)
	d.requireAdopted()
	d.requireLogDirsOnline()
}

// requireNeverWrong requires that a partition is missing, is closed to producers, or goes on from its joint.
func (d *drill) requireNeverWrong(short topicPartition) {
	d.t.Helper()
	if d.topicID(short.topic) == "" {
		return
	}
	p := d.prefixed(short)
	described, err := d.kafka.Admin.DescribeTopicConfigs(d.t.Context(), p.topic)
	require.NoError(d.t, err)
	for _, config := range described[0].Configs {
		if config.Key == "max.message.bytes" && config.MaybeValue() != "1" {
			records := d.ledger.committed[short]
			require.Greater(d.t, endOffsets(d.t, d.kafka, []topicPartition{p})[p], records[len(records)-1].Offset, p)
		}
	}
}

// killedBesideAgents leaves the topics created and unlinked, with agents and a producer that would use them.
func (d *drill) killedBesideAgents() {
	agents := d.ledger.startAgents(d.rig)
	_, hosts := d.holdCoordinator(onceCreated, d.adopt())
	for _, host := range hosts {
		host.kill()
	}
	for _, a := range agents {
		a.waitLog("a restore has not finished")
	}
	record := &kgo.Record{Topic: d.prefix + orders.topic}
	require.ErrorIs(d.t, d.kafka.NewClient(d.t).ProduceSync(d.t.Context(), record).FirstErr(), kerr.MessageTooLarge)
	d.restoreEverywhere(d.adopt()...)
	d.requireAdopted()
	d.waitLedgerArchived()
	d.ledger.requireOneLog(d.rig)
	d.ledger.requireStoredOnce(d.rig)
	stopAll(agents)
}

// killAtEachStep kills the coordinator, and then another host, at its first step, its second, and so on.
func killAtEachStep(t *testing.T, newDrill func(*testing.T) *drill) {
	for victim, role := range []string{"coordinator", "other host"} {
		for _, lands := range []bool{false, true} {
			t.Run(fmt.Sprint(role, map[bool]string{false: " before", true: " after"}[lands]), func(t *testing.T) {
				step := 0
				for reached := true; reached; {
					step, reached = step+1, false
					t.Run(fmt.Sprint(step), func(t *testing.T) { reached = newDrill(t).killAt(victim, step, lands) })
				}
				require.Greater(t, step, 3)
			})
		}
	}
}

// killAt reports whether the host has that many steps. A step is a write to the store, or a download.
// A kill before the step takes all hosts, and one after it leaves the others running.
func (d *drill) killAt(victim, step int, lands bool) (reached bool) {
	flags, brokers := d.flags([]string{"--adopt"}, payments), d.kafka.Brokers
	isStep := func(r testenv.Request) bool {
		if r.Method != http.MethodGet && r.Method != http.MethodHead || path.Ext(r.URL.Path) == ".log" {
			step--
			return step == 0
		}
		return false
	}
	var held []*heldHost
	var hosts []*process
	for i, b := range brokers {
		at := func(r testenv.Request) bool { return i == victim && isStep(r) }
		held = append(held, d.startHeld(b, at, lands, flags))
		hosts = append(hosts, held[i].process)
		d.waitBegun(held[0])
	}
	waitFor(d.t, "the host gets to the step, or ends", func() bool {
		return held[victim].reached.Load() || !hosts[victim].running()
	})
	reached = held[victim].reached.Load()
	killed := func(i int) bool { return reached && (i == victim || !lands) }
	for i := range hosts {
		if killed(i) {
			hosts[i].kill()
		}
	}
	d.requireNeverWrong(payments)
	for i := range hosts {
		if killed(i) {
			hosts[i] = d.startRestores(brokers[i:i+1], flags...)[0]
		}
	}
	allOK(d.t, hosts)

	d.ledger.requireConsumed(d.rig, 0, []topicPartition{payments})
	require.EqualValues(d.t, savedOffset, committedOffset(d.t, d.kafka, "java", d.prefixed(payments)))
	d.ledger.commit(payments, d.ledger.write(d.rig, d.kafka.NewClient(d.t), payments, 1, 0))
	d.ledger.requireServed(d.rig, d.kafka.Bootstrap()[0], oldRecords, payments)
	source, err := manifest.Open(d.t.Context(), d.bucket.Open(d.t), lostName)
	require.NoError(d.t, err)
	record, err := source.Topic(d.t.Context(), d.source.prefix+payments.topic, d.source.topicID(payments.topic))
	require.NoError(d.t, err)
	require.True(d.t, record.Sealed)
	require.Equal(d.t, d.topicID(payments.topic), record.Successor.TopicID)
	require.Empty(d.t, d.ownArchive().Succeeds().Restoring)
	d.requireTidyLogDirs()
	return reached
}
