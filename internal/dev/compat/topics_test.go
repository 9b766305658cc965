package compat

import (
	"fmt"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// century, in milliseconds, keeps the broker from acting on the age of a recording.
const century = "3153600000000"

func (s *installation) createTopic(name string, partitions int32, segmentBytes int) {
	s.t.Helper()
	configs := map[string]string{
		"segment.bytes": strconv.Itoa(segmentBytes), "segment.ms": century, "retention.ms": century,
	}
	require.NoError(s.t, s.kafka.CreateTopic(s.t.Context(), name, partitions, configs))
}

func (s *installation) newProducer(options ...kgo.Opt) *kgo.Client {
	return s.kafka.NewClient(s.t, append(options, kgo.ManualFlushing())...)
}

// newRecords returns records that are numbered from first.
func newRecords(topic string, partition int32, first, count int) []*kgo.Record {
	records := make([]*kgo.Record, count)
	for i := range records {
		n := first + i
		records[i] = &kgo.Record{
			Topic: topic, Partition: partition, Timestamp: time.Date(2026, 1, 1, 0, 0, n, 0, time.UTC),
			Key: fmt.Append(nil, n), Value: fmt.Appendf(nil, "record %d of %s-%d", n, topic, partition),
		}
	}
	return records
}

func (s *installation) sendBatch(producer *kgo.Client, records []*kgo.Record) {
	s.t.Helper()
	result := kgo.AbortingFirstErrPromise(producer)
	for _, r := range records {
		producer.Produce(s.t.Context(), r, result.Promise())
	}
	require.NoError(s.t, producer.Flush(s.t.Context()))
	require.NoError(s.t, result.Err())
}

// produce writes numbered records to partition 0, each in a batch of its own.
func (s *installation) produce(topic string, first, count int) {
	s.t.Helper()
	producer := s.newProducer(kgo.DisableIdempotentWrite())
	defer producer.Close()
	for n := first; n < first+count; n++ {
		s.sendBatch(producer, newRecords(topic, 0, n, 1))
	}
}

func (s *installation) deleteRecords(topic string, before int64) {
	s.t.Helper()
	var logStart kadm.Offsets
	logStart.AddOffset(topic, 0, before, -1)
	deleted, err := s.kafka.Admin.DeleteRecords(s.t.Context(), logStart)
	require.NoError(s.t, err)
	require.NoError(s.t, deleted.Error())
}

func (s *installation) endOffsets(topic string) map[int32]kadm.ListedOffset {
	s.t.Helper()
	var ends kadm.ListedOffsets
	s.waitFor(topic+" has leaders", func() bool {
		var err error
		ends, err = s.kafka.Admin.ListEndOffsets(s.t.Context(), topic)
		return err == nil && ends.Error() == nil
	})
	return ends[topic]
}

// archivedPartition is a line of ls.
type archivedPartition struct {
	Topic     string     `json:"topic"`
	TopicID   string     `json:"topic_id"`
	Partition int32      `json:"partition"`
	Start     int64      `json:"start_offset"`
	End       int64      `json:"end_offset"`
	State     string     `json:"state"`
	Diverged  [][2]int64 `json:"diverged"`
}

func (s *installation) list(args ...string) []archivedPartition {
	s.t.Helper()
	return decodeLines[archivedPartition](s.t, s.run(append([]string{"ls", "--json"}, args...)...))
}

// waitArchived waits until the archive ends where the broker's log does.
func (s *installation) waitArchived(topics ...string) {
	s.t.Helper()
	for _, topic := range topics {
		s.waitFor(topic+" is archived", func() bool {
			behind := s.endOffsets(topic)
			for _, p := range s.list("--topic", topic) {
				if behind[p.Partition].Offset == p.End {
					delete(behind, p.Partition)
				}
			}
			return len(behind) == 0
		})
	}
}

// commit moves a group to an offset of orders-0, on the broker or on a server of the archive.
func (s *installation) commit(admin *kadm.Client, group string, offset int64) {
	s.t.Helper()
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: "orders", At: offset, LeaderEpoch: -1, Metadata: "left by " + group})
	s.waitFor(group+" has committed", func() bool { return admin.CommitAllOffsets(s.t.Context(), group, offsets) == nil })
}

// startServer serves the archive alone, and returns a client of it.
func (s *installation) startServer() (daemon, *kadm.Client) {
	s.t.Helper()
	address := s.freeAddress()
	server := s.start("serve", "--listen", address)
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(address))
	require.NoError(s.t, err)
	s.t.Cleanup(admin.Close)
	return server, admin
}

// restoreClicks produces a copy of a topic. A second run has only its plan to tell it that all is done.
func (s *installation) restoreClicks() {
	s.t.Helper()
	s.run("restore", "--topic", "clicks", "--rename", "clicks=clicks-copy", "--to-brokers", s.brokers())
}
