package compat

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// settingsTemplate takes the retention of clicks. Every duration that could run out is a century.
const settingsTemplate = `store: ./store
cluster: prod
state_dir: state
log_dir: kafka/node-1/data-0
retention: forever
delete_grace: 36500d
max_upload_interval: 500ms
rescan_interval: 500ms
groups_interval: 500ms
topics:
  - {match: clicks, %s}
  - {match: clicks-copy, upload: false}
  - {match: lagging, max_upload_interval: 1h}
  - {match: payments, retention: topic}
  - {match: "retired-*", on_topic_delete: delete}
  - {match: scratch, on_topic_delete: delete, delete_grace: 0}
`

// oneBatch is a segment size that holds a single record.
const oneBatch = 150

// writeHistory has a binary archive an eventful day of a real broker, so that it
// stores one of everything. It returns the installation as a tarball.
func writeHistory(t *testing.T, binary string) string {
	t.Helper()
	s := newInstallation(t, binary)
	var err error
	s.kafka, err = testenv.StartKafka(t.Context(), s.path(kafkaDir), testenv.KafkaOptions{})
	require.NoError(t, err)
	t.Cleanup(s.kafka.Close)
	require.NoError(t, os.Mkdir(s.path(storeDir), 0o750))
	retired := []string{"retired-1", "retired-2", "retired-3", "retired-4"} // enough to brake their purge

	s.writeOrders()
	s.writeClicks()
	s.writeProfiles()
	for _, topic := range append([]string{"ledger", "sensors", "scratch"}, retired...) {
		s.createTopic(topic, 1, oneBatch)
		s.produce(topic, 0, 3)
	}
	s.configure("retention: forever")
	agent := s.startAgent()
	s.waitArchived(append([]string{"orders", "clicks", "profiles", "ledger", "sensors", "scratch"}, retired...)...)
	s.deleteTopics("scratch")
	s.waitFor("scratch is purged", func() bool { return len(s.list("--topic", "scratch")) == 0 })
	agent.stop()

	s.loseUnarchivedRecords("sensors")
	s.loseArchivedRecord("ledger")
	finishPayments := s.beginPayments()
	s.configure("retention: 36500d, retention_bytes: 1TiB")
	agent = s.startAgent()
	s.waitFor("ledger has diverged", func() bool { return len(s.list("--topic", "ledger")[0].Diverged) > 0 })
	s.produce("ledger", 100, 2)
	finishPayments()
	s.waitArchived("ledger", "sensors", "payments")
	s.deleteTopics(retired...)
	s.commit(s.kafka.Admin, "billing", 42)
	s.waitFor("the deletions and the group are in the catalog", func() bool {
		live := func(p archivedPartition) bool { return p.State == "live" }
		return !slices.ContainsFunc(s.list("--topic", "retired-*"), live) && s.savedOffsets() != ""
	})
	agent.stop()

	s.run("trim", "--topic", "clicks", "--before-offset", "5", "--yes")
	s.run("hold", "--topic", "ledger")
	s.restoreClicks()
	server, admin := s.startServer()
	s.commit(admin, "audit", 7)
	s.commit(admin, "search", 69)
	server.stop()
	s.produce("orders", 70, 2) // left for a later release to archive
	s.kafka.Stop()
	return pack(t, s.dir, configFile, storeDir, stateDir, logDir)
}

func (s *installation) configure(clicksRetention string) {
	require.NoError(s.t, os.WriteFile(s.path(configFile), fmt.Appendf(nil, settingsTemplate, clicksRetention), 0o600))
}

func (s *installation) deleteTopics(topics ...string) {
	deleted, err := s.kafka.Admin.DeleteTopics(s.t.Context(), topics...)
	require.NoError(s.t, err)
	require.NoError(s.t, deleted.Error())
}

// writeOrders makes more segments than a manifest holds without pages.
func (s *installation) writeOrders() {
	s.createTopic("orders", 2, oneBatch)
	s.produce("orders", 0, 70)
	s.sendBatch(s.newProducer(), newRecords("orders", 1, 0, 2))
}

