package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/store"
)

const (
	sampleInterval = 250 * time.Millisecond
	// brokerTimeout keeps a broker that is starting from holding up the others' samples for long.
	brokerTimeout = time.Second
	// These values of ListOffsets ask for the log start, and have a follower answer too.
	earliestTimestamp, debuggingReplicaID = -2, -2
)

// logStartMonitor compares every replica's log start with the archive, and uses no code of the agents for that.
type logStartMonitor struct {
	bucket store.Store
	topics topics
	// brokers has a client for each, by id.
	brokers map[int32]*kgo.Client
	// manifestKeys has those found so far. Only the sampling goroutine uses it.
	manifestKeys map[partition]string

	mu          sync.Mutex
	truncations map[partition][]truncation
	seen        logStartTally
}

// logStartTally is what the monitor has seen.
type logStartTally struct {
	// samples counts the log starts above 0 that were compared with a manifest.
	samples int
	// highest is each partition's log start, and moves counts how often that rose.
	highest map[partition]int64
	moves   map[partition]int
}

func newLogStartMonitor(kafka *testenv.Cluster, bucket store.Store, topics topics) (*logStartMonitor, error) {
	m := &logStartMonitor{
		bucket: bucket, topics: topics, brokers: map[int32]*kgo.Client{},
		manifestKeys: map[partition]string{}, truncations: map[partition][]truncation{},
		seen: logStartTally{highest: map[partition]int64{}, moves: map[partition]int{}},
	}
	for _, broker := range kafka.Brokers {
		client, err := kgo.NewClient(kgo.SeedBrokers(broker.Address), kgo.RequestRetries(0))
		if err != nil {
			m.close()
			return nil, fmt.Errorf("make a client for broker %d: %w", broker.ID, err)
		}
		m.brokers[broker.ID] = client
	}
	return m, nil
}

func (m *logStartMonitor) close() {
	for _, client := range m.brokers {
		client.Close()
	}
}

// sample reads the log starts first. The archive can only have grown by the time its manifest is read.
func (m *logStartMonitor) sample(ctx context.Context) error {
	for p, starts := range m.askBrokers(ctx) {
		manifest, err := m.manifestOf(ctx, p)
		if err != nil {
			return err
		}
		if err := m.check(starts, manifest); err != nil {
			return err
		}
	}
	return nil
}

func (m *logStartMonitor) check(starts []logStart, manifest storedManifest) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, start := range starts {
		err = errors.Join(err, checkLogStart(start, manifest, m.truncations[start.partition]))
		m.seen.samples++
		if start.offset > m.seen.highest[start.partition] {
			m.seen.highest[start.partition] = start.offset
			m.seen.moves[start.partition]++
		}
	}
	return err
}

// askBrokers returns the log starts above 0, from the brokers that answer.
func (m *logStartMonitor) askBrokers(ctx context.Context) map[partition][]logStart {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	answers := make(chan []logStart)
	for id := range m.brokers {
		go func() { answers <- m.askBroker(ctx, id) }()
	}
	all := map[partition][]logStart{}
	for range m.brokers {
		for _, start := range <-answers {
			all[start.partition] = append(all[start.partition], start)
		}
	}
	return all
}

func (m *logStartMonitor) askBroker(ctx context.Context, id int32) (starts []logStart) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID = debuggingReplicaID
	for _, name := range m.topics.names() {
		topic := kmsg.ListOffsetsRequestTopic{Topic: name}
		for _, p := range partitionsOf(name) {
			asked := kmsg.NewListOffsetsRequestTopicPartition()
			asked.Partition, asked.Timestamp = p.Index, earliestTimestamp
			topic.Partitions = append(topic.Partitions, asked)
		}
		request.Topics = append(request.Topics, topic)
	}
	askedAt := time.Now()
	response, err := request.RequestWith(ctx, m.brokers[id].SeedBrokers()[0])
	if err != nil {
		return nil // Faults stop brokers. A run in which the monitor sees no moves fails at its end.
	}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			if answer.ErrorCode == 0 && answer.Offset > 0 {
				starts = append(starts, logStart{partition{topic.Topic, answer.Partition}, id, answer.Offset, askedAt})
			}
		}
	}
	return starts
}

// manifestOf returns the zero manifest if the partition has none.
func (m *logStartMonitor) manifestOf(ctx context.Context, p partition) (storedManifest, error) {
	if m.manifestKeys[p] == "" {
		if err := m.findManifests(ctx); err != nil || m.manifestKeys[p] == "" {
			return storedManifest{}, err
		}
	}
	return readManifest(ctx, m.bucket, m.manifestKeys[p])
}

func (m *logStartMonitor) findManifests(ctx context.Context) error {
	for object, err := range m.bucket.List(ctx, "") {
		if err != nil {
			return fmt.Errorf("list the bucket: %w", err)
		}
		if path.Base(object.Key) != manifestName {
			continue
		}
		parts := strings.Split(object.Key, "/") // They end in the topic, its id, the partition and the name.
		index, err := strconv.ParseInt(parts[len(parts)-2], 10, 32)
		if err != nil {
			return fmt.Errorf("find the partition of %s: %w", object.Key, err)
		}
		m.manifestKeys[partition{parts[len(parts)-4], int32(index)}] = object.Key
	}
	return nil
}

// expectTruncation announces an unclean election. Call rejoined once the old leader is in sync again.
func (m *logStartMonitor) expectTruncation(p partition, t truncation) (rejoined func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := len(m.truncations[p])
	m.truncations[p] = append(m.truncations[p], t)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.truncations[p][i].rejoinedAt = time.Now()
	}
}

func (m *logStartMonitor) tally() logStartTally {
	m.mu.Lock()
	defer m.mu.Unlock()
	return logStartTally{m.seen.samples, maps.Clone(m.seen.highest), maps.Clone(m.seen.moves)}
}
