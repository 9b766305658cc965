package archivebroker

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func produceOf(records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
	}}
}

func TestProducersAreRefusedWithAReason(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		c := r.connect()
		rejection := c.ask(produceOf(nil)).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
		require.Equal(t, kerr.PolicyViolation.Code, rejection.ErrorCode)
		require.Contains(t, *rejection.ErrorMessage, "read-only")

		found := c.ask(&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorType: 1, CoordinatorKeys: []string{"txn"}})
		require.Contains(t, *found.(*kmsg.FindCoordinatorResponse).Coordinators[0].ErrorMessage, "read-only")
	})
}

func TestNewerClientLearnsTheVersions(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		c := r.connect()
		c.send(&kmsg.ApiVersionsRequest{Version: 99})
		resp := c.receive(&kmsg.ApiVersionsResponse{}).(*kmsg.ApiVersionsResponse)
		require.Equal(t, kerr.UnsupportedVersion.Code, resp.ErrorCode)
		require.Contains(t, resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: 18, MaxVersion: 4})
		require.Zero(t, c.ask(&kmsg.ApiVersionsRequest{Version: 4}).(*kmsg.ApiVersionsResponse).ErrorCode)
	})
}

func TestResponsesKeepTheOrderOfRequests(t *testing.T) {
	bubble(t, Options{}, func(_ *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Records(0, 10))
		c, waiting, quick := r.connect(), fetchOf(10), &kmsg.ApiVersionsRequest{}
		c.send(waiting)
		c.send(quick)
		c.receive(waiting.ResponseKind())
		c.receive(quick.ResponseKind())
	})
}

func TestMetadata(t *testing.T) {
	bubble(t, Options{Host: "archive.test", Port: 1234}, func(t *testing.T, r *fixture) {
		r.add(1, 0, segmenttest.Records(0, 10))
		c := r.connect()
		all := c.metadata()
		require.Equal(t, []kmsg.MetadataResponseBroker{{Host: "archive.test", Port: 1234}}, all.Brokers)
		require.Equal(t, segmenttest.ClusterID, *all.ClusterID)
		orders := all.Topics[0]
		require.Equal(t, segmenttest.TopicID, base64.RawURLEncoding.EncodeToString(orders.TopicID[:]))
		require.Len(t, orders.Partitions, 2)
		require.Zero(t, orders.Partitions[1].LeaderEpoch)

		some := c.metadata("orders", "order", "orders").Topics
		require.Len(t, some, 2)
		require.Equal(t, kerr.UnknownTopicOrPartition.Code, some[1].ErrorCode)
		require.ErrorContains(t, r.reported(), "orders")

		byID := c.ask(&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: orders.TopicID}, {TopicID: [16]byte{1}}}})
		require.Equal(t, orders, byID.(*kmsg.MetadataResponse).Topics[0])
		require.Equal(t, kerr.UnknownTopicID.Code, byID.(*kmsg.MetadataResponse).Topics[1].ErrorCode)

		for version, count := range []int{1, 0} { // an empty list meant all until version 1
			resp := c.ask(&kmsg.MetadataRequest{Version: int16(version), Topics: []kmsg.MetadataRequestTopic{}})
			require.Len(t, resp.(*kmsg.MetadataResponse).Topics, count)
		}
	})
}

func TestStoreFailureNeverLooksLikeAnAnswer(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 0, segmenttest.Records(0, 10))
		r.slow("", 0, errStore)
		c := r.connect()
		require.Equal(t, kerr.KafkaStorageError.Code, c.metadata("orders").Topics[0].ErrorCode)
		require.Equal(t, kerr.KafkaStorageError.Code, c.listOffset(earliest, 0).ErrorCode)
		require.Equal(t, kerr.KafkaStorageError.Code, c.describeConfigs(resourceOf(kmsg.ConfigResourceTypeTopic, "orders"))[0].ErrorCode)
		require.Equal(t, kerr.CoordinatorLoadInProgress.Code, c.commit(5, ""))
		require.Equal(t, kerr.CoordinatorLoadInProgress.Code, c.ask(offsetsOf(7)).(*kmsg.OffsetFetchResponse).ErrorCode)
		c.send(&kmsg.MetadataRequest{Version: 12})
		c.requireEnd(0, errStore.Error())
	})
}

func TestListOffsets(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.add(0, 10, segmenttest.Records(10, 20), segmenttest.Txn(7, 20, 25))
		c := r.connect()
		const at12, at22 = segmenttest.BaseTime + 12_000, segmenttest.BaseTime + 22_000
		for timestamp, want := range map[int64][2]int64{
			earliest: {10, 10}, latest: {25, 20}, maxTimestamp: {24, -1}, at12 - 1: {12, 12}, at22: {22, -1},
			earliestLocal: {10, 10}, latestTiered: {-1, -1}, earliestPendingUpload: {-1, -1},
		} {
			require.Equal(t, want, [2]int64{c.listOffset(timestamp, 0).Offset, c.listOffset(timestamp, readCommitted).Offset}, timestamp)
		}
		require.Equal(t, at12, c.listOffset(at12-1, 0).Timestamp)
		require.Equal(t, kerr.UnsupportedVersion.Code, c.listOffset(-7, 0).ErrorCode)
	})
}
