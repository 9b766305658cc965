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

// live runs the agent beside a broker that forgets within seconds.
func live(ctx context.Context, d *demo) (err error) {
	fmt.Fprintln(d.out, "Sediment keeps what Kafka drops. All of this runs on loopback, in a temporary directory.")

	d.step("Start a real Kafka broker")
	kafka, err := testenv.StartKafka(ctx, d.path("kafka"), testenv.KafkaOptions{})
	if err != nil {
		return err
	}
	defer kafka.Close()
	configs := map[string]string{"retention.ms": "5000", "segment.bytes": "512000"}
	if err := kafka.CreateTopic(ctx, topic, 1, configs); err != nil {
		return err
	}
	broker := kafka.Brokers[0]
	d.printf("It listens on %s. Its topic %q keeps records for 5 seconds.", broker.Address, topic)

	d.step("Start the agent beside it, with a local directory as the store")
	logDir, err := filepath.Rel(d.dir, broker.LogDirs[0])
	if err != nil {
		return err
	}
	ctx, stopAgent, err := d.background(ctx, "run", "--log-dir", logDir, "--brokers", broker.Address,
		"--store", storeDir, "--retention", "forever", "--state-dir", "state", "--http", "off")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopAgent()) }()
	if err := d.waitArchived(ctx, 0); err != nil {
		return err
	}

	if err := d.produceAndExpire(ctx, kafka); err != nil {
		return err
	}
	if err := d.waitArchived(ctx, droppedCount); err != nil {
		return err
	}
	if err := d.showArchive(ctx); err != nil {
		return err
	}
	if err := d.readBack(ctx); err != nil {
		return err
	}
	return d.readBothTiers(ctx, kafka)
}

func (d *demo) waitArchived(ctx context.Context, end int64) error {
	return waitFor(ctx, fmt.Sprint("the archive reaches offset ", end), func() error {
		partitions, err := d.list(ctx)
		switch {
		case err != nil:
			return err
		case len(partitions) == 0:
			return errors.New("it has no partition yet")
		case partitions[0].End < end:
			return fmt.Errorf("it ends at %d", partitions[0].End)
		}
		return nil
	})
}

func (d *demo) produceAndExpire(ctx context.Context, kafka *testenv.Cluster) error {
	d.step(fmt.Sprintf("Produce %s records of %s bytes", humanize.Comma(droppedCount), humanize.Comma(valueSize)))
	if err := produce(ctx, kafka.Client, 0, droppedCount); err != nil {
		return err
	}
	d.printf("Kafka wrote them at offsets 0 to %d.", droppedCount-1)

	d.step("Wait for Kafka's retention to delete them")
	err := waitFor(ctx, "Kafka has deleted the records", func() error {
		starts, err := kafka.Admin.ListStartOffsets(ctx, topic)
		err = errors.Join(err, starts.Error())
		if err != nil {
			return err
		}
		if start := starts[topic][0].Offset; start < droppedCount {
			return fmt.Errorf("its log starts at offset %d", start)
		}
		left, err := readLog(kafka.Brokers[0].PartitionDir(topic, 0))
		if len(left) > 0 {
			return fmt.Errorf("%d bytes are still on its disk", len(left))
		}
		return err
	})
	if err == nil {
		d.printf("The broker's log now starts at offset %d, and no record is left on its disk.", droppedCount)
	}
	return err
}

func (d *demo) readBack(ctx context.Context) error {
	d.step("Read them back from the archive")
	records, err := d.consume(ctx, topic)
	if err != nil {
		return err
	}
	if err := checkRecords(records, 0, droppedCount); err != nil {
		return err
	}
	d.printf("All %s records that Kafka dropped came back, unchanged and at their offsets.", humanize.Comma(droppedCount))
	return nil
}
