package restore

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// live restores a fixture to a topic of its own on the shared broker.
type live struct {
	*fixture
	kafka   *testenv.Cluster
	cluster Cluster
}

func newLive(t *testing.T) *live {
	l := &live{fixture: newFixture(t), kafka: testenv.Kafka(t)}
	l.cluster = Cluster{Brokers: l.kafka.Bootstrap(), MapDir: t.TempDir()}
	l.options.Rename = map[string]string{"orders": fmt.Sprint(strings.ReplaceAll(t.Name(), "/", "-"), time.Now().UnixNano())}
	return l
}

func (l *live) name() string { return l.options.Rename["orders"] }

func (l *live) configure(configs map[string]string) {
	_, err := l.archive.UpdateTopic(l.t.Context(), orders.Topic, orders.TopicID, func(t *manifest.Topic) error { t.Configs = configs; return nil })
	require.NoError(l.t, err)
}

func (l *live) produce() ([]*Topic, error) {
	return ToBrokers(l.t.Context(), l.archive, l.cluster, l.options)
}

// connect returns a client, and a topic as the seeding would give it to that.
func (l *live) connect(configs map[string]string) (*client, *Topic) {
	c, err := connect(l.t.Context(), l.cluster)
	require.NoError(l.t, err)
	l.t.Cleanup(c.kafka.Close)
	source := manifest.Topic{Name: orders.Topic, ID: orders.TopicID, Partitions: 1, Configs: configs}
	return c, &Topic{Name: l.name(), Source: source}
}

// requireOverrides waits, since a broker hears of a change a moment after the controller has answered.
func (l *live) requireOverrides(want map[string]string) {
	l.t.Helper()
	c, _ := l.connect(nil)
	require.EventuallyWithT(l.t, func(t *assert.CollectT) {
		got, err := c.overrides(l.t.Context(), l.name())
		require.NoError(t, err)
		require.Equal(t, want, got)
	}, 20*time.Second, 20*time.Millisecond)
}

func (l *live) requireAbsent(name string) {
	l.t.Helper()
	c, _ := l.connect(nil)
	found, err := c.describe(l.t.Context(), name)
	require.NoError(l.t, err)
	require.Nil(l.t, found)
}

// addTopic archives another topic, and returns the name of its target.
func (l *live) addTopic(name string, change func(*manifest.Topic), pieces ...segmenttest.Piece) string {
	archivetest.Add(l.t, l.archive, layout.Partition{Topic: name, TopicID: orders.TopicID}, 0, pieces...)
	_, err := l.archive.UpdateTopic(l.t.Context(), name, orders.TopicID, func(t *manifest.Topic) error {
		change(t)
		return nil
	})
	require.NoError(l.t, err)
	l.options.Rename[name] = l.name() + "-" + name
	return l.options.Rename[name]
}

func notesOf(t *Topic) string { return strings.Join(t.Notes, "\n") }

// requireRecords restores, and expects the records that had these offsets.
func (l *live) requireRecords(old ...int64) *Topic {
	l.t.Helper()
	topics, err := l.produce()
	require.NoError(l.t, err)
	ctx, cancel := context.WithTimeout(l.t.Context(), time.Minute)
	defer cancel()
	client := l.kafka.NewClient(l.t, kgo.ConsumeTopics(l.name()))
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, l.name())
	require.NoError(l.t, err)
	require.EqualValues(l.t, len(old), ends[l.name()][0].Offset)
	for len(old) > 0 {
		fetches := client.PollFetches(ctx)
		require.NoError(l.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			require.Contains(l.t, string(r.Value), fmt.Sprint(old[0]))
			require.Equal(l.t, at(old[0]).Timestamp, r.Timestamp.UnixMilli())
			old = old[1:]
		}
	}
	return topics[0]
}

func upTo(end int64) (offsets []int64) {
	for offset := range end {
		offsets = append(offsets, offset)
	}
	return offsets
}

// forgetful loses the answer to every other produce request.
type forgetful struct {
	net.Conn
	requests *atomic.Int32
	deaf     atomic.Bool
}

func (c *forgetful) Write(p []byte) (int, error) {
	c.deaf.Store(kmsg.Key(be.Uint16(p[4:])) == kmsg.Produce && c.requests.Add(1)%2 == 1)
	return c.Conn.Write(p)
}

func (c *forgetful) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.deaf.Load() {
		return 0, net.ErrClosed
	}
	return n, err
}

