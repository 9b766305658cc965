package relay

import (
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func advertise(_ net.Addr, b Broker) Broker { return Broker{b.ID, "relay", 100 + b.ID} }

func framed(data []byte) []byte { return append(newFrame(uint32(len(data)), 0), data...) }

func produceOf(version, acks int16, size int) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: version, Acks: acks, TransactionID: new("t"), Topics: []kmsg.ProduceRequestTopic{
		{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, size)}}},
	}}
}

func TestNoResponseNamesABroker(t *testing.T) {
	const host = "kafka.internal"
	inModes(t, func(t *testing.T, r *fixture) {
		r.options.Advertise = advertise
		for _, resp := range []kmsg.Response{
			&kmsg.MetadataResponse{Version: 12, Brokers: []kmsg.MetadataResponseBroker{{Host: host}}},
			&kmsg.FindCoordinatorResponse{Version: 3, Host: host},
			&kmsg.FindCoordinatorResponse{Version: 4, Coordinators: []kmsg.FindCoordinatorResponseCoordinator{{Host: host}}},
			&kmsg.DescribeClusterResponse{Brokers: []kmsg.DescribeClusterResponseBroker{{Host: host}}},
			&kmsg.ProduceResponse{Version: 10, Brokers: []kmsg.ProduceResponseBroker{{Host: host}}},
			&kmsg.FetchResponse{Version: 16, Brokers: []kmsg.FetchResponseBroker{{Host: host}}},
			&kmsg.ShareFetchResponse{Version: 1, NodeEndpoints: []kmsg.ShareFetchResponseNodeEndpoint{{Host: host}}},
			&kmsg.ShareAcknowledgeResponse{Version: 1, NodeEndpoints: []kmsg.ShareAcknowledgeResponseNodeEndpoint{{Host: host}}},
		} {
			key := kmsg.Key(resp.Key())
			req := key.Request()
			if req.SetVersion(resp.GetVersion()); key == kmsg.Produce {
				req = produceOf(10, 1, 1)
			}
			r.broker.canned[key] = resp
			got := string(r.ask(req).AppendTo(nil))
			require.NotContains(t, got, host, key.Name())
			require.Contains(t, got, "relay\x00\x00\x00d", key.Name()) // port 100
		}
	}, KafkaPreferred, KafkaOnly)
}

func TestVersionsAreCappedToWhatTheRelayReads(t *testing.T) {
	newest := func(r *fixture) map[kmsg.Key]int16 {
		versions := map[kmsg.Key]int16{}
		for _, api := range r.ask(&kmsg.ApiVersionsRequest{Version: 3}).(*kmsg.ApiVersionsResponse).ApiKeys {
			versions[kmsg.Key(api.ApiKey)] = api.MaxVersion
		}
		return versions
	}
	fetch, metadata := kmsg.Fetch.Request().MaxVersion(), kmsg.Metadata.Request().MaxVersion()
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		require.Equal(t, map[kmsg.Key]int16{1: fetch, 2: 7, 3: 99, 23: 4, 9000: 0}, newest(r))
		r.write(frameOf(&kmsg.ApiVersionsRequest{Version: 99}, r.sent))
		require.Equal(t, kerr.UnsupportedVersion.Code, r.receive(kmsg.ApiVersions, 0).(*kmsg.ApiVersionsResponse).ErrorCode)
	})
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		r.options.Advertise = advertise
		require.Equal(t, map[kmsg.Key]int16{1: fetch, 2: 7, 3: metadata, 23: 4}, newest(r))
	})
}

func TestReplicasAndOldFetchesPassUntouched(t *testing.T) {
	bubble(t, ArchiveOnly, func(t *testing.T, r *fixture) {
		r.addRange(0, 70)
		old, replica, newReplica := r.fetchOf(60), r.fetchOf(60), r.fetchOf(60)
		old.Version, replica.ReplicaID, newReplica.Version, newReplica.ReplicaState.ID = 3, 2, 15, 2
		for _, req := range []*kmsg.FetchRequest{old, replica, newReplica} {
			require.Equal(t, live(60), r.fetchAll(req)[0].RecordBatches)
		}
	})
}

