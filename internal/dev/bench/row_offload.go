//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// heartbeatPeriod is a window that has one heartbeat, wherever it starts.
const heartbeatPeriod = time.Minute

// offloadResult is what an agent took to offload a segment of each partition, and then to watch them.
type offloadResult struct{ deleteRecords, idleDeleteRecords, idleRequests, corePercent, peakMiB float64 }

func (r *harness) offloadRow(ctx context.Context) (report, error) {
	few, err := r.offloadBlocks(ctx, 1)
	if err != nil {
		return nil, err
	}
	many, err := r.offloadBlocks(ctx, 10)
	if err != nil {
		return nil, err
	}
	requests := figure("store requests in 60 s, 4,000 idle partitions", count, many.idleRequests)
	return report{
		requests.beside("with 400: "+count.of(few.idleRequests)).withTarget("no more", many.idleRequests <= few.idleRequests),
		figure("DeleteRecords in that time", count, many.idleDeleteRecords).withTarget("0", many.idleDeleteRecords == 0),
		figure("CPU in that time, of one core", percent, many.corePercent).beside("with 400: " + percent.of(few.corePercent)),
		figure("DeleteRecords to offload them all", count, many.deleteRecords).beside("with 400: " + count.of(few.deleteRecords)),
		figure("peak resident", mebibytes, many.peakMiB).beside("with 400: " + mebibytes.of(few.peakMiB)),
	}, nil
}

// offloadBlocks has a new broker whose partitions each have an old segment, and a record in the active one.
func (r *harness) offloadBlocks(ctx context.Context, blocks int) (result offloadResult, _ error) {
	defer r.cleanUpTo(len(r.cleanups))
	c, err := r.startKafka(ctx)
	if err != nil {
		return result, err
	}
	for range blocks {
		if err := r.addRolledBlock(ctx, c); err != nil {
			return result, err
		}
	}
	a, err := r.startAgent(ctx, c, r.newDestination(r.minio), "--local-retention", "1h", "--retention-interval", "10s")
	if err != nil {
		return result, err
	}
	if err := a.await("archived_entries_total", blocks*idleBlock); err != nil {
		return result, err
	}
	archived, err := a.metric("archived_bytes_total")
	// The pause lets the first expiries end.
	err = errors.Join(err, a.await("offloaded_bytes_total", int(archived)), sleep(a.running, 2*rescanPeriod+settleTime))
	if err != nil {
		return result, err
	}
	result.deleteRecords, err = a.metric("offload_requests_total")
	if err != nil {
		return result, err
	}
	requests, err := r.minio.requestsOf(ctx, func() (err error) {
		result.corePercent, err = a.corePercent(heartbeatPeriod)
		return err
	})
	if err != nil {
		return result, err
	}
	inAll, err := a.metric("offload_requests_total")
	result.idleRequests, result.idleDeleteRecords = requests.total(), inAll-result.deleteRecords
	result.peakMiB = float64(a.peakSoFar()) / mib
	return result, err
}

func (r *harness) addRolledBlock(ctx context.Context, c *testenv.Cluster) error {
	name := r.newName("offloaded")
	configs := map[string]string{"segment.index.bytes": "4096", "segment.ms": fmt.Sprint(time.Hour.Milliseconds())}
	if err := c.CreateTopic(ctx, name, idleBlock, configs); err != nil {
		return err
	}
	// Kafka rolls by the records' timestamps.
	for _, age := range []time.Duration{2 * time.Hour, 0} {
		var records []*kgo.Record
		for index := range int32(idleBlock) {
			records = append(records,
				&kgo.Record{Topic: name, Partition: index, Value: newValue(valueBytes), Timestamp: time.Now().Add(-age)})
		}
		if err := c.Client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}