func TestLostAnswersMakeNoDuplicates(t *testing.T) {
	l := newLive(t)
	l.add(0, segmenttest.Run(0, 50, 7))
	l.configure(map[string]string{"max.message.bytes": "600", "some.vendor.config": "1"})
	var requests atomic.Int32
	l.cluster.Security = []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &forgetful{Conn: conn, requests: &requests}, err
	})}
	topic := l.requireRecords(upTo(50)...)
	require.Greater(t, requests.Load(), int32(3))
	require.Contains(t, strings.Join(topic.Notes, "\n"), "left out the config some.vendor.config")
}

func TestOnlyCommittedRecordsAreProduced(t *testing.T) {
	l := newLive(t)
	l.add(0, segmenttest.Legacy{Magic: 1, First: 0, End: 2, Gzip: true}, segmenttest.Txn(1, 2, 3))
	l.add(5, segmenttest.Txn(1, 5, 6), segmenttest.Txn(2, 6, 7), segmenttest.Txn(3, 7, 8))
	l.add(8, segmenttest.Marker(1, 8, segmenttest.Commit), segmenttest.Marker(2, 9, segmenttest.Abort), segmenttest.Records(10, 11))
	_, err := l.produce()
	require.ErrorContains(t, err, "gap at offsets [3, 5)")
	topics, err := l.kafka.Admin.ListTopics(t.Context())
	require.NoError(t, err)
	require.False(t, topics.Has(l.name()))

	l.options.Reader.SkipGaps = true
	l.requireRecords(0, 1, 5, 10)
}

func TestABatchThatExpandsIsProducedInPartsUpToTheRecordLimit(t *testing.T) {
	l := newLive(t)
	batch := segmenttest.Expanding(segmenttest.Gzip, 0, 40, 0)
	for i := range batch.Records {
		size := 50_000
		if i == 30 {
			size = 3 << 20 // the target takes it only compressed
		}
		batch.Records[i].Value = fmt.Appendf(nil, "%s%d", strings.Repeat(" ", size), i)
	}
	l.add(0, batch)
	l.options.Reader.MaxRecordBytes = 1 << 20
	_, err := l.produce()
	require.ErrorContains(t, err, l.name()+"-0: the record at offset 30 is too large to decode")

	l.options.Reader.MaxRecordBytes = 0
	l.requireRecords(upTo(40)...)
}

func TestDamageMidwayIsSkippedOnRequest(t *testing.T) {
	l := newLive(t)
	first := l.add(0, segmenttest.Records(0, 30))
	key := l.add(30, segmenttest.Records(30, 32), segmenttest.Records(32, 34))
	l.add(34, segmenttest.Records(34, 35))
	l.configure(map[string]string{"max.message.bytes": "600"})
	l.store.Write(key, segmenttest.Flip(segmenttest.Raw(l.store.Read(key))))
	_, err := l.produce()
	require.ErrorContains(t, err, skipAdvice)

	// Damage to what the target has already cannot be skipped: the count of records would shift.
	l.options.Reader.SkipGaps = true
	valid := l.store.Read(first)
	l.store.Write(first, segmenttest.Flip(segmenttest.Raw(valid)))
	require.NoError(t, os.RemoveAll(l.cluster.MapDir))
	_, err = l.produce()
	require.ErrorContains(t, err, "the place to resume is unknown")

	l.store.Write(first, valid)
	topic := l.requireRecords(append(upTo(32), 34)...)
	require.Equal(t, []manifest.Range{{First: 32, End: 34}}, topic.Partitions[0].Skipped)
}

func TestAPartitionWithMoreThanThePlanGivesIsRefused(t *testing.T) {
	l := newLive(t)
	l.add(0, segmenttest.Run(0, 5, 1))
	topic := l.requireRecords(upTo(5)...)
	shorter := topic.plan
	shorter.Done, shorter.Partitions[0].End = false, 3
	data, err := json.Marshal(shorter)
	require.NoError(t, err)
	l.store.Write(layout.RestoreKey("prod", topic.targetID), data)
	require.NoError(t, os.RemoveAll(l.cluster.MapDir))
	_, err = l.produce()
	require.ErrorContains(t, err, "has 5 records, which is more than the archive gives")
}

func TestAPartitionThatLostRecordsGetsNoMore(t *testing.T) {
	p := &producer{end: 3, offsets: &offsetMap{newEnd: 5}, pending: []segment.Record{{}}}
	require.ErrorContains(t, p.sendPending(t.Context(), nil), "has lost records, and now ends at offset 3")
}

