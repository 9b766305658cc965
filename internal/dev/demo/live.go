package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const topic = "orders"

// live has the agent offload a topic from a real broker.
func live(ctx context.Context, d *demo) (err error) {
	fmt.Fprintln(d.out, "Sediment moves old records from Kafka to a store, and Kafka deletes them only once they are there.")
	fmt.Fprintln(d.out, "All of this runs on loopback, in a temporary directory.")

	d.step("Start a real Kafka broker")
	kafka, err := testenv.StartKafka(ctx, d.path("kafka"), testenv.KafkaOptions{})
	if err != nil {
		return err
	}
	defer kafka.Close()
	configs := map[string]string{"retention.ms": "604800000", "segment.bytes": "512000"}
	if err := kafka.CreateTopic(ctx, topic, 1, configs); err != nil {
		return err
	}
	broker := kafka.Brokers[0]
	d.printf("It listens on %s. Its topic %q has a long retention, 7 days, as a backstop.", broker.Address, topic)

	d.step(fmt.Sprintf("Produce %s records of %s bytes", humanize.Comma(recordCount), humanize.Comma(valueSize)))
	if err := produce(ctx, kafka.Client); err != nil {
		return err
	}
	full, err := readLog(broker.PartitionDir(topic, 0))
	if err != nil {
		return err
	}
	d.printf("The broker has %s on its disk. While no agent archives them, they stay there.", size(full))

	d.step("Start the agent beside it, with a local retention of 2 seconds, and a directory as the store")
	logDir, err := filepath.Rel(d.dir, broker.LogDirs[0])
	if err != nil {
		return err
	}
	ctx, stopAgent, err := d.background(ctx, "run", "--log-dir", logDir, "--brokers", broker.Address,
		"--store", storeDir, "--retention", "forever", "--local-retention", "2s", "--retention-interval", "500ms",
		"--state-dir", "state", "--http", "off")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopAgent()) }()

	logStart, err := d.watchOffloading(ctx, kafka)
	if err != nil {
		return err
	}
	if err := d.showArchive(ctx); err != nil {
		return err
	}
	if err := d.readBack(ctx, logStart); err != nil {
		return err
	}
	return d.readBothTiers(ctx, kafka, logStart)
}

func size(log []byte) string { return humanize.IBytes(uint64(len(log))) }

func (d *demo) readBack(ctx context.Context, logStart int64) error {
	d.step("Read the offloaded records back from the archive")
	records, err := d.consume(ctx, topic)
	if err != nil {
		return err
	}
	if err := checkRecords(records, 0, logStart); err != nil {
		return err
	}
	d.printf("All %s records that left the broker came back, unchanged and at their offsets.", humanize.Comma(logStart))
	return nil
}
