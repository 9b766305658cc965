package main

import (
	"context"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// writeOrders fills two partitions with 600 records each, in every codec and two leader epochs.
func writeOrders(ctx context.Context, c *testenv.Cluster) error {
	if err := createTopic(ctx, c, "orders", 2); err != nil {
		return err
	}
	if err := writeEachCodec(ctx, c, 0); err != nil {
		return err
	}
	broker := c.Brokers[0]
	broker.Stop()
	if err := broker.Start(ctx); err != nil {
		return err
	}
	// A restart resets the spacing of index entries in the active segment. A
	// batch too large for it rolls it, so every index is what a scan would build.
	if err := writeOrderBatches(ctx, c, kgo.NoCompression(), 250, 1, 100); err != nil {
		return err
	}
	return writeEachCodec(ctx, c, 350)
}

func writeEachCodec(ctx context.Context, c *testenv.Cluster, first int) error {
	for i, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		if err := writeOrderBatches(ctx, c, codec, first+50*i, 5, 10); err != nil {
			return err
		}
	}
	return nil
}

func writeOrderBatches(ctx context.Context, c *testenv.Cluster, codec kgo.CompressionCodec, first, batches, size int) error {
	client, err := newProducer(c, kgo.ProducerBatchCompression(codec))
	if err != nil {
		return err
	}
	defer client.Close()
	for batch := range batches {
		for partition := range int32(2) {
			records := make([]*kgo.Record, size)
			for i := range records {
				records[i] = newOrder(partition, first+batch*size+i)
			}
			if err := sendBatch(ctx, client, records); err != nil {
				return err
			}
		}
	}
	return nil
}

func newOrder(partition int32, n int) *kgo.Record {
	r := newRecord("orders", partition, n)
	if n%2 == 0 {
		r.Headers = []kgo.RecordHeader{{Key: "source", Value: []byte("web")}, {Key: "n", Value: []byte(strconv.Itoa(n))}}
	}
	if n%25 == 24 {
		r.Key = nil
	}
	if partition == 1 && n/10%4 == 3 {
		r.Timestamp = r.Timestamp.Add(-time.Hour) // Late batches, which a time index must pass over.
	}
	return r
}
