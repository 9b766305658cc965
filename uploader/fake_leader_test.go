package uploader

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/wire"
)

// fakeLeader speaks enough of Kafka's protocol for a backfill from the brokers. Its topic t has the
// same log in each partition. Hold mu to change it while a backfill runs; onFetch already does.
type fakeLeader struct {
	mu                      sync.Mutex
	clusterID, topicID      string
	partitions              int32
	cleanupPolicy           string
	tiered                  bool
	epoch                   int32
	logStart, highWatermark int64
	segments                [][]segment.Batch
	// fetchVersion is the highest that it knows, and responseBytes the most that it sends after a first batch.
	fetchVersion  int16
	responseBytes int
	// onFetch, if set, may change an answer. It is not called for the small fetches that only look for a batch.
	onFetch func(offset int64, response *kmsg.FetchResponse, answer *kmsg.FetchResponseTopicPartition)
	// onLook is called for those.
	onLook func(offset int64, response *kmsg.FetchResponse, answer *kmsg.FetchResponseTopicPartition)
	// cutsFirstBatch has it keep to a fetch's size even in the first batch.
	cutsFirstBatch bool
	sentBytes      int64

	serving sync.WaitGroup
}

// lookBytes is the size of a fetch that only looks for a batch.
const lookBytes = 64 << 10

func newFakeLeader(t *testing.T) *fakeLeader {
	l := &fakeLeader{
		clusterID: st.ClusterID, topicID: st.TopicID, partitions: 1, cleanupPolicy: "delete", fetchVersion: 16, responseBytes: 1000,
	}
	t.Cleanup(l.serving.Wait)
	return l
}

// append adds a segment, and commits it.
func (l *fakeLeader) append(pieces ...st.Piece) {
	var batches []segment.Batch
	for batch := range segment.Split(st.Join(pieces...), l.highWatermark) {
		batches, l.highWatermark = append(batches, batch), batch.End
	}
	l.segments = append(l.segments, batches)
}

// source has a backfill read from the leader, into entries of about so many bytes.
func (l *fakeLeader) source(entryBytes int64) func(*BackfillOptions) {
	return func(o *BackfillOptions) {
		o.LogDirs, o.Brokers, o.Source = nil, []string{"fake.invalid:9092"}, FromBrokers{entryBytes: entryBytes}
		o.ClientOptions = []kgo.Opt{kgo.Dialer(func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			l.serving.Go(func() { l.serve(server) })
			return client, nil
		})}
	}
}

func (l *fakeLeader) serve(socket net.Conn) {
	defer socket.Close()
	// A pipe has no buffer, and a client may write its next request before it reads.
	responses := make(chan []byte, 64)
	defer close(responses)
	l.serving.Go(func() {
		for response := range responses {
			_ = wire.WriteFrame(socket, response) // the next read fails too
		}
	})
	for {
		size, err := wire.ReadSize(socket)
		frame := make([]byte, size)
		if err == nil {
			_, err = io.ReadFull(socket, frame)
		}
		if err != nil {
			return
		}
		header, rest, _ := wire.ParseHeader(frame)
		request, _ := wire.ParseRequest(header, rest)
		if request.Key() == int16(kmsg.Fetch) {
			time.Sleep(time.Millisecond) // so that a fake clock moves
		}
		responses <- wire.AppendResponse(make([]byte, 4), header, l.respond(request))
	}
}

func (l *fakeLeader) respond(request kmsg.Request) kmsg.Response {
	l.mu.Lock()
	defer l.mu.Unlock()
	response := request.ResponseKind()
	switch response := response.(type) {
	case *kmsg.ApiVersionsResponse:
		for key, version := range map[kmsg.Key]int16{
			kmsg.ApiVersions: 3, kmsg.Metadata: 12, kmsg.ListOffsets: 7, kmsg.DescribeConfigs: 4, kmsg.Fetch: l.fetchVersion,
		} {
			response.ApiKeys = append(response.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: int16(key), MaxVersion: version})
		}
	case *kmsg.MetadataResponse:
		l.describe(response)
	case *kmsg.DescribeConfigsResponse:
		response.Resources = []kmsg.DescribeConfigsResponseResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t",
			Configs: []kmsg.DescribeConfigsResponseResourceConfig{
				{Name: "cleanup.policy", Value: new(l.cleanupPolicy)},
				{Name: "remote.storage.enable", Value: new(fmt.Sprint(l.tiered)), Source: kmsg.ConfigSourceDynamicTopicConfig},
			},
		}}
	case *kmsg.ListOffsetsResponse:
		l.listOffsets(request.(*kmsg.ListOffsetsRequest), response)
	case *kmsg.FetchResponse:
		l.fetch(request.(*kmsg.FetchRequest), response)
	}
	return response
}

