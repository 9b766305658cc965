package archivebroker

import (
	"encoding/binary"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func claim(size uint32) []byte { return binary.BigEndian.AppendUint32(nil, size) }

// requireEnd requires that the broker ends the connection after exactly this long, for this reason.
func (c *client) requireEnd(after time.Duration, reason string) {
	c.t.Helper()
	began := time.Now()
	require.ErrorContains(c.t, <-c.ended, reason)
	require.Equal(c.t, after, time.Since(began))
	_, err := c.Read(make([]byte, 1))
	require.Error(c.t, err, "the connection should be closed")
}

func TestBadRequestsEndOnlyTheirConnection(t *testing.T) {
	bubble(t, Options{}, func(_ *testing.T, r *fixture) {
		bystander := r.connect()
		cut := frameOf(fetchOf(0), 1)[:30]
		copy(cut, claim(26))
		for reason, data := range map[string][]byte{
			"2147483647 bytes is over": claim(1<<31 - 1),
			"4294967295 bytes is over": claim(1<<32 - 1),
			"2097153 bytes is over":    claim(maxRequest + 1),
			"speaks TLS":               {0x16, 3, 1, 2},
			"within its header":        claim(0),
			"malformed Fetch":          cut,
			"version 13 of request 1 ": frameOf(&kmsg.FetchRequest{Version: 13}, 1),
			"version 3 of request 1 ":  frameOf(&kmsg.FetchRequest{Version: 3}, 1),
			"(DeleteTopics) is not":    frameOf(&kmsg.DeleteTopicsRequest{}, 1),
			"read-only":                frameOf(&kmsg.ProduceRequest{Version: 9, Acks: 0}, 1),
		} {
			c := r.connect()
			c.write(data)
			c.requireEnd(0, reason)
			bystander.metadata()
		}
	})
}

func TestStalledAndIdleClientsAreDropped(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		sender := r.connect()
		sender.write(append(claim(100), 0))
		sender.requireEnd(stallTimeout, "sending a request")

		receiver := r.connect()
		receiver.send(&kmsg.MetadataRequest{})
		receiver.requireEnd(stallTimeout, "taking a response")

		idler := r.connect()
		time.Sleep(idleTimeout - time.Second)
		idler.metadata()
		began := time.Now()
		require.NoError(t, <-idler.ended)
		require.Equal(t, idleTimeout, time.Since(began))
	})
}

func TestConnectionLimit(t *testing.T) {
	bubble(t, Options{MaxConnections: 1}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Records(0, 10))
		first := r.connect()
		first.metadata()
		r.connect().requireEnd(0, "1 connections are open")

		// Hanging up frees the place at once, even while a fetch waits.
		first.send(fetchOf(10))
		began := time.Now()
		require.NoError(t, first.Close())
		require.NoError(t, <-first.ended)
		require.Zero(t, time.Since(began))
		r.connect().metadata()
	})
}

func TestLargeRequestsShareABudget(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		for range largeRequestBudget / maxRequest {
			r.connect().write(claim(maxRequest))
		}
		synctest.Wait()
		late := r.connect()
		late.write(claim(smallRequest + 1))
		late.requireEnd(0, "large requests already take")
		c := r.connect()
		c.metadata()

		time.Sleep(stallTimeout + time.Second)
		for range 2 * largeRequestBudget >> 20 {
			require.NotNil(t, c.ask(produceOf(make([]byte, 1<<20))))
		}
	})
}

func TestFetchesShrinkWhileResponsesLieUntaken(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		var log []segmenttest.Piece
		for offset := range int64(40) {
			log = append(log, sized(offset, 30_000))
		}
		r.add(0, 0, log...)
		c := r.connect()
		size := func() int { return len(c.fetch(fetchOf(0))[0].RecordBatches) }
		size()
		full := size()
		require.Greater(t, full, 2*smallFetch)

		for range unsentBudget/full + 1 {
			r.connect().send(fetchOf(0))
			synctest.Wait()
		}
		require.InDelta(t, smallFetch/2, size(), smallFetch/2-1)
		time.Sleep(stallTimeout + time.Second)
		size()
		require.Equal(t, full, size())
	})
}

func TestCloseEndsConnectionsAndTakesNoMore(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.slow(r.add(0, 0, segmenttest.Records(0, 10)), time.Hour, nil)
		c, began := r.connect(), time.Now()
		c.send(fetchOf(0))
		synctest.Wait()
		require.NoError(t, r.Close())
		require.NoError(t, <-c.ended)
		require.NoError(t, <-r.connect().ended)
		require.Zero(t, time.Since(began))
	})
}
