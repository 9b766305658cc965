package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// recorded needs no broker: it rescues the disk of one that has stopped.
func recorded(ctx context.Context, d *demo) error {
	const logDir = "kafka-logs"
	fmt.Fprintln(d.out, "No Kafka broker can start here, so this backfills a log directory recorded from a real one.")
	fmt.Fprintln(d.out, `With Java and Maven installed, "make demo" has the agent offload a live broker.`)

	d.step("Unpack the broker's log directory")
	if err := testenv.CopyRecordedLogDir(d.path(logDir)); err != nil {
		return err
	}
	original, err := readLogs(d.path(logDir))
	if err != nil {
		return err
	}
	d.printf("It has %d partitions, with compression, transactions and compaction.", len(original))

	d.step("Copy it to a store, here a local directory")
	if err := d.show(ctx, "backfill", "--log-dir", logDir, "--store", storeDir); err != nil {
		return err
	}

	d.step("Lose the broker's disk")
	d.printf("$ rm -r %s", logDir)
	if err := os.RemoveAll(d.path(logDir)); err != nil {
		return err
	}
	if err := d.showArchive(ctx); err != nil {
		return err
	}

	d.step("Compare the archive with what the disk held")
	archived, err := d.archivedLogs(ctx)
	if err != nil {
		return err
	}
	if !maps.EqualFunc(original, archived, bytes.Equal) {
		return errors.New("the archive differs from the log directory")
	}
	d.printf("All %d partitions are there, byte for byte.", len(archived))
	return d.readRecordedBack(ctx)
}

func (d *demo) readRecordedBack(ctx context.Context) error {
	const recordedOrders = 1200
	d.step("Read a topic back from the archive")
	records, err := d.consume(ctx, "orders")
	if err != nil {
		return err
	}
	if len(records) != recordedOrders {
		return fmt.Errorf("the archive has %d records instead of %d", len(records), recordedOrders)
	}
	d.printf("All %s records came back.", humanize.Comma(recordedOrders))
	return nil
}

// readLogs returns the log of each partition of a log directory.
func readLogs(logDir string) (map[string][]byte, error) {
	entries, err := os.ReadDir(logDir)
	if err != nil {
		return nil, err
	}
	logs := map[string][]byte{}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		logs[entry.Name()], err = readLog(filepath.Join(logDir, entry.Name()))
		if err != nil {
			return nil, err
		}
	}
	return logs, nil
}

// readLog joins a partition's segments, with those that Kafka has yet to unlink.
func readLog(dir string) (log []byte, _ error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !strings.Contains(entry.Name(), ".log") {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		log = append(log, data...)
	}
	return log, nil
}
