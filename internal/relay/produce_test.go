package relay

import (
	"net"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/wire"
)

func TestProducesDoNotWaitForEachOtherAndAnswersKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, front := net.Pipe()
		back, broker := net.Pipe()
		var running sync.WaitGroup
		defer running.Wait()
		defer client.Close()
		running.Go(func() { assert.NoError(t, New(Source{}, Options{}).Serve(t.Context(), front, back)) })

		// The relay answers the last itself: it is of too new a version.
		produce := &kmsg.ProduceRequest{Version: 9, Acks: -1}
		requests := []kmsg.Request{produce, produce, produce, &kmsg.ApiVersionsRequest{Version: 99}}
		running.Go(func() {
			for i, req := range requests {
				_, _ = client.Write(frameOf(req, int32(i))) // a failure shows as a missing answer
			}
		})
		for range 3 {
			_, err := readFrame(broker)
			require.NoError(t, err)
		}
		synctest.Wait()
		running.Go(func() {
			for i := range int32(3) {
				assert.NoError(t, wire.WriteResponse(broker, wire.Header{Correlation: i}, produce.ResponseKind()))
			}
		})
		for i := range requests {
			frame, err := readFrame(client)
			require.NoError(t, err)
			require.EqualValues(t, i, frame[prefixLen+3], "the correlation id")
		}
	})
}
