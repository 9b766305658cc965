package archivebroker

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/wire"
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

func TestARequestOfTooManyItemsEndsItsConnection(t *testing.T) {
	const items = wire.MaxItems + 1
	bubble(t, Options{}, func(_ *testing.T, r *fixture) {
		for _, req := range []kmsg.Request{
			&kmsg.DescribeGroupsRequest{Version: 5, Groups: make([]string, items)},
			&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: make([]string, items)},
			&kmsg.DescribeConfigsRequest{Version: 4, Resources: make([]kmsg.DescribeConfigsRequestResource, items)},
			&kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: make([]kmsg.OffsetForLeaderEpochRequestTopic, items)},
			&kmsg.FetchRequest{Version: 4, Topics: make([]kmsg.FetchRequestTopic, items)},
		} {
			c := r.connect()
			c.send(req)
			c.requireEnd(0, fmt.Sprintf("a %s request lists 100001 ", kmsg.NameForKey(req.Key())))
		}
	})
}

func TestHonestLargeRequestsAreAnsweredAgainAndAgain(t *testing.T) {
	const partitions = 20_000
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Records(0, 10))
		c, list := r.connect(), listOf(latest, 0)
		for index := range int32(partitions - 1) {
			list.Topics[0].Partitions = append(list.Topics[0].Partitions,
				kmsg.ListOffsetsRequestTopicPartition{Partition: index + 1, Timestamp: latest, CurrentLeaderEpoch: noEpoch})
		}
		sync := &kmsg.SyncGroupRequest{Version: 5, Group: "large"}
		for member := range 1000 {
			sync.GroupAssignment = append(sync.GroupAssignment,
				kmsg.SyncGroupRequestGroupAssignment{MemberID: fmt.Sprint(member), MemberAssignment: make([]byte, 2000)})
		}
		require.Equal(t, kerr.UnknownMemberID.Code, c.ask(sync).(*kmsg.SyncGroupResponse).ErrorCode)
		for range wire.MaxItems/partitions/2 + 1 {
			require.Len(t, c.fetch(fetchOf(make([]int64, partitions)...)), partitions)
			require.Len(t, c.ask(list).(*kmsg.ListOffsetsResponse).Topics[0].Partitions, partitions)
		}
	})
}

func TestConsumersThatWaitForRecordsHoldUpNoOther(t *testing.T) {
	const consumers, partitions = 120, 500
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		for index := range int32(partitions) {
			r.add(index, 0, segmenttest.Records(0, 10))
		}
		idle := fetchOf(slices.Repeat([]int64{10}, partitions)...)
		idle.MaxWaitMillis = 500
		for range consumers {
			r.connect().send(idle)
		}
		synctest.Wait()
		began := time.Now()
		r.connect().ask(&kmsg.DescribeGroupsRequest{Version: 5, Groups: make([]string, partitions)})
		require.Zero(t, time.Since(began))
	})
}

func TestLargeResponsesShareABudget(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Records(0, 10))
		const metadataBytes, groups = 4000, 500
		all := &kmsg.OffsetFetchRequest{Version: 8}
		c := r.connect()
		for group := range groups {
			all.Groups = append(all.Groups, kmsg.OffsetFetchRequestGroup{Group: fmt.Sprint(group)})
			c.ask(&kmsg.OffsetCommitRequest{Version: 8, Group: fmt.Sprint(group), Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
				Topic:      listOf(0, 0).Topics[0].Topic,
				Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Metadata: new(strings.Repeat("m", metadataBytes))}},
			}}})
		}
		for range largeResponseBudget / (metadataBytes * groups) {
			r.connect().send(all)
		}
		synctest.Wait()
		late := r.connect()
		late.send(all)
		late.requireEnd(turnTime, "large responses that other clients have not taken")
		c.metadata()

		time.Sleep(stallTimeout)
		require.Len(t, c.ask(all).(*kmsg.OffsetFetchResponse).Groups, groups)
	})
}

func TestDescriptionsTakeTurnsButOutwaitNoSlowStore(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Records(0, 10))
		r.slow(".json", time.Hour, nil)
		for range maxDescribing {
			r.connect().send(&kmsg.MetadataRequest{Version: 12})
		}
		synctest.Wait()
		began := time.Now()
		r.connect().ask(&kmsg.ListGroupsRequest{})
		require.Equal(t, turnTime, time.Since(began))
	})
}

func TestOnlyTheFirstUnknownTopicsOfARequestAreReported(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Records(0, 10))
		var names []string
		for i := range 1000 {
			names = append(names, fmt.Sprint("unknown", i))
		}
		require.Len(t, r.connect().metadata(names...).Topics, len(names))
		require.Equal(t, 5, strings.Count(r.reported().Error(), "has no topic"))
	})
}

func TestALookupPastTheLimitIsALastingErrorAndNoDamage(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Expanding(segmenttest.ZstdWindow(128<<20), 0, 65, 1<<20))
		require.Equal(t, kerr.PolicyViolation.Code, r.connect().listOffset(segmenttest.BaseTime+1, 0).ErrorCode)
		require.ErrorIs(t, r.reported(), archive.ErrTooLarge)
		require.NotErrorIs(t, r.reported(), archive.ErrDamaged)
		require.ErrorContains(t, r.reported(), "orders-0")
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