func TestTimestampsOfTheFutureAreKept(t *testing.T) {
	const micros = segmenttest.BaseTime * 1000
	l := newLive(t)
	l.add(0, segmenttest.Batch{Time: micros})
	_, err := l.produce()
	require.NoError(t, err)
	found, err := kadm.NewClient(l.kafka.NewClient(t)).ListOffsetsAfterMilli(t.Context(), micros, l.name())
	require.NoError(t, err)
	require.Equal(t, micros, found[l.name()][0].Timestamp)
}

func TestAReplicaThatWasNotRestoredIsNoticed(t *testing.T) {
	l := newLive(t)
	l.add(0, segmenttest.Records(0, 5))
	created, err := l.kafka.Admin.CreateTopic(t.Context(), 1, 1, nil, l.name())
	require.NoError(t, err)
	other := segmenttest.NewDir(t, l.kafka.ID, 2)
	other.Partition(l.name(), 0, (&target{id: created.ID}).formatID())
	_, err = l.restore(other.Path)
	require.NoError(t, err)
	require.Eventually(t, func() bool { _, err := l.kafka.Replicas(t.Context(), l.name(), 0); return err == nil }, time.Minute, 20*time.Millisecond)
	_, err = l.produce()
	require.ErrorContains(t, err, "a replica was started before it was restored")
}

func TestOneTopicsTroubleDoesNotStopTheOthers(t *testing.T) {
	l := newLive(t)
	l.add(0, segmenttest.Records(0, 5))
	refused := l.addTopic("a", func(t *manifest.Topic) { t.CleanupPolicy = "shred" }, segmenttest.Records(0, 5))
	l.addTopic("b", func(*manifest.Topic) {}, segmenttest.Expanding(segmenttest.Gzip, 0, 1, 2<<20))
	l.options.Reader.MaxRecordBytes = 1 << 20

	l.options.DryRun = true
	_, err := l.produce()
	require.ErrorContains(t, err, "would not create topic "+refused)
	l.requireAbsent(l.name())

	l.options.DryRun = false
	topics, err := l.produce()
	require.ErrorAs(t, err, new(PartialError))
	require.ErrorContains(t, topics[0].Err, "cleanup.policy")
	require.False(t, topics[0].Source.Hold)
	require.ErrorContains(t, topics[1].Err, "too large to decode")
	require.False(t, topics[1].plan.Done)
	require.NoError(t, topics[2].Err)
	require.True(t, topics[2].plan.Done)
}

func TestACheckWritesNothing(t *testing.T) {
	l := newLive(t)
	l.add(0, segmenttest.Records(0, 5))
	deleted := l.addTopic("a", func(t *manifest.Topic) { t.State = manifest.Deleted }, segmenttest.Records(0, 5))
	forgotten := l.addTopic("b", func(*manifest.Topic) {}, segmenttest.Records(0, 5))
	require.NoError(t, l.kafka.CreateTopic(t.Context(), l.name(), 1, map[string]string{retentionTime: unlimited}))
	requireLeftAlone := func() []*Topic {
		t.Helper()
		topics, err := l.produce()
		require.ErrorContains(t, err, forgotten+" was not restored by files, and is left alone; leave it out with --exclude b")
		require.NoError(t, topics[0].Err)
		require.False(t, topics[0].Source.Hold || topics[1].Source.Hold)
		l.requireAbsent(deleted)
		l.requireAbsent(forgotten)
		return topics
	}
	l.cluster.Check = true
	topics := requireLeftAlone()
	require.ErrorContains(t, topics[2].Err, "was not restored by files")

	// One topic that was restored by files makes the run a check.
	other := segmenttest.NewDir(t, l.kafka.ID, 2)
	other.Partition(l.name(), 0, topics[2].targetID)
	all, renames := l.options.Match, l.options.Rename
	l.options.Match = func(name, _ string) bool { return name == orders.Topic }
	l.options.Rename, l.options.Until = map[string]string{orders.Topic: l.name()}, at(0)
	_, err := l.restore(other.Path)
	require.NoError(t, err)
	l.options.Match, l.options.Rename, l.cluster.Check = all, renames, false
	topics = requireLeftAlone()
	require.NoError(t, topics[2].Err)
	require.Contains(t, notesOf(topics[2]), "kafka-configs.sh")
}
