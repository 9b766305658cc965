package relay

import (
	"bytes"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/wire"
)

// largeResponse has records of many sizes, so that fields fall across the stream's
// reads, and last a partition 0 that is out of range.
func largeResponse(version int16) *kmsg.FetchResponse {
	topic := kmsg.FetchResponseTopic{Topic: "orders"}
	for i := range int32(600) {
		p := kmsg.NewFetchResponseTopicPartition()
		p.Partition, p.HighWatermark, p.RecordBatches = i+1, 100, bytes.Repeat([]byte{byte(i)}, int(i))
		if i%200 == 1 {
			p.RecordBatches, p.CurrentLeader.LeaderID = bytes.Repeat([]byte("ab"), chunkSize), 2
			p.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 7, FirstOffset: 1}}
		}
		topic.Partitions = append(topic.Partitions, p)
	}
	refused := kmsg.NewFetchResponseTopicPartition()
	refused.ErrorCode = kerr.OffsetOutOfRange.Code
	topic.Partitions = append(topic.Partitions, refused)
	return &kmsg.FetchResponse{
		Version: version, ThrottleMillis: 5, Topics: []kmsg.FetchResponseTopic{{Topic: "idle"}, topic},
		Brokers: []kmsg.FetchResponseBroker{{NodeID: 2, Host: "broker.invalid", Port: 9092}},
	}
}

func TestALargeResponseIsStreamedInEveryVersion(t *testing.T) {
	require.EqualValues(t, lastStreamed, kmsg.Fetch.Request().MaxVersion(), "newer versions would take the slow way")
	for version := int16(firstStreamed); version <= lastStreamed; version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			inModes(t, func(t *testing.T, r *fixture) {
				r.options.Advertise = func(_ net.Addr, b Broker) Broker { return b }
				r.broker.canned[kmsg.Fetch] = largeResponse(version)
				req := r.fetchOf(0)
				req.Version = version
				got := r.ask(req).(*kmsg.FetchResponse)
				require.Empty(t, got.Brokers, "it names a way around the relay")

				want := largeResponse(version)
				if last := &want.Topics[1].Partitions[600]; r.options.Mode == KafkaPreferred {
					last.ErrorCode, last.HighWatermark, last.RecordBatches = 0, -1, []byte{}
				}
				want.Brokers, got.UnknownTags = nil, kmsg.Tags{}
				require.True(t, bytes.Equal(want.AppendTo(nil), got.AppendTo(nil)))
			}, KafkaPreferred, KafkaOnly)
		})
	}
}

func TestAPartitionThatAStreamPutOffGetsTheNextFetch(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		r.addRange(0, 50)
		r.broker.canned[kmsg.Fetch] = largeResponse(12)
		fetch := func(offset int64) kmsg.FetchResponseTopicPartition {
			return r.ask(r.fetchOf(offset)).(*kmsg.FetchResponse).Topics[1].Partitions[600]
		}
		requireEmpty(t, fetch(0))
		time.Sleep(2 * liveAfter) // a slow client
		fetch(0)                  // starts the read
		time.Sleep(time.Millisecond)
		require.Equal(t, archived(0), fetch(0).RecordBatches)
		require.Equal(t, kerr.OffsetOutOfRange.Code, fetch(101).ErrorCode)
	})
}

func TestAFetchWithoutAPartitionThatWasPutOffDoesNotUseUpItsTurn(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		r.addRange(0, 50)
		with, without := largeResponse(12), largeResponse(12)
		without.Topics[1].Partitions = without.Topics[1].Partitions[:600]
		var got []byte
		for range 3 {
			r.broker.canned[kmsg.Fetch] = without
			r.ask(r.fetchOf(0))
			r.broker.canned[kmsg.Fetch] = with
			got = r.ask(r.fetchOf(0)).(*kmsg.FetchResponse).Topics[1].Partitions[600].RecordBatches
			time.Sleep(time.Millisecond)
		}
		require.Equal(t, archived(0), got)
	})
}

// FuzzStreamedResponse requires that whatever the stream accepts goes out at its own size.
func FuzzStreamedResponse(f *testing.F) {
	for _, version := range []int16{4, 11, 12, lastStreamed} {
		resp := largeResponse(version)
		resp.Topics[1].Partitions = resp.Topics[1].Partitions[598:]
		body := wire.AppendResponse(nil, wire.Header{}, resp)
		f.Add(version, body)
		f.Add(version, body[:len(body)/2])
	}
	f.Fuzz(func(t *testing.T, version int16, body []byte) {
		sink := &bufferConn{}
		m := &message{frame: newFrame(uint32(len(body)), 0), from: &bufferConn{data: *bytes.NewBuffer(body)}, left: int64(len(body)), fullyRead: make(chan struct{})}
		c := newConn(New(Source{}, Options{}), sink, nil)
		c.current.Version = version
		if err := c.streamFetch(m, true); err == nil {
			require.Equal(t, prefixLen+len(body), sink.data.Len())
		} else {
			require.ErrorIs(t, err, errMalformed)
		}
	})
}

type bufferConn struct {
	net.Conn
	data bytes.Buffer
}

func (c *bufferConn) Read(p []byte) (int, error)     { return c.data.Read(p) }
func (c *bufferConn) Write(p []byte) (int, error)    { return c.data.Write(p) }
func (*bufferConn) SetReadDeadline(time.Time) error  { return nil }
func (*bufferConn) SetWriteDeadline(time.Time) error { return nil }
