package relay

import (
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/wire"
)

func (r *fixture) advertise() { r.options.Advertise = func(_ net.Addr, b Broker) Broker { return b } }

// stall sends data on a further connection, which then takes no response.
func (r *fixture) stall(data []byte) {
	r.conn()
	client, front := net.Pipe()
	back, broker := net.Pipe()
	var running sync.WaitGroup
	running.Go(func() { r.broker.serve(broker) })
	running.Go(func() { _ = r.relay.Serve(r.t.Context(), front, back) })
	running.Go(func() { _, _ = client.Write(data) })
	r.t.Cleanup(running.Wait)
	synctest.Wait()
}

func TestARequestOfTooManyItemsNeverReachesTheBroker(t *testing.T) {
	const items = wire.MaxItems + 1
	for _, req := range []kmsg.Request{
		&kmsg.FetchRequest{Version: 12, Topics: make([]kmsg.FetchRequestTopic, items)},
		&kmsg.ListOffsetsRequest{Version: 7, Topics: make([]kmsg.ListOffsetsRequestTopic, items)},
		&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: make([]string, items)},
	} {
		bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
			r.advertise()
			r.write(frameOf(req, 1))
			require.ErrorIs(t, <-r.ended, wire.ErrLimit)
			require.Empty(t, r.broker.asked(kmsg.Key(req.Key())))
		})
	}
}

func TestFetchesOfManyPartitionsPassAgainAndAgain(t *testing.T) {
	const partitions = 20_000
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		for range wire.MaxItems/partitions + 1 {
			require.Len(t, r.fetchAll(r.fetchOf(slices.Repeat([]int64{60}, partitions)...)), partitions)
		}
	})
}

func TestConsumersThatWaitForRecordsHoldUpNoOther(t *testing.T) {
	const consumers, partitions = 70, 2000
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		idle := r.fetchOf(slices.Repeat([]int64{100}, partitions)...)
		idle.MaxWaitMillis = 60_000
		for range consumers {
			r.stall(frameOf(idle, 1))
		}
		began := time.Now()
		r.fetchAll(idle)
		require.Equal(t, 100*time.Millisecond, time.Since(began))
	})
}

func TestASlowShareConsumerHoldsUpNoOther(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		r.advertise()
		r.broker.canned[kmsg.ShareFetch] = &kmsg.ShareFetchResponse{Topics: []kmsg.ShareFetchResponseTopic{{
			Partitions: []kmsg.ShareFetchResponseTopicPartition{{Records: make([]byte, responseFrameBudget)}},
		}}}
		began := time.Now()
		r.stall(frameOf(&kmsg.ShareFetchRequest{Version: 1}, 1))
		r.ask(&kmsg.ShareFetchRequest{Version: 1})
		require.Zero(t, time.Since(began))
	})
}

func TestLargeRequestsWaitForEachOther(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		unfinished := slices.Concat(newFrame(maxDecoded, 0), frameOf(r.fetchOf(60), 1)[prefixLen:], make([]byte, chunkSize))
		for range requestFrameBudget / maxDecoded {
			r.stall(unfinished)
		}
		began := time.Now()
		r.fetch(60)
		require.Zero(t, time.Since(began))

		time.Sleep(time.Second)
		r.fetchAll(r.fetchOf(slices.Repeat([]int64{60}, 5000)...))
		require.Equal(t, wire.StallTimeout, time.Since(began))
	})
}

func TestLargeResponsesWaitForEachOther(t *testing.T) {
	for name, topics := range map[string][]kmsg.MetadataResponseTopic{
		"by their frames":       slices.Repeat([]kmsg.MetadataResponseTopic{{Topic: new(string(make([]byte, 30_000)))}}, 300),
		"by their decoded size": {{Partitions: make([]kmsg.MetadataResponseTopicPartition, 350_000)}},
	} {
		bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
			r.advertise()
			r.broker.canned[kmsg.Metadata] = &kmsg.MetadataResponse{Topics: topics}
			began := time.Now()
			r.stall(frameOf(&kmsg.MetadataRequest{Version: 12}, 1))
			r.ask(&kmsg.FindCoordinatorRequest{})
			r.broker.canned[kmsg.Produce] = &kmsg.ProduceResponse{Topics: make([]kmsg.ProduceResponseTopic, 4000)}
			r.ask(&kmsg.ProduceRequest{Version: 9, Acks: -1})
			require.Zero(t, time.Since(began), name)

			time.Sleep(time.Second)
			r.ask(&kmsg.MetadataRequest{Version: 12})
			require.Equal(t, wire.StallTimeout, time.Since(began), name)
		})
	}
}

func TestAResponseThatExpandsTooFarIsRefused(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		r.advertise()
		var resp kmsg.MetadataResponse
		for tag := range uint32(400_000) {
			resp.UnknownTags.Set(100+tag, nil)
		}
		r.broker.canned[kmsg.Metadata] = &resp
		r.write(frameOf(&kmsg.MetadataRequest{Version: 12}, 1))
		require.ErrorContains(t, <-r.ended, "MiB to decode, and the most is 128")
	})
}
