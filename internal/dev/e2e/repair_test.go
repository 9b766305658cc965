package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/layout"
)

// transact writes transactions of one record, each in a segment of its own, and
// aborts every third. Its marker often lands in the next segment.
func (p *partition) transact(producer *kgo.Client, count int) {
	p.t.Helper()
	for i := range count {
		record := &kgo.Record{Topic: p.topic, Value: bytes.Repeat(fmt.Appendf(nil, "%08d", p.end), 250)}
		commit := i%3 != 1
		require.NoError(p.t, producer.BeginTransaction())
		require.NoError(p.t, producer.ProduceSync(p.t.Context(), record).FirstErr())
		require.NoError(p.t, producer.EndTransaction(p.t.Context(), kgo.TransactionEndTry(commit)))
		p.end = record.Offset + 2
		if commit {
			p.acknowledged[record.Offset] = record.Value
		}
	}
}

// archiveAndDeleteLocally waits until all is archived, and has the broker delete its own copy.
func (p *partition) archiveAndDeleteLocally() {
	p.t.Helper()
	p.waitEnd(p.end)
	p.deleteRecords(p.end)
	waitFor(p.t, fmt.Sprint("the broker has deleted all of ", p), func() bool { return len(glob(p.t, p.dir(), "*.log*")) == 1 })
}

func TestARunningAgentOutlivesEachLossOfMetadata(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	p := r.newPartition("payments", configs{"segment.bytes": "2200"})
	p.links = ""
	producer := r.kafka.NewClient(t, kgo.TransactionalID(p.topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
	agent := r.startRetentionAgent("--sweep-interval", "500ms", "--max-upload-interval", "1s")
	p.transact(producer, 70)
	p.archiveAndDeleteLocally()

	bucket := r.bucket.Open(t)
	manifestKey := r.archive().Partition(layout.Partition{Topic: p.topic, TopicID: p.id}).Key(layout.ManifestName)
	remove := func(matches func(key string) bool) func() {
		return func() {
			doomed := slices.DeleteFunc(keys(t, r.bucket), func(key string) bool { return !matches(key) })
			require.NotEmpty(t, doomed)
			require.NoError(t, bucket.Delete(t.Context(), doomed...))
		}
	}
	named := func(prefix string) func(string) bool {
		return func(key string) bool { return strings.HasPrefix(path.Base(key), prefix) }
	}
	for _, accident := range []struct {
		name, problem string
		strike        func()
	}{
		{"a manifest is deleted", "manifest.json is missing", remove(named("manifest.json"))},
		{"a page is deleted", "page-", remove(named("page-"))},
		{"a topic's record is deleted", "the topic's record is missing", remove(named(p.id + ".json"))},
		{"the archive's record is deleted", "archive.json was removed", remove(named("archive.json"))},
		{"a manifest is put back", "it is kept because", func() {
			older := r.object(manifestKey)
			p.transact(producer, 5)
			p.archiveAndDeleteLocally()
			require.NoError(t, bucket.Put(t.Context(), manifestKey, bytes.NewReader(older), int64(len(older))))
		}},
		{"all but the .log objects are deleted", "archive.json was removed", remove(func(key string) bool { return !strings.HasSuffix(key, ".log") })},
	} {
		t.Log(accident.name)
		accident.strike()
		agent.waitFor("health names the problem: "+accident.problem, func() bool {
			status, body := agent.get("/healthz")
			return status == http.StatusServiceUnavailable && strings.Contains(body, accident.problem) && strings.Contains(body, "sediment repair")
		})
		require.Positive(t, agent.metric("repairs_needed"))
		p.transact(producer, 3)
		r.read("verify").failed(t, 1, "sediment repair")

		output := r.read("repair", "--yes", "--brokers", strings.Join(r.kafka.Bootstrap(), ",")).ok(t)
		require.NotContains(t, output, "doubtful", "the leader confirms the end")
		for line := range strings.Lines(output) {
			if strings.HasPrefix(line, "  sediment hold --release") {
				r.read(slices.Concat([]string{"hold", "--release"}, strings.Fields(line)[5:])...).ok(t)
			}
		}
		p.archiveAndDeleteLocally()
		agent.waitStatus("/healthz", http.StatusOK)
		agent.waitFor("the topic has its policy again", func() bool { return p.record().Policy.Retention != "" })
		agent.waitMetric("repairs_needed", 0)
		r.waitOnlyNamed()

		offsets, values := p.consumed()
		require.Len(t, offsets, len(p.acknowledged))
		require.True(t, slices.IsSorted(offsets))
		require.Equal(t, p.acknowledged, values)
		r.read("verify", "--deep").ok(t)
	}
	record, err := r.archive().Record(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, record.ClusterID)
	require.Equal(t, "delete", p.record().CleanupPolicy)
	agent.stop()
}
