package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/groups"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// movedTo returns a rig for the same topics and store on another cluster.
func (r *rig) movedTo(t *testing.T, kafka *testenv.Cluster) *rig {
	next := newRigOn(t, kafka, r.bucket)
	next.prefix = r.prefix
	return next
}

// restoreCommand returns the restore that runs on one broker's host.
func (r *rig) restoreCommand(b *testenv.Broker, flags ...string) *exec.Cmd {
	args := []string{"restore", "--store", r.storeURL, "--to-brokers", strings.Join(r.kafka.Bootstrap(), ",")}
	for _, dir := range b.LogDirs {
		args = append(args, "--to-log-dir", dir)
	}
	return command(r.t, append(args, flags...)...)
}

func (r *rig) startRestores(brokers []*testenv.Broker, flags ...string) (hosts []*process) {
	for _, b := range brokers {
		host := start(r.t, r.restoreCommand(b, flags...))
		r.t.Cleanup(func() {
			if r.t.Failed() {
				r.t.Logf("the restore on broker %d printed:\n%s%s", b.ID, &host.stdout, &host.stderr)
			}
		})
		hosts = append(hosts, host)
	}
	return hosts
}

// restoreEverywhere requires that the command succeeds on every host, and returns what the first printed.
func (r *rig) restoreEverywhere(flags ...string) string {
	r.t.Helper()
	return allOK(r.t, r.startRestores(r.kafka.Brokers, flags...))
}

func allOK(t *testing.T, hosts []*process) string {
	t.Helper()
	for _, host := range hosts {
		host.wait().ok(t)
	}
	return hosts[0].stdout.String() + hosts[0].stderr.String()
}

// startAgents starts one beside each broker. They have the same settings on every cluster.
func (l *ledger) startAgents(r *rig, flags ...string) []*agent {
	r.t.Helper()
	agents := l.startUnreadyAgents(r, flags...)
	for _, a := range agents {
		a.waitStatus("/readyz", http.StatusOK)
	}
	return agents
}

func (l *ledger) startUnreadyAgents(r *rig, flags ...string) (agents []*agent) {
	r.t.Helper()
	r.firstRule = fmt.Sprintf("match: %q, upload: true, %s", r.prefix+cards.topic, encodingRule(".log.zst.age", l.key))
	flags = append([]string{
		"--max-upload-interval", "1s", "--groups-interval", "1s", "--delete-grace", "1s",
		"--retention-interval", "500ms", "--rescan-interval", "500ms",
		"--merge", "off", // the tests count and compare stored objects while agents run
	}, flags...)
	for _, b := range r.kafka.Brokers {
		agents = append(agents, startUnreadyAgent(r.t, r.on(b.ID).agentCommand(flags...)))
	}
	return agents
}

func stopAll(agents []*agent) {
	for _, a := range agents {
		a.stop()
	}
}

// topicID returns "" for a topic that the cluster does not have.
func (r *rig) topicID(topic string) string {
	request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(r.prefix + topic)}}}
	response, err := request.RequestWith(r.t.Context(), r.kafka.Client)
	require.NoError(r.t, err)
	if response.Topics[0].TopicID == [16]byte{} {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(response.Topics[0].TopicID[:])
}

// ownArchive returns that of the rig's cluster, where the store has several.
func (r *rig) ownArchive() *manifest.Archive {
	r.t.Helper()
	a, err := manifest.Claim{ClusterID: r.kafka.ID}.Find(r.t.Context(), r.bucket.Open(r.t))
	require.NoError(r.t, err)
	return a
}

// waitLedgerArchived waits until the cluster's own archive ends where its logs do.
func (r *rig) waitLedgerArchived() {
	r.t.Helper()
	a := r.ownArchive()
	for _, short := range ledgerPartitions {
		p := r.prefixed(short)
		end := endOffsets(r.t, r.kafka, []topicPartition{p})[p]
		waitFor(r.t, fmt.Sprint(p, " is archived up to ", end), func() bool {
			id := r.topicID(short.topic)
			m, err := a.Partition(layout.Partition{Topic: p.topic, TopicID: id, Index: p.index}).Load(r.t.Context())
			if errors.Is(err, store.ErrNotFound) {
				return false
			}
			require.NoError(r.t, err)
			topic, err := a.Topic(r.t.Context(), p.topic, id)
			require.NoError(r.t, err)
			return m.End == end && topic.CleanupPolicy != ""
		})
	}
}

// waitGroupsSaved waits until the cluster's own archive has each group at an offset or later in all four topics.
func (r *rig) waitGroupsSaved(least int64) {
	r.t.Helper()
	a := r.ownArchive()
	waitFor(r.t, "the groups are saved", func() bool {
		positions, err := groups.Load(r.t.Context(), a)
		require.NoError(r.t, err)
		positions = slices.DeleteFunc(positions, func(p groups.Position) bool {
			return !strings.HasPrefix(p.Topic, r.prefix) || p.Offsets[0].Offset < least
		})
		return len(positions) == 4*len(ledgerGroups)
	})
}

// contents returns every object of a store.
func contents(t *testing.T, bucket testenv.Bucket) map[string]string {
	t.Helper()
	source, objects := bucket.Open(t), map[string]string{}
	for object, err := range source.List(t.Context(), "") {
		require.NoError(t, err)
		data, _, err := source.Get(t.Context(), object.Key)
		if !errors.Is(err, store.ErrNotFound) { // an agent may be running
			require.NoError(t, err)
			objects[object.Key] = string(data)
		}
	}
	return objects
}
