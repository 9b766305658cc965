package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// onS3AndAzure runs a test on each of the two, with a rig on the shared cluster.
func onS3AndAzure(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, name := range []string{"s3", "azure"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, remoteStores[name](t)))
		})
	}
}

// startRetentionAgent applies retention promptly. Its sweeps stay an hour apart, so
// that none covers for a deletion that leaves objects behind.
func (r *rig) startRetentionAgent(flags ...string) *agent {
	r.t.Helper()
	return r.startAgent(append([]string{"--retention-interval", "200ms", "--rescan-interval", "500ms"}, flags...)...)
}

// archiveAndStop has an agent archive some records of each partition.
func (r *rig) archiveAndStop(partitions ...*partition) {
	r.t.Helper()
	for _, p := range partitions {
		p.produce(250)
	}
	agent := r.startAgent()
	for _, p := range partitions {
		p.waitEnd(p.rolled())
	}
	agent.stop()
}

func (r *rig) gc(flags ...string) result {
	r.t.Helper()
	return r.read(append([]string{"gc", "--brokers", strings.Join(r.kafka.Bootstrap(), ",")}, flags...)...)
}

// pin ties p to the incarnation that its topic has now.
func (p *partition) pin() {
	waitFor(p.t, fmt.Sprint("the broker has noted the topic id of ", p), func() bool {
		text, _ := os.ReadFile(filepath.Join(p.dir(), "partition.metadata")) // it may not exist yet
		_, id, _ := strings.Cut(string(text), "topic_id: ")
		p.id = strings.TrimSpace(id)
		return p.id != ""
	})
}

func (p *partition) deleteTopic() {
	p.t.Helper()
	_, err := p.rig.kafka.Admin.DeleteTopic(p.t.Context(), p.topic)
	require.NoError(p.t, err)
	waitFor(p.t, fmt.Sprint("the broker has let go of ", p), func() bool { return p.dir() == "" })
}

func (p *partition) deleteRecords(before int64) {
	p.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(p.topic, p.index, before, -1)
	deleted, err := p.rig.kafka.Admin.DeleteRecords(p.t.Context(), offsets)
	require.NoError(p.t, errors.Join(err, deleted.Error()))
}

// record returns what the catalog says of a pinned partition's topic.
func (p *partition) record() manifest.Topic {
	p.t.Helper()
	topic, err := p.rig.archive().Topic(p.t.Context(), p.topic, p.id)
	require.NoError(p.t, err)
	return topic
}

func (p *partition) waitState(state manifest.State) {
	p.t.Helper()
	waitFor(p.t, fmt.Sprint(p.topic, " is ", state), func() bool { return p.record().State == state })
}

// waitMarkers waits until no transaction is open. A broker writes a marker only after it has answered the producer.
func (p *partition) waitMarkers() {
	p.t.Helper()
	kafka, only := p.rig.kafka, topicPartition{p.topic, p.index}
	waitFor(p.t, fmt.Sprint("every marker of ", p, " is written"), func() bool {
		stable := listedOffsets(p.t, kafka.Admin.ListCommittedOffsets, []topicPartition{only})[only]
		return stable == endOffsets(p.t, kafka, []topicPartition{only})[only]
	})
}

// waitEqual is waitFor with a failure that shows the difference.
func waitEqual[T any](t *testing.T, what string, poll func() (want, got T)) {
	t.Helper()
	want, got := poll()
	for deadline := time.Now().Add(waitTimeout); !assert.ObjectsAreEqual(want, got) && time.Now().Before(deadline); want, got = poll() {
		time.Sleep(pollInterval)
	}
	require.Equal(t, want, got, what)
}

// extent returns where the archive of p starts and ends, or -1 twice while there
// is none. It is far cheaper to poll than ls.
func (p *partition) extent() [2]int64 {
	p.t.Helper()
	if p.id == "" {
		p.pin()
	}
	m, err := p.rig.archive().Partition(layout.Partition{Topic: p.topic, TopicID: p.id, Index: p.index}).Load(p.t.Context())
	if errors.Is(err, store.ErrNotFound) {
		return [2]int64{-1, -1}
	}
	require.NoError(p.t, err)
	return [2]int64{m.Start(), m.End}
}

func (p *partition) waitEnd(end int64) {
	p.t.Helper()
	waitFor(p.t, fmt.Sprint(p, " is archived up to ", end), func() bool { return p.extent()[1] >= end })
}

// waitRange waits until the archive answers for exactly these offsets. It then
// requires one entry for each of the broker's segments that has any of them.
func (p *partition) waitRange(first, end int64) {
	p.t.Helper()
	waitEqual(p.t, fmt.Sprint("the archived offsets of ", p), func() (want, got [2]int64) { return [2]int64{first, end}, p.extent() })
	segments := slices.DeleteFunc(p.segments(), func(s segment) bool { return s.base >= end || first == end })
	for len(segments) > 1 && segments[1].base <= first {
		segments = segments[1:]
	}
	entries := p.entries()
	require.Len(p.t, entries, len(segments), "entries of %s", p)
	for i, entry := range entries {
		stored, _, err := p.rig.archive().Store().Get(p.t.Context(), entry.Key)
		require.NoError(p.t, err)
		require.Equal(p.t, segments[i].base, entry.Start)
		require.True(p.t, bytes.Equal(readFile(p.t, segments[i].path), stored), "%s is not the broker's segment", entry.Key)
	}
}

// waitDeleted waits for a log line about a deletion from p, and returns it.
func (a *agent) waitDeleted(p *partition) (found string) {
	a.t.Helper()
	a.waitFor(fmt.Sprint("it logs a deletion from ", p), func() bool {
		for found = range strings.Lines(a.stderr.String()) {
			if strings.Contains(found, `"message":"deleted"`) && strings.Contains(found, `"`+p.String()+`"`) {
				return true
			}
		}
		return false
	})
	return found
}

func unfinished(t *testing.T, bucket testenv.Bucket) (keys []string) {
	t.Helper()
	for upload, err := range bucket.Open(t).Unfinished(t.Context(), "") {
		require.NoError(t, err)
		keys = append(keys, upload.Key)
	}
	return keys
}
