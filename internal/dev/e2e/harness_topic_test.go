package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const valueSize = 1000

// configs are a topic's own, by Kafka's names.
type configs = map[string]string

// partition is one on the rig's first broker. It keeps a hard link to each
// segment, so the broker's own bytes outlive its retention.
type partition struct {
	t     *testing.T
	rig   *rig
	topic string
	index int32
	// links is "" for a partition that is checked by reading it back.
	links string
	// acknowledged has the value of each record that the test produced, by offset.
	acknowledged map[int64][]byte
	// keys, if above 0, is how many keys the records take turns at.
	keys int64
	// id, if set, picks one incarnation of the topic in the archive.
	id string
	// end is the offset after the last record that the test produced.
	end int64
	// age is how far in the past the records produced from now on are dated.
	age time.Duration
	// fill, if set, changes each record before it is produced.
	fill func(*kgo.Record)
}

// newTopic creates a topic. Unless overrides say otherwise, it keeps everything,
// in segments of about a hundred records.
func (r *rig) newTopic(name string, count int32, overrides configs) (partitions []*partition) {
	r.t.Helper()
	all := configs{"segment.bytes": "100000", "retention.ms": "-1"}
	maps.Copy(all, overrides)
	require.NoError(r.t, r.kafka.CreateTopic(r.t.Context(), r.prefix+name, count, all))
	for index := range count {
		partitions = append(partitions, r.partition(r.prefix+name, index))
	}
	return partitions
}

// newPartition creates a topic with only one.
func (r *rig) newPartition(topic string, overrides configs) *partition {
	r.t.Helper()
	return r.newTopic(topic, 1, overrides)[0]
}

func (r *rig) partition(topic string, index int32) *partition {
	return &partition{t: r.t, rig: r, topic: topic, index: index, links: r.t.TempDir(), acknowledged: map[int64][]byte{}}
}

// in returns the partition as it is now, for a look at another rig's archive.
func (p *partition) in(r *rig) *partition {
	there := *p
	there.t, there.rig = r.t, r
	return &there
}

func (p *partition) String() string { return fmt.Sprint(p.topic, "-", p.index) }

func (p *partition) dir() string { return p.dirOn(1) }

func (p *partition) dirOn(broker int32) string {
	return p.rig.kafka.Broker(broker).PartitionDir(p.topic, p.index)
}

// produce writes records of valueSize random bytes.
func (p *partition) produce(count int) {
	p.t.Helper()
	p.produceWith(p.rig.kafka.Client, count)
}

// produceWith links segments as it goes. A step is less than any retention.bytes
// in use, so none can come and go unseen.
func (p *partition) produceWith(client *kgo.Client, count int) {
	p.t.Helper()
	const step = 50
	ctx, cancel := context.WithTimeout(p.t.Context(), waitTimeout)
	defer cancel()
	for ; count > 0; count -= step {
		records := make([]*kgo.Record, min(count, step))
		for i := range records {
			records[i] = &kgo.Record{Topic: p.topic, Partition: p.index, Value: make([]byte, valueSize), Timestamp: time.Now().Add(-p.age)}
			_, _ = rand.Read(records[i].Value) // never fails
			if p.keys > 0 {
				records[i].Key = fmt.Append(nil, (p.end+int64(i))%p.keys)
			}
			if p.fill != nil {
				p.fill(records[i])
			}
		}
		require.NoError(p.t, client.ProduceSync(ctx, records...).FirstErr())
		for _, record := range records {
			p.acknowledged[record.Offset] = record.Value
		}
		p.end = records[len(records)-1].Offset + 1
		p.link()
	}
}

func (p *partition) link() {
	if p.links == "" {
		return
	}
	for _, path := range glob(p.t, p.dir(), "*.log") {
		err := os.Link(path, filepath.Join(p.links, filepath.Base(path)))
		if !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) { // both were linked in an earlier step
			require.NoError(p.t, err)
		}
	}
}

// segment is a file that the broker wrote.
type segment struct {
	base int64
	path string
}

// segments returns all that have held records, deleted or not, in order.
func (p *partition) segments() (segments []segment) {
	for _, path := range glob(p.t, p.links, "*.log") {
		segments = append(segments, segment{baseOf(p.t, path), path})
	}
	return segments
}

// rolled returns the offset at which the active segment starts.
func (p *partition) rolled() int64 {
	segments := p.segments()
	return segments[len(segments)-1].base
}

// written returns the batches of the segments below an offset, less any padding.
func (p *partition) written(end int64) []byte {
	var log bytes.Buffer
	for _, s := range p.segments() {
		for _, batch := range batches(readFile(p.t, s.path)) {
			if batch.first < end {
				log.Write(batch.data)
			}
		}
	}
	return log.Bytes()
}

func (p *partition) logStart() int64 {
	p.t.Helper()
	starts, err := p.rig.kafka.Admin.ListStartOffsets(p.t.Context(), p.topic)
	require.NoError(p.t, errors.Join(err, starts.Error()))
	return starts[p.topic][p.index].Offset
}

// configure changes a config of the whole topic.
func (p *partition) configure(name, value string) {
	p.t.Helper()
	altered, err := p.rig.kafka.Admin.AlterTopicConfigs(p.t.Context(), []kadm.AlterConfig{{Name: testenv.ConfigName(name), Value: &value}}, p.topic)
	require.NoError(p.t, err)
	require.NoError(p.t, altered[0].Err)
}

// expire shortens the topic's retention, and waits until the broker has unlinked every record.
func (p *partition) expire() {
	p.t.Helper()
	// The links become copies, or they and not the agent would be keeping the disk space.
	for _, s := range p.segments() {
		data := readFile(p.t, s.path)
		require.NoError(p.t, errors.Join(os.Remove(s.path), os.WriteFile(s.path, data, 0o600)))
	}
	p.configure("retention.ms", "1")
	waitFor(p.t, fmt.Sprint("the broker has deleted all of ", p), func() bool {
		return p.logStart() == p.end && len(glob(p.t, p.dir(), "*.log*")) == 1
	})
}

// waitCheckpointed waits until the disk says that all is committed, which is what a backfill goes by.
func (p *partition) waitCheckpointed() {
	p.t.Helper()
	p.waitCheckpointedOn(1)
}

func (p *partition) waitCheckpointedOn(broker int32) {
	p.t.Helper()
	waitFor(p.t, fmt.Sprint("the broker has noted the high watermark of ", p), func() bool {
		text, _ := os.ReadFile(filepath.Join(p.dirOn(broker), "..", "replication-offset-checkpoint")) // it may not exist yet
		return bytes.Contains(text, fmt.Appendf(nil, "\n%s %d %d\n", p.topic, p.index, p.end))
	})
}
