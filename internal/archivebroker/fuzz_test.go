package archivebroker

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// FuzzRequests sends two requests, whatever they hold. The connection must end
// with no panic, no goroutine left, and all that it reserved given back.
func FuzzRequests(f *testing.F) {
	seeds := []kmsg.Request{fetchOf(0), fetchOf(12, 3), listOf(5, 1), produceOf(nil), commitOf(1, "x"), offsetsOf(8), joinOf()}
	for key, api := range apis() {
		for _, version := range []int16{api.oldest, api.newest} {
			req := key.Request()
			req.SetVersion(version)
			seeds = append(seeds, req)
		}
	}
	for _, req := range seeds {
		f.Add(false, frameOf(joinOf(), 1)[4:], frameOf(req, 2)[4:])
	}
	f.Add(true, frameOf(&kmsg.SASLHandshakeRequest{Mechanism: "SCRAM-SHA-256"}, 1)[4:], []byte("n,,n=ann,r=nonce"))
	guarded := withUsers(f)

	f.Fuzz(func(t *testing.T, withSASL bool, first, second []byte) {
		bubble(t, map[bool]Options{true: guarded}[withSASL], func(t *testing.T, r *fixture) {
			r.add(0, 0, segmenttest.Records(0, 10), segmenttest.Txn(7, 10, 15), segmenttest.Marker(7, 15, segmenttest.Abort))
			c := r.connect()
			go func() {
				_, _ = c.Write(slices.Concat(claim(uint32(len(first))), first, claim(uint32(len(second))), second))
			}()
			_ = c.SetReadDeadline(time.Now().Add(2 * time.Second)) // fails if it was refused already
			_, _ = io.Copy(io.Discard, c)                          // until it is refused, or it is time to hang up
			require.NoError(t, c.Close())
			require.NotErrorIs(t, <-c.ended, errPanic)
			require.Zero(t, r.unsent.Load())
			require.True(t, r.largeRequests.TryAcquire(largeRequestBudget))
		})
	})
}
