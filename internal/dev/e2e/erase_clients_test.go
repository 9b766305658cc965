package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

const (
	// erasedKey is that of every record that must go. Their values have it too.
	erasedKey = "forgotten"

	// oldFormats is the last partition.
	oldFormats = 3

	uncommitted, committed = "read_uncommitted", "read_committed"
)

var isolationLevels = map[string]kgo.IsolationLevel{uncommitted: kgo.ReadUncommitted(), committed: kgo.ReadCommitted()}

// erasedTopic has a partition for each kind of log. All of them end in an erased record, or in its marker.
type erasedTopic struct {
	*rig
	name       string
	partitions []*partition
	// kept has the lines that a consumer must get at each isolation level. Each value starts with its partition.
	kept map[string][]string
	// markers counts those of all partitions.
	markers int
}

func TestClientsReadAnErasedTopicToItsEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	e := &erasedTopic{rig: r, name: r.prefix + "people", kept: map[string][]string{}}
	e.partitions = r.newTopic("people", oldFormats+1, configs{"segment.bytes": "12000"})
	e.fillEachCodec(e.partitions[0])
	e.fillTransactions(e.partitions[1])
	e.send(r.kafka.Client, e.partitions[2], "xxx")
	e.fillOldFormats(e.partitions[oldFormats])
	for _, p := range e.partitions {
		p.waitCheckpointed()
	}
	r.startBackfill().wait().ok(t)
	r.upgrade()

	s := startServe(t, r.bucket.URL, t.TempDir())
	servesErased := func() bool { return strings.Contains(strings.Join(e.readWithKcat(s, uncommitted), ""), erasedKey) }
	require.True(t, servesErased())
	e.partitions[0].erase("--key", erasedKey).ok(t)
	for key, data := range contents(t, r.bucket) {
		require.NotContains(t, data, erasedKey, key)
	}
	r.waitOnlyNamed()
	require.True(t, slices.ContainsFunc(e.partitions[0].entries(), func(l line) bool { return l.Records == 0 }), "a whole entry should go")
	waitFor(t, "a server that has read the records stops serving them", func() bool { return !servesErased() })

	for _, p := range e.partitions {
		p.deleteRecords(p.end) // or the relay would serve the broker's own copy
	}
	relay := r.startRelay()
	e.requireClientsRead(s, relay)
	e.requireRestored()
	r.startAgent("--max-upload-interval", "100ms")
	e.requireFranzReadsOn(s.bootstrap, relay.bootstrap)
}

// send writes one batch, with a record that is erased for each "x" of the pattern, and one that stays for each ".".
func (e *erasedTopic) send(producer *kgo.Client, p *partition, pattern string) (kept []string) {
	records := e.records(p, pattern)
	produceAll(e.t, producer, records...)
	return e.note(p, records)
}

func (e *erasedTopic) records(p *partition, pattern string) (records []*kgo.Record) {
	for i, fate := range pattern {
		offset, key := p.end+int64(i), map[rune]string{'x': erasedKey, '.': "kept"}[fate]
		records = append(records, &kgo.Record{
			Topic: p.topic, Partition: p.index, Offset: offset, Timestamp: time.Now(), Key: []byte(key),
			// A producer compresses only what shrinks.
			Value: fmt.Appendf(nil, "people/%d/%d/%s", p.index, offset, strings.Repeat(key, 8)),
		})
	}
	return records
}

// note returns the lines of the records that stay. Those of a transaction are for the caller to commit.
func (e *erasedTopic) note(p *partition, records []*kgo.Record) (kept []string) {
	for _, record := range records {
		p.end = record.Offset + 1
		if string(record.Key) != erasedKey {
			kept = append(kept, recordLine(record.Offset, record.Value))
		}
	}
	e.kept[uncommitted] = append(e.kept[uncommitted], kept...)
	if !records[0].Attrs.IsTransactional() {
		e.kept[committed] = append(e.kept[committed], kept...)
	}
	return kept
}

func (e *erasedTopic) fillEachCodec(p *partition) {
	for _, producer := range e.producerForEachCodec() {
		for _, pattern := range []string{"xxx", "x..", "...", ".x.x.", "..x"} {
			e.send(producer, p, pattern)
		}
	}
	// Several entries, and more than any reader here fetches at once.
	eager := e.kafka.NewClient(e.t, kgo.ProducerLinger(0))
	for range 160 {
		e.send(eager, p, "x")
	}
	e.send(eager, p, "..x")
	e.send(eager, p, "x")
}

