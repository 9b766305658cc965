// Command record has a real broker write internal/dev/testenv/testdata/logdir
// afresh. Run it from the repository's root, after tools/fetch kafka:
//
//	go run ./internal/dev/testenv/record
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const target = "internal/dev/testenv/testdata/logdir"

func main() {
	if err := record(); err != nil {
		fmt.Fprintln(os.Stderr, "record:", err)
		os.Exit(1)
	}
}

func record() error {
	if _, err := os.Stat(target); err != nil {
		return fmt.Errorf("run this from the repository's root: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "sediment-record-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cluster, err := testenv.StartKafka(ctx, dir, testenv.KafkaOptions{})
	if err != nil {
		return err
	}
	defer cluster.Close()

	// Orders come first, so that their restart falls inside no other topic's segment.
	for _, write := range []func(context.Context, *testenv.Cluster) error{writeOrders, writeProfiles, writePayments} {
		if err := write(ctx, cluster); err != nil {
			return err
		}
	}
	// A clean stop trims the padded indexes and writes the checkpoints.
	broker := cluster.Brokers[0]
	broker.Stop()
	return save(broker.LogDirs[0], target)
}