func (l *fakeLeader) rawTopicID() [16]byte {
	id, _ := base64.RawURLEncoding.DecodeString(l.topicID)
	return [16]byte(id)
}

func (l *fakeLeader) describe(response *kmsg.MetadataResponse) {
	response.ClusterID, response.ControllerID = new(l.clusterID), 1
	response.Brokers = []kmsg.MetadataResponseBroker{{NodeID: 1, Host: "fake.invalid", Port: 9092}}
	topic := kmsg.MetadataResponseTopic{Topic: new("t"), TopicID: l.rawTopicID()}
	for index := range l.partitions {
		topic.Partitions = append(topic.Partitions, kmsg.MetadataResponseTopicPartition{Partition: index, Leader: 1, LeaderEpoch: l.epoch})
	}
	response.Topics = append(response.Topics, topic)
}

func (l *fakeLeader) listOffsets(request *kmsg.ListOffsetsRequest, response *kmsg.ListOffsetsResponse) {
	topic := kmsg.ListOffsetsResponseTopic{Topic: "t"}
	for _, asked := range request.Topics[0].Partitions {
		answer := kmsg.ListOffsetsResponseTopicPartition{Partition: asked.Partition, Offset: l.highWatermark}
		if asked.Timestamp == -2 {
			answer.Offset = l.logStart
		}
		if asked.CurrentLeaderEpoch != l.epoch {
			answer.ErrorCode = kerr.FencedLeaderEpoch.Code
		}
		topic.Partitions = append(topic.Partitions, answer)
	}
	response.Topics = append(response.Topics, topic)
}

func (l *fakeLeader) fetch(request *kmsg.FetchRequest, response *kmsg.FetchResponse) {
	topic := request.Topics[0]
	asked := topic.Partitions[0]
	answer := kmsg.FetchResponseTopicPartition{Partition: asked.Partition, HighWatermark: l.highWatermark}
	switch {
	case request.Version >= 13 && (topic.TopicID != l.rawTopicID() || topic.TopicID == [16]byte{}):
		answer.ErrorCode = kerr.UnknownTopicID.Code
	case asked.CurrentLeaderEpoch != -1 && asked.CurrentLeaderEpoch != l.epoch:
		answer.ErrorCode = kerr.FencedLeaderEpoch.Code
	case asked.FetchOffset < l.logStart:
		answer.ErrorCode = kerr.OffsetOutOfRange.Code
	default:
		answer.RecordBatches = l.read(asked.FetchOffset, int(asked.PartitionMaxBytes))
	}
	hook := l.onFetch
	if asked.PartitionMaxBytes == lookBytes {
		hook = l.onLook
	}
	if hook != nil {
		hook(asked.FetchOffset, response, &answer)
	}
	l.sentBytes += int64(len(answer.RecordBatches))
	response.Topics = []kmsg.FetchResponseTopic{{
		Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer},
	}}
}

// read returns batches of one segment, of which the last may be cut off.
func (l *fakeLeader) read(offset int64, maxBytes int) (data []byte) {
	size := min(maxBytes, l.responseBytes)
	for _, batches := range l.segments {
		for _, batch := range batches {
			if len(data) == 0 && batch.End > offset && !l.cutsFirstBatch {
				size = max(size, len(batch.Bytes))
			}
			if (len(data) > 0 || batch.End > offset) && len(data) < size {
				data = append(data, batch.Bytes...)
			}
		}
		if len(data) > 0 {
			break
		}
	}
	return data[:min(len(data), size)]
}
