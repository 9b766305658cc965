package relay

import (
	"cmp"
	"encoding/base64"
	"io"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/wire"
)

// fakeBroker has one topic, whose partitions all look alike. Unlike a real one,
// it can be put into any state at once. Change it only between requests.
type fakeBroker struct {
	mu                        sync.Mutex
	topic, topicID, clusterID string
	start, end                int64
	epoch, partitions         int32
	// stable, if set, is where a transaction is open.
	stable int64
	// epochEnd is where every earlier epoch ends.
	epochEnd         int64
	denied, follower bool
	// uncommitted is how far the log reaches past its high watermark, end.
	uncommitted int64
	// canned answers take the place of the broker's own.
	canned map[kmsg.Key]kmsg.Response
	// bare is how many SASL messages to echo after a handshake.
	bare int

	requests map[kmsg.Key][]kmsg.Request
	sent     int
}

func readFrame(from net.Conn) ([]byte, error) {
	size, err := wire.ReadSize(from)
	if err != nil {
		return nil, err
	}
	frame := newFrame(size, size)
	_, err = io.ReadFull(from, frame[prefixLen:])
	return frame, err
}

func (b *fakeBroker) serve(socket net.Conn) {
	defer socket.Close()
	for bare := 0; ; {
		frame, err := readFrame(socket)
		if err != nil {
			return
		}
		if bare > 0 {
			bare--
			_, _ = socket.Write(frame)
			continue
		}
		h, body, err := wire.ParseHeader(frame[prefixLen:])
		if err != nil || h.Key.Request() == nil {
			return
		}
		req, err := wire.ParseRequest(h, body)
		if err != nil {
			return
		}
		if h.Key == kmsg.SASLHandshake && h.Version == 0 {
			bare = b.bare
		}
		if resp := b.answer(req); resp != nil {
			resp.SetVersion(h.Version)
			_ = wire.WriteFrame(socket, wire.AppendResponse(make([]byte, prefixLen), h, resp)) // the next read fails too
		}
	}
}

func (b *fakeBroker) asked(key kmsg.Key) []kmsg.Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.requests[key]
}

func (b *fakeBroker) answer(req kmsg.Request) kmsg.Response {
	key := kmsg.Key(req.Key())
	b.mu.Lock()
	b.requests[key] = append(b.requests[key], req)
	b.mu.Unlock()
	if resp := b.canned[key]; resp != nil {
		return resp
	}
	switch req := req.(type) {
	case *kmsg.ApiVersionsRequest:
		return &kmsg.ApiVersionsResponse{ApiKeys: []kmsg.ApiVersionsResponseApiKey{
			{ApiKey: 1, MaxVersion: 99}, {ApiKey: 2, MaxVersion: 7}, {ApiKey: 3, MaxVersion: 99}, {ApiKey: 23, MaxVersion: 4}, {ApiKey: 9000},
		}}
	case *kmsg.MetadataRequest:
		topic := kmsg.MetadataResponseTopic{Topic: &b.topic, TopicID: b.id()}
		for index := range b.partitions {
			topic.Partitions = append(topic.Partitions, kmsg.MetadataResponseTopicPartition{Partition: index, LeaderEpoch: b.epoch})
		}
		return &kmsg.MetadataResponse{ClusterID: &b.clusterID, Topics: []kmsg.MetadataResponseTopic{topic}}
	case *kmsg.OffsetForLeaderEpochRequest:
		return &kmsg.OffsetForLeaderEpochResponse{Topics: []kmsg.OffsetForLeaderEpochResponseTopic{{
			Topic: b.topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: b.epochEnd}},
		}}}
	case *kmsg.FetchRequest:
		return b.fetch(req)
	case *kmsg.ListOffsetsRequest:
		return b.list(req)
	case *kmsg.ProduceRequest:
		if req.Acks == 0 {
			return nil
		}
	}
	return req.ResponseKind()
}

func (b *fakeBroker) id() (id [16]byte) {
	_, _ = base64.RawURLEncoding.Decode(id[:], []byte(b.topicID))
	return id
}

func (b *fakeBroker) fetch(req *kmsg.FetchRequest) kmsg.Response {
	resp, wait := kmsg.NewPtrFetchResponse(), min(time.Duration(req.MaxWaitMillis)*time.Millisecond, time.Second)
	for _, t := range req.Topics {
		topic := kmsg.FetchResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, q := range t.Partitions {
			p := kmsg.NewFetchResponseTopicPartition()
			p.Partition, p.HighWatermark = q.Partition, -1
			switch {
			case b.denied:
				p.ErrorCode, wait = kerr.TopicAuthorizationFailed.Code, 0
			case q.FetchOffset < b.start || q.FetchOffset > b.end+b.uncommitted:
				p.ErrorCode, wait = kerr.OffsetOutOfRange.Code, 0
			default:
				p.LogStartOffset, p.LastStableOffset, p.HighWatermark = b.start, cmp.Or(b.stable, b.end), b.end
				if q.FetchOffset < b.end {
					p.RecordBatches, wait = live(q.FetchOffset), 0
					b.sent++
				}
			}
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	time.Sleep(wait)
	return resp
}

// live is the broker's batch at an offset.
func live(offset int64) []byte {
	return segmenttest.Batch{First: offset, Value: []byte("live")}.Bytes()
}

func timeOf(offset int64) int64 { return segmenttest.BaseTime + 1000*offset }

func (b *fakeBroker) list(req *kmsg.ListOffsetsRequest) kmsg.Response {
	resp := kmsg.NewPtrListOffsetsResponse()
	for _, t := range req.Topics {
		topic := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}
		for _, q := range t.Partitions {
			p := kmsg.ListOffsetsResponseTopicPartition{Partition: q.Partition, Offset: b.end}
			switch {
			case b.denied:
				p.ErrorCode, p.Offset = kerr.TopicAuthorizationFailed.Code, -1
			case b.follower && req.ReplicaID != debuggingReplicaID:
				p.ErrorCode = kerr.NotLeaderForPartition.Code
			case q.Timestamp == latest && req.ReplicaID == debuggingReplicaID: // whatever the isolation level
				p.Offset = b.end + b.uncommitted
			case q.Timestamp == latest && req.IsolationLevel == readCommitted && b.stable > 0:
				p.Offset = b.stable
			case q.Timestamp >= 0:
				p.Offset = max(b.start, (q.Timestamp-segmenttest.BaseTime)/1000)
				if req.IsolationLevel == readCommitted && b.stable > 0 && p.Offset >= b.stable {
					p.Offset = -1
				}
			case q.Timestamp != latest:
				p.Offset = b.start
			}
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
