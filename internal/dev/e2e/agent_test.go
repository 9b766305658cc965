package e2e

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestTailGoesAfterMaxUploadInterval(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.produce(130)
	agent := r.startAgent()
	p.waitArchived(p.rolled())
	agent.stop()
	p.requireCopy(p.rolled()) // by default the tail waits an hour

	r.startAgent("--max-upload-interval", "1s", "--rescan-interval", "1h")
	p.waitArchived(130)
	// The active segment grows, and then rolls. Neither sends its first part again.
	for _, count := range []int{10, 150} {
		p.produce(count)
		p.waitArchived(p.end)
		p.requireCopy(p.end)
	}
}

func TestFindsBacklogsNewTopicsAndNewPartitions(t *testing.T) {
	t.Parallel()
	for name, rescan := range map[string]string{"by events alone": "1h", "with rescans": "200ms"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testenv.Directory(t))
			all := r.newTopicOnBothDirs("backlog")
			for _, p := range all {
				p.produce(250)
			}
			agent := r.startAgent("--rescan-interval", rescan)
			all[0].waitArchived(all[0].rolled())

			later := r.newTopicOnBothDirs("later")
			later = append(later, r.addPartition(later[0].topic))
			for _, p := range later {
				p.produce(250)
			}
			all = append(all, later...)
			for _, p := range all {
				p.waitArchived(p.rolled())
				p.requireCopy(p.rolled())
			}
			require.Len(t, r.ls(), len(all), "no other test's topic is archived")
			agent.waitMetric("partitions_led", int64(len(all)))
		})
	}
}

// newTopicOnBothDirs adds partitions until each log directory has one. The
// broker fills the emptier directory, and other tests create topics too.
func (r *rig) newTopicOnBothDirs(name string) []*partition {
	partitions := r.newTopic(name, 2, nil)
	elsewhere := func(p *partition) bool { return filepath.Dir(p.dir()) != filepath.Dir(partitions[0].dir()) }
	for !slices.ContainsFunc(partitions, elsewhere) {
		require.Less(r.t, len(partitions), 20)
		partitions = append(partitions, r.addPartition(partitions[0].topic))
	}
	return partitions
}

func (r *rig) addPartition(topic string) *partition {
	before, err := r.kafka.Admin.ListEndOffsets(r.t.Context(), topic)
	require.NoError(r.t, err)
	p := r.partition(topic, int32(len(before[topic])))
	added, err := r.kafka.Admin.UpdatePartitions(r.t.Context(), int(p.index)+1, topic)
	require.NoError(r.t, err)
	require.NoError(r.t, added.Error())
	waitFor(r.t, "the new partition has a leader", func() bool {
		r.kafka.Client.PurgeTopicsFromClient(topic) // it refuses records for a partition that it has not heard of
		ends, err := r.kafka.Admin.ListEndOffsets(r.t.Context(), topic)
		end, listed := ends.Lookup(topic, p.index)
		return err == nil && listed && end.Err == nil
	})
	return p
}

func TestBrokerConfigSuppliesDirectoriesAndAddress(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	partitions := r.newTopicOnBothDirs("orders")
	startAgent(t, r.runCommand("--broker-config", r.kafka.Brokers[0].ConfigPath))
	for _, p := range partitions {
		p.produce(150)
		p.waitArchived(p.rolled())
		p.requireCopy(p.rolled())
	}
}

func TestRecreatedTopicIsAnotherIncarnation(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	old := r.newPartition("orders", nil)
	agent := r.startAgent("--rescan-interval", "200ms")
	old.produce(150)
	old.waitArchived(old.rolled())
	agent.waitMetric("lag_offsets", old.end-old.rolled())

	// The tail is known to be committed and is not yet due. Only the agent will have it.
	_, err := r.kafka.Admin.DeleteTopic(t.Context(), old.topic)
	require.NoError(t, err)
	waitFor(t, "the directory has gone", func() bool { return old.dir() == "" })
	p := r.newPartition("orders", nil)
	p.produce(350)
	waitFor(t, "both are archived", func() bool {
		lines := p.ls()
		return len(lines) == 2 && lines[0].End == old.end && lines[1].End == p.rolled()
	})

	lines := p.ls()
	old.id, p.id = lines[0].TopicID, lines[1].TopicID
	require.NotEqual(t, old.id, p.id)
	old.requireCopy(old.end)
	p.requireCopy(p.rolled())
}

func TestTransactionsAreDescribed(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("payments", nil)
	producer := r.kafka.NewClient(t, kgo.TransactionalID(p.topic))
	p.produce(100) // the first segment has no transaction
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		require.NoError(t, producer.BeginTransaction())
		p.produceWith(producer, 10)
		require.NoError(t, producer.EndTransaction(t.Context(), outcome))
	}
	require.NoError(t, producer.BeginTransaction())
	p.produceWith(producer, 10)
	id, _, err := producer.ProducerID(t.Context())
	require.NoError(t, err)

	r.startAgent("--max-upload-interval", "100ms")
	p.waitArchived(132)
	p.requireCopy(132)

	entries := p.entries()
	require.Len(t, entries, 2)
	require.NotContains(t, keys(t, r.bucket), entries[0].sibling(".txn"))
	txn := decode[manifest.Transactions](t, r.object(entries[1].sibling(".txn")))
	require.Equal(t, []manifest.Marker{{Producer: id, Offset: 110, Commit: true}}, txn.FirstMarkers)
	require.Equal(t, []manifest.AbortedTransaction{{Producer: id, First: 111, Marker: 121}}, txn.Aborted)
	require.Len(t, txn.Open, 1)
	require.EqualValues(t, 122, txn.Open[0].First)
}
