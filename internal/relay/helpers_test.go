package relay

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/wire"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

var errOutage = errors.New("the store is down")

// fixture is a client with no retries, a relay, a broker that has offsets [50, 100), and an empty archive.
type fixture struct {
	t       *testing.T
	broker  *fakeBroker
	store   *memstoretest.Store
	archive *manifest.Archive
	// source and options are used by the first request.
	source  Source
	options Options

	relay  *Relay
	client net.Conn
	// ended gets what Serve returned.
	ended chan error
	sent  int32

	down    atomic.Bool
	touched atomic.Int64
	mu      sync.Mutex
	causes  []error
}

// bubble runs a test on a clock that moves only when everything waits.
func bubble(t *testing.T, mode Mode, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		r := &fixture{t: t, store: memstoretest.New(), broker: &fakeBroker{
			topic: "orders", topicID: segmenttest.TopicID, clusterID: segmenttest.ClusterID, start: 50, end: 100, partitions: 2,
			requests: map[kmsg.Key][]kmsg.Request{}, canned: map[kmsg.Key]kmsg.Response{},
		}}
		var err error
		r.archive, err = manifest.Claim{ClusterID: segmenttest.ClusterID}.Open(t.Context(), r.store)
		require.NoError(t, err)
		r.source.Store = func(context.Context) (store.Store, error) { return r.store, nil }
		r.store.Before(func(context.Context, memstoretest.Op, string) error {
			if r.touched.Add(1); r.down.Load() {
				return errOutage
			}
			return nil
		})
		r.options = Options{Mode: mode, OnError: func(err error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.causes = append(r.causes, err)
		}}
		test(t, r)
	})
}

// inModes runs a test in each of the modes.
func inModes(t *testing.T, test func(*testing.T, *fixture), modes ...Mode) {
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) { bubble(t, mode, test) })
	}
}

func (r *fixture) reported() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.causes...)
}

func (r *fixture) add(index int32, first int64, pieces ...segmenttest.Piece) string {
	return archivetest.Add(r.t, r.archive, layout.Partition{Topic: r.broker.topic, TopicID: r.broker.topicID, Index: index}, first, pieces...)
}

// addRange archives batches of ten records.
func (r *fixture) addRange(first, end int64) string {
	return r.add(0, first, segmenttest.Run(first, end, 10))
}

func (r *fixture) conn() net.Conn {
	if r.client != nil {
		return r.client
	}
	client, front := net.Pipe()
	back, broker := net.Pipe()
	r.client, r.ended = client, make(chan error, 1)
	if r.relay == nil {
		r.relay = New(r.source, r.options)
		r.t.Cleanup(r.relay.Close)
	}
	var running sync.WaitGroup
	running.Go(func() { r.broker.serve(broker) })
	running.Go(func() { r.ended <- r.relay.Serve(r.t.Context(), front, back) })
	r.t.Cleanup(running.Wait)
	return client
}

func frameOf(req kmsg.Request, correlation int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, req, correlation)
}

func (r *fixture) write(data []byte) {
	_, err := r.conn().Write(data)
	require.NoError(r.t, err)
}

func (r *fixture) ask(req kmsg.Request) kmsg.Response {
	r.sent++
	r.write(frameOf(req, r.sent))
	return r.receive(kmsg.Key(req.Key()), req.GetVersion())
}

func (r *fixture) receive(key kmsg.Key, version int16) kmsg.Response {
	frame, err := readFrame(r.client)
	require.NoError(r.t, err)
	resp, err := parse(wire.Header{Key: key, Version: version, Correlation: r.sent}, frame)
	require.NoError(r.t, err)
	return resp
}

// fetchOf asks for the partitions from 0 up, each for one batch at its offset.
func (r *fixture) fetchOf(offsets ...int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MaxWaitMillis, req.MinBytes = 12, 500, 1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: r.broker.topic, TopicID: r.broker.id()}}
	for index, offset := range offsets {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(index), offset, 1
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

func (r *fixture) fetchAll(req *kmsg.FetchRequest) []kmsg.FetchResponseTopicPartition {
	partitions := r.ask(req).(*kmsg.FetchResponse).Topics[0].Partitions
	require.Len(r.t, partitions, len(req.Topics[0].Partitions))
	return partitions
}

func (r *fixture) fetch(offset int64) kmsg.FetchResponseTopicPartition {
	return r.fetchAll(r.fetchOf(offset))[0]
}

func listOf(topic string, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: timestamp}}},
	}}
}

func (r *fixture) list(timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	return r.ask(listOf(r.broker.topic, timestamp)).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
}

// archived is the batch that addRange puts at an offset.
func archived(offset int64) []byte { return segmenttest.Records(offset, offset+10).Bytes() }

func requireEmpty(t *testing.T, p kmsg.FetchResponseTopicPartition) {
	t.Helper()
	require.Zero(t, p.ErrorCode)
	require.Equal(t, []byte{}, p.RecordBatches)
}
