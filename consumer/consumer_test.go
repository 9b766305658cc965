package consumer_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/consumer"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

// withAGap has offsets 0 to 9 and 20 to 29 of orders-0.
func withAGap(t *testing.T) *memstoretest.Store {
	dir, s := segmenttest.NewDir(t, segmenttest.ClusterID, 1), memstoretest.New()
	p := dir.Partition("orders", 0, segmenttest.TopicID)
	p.Append(0, segmenttest.Run(0, 10, 2))
	p.Append(20, segmenttest.Run(20, 30, 2))
	p.SetHighWatermark(30)
	require.NoError(t, backfill(t.Context(), dir.Path, s))
	s.ResetCounts()
	return s
}

func open(t *testing.T, options consumer.Options) *consumer.Tier {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel() // the tier must outlive it
	tier, err := consumer.Open(ctx, "", options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, tier.Close()) })
	return tier
}

func newClient(t *testing.T, tier *consumer.Tier, more ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(more, kgo.Dialer(tier.Dial), kgo.ConsumeTopics("orders"))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func nextRecord(t *testing.T, client *kgo.Client) *kgo.Record {
	fetches := client.PollRecords(t.Context(), 1)
	require.NoError(t, fetches.Err())
	return fetches.Records()[0]
}

func TestGroupResumesFromTheStateDirectory(t *testing.T) {
	source := withAGap(t)
	options := consumer.Options{Store: source, StateDir: t.TempDir()}
	for offset := range int64(2) {
		tier := open(t, options)
		client := newClient(t, tier, kgo.ConsumerGroup("audit"), kgo.DisableAutoCommit())
		record := nextRecord(t, client)
		require.Equal(t, offset, record.Offset)
		require.NoError(t, client.CommitRecords(t.Context(), record))
		client.Close()
		require.NoError(t, tier.Close())
	}
	require.Zero(t, source.Count(memstoretest.Put, memstoretest.PutIf, memstoretest.Delete))
}

func TestOnErrorNamesWhatTheClientCannot(t *testing.T) {
	causes := make(chan error, 1)
	tier := open(t, consumer.Options{Store: withAGap(t), OnError: func(err error) {
		select {
		case causes <- err:
		default:
		}
	}})
	client := newClient(t, tier, kgo.ConsumeStartOffset(kgo.NewOffset().At(10)), kgo.FetchMaxWait(10*time.Millisecond))
	require.ErrorIs(t, client.PollFetches(t.Context()).Err(), kerr.PolicyViolation)
	require.ErrorIs(t, <-causes, consumer.ErrGap)
}

func TestSaramaReadsPastASkippedGap(t *testing.T) {
	config := sarama.NewConfig()
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, saramaDialer{open(t, consumer.Options{Store: withAGap(t), SkipGaps: true})}
	client, err := sarama.NewConsumer([]string{"archive.invalid:9092"}, config)
	require.NoError(t, err)
	defer client.Close()
	partition, err := client.ConsumePartition("orders", 0, 9)
	require.NoError(t, err)
	defer partition.Close()
	require.EqualValues(t, 9, (<-partition.Messages()).Offset)
	require.Equal(t, "value 20", string((<-partition.Messages()).Value))
}

func TestCloseEndsConnections(t *testing.T) {
	tier := open(t, consumer.Options{Store: withAGap(t)})
	conn, err := tier.Dial(t.Context(), "tcp", "")
	require.NoError(t, err)
	require.NoError(t, tier.Close())
	_, err = conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
	_, err = tier.Dial(t.Context(), "tcp", "")
	require.ErrorIs(t, err, net.ErrClosed)
}

func TestOpenRefuses(t *testing.T) {
	source := withAGap(t)
	for want, options := range map[string]consumer.Options{
		"either a URL or Options.Store": {},
		"must not be negative":          {Store: source, CacheBytes: -1},
		"unknown topic id":              {Store: source, TopicID: segmenttest.OtherTopicID},
		"need a Mode":                   {Store: source, TLS: &tls.Config{}},
		"cannot go with a Mode":         {Store: source, Mode: consumer.ArchiveOnly, StateDir: "state"},
		"is not a Mode":                 {Store: source, Mode: "both"},
		manifest.ErrNoArchive.Error():   {Store: source, Cluster: "other"},
	} {
		_, err := consumer.Open(t.Context(), "", options)
		require.ErrorContains(t, err, want)
	}
	_, err := consumer.Open(t.Context(), t.TempDir(), consumer.Options{Store: source})
	require.ErrorContains(t, err, "either a URL or Options.Store")
}
