package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

var (
	servedAddress = regexp.MustCompile(`"address":"([^"]+)".*serving the archive`)
	consoleLine   = regexp.MustCompile(`(?m)^Offset:(\d+)\t(.*)$`)
)

// readBothTiers shows that an unmodified client needs only another address.
func (d *demo) readBothTiers(ctx context.Context, kafka *testenv.Cluster, logStart int64) (err error) {
	d.step("Read the topic from the broker with Kafka's console consumer")
	broker := kafka.Brokers[0].Address
	if err := d.consoleConsumer(ctx, kafka, broker, logStart); err != nil {
		return err
	}
	d.printf("The broker has only the newest %d.", recordCount-logStart)

	d.step("Start the relay, and give the same consumer its address")
	ctx, stop, err := d.background(ctx, "serve", "--store", storeDir, "--brokers", broker,
		"--listen", "127.0.0.1:0", "--http", "off")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	relay, err := d.relayAddress(ctx)
	if err != nil {
		return err
	}
	if err := d.consoleConsumer(ctx, kafka, relay, 0); err != nil {
		return err
	}
	d.printf("All %s records came as one log: %s from the archive, then %d from the broker.",
		humanize.Comma(recordCount), humanize.Comma(logStart), recordCount-logStart)
	return nil
}

func (d *demo) relayAddress(ctx context.Context) (address string, _ error) {
	err := waitFor(ctx, "the relay listens", func() error {
		match := servedAddress.FindStringSubmatch(d.logOf("serve"))
		if match == nil {
			return errors.New("it has not logged its address")
		}
		address = match[1]
		return nil
	})
	return address, err
}

// consoleConsumer reads from the beginning, and checks that this is the offset first.
func (d *demo) consoleConsumer(ctx context.Context, kafka *testenv.Cluster, address string, first int64) error {
	args := []string{"--bootstrap-server", address, "--topic", topic, "--from-beginning", "--max-messages", fmt.Sprint(recordCount - first)}
	d.printf("$ kafka-console-consumer.sh %s", strings.Join(args, " "))
	output, err := kafka.Tool(ctx, "org.apache.kafka.tools.consumer.ConsoleConsumer",
		append(args, "--property", "print.offset=true")...)
	if err != nil {
		return err
	}
	var records []consumed
	lines := consoleLine.FindAllStringSubmatch(output, -1)
	for _, line := range lines {
		offset, _ := strconv.ParseInt(line[1], 10, 64) // a wrong one fails the check
		records = append(records, consumed{offset, line[2]})
	}
	if err := checkRecords(records, first, recordCount); err != nil {
		return err
	}
	d.printf("%s\n…\n%s", lines[0][0], lines[len(lines)-1][0])
	return nil
}
