package archivebroker

import (
	"encoding/binary"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// client speaks the protocol with no retries, so a test sees each answer.
type client struct {
	net.Conn
	t              testing.TB
	sent, received int32
	// ended gets what ServeConn returned.
	ended chan error
}

func (r *fixture) connect() *client {
	near, far := net.Pipe()
	c := &client{Conn: near, t: r.t, ended: make(chan error, 1)}
	broker := r.Broker
	go func() { c.ended <- broker.ServeConn(r.t.Context(), far) }()
	return c
}

func frameOf(req kmsg.Request, correlation int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlation)
}

func (c *client) write(data []byte) {
	_, err := c.Write(data)
	require.NoError(c.t, err)
}

func (c *client) send(req kmsg.Request) {
	c.sent++
	c.write(frameOf(req, c.sent))
}

func (c *client) readFrame() []byte {
	var size uint32
	require.NoError(c.t, binary.Read(c, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err := io.ReadFull(c, frame)
	require.NoError(c.t, err)
	return frame
}

func (c *client) receive(resp kmsg.Response) kmsg.Response {
	frame := c.readFrame()
	c.received++
	require.EqualValues(c.t, c.received, binary.BigEndian.Uint32(frame), "the correlation id")
	if frame = frame[4:]; resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		frame = frame[1:]
	}
	require.NoError(c.t, resp.ReadFrom(frame))
	return resp
}

func (c *client) ask(req kmsg.Request) kmsg.Response {
	c.send(req)
	return c.receive(req.ResponseKind())
}

func (c *client) metadata(names ...string) *kmsg.MetadataResponse {
	req := &kmsg.MetadataRequest{Version: 12}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return c.ask(req).(*kmsg.MetadataResponse)
}

// fetchOf asks for the partitions of "orders" from 0 up, each at its offset.
func fetchOf(offsets ...int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MaxWaitMillis, req.MinBytes = 12, 500, 1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: "orders"}}
	for index, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(index), offset, 1<<20
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

func (c *client) fetch(req *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	partitions := c.ask(req).(*kmsg.FetchResponse).Topics[0].Partitions
	require.Len(c.t, partitions, len(req.Topics[0].Partitions))
	return partitions
}

func listOf(timestamp int64, isolation int8) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: 11, IsolationLevel: isolation, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: "orders", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: timestamp}}},
	}}
}

func (c *client) listOffset(timestamp int64, isolation int8) kmsg.ListOffsetsResponseTopicPartition {
	return c.ask(listOf(timestamp, isolation)).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
}