// writeClicks makes one segment that is long enough to have an index, with each codec and each part of a record.
func (s *installation) writeClicks() {
	s.createTopic("clicks", 1, 1<<20)
	for i, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		records := newRecords("clicks", 0, 10*i, 10)
		records[6].Key = nil
		records[7].Value = nil
		records[8].Headers = []kgo.RecordHeader{{Key: "trace", Value: []byte("abc")}, {Key: "null"}}
		records[9].Value = bytes.Repeat([]byte("long "), 40)
		if i == 0 {
			records[0].Value = bytes.Repeat([]byte("longer "), 600)
		}
		s.sendBatch(s.newProducer(kgo.ProducerBatchCompression(codec)), records)
	}
}

// writeProfiles has the cleaner remove the end of each segment, which leaves empty ranges.
func (s *installation) writeProfiles() {
	s.createTopic("profiles", 1, 300)
	producer := s.newProducer(kgo.DisableIdempotentWrite())
	for n := 0; n < 16; n += 4 {
		s.sendBatch(producer, newRecords("profiles", 0, n, 3))
		overwritten := newRecords("profiles", 0, n+3, 1)
		overwritten[0].Key = []byte("same")
		s.sendBatch(producer, overwritten)
	}
	compact := []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}
	altered, err := s.kafka.Admin.AlterTopicConfigs(s.t.Context(), compact, "profiles")
	require.NoError(s.t, err)
	require.NoError(s.t, altered[0].Err)
	s.waitFor("the cleaner has run", func() bool {
		checkpoint, _ := os.ReadFile(s.path(logDir + "/cleaner-offset-checkpoint"))
		replaced, _ := filepath.Glob(s.path(logDir + "/profiles-0/*.deleted"))
		return strings.Contains(string(checkpoint), "profiles") && len(replaced) == 0
	})
}

// beginPayments commits and aborts transactions within one entry, for which no agent may be running.
// With one running, finish does the same across entries, and leaves a transaction open.
func (s *installation) beginPayments() (finish func()) {
	s.createTopic("payments", 1, 1<<20)
	written := 0
	begin := func(id string) *kgo.Client {
		producer := s.newProducer(kgo.TransactionalID(id), kgo.TransactionTimeout(15*time.Minute))
		require.NoError(s.t, producer.BeginTransaction())
		s.sendBatch(producer, newRecords("payments", 0, written, 2))
		written += 2
		return producer
	}
	end := func(producer *kgo.Client, outcome kgo.TransactionEndTry) {
		require.NoError(s.t, producer.EndTransaction(s.t.Context(), outcome))
		written++
		s.waitFor("the marker is written", func() bool { return s.endOffsets("payments")[0].Offset == int64(written) })
	}
	end(begin("a"), kgo.TryCommit)
	end(begin("b"), kgo.TryAbort)
	committedLater, abortedLater := begin("c"), begin("d")
	return func() {
		s.waitArchived("payments")
		end(abortedLater, kgo.TryAbort)
		end(committedLater, kgo.TryCommit)
		begin("open")
		end(begin("e"), kgo.TryCommit)
	}
}

// loseUnarchivedRecords makes a gap. No agent may be running.
func (s *installation) loseUnarchivedRecords(topic string) {
	s.produce(topic, 3, 5)
	s.deleteRecords(topic, 6)
	s.waitFor("the segments are gone", func() bool {
		left, _ := filepath.Glob(s.path(logDir + "/" + topic + "-0/*.log*"))
		return len(left) == 2
	})
}

// loseArchivedRecord restarts the broker without its last segment, as an unclean election would.
func (s *installation) loseArchivedRecord(topic string) {
	s.kafka.Stop()
	files, err := filepath.Glob(s.path(logDir + "/" + topic + "-0/*0[23].*"))
	require.NoError(s.t, err)
	require.NotEmpty(s.t, files)
	for _, file := range files {
		require.NoError(s.t, os.Remove(file))
	}
	require.NoError(s.t, s.kafka.Start(s.t.Context()))
}