func TestProducesOfAnySizePassWithOrWithoutAcks(t *testing.T) {
	bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
		for _, version := range []int16{2, 3, 9} {
			r.write(frameOf(produceOf(version, 0, 1), -1))
			r.ask(produceOf(version, 1, 2*maxDecoded))
		}
		r.write(frameOf(produceOf(9, 0, 3*chunkSize), -1))
		require.NoError(t, r.client.Close())
		require.NoError(t, <-r.ended)
		time.Sleep(time.Second)
		require.Len(t, r.broker.asked(kmsg.Produce), 7, "the last one too, whose client hung up at once")
	})
}

func TestBareSASLMessagesPass(t *testing.T) {
	for mechanism, count := range map[string]int{"PLAIN": 1, "SCRAM-SHA-512": 2} {
		bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
			r.addRange(0, 70)
			r.broker.bare = count
			r.ask(&kmsg.SASLHandshakeRequest{Mechanism: mechanism})
			for range count {
				message := framed([]byte("\x00\x01secret")) // as a request, a Fetch
				r.write(message)
				echo, err := readFrame(r.client)
				require.NoError(t, err)
				require.Equal(t, message, echo)
			}
			require.Equal(t, archived(0), r.fetch(0).RecordBatches)
		})
	}
}

func TestBadClientsAreClosedWithAReason(t *testing.T) {
	fetch := frameOf(&kmsg.FetchRequest{Version: 12}, 1)[prefixLen:]
	for reason, data := range map[string][]byte{
		"turn TLS off":      {0x16, 3, 1, 2},
		"within its header": framed(nil),
		"over the limit":    slices.Concat(newFrame(1<<31, 0), fetch, make([]byte, chunkSize-len(fetch))),
		"timeout":           newFrame(100, 10),
		"malformed Fetch":   framed(fetch[:len(fetch)-5]),
		"version 99":        frameOf(&kmsg.FetchRequest{Version: 99}, 1),
		"GSSAPI":            frameOf(&kmsg.SASLHandshakeRequest{Mechanism: "GSSAPI"}, 1),
	} {
		bubble(t, KafkaPreferred, func(t *testing.T, r *fixture) {
			r.write(data)
			require.ErrorContains(t, <-r.ended, reason)
		})
	}
}

// FuzzRequests sends two requests, whatever they hold. The connection must end
// with no panic, and leave no goroutine behind.
func FuzzRequests(f *testing.F) {
	r := &fixture{broker: &fakeBroker{topic: "orders"}}
	for mode := range uint8(3) {
		for _, req := range []kmsg.Request{
			r.fetchOf(0, 60), listOf("orders", timeOf(5)), produceOf(9, 0, 1), &kmsg.ApiVersionsRequest{Version: 3},
			&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}, &kmsg.MetadataRequest{Version: 12},
		} {
			f.Add(mode, frameOf(req, 1)[prefixLen:], frameOf(r.fetchOf(20), 2)[prefixLen:])
		}
	}
	f.Fuzz(func(t *testing.T, mode uint8, first, second []byte) {
		bubble(t, []Mode{KafkaPreferred, ArchivePreferred, ArchiveOnly}[mode%3], func(t *testing.T, r *fixture) {
			r.options.Advertise = advertise
			r.addRange(0, 30)
			client := r.conn()
			go func() { _, _ = client.Write(slices.Concat(framed(first), framed(second))) }()
			require.NoError(t, client.SetReadDeadline(time.Now().Add(time.Hour)))
			_, _ = io.Copy(io.Discard, client) // until it is refused, or has nothing more to hear
			require.NoError(t, client.Close())
			require.NotErrorIs(t, <-r.ended, errPanic)
		})
	})
}
