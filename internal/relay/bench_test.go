//go:build unix

package relay

import (
	"io"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/wire"
)

// BenchmarkLive moves 4 MiB of records over loopback, with and without a relay.
// The peers only copy, so the difference in CPU is the relay's.
func BenchmarkLive(b *testing.B) {
	const partitions, each = 4, 1 << 20
	fetched := &kmsg.FetchResponse{Version: 12, Topics: make([]kmsg.FetchResponseTopic, 1)}
	produce := &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: make([]kmsg.ProduceRequestTopic, 1)}
	for range partitions {
		fetched.Topics[0].Partitions = append(fetched.Topics[0].Partitions, kmsg.FetchResponseTopicPartition{RecordBatches: make([]byte, each)})
		produce.Topics[0].Partitions = append(produce.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Records: make([]byte, each)})
	}
	fetch := kmsg.NewPtrFetchRequest()
	fetch.Version = fetched.Version
	for req, resp := range map[kmsg.Request]kmsg.Response{fetch: fetched, produce: produce.ResponseKind()} {
		for _, way := range []string{"direct", "relayed"} {
			b.Run(kmsg.NameForKey(req.Key())+"/"+way, func(b *testing.B) {
				client := connectToEcho(b, wire.AppendResponse(make([]byte, prefixLen), wire.Header{}, resp), way == "relayed")
				frame, buffer, began := frameOf(req, 0), make([]byte, each), cpuTime(b)
				b.SetBytes(partitions * each)
				for b.Loop() {
					require.NoError(b, wire.Write(client, frame))
					require.NoError(b, discardFrame(client, buffer))
				}
				b.ReportMetric((cpuTime(b)-began).Seconds()*(1<<30)/float64(b.N*partitions*each), "cpu-s/GiB")
			})
		}
	}
}

// connectToEcho returns a connection to a broker that has one answer to everything.
func connectToEcho(b *testing.B, answer []byte, relayed bool) net.Conn {
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	back, broker := socketPair(b)
	running.Go(func() {
		for buffer := make([]byte, 1<<20); discardFrame(broker, buffer) == nil; {
			_ = wire.WriteFrame(broker, answer) // the next read fails too
		}
	})
	if !relayed {
		return back
	}
	client, front := socketPair(b)
	relay := New(Source{}, Options{Advertise: func(_ net.Addr, b Broker) Broker { return b }})
	running.Go(func() { _ = relay.Serve(b.Context(), front, back) }) // the client sees any failure
	return client
}

func socketPair(b *testing.B) (near, far net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	defer listener.Close()
	near, err = net.Dial("tcp", listener.Addr().String())
	require.NoError(b, err)
	far, err = listener.Accept()
	require.NoError(b, err)
	b.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near, far
}

func discardFrame(from net.Conn, buffer []byte) error {
	size, err := wire.ReadSize(from)
	for left := int(size); left > 0 && err == nil; left -= len(buffer) {
		_, err = io.ReadFull(from, buffer[:min(left, len(buffer))])
	}
	return err
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