// fillTransactions has one producer, so a client that misses an abort also drops what is committed next.
func (e *erasedTopic) fillTransactions(p *partition) {
	producer := e.kafka.NewClient(e.t, kgo.TransactionalID(p.topic), kgo.TransactionTimeout(2*waitTimeout),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	for _, transaction := range []struct {
		outcome kgo.TransactionEndTry
		batches []string
	}{
		{kgo.TryCommit, []string{"x.", "xx", ".x"}},
		{kgo.TryAbort, []string{"xx", "x.", "xx"}},
		{kgo.TryCommit, []string{"xx", "x"}},
		{kgo.TryAbort, []string{"xx", "x"}},
		{kgo.TryCommit, []string{"xx", ".."}},
		{kgo.TryAbort, append(slices.Repeat([]string{"xxx"}, 80), ".")}, // across entries
		{kgo.TryCommit, []string{"."}},
		{kgo.TryCommit, []string{"xx"}},
	} {
		require.NoError(e.t, producer.BeginTransaction())
		for _, pattern := range transaction.batches {
			if kept := e.send(producer, p, pattern); transaction.outcome == kgo.TryCommit {
				e.kept[committed] = append(e.kept[committed], kept...)
			}
		}
		require.NoError(e.t, producer.EndTransaction(e.t.Context(), transaction.outcome))
		p.end++
		e.markers++
	}
	p.waitMarkers()
}

// fillOldFormats archives a disk that the test writes, since no broker here writes message formats 0 and 1.
func (e *erasedTopic) fillOldFormats(p *partition) {
	p.pin()
	disk := st.NewDir(e.t, e.kafka.ID, 2)
	log := disk.Partition(p.topic, p.index, p.id)
	for magic := range int8(2) {
		for _, compression := range []st.Compression{{}, st.Gzip, st.Xerial} {
			for _, pattern := range []string{"x..", "xx", "..", ".x.x"} {
				records, messages := e.records(p, pattern), st.Encoded{Magic: magic, Compression: compression}
				for _, record := range records {
					messages.Records = append(messages.Records, *record)
				}
				log.Append(0, messages)
				e.note(p, records)
			}
		}
	}
	log.SetHighWatermark(p.end)
	e.read("backfill", "--log-dir", disk.Path).ok(e.t)

	// The broker's own log starts where that disk ends.
	var filler []*kgo.Record
	for range p.end {
		filler = append(filler, &kgo.Record{Topic: p.topic, Partition: p.index})
	}
	filler[0].Value = make([]byte, 11900) // so that the next batch starts a segment
	produceAll(e.t, e.kafka.Client, filler[1:]...)
	produceAll(e.t, e.kafka.Client, filler[0])
	logStart := p.end
	e.send(e.kafka.Client, p, "x")
	p.deleteRecords(logStart)
	p.waitSegmentsFrom(logStart)
}

func (e *erasedTopic) requireClientsRead(s, relay *server) {
	relayed := e.startJava(relay, committed)
	for level := range isolationLevels {
		java := e.startJava(s, level)
		requireLines(e.t, e.newFormat(level), e.readWithKcat(s, level), "librdkafka at "+level)
		requireLines(e.t, e.newFormat(level), e.readWithKcat(relay, level), "librdkafka through the relay at "+level)
		requireLines(e.t, e.kept[level], java(), "Java at "+level)
	}
	requireLines(e.t, e.kept[committed], relayed(), "Java through the relay")
}

// newFormat returns the kept lines of the partitions before oldFormats.
func (e *erasedTopic) newFormat(level string) []string {
	return slices.DeleteFunc(slices.Clone(e.kept[level]), func(line string) bool { return strings.Contains(line, fmt.Sprint("people/", oldFormats)) })
}

// readWithKcat reads until it has seen the end of each partition. It leaves out oldFormats, since
// librdkafka 2.14 cannot parse such messages in a recent Fetch, whether or not any was erased.
func (e *erasedTopic) readWithKcat(s *server, level string) (lines []string) {
	for index := range oldFormats {
		cmd := testenv.RecentKcat(e.t, "-C", "-b", s.bootstrap, "-t", e.name, "-p", fmt.Sprint(index), "-o", "beginning", "-e", "-f", `%o %s\n`,
			"-X", "isolation.level="+level, "-X", "check.crcs=true", "-X", "max.partition.fetch.bytes=500", "-X", "fetch.wait.max.ms=20")
		for printed := range strings.Lines(start(e.t, cmd).wait().ok(e.t)) {
			lines = append(lines, strings.TrimSpace(printed))
		}
	}
	return lines
}

// startJava returns a function that waits until the consumer has committed the end of each partition.
func (e *erasedTopic) startJava(s *server, level string) func() []string {
	group := e.prefix + level
	consumer := start(e.t, testenv.KafkaToolCommand(e.t, consoleConsumer, "--bootstrap-server", s.bootstrap, "--topic", e.name,
		"--group", group, "--from-beginning", "--isolation-level", level, "--property", "print.offset=true",
		"--consumer-property", "auto.commit.interval.ms=100", "--consumer-property", "max.partition.fetch.bytes=500",
		"--consumer-property", "fetch.max.wait.ms=20"))
	return func() (lines []string) {
		admin := kadm.NewClient(newClient(e.t, s.bootstrap))
		waitFor(e.t, "the Java consumer is at the end", func() bool {
			require.True(e.t, consumer.running(), consumer.stderr.String())
			offsets, err := admin.FetchOffsets(e.t.Context(), group)
			require.NoError(e.t, err)
			return !slices.ContainsFunc(e.partitions, func(p *partition) bool { return offsets[e.name][p.index].At != p.end })
		})
		printed := consumer.signal(syscall.SIGTERM).stdout
		for _, fields := range regexp.MustCompile(`(?m)^Offset:(\d+)\t(.*)$`).FindAllStringSubmatch(printed, -1) {
			lines = append(lines, fields[1]+" "+fields[2])
		}
		return lines
	}
}

// requireRestored restores the files onto the running broker, under another name.
func (e *erasedTopic) requireRestored() {
	restored := &erasedTopic{rig: e.rig, name: e.name + ".restored", kept: map[string][]string{}}
	for level, lines := range e.kept {
		restored.kept[level] = slices.Clone(lines)
	}
	e.restoreEverywhere("--topic", e.name, "--rename", e.name+"="+restored.name)
	var files []string
	for _, source := range e.partitions {
		p := e.partition(restored.name, source.index)
		p.end = source.end
		restored.partitions = append(restored.partitions, p)
		if p.index != oldFormats { // the tool describes those in other words
			files = slices.Concat(files, glob(e.t, e.download(source.entries()), "*"), glob(e.t, p.dir(), "*.log"))
		}
	}
	records, complaints := readDump(testenv.DumpLogSegments(e.t, "--files", strings.Join(files, ",")))
	// A small entry needs no index.
	require.Empty(e.t, slices.DeleteFunc(complaints, func(line string) bool { return strings.HasSuffix(line, "index is empty.") }))
	require.EqualValues(e.t, 2*(len(e.newFormat(uncommitted))+e.markers), records)

	restored.requireFranzReadsOn(e.kafka.Bootstrap()[0])
}

// requireFranzReadsOn adds a record to each partition. The client tells no other way that it has passed the erased ones.
func (e *erasedTopic) requireFranzReadsOn(bootstraps ...string) {
	var consumers []*kgo.Client
	for _, bootstrap := range bootstraps {
		for level, option := range isolationLevels {
			consumer := newClient(e.t, bootstrap, kgo.ConsumeTopics(e.name), kgo.FetchIsolationLevel(option),
				kgo.FetchMaxPartitionBytes(500), kgo.FetchMaxWait(100*time.Millisecond))
			defer consumer.Close()
			requireLines(e.t, e.kept[level], pollLines(e.t, consumer, len(e.kept[level])), "franz-go at "+level+" from "+bootstrap)
			consumers = append(consumers, consumer)
		}
	}
	var added []string
	producer := e.kafka.NewClient(e.t)
	for _, p := range e.partitions {
		end := p.end
		added = append(added, e.send(producer, p, ".")...)
		require.Equal(e.t, end+1, p.end, "the end of %s", p)
	}
	for _, consumer := range consumers {
		requireLines(e.t, added, pollLines(e.t, consumer, len(added)), "franz-go, after the erased records")
	}
}
