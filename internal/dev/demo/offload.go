package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// progress is how far the archive has come, and how far the broker has deleted.
type progress struct{ archiveEnd, logStart int64 }

func (p progress) check() error {
	if p.logStart > p.archiveEnd {
		return fmt.Errorf("the broker's log starts at offset %d, and the archive ends at %d", p.logStart, p.archiveEnd)
	}
	return nil
}

// watchOffloading shows each change until only the active segment is left on the broker. It returns the log start.
func (d *demo) watchOffloading(ctx context.Context, kafka *testenv.Cluster) (int64, error) {
	d.step("Watch the agent upload the segments, and only then have Kafka delete them")
	dir := kafka.Brokers[0].PartitionDir(topic, 0)
	var last progress
	err := waitFor(ctx, "the agent has offloaded the segments", func() error {
		now, err := d.progress(ctx, kafka)
		if err != nil {
			return err
		}
		if now != last {
			d.printf("The archive has the offsets [0, %d), and the broker [%d, %d).", now.archiveEnd, now.logStart, recordCount)
		}
		last = now
		if now.check() != nil {
			return nil // waiting cannot put that right
		}
		return onlyActiveSegment(dir, now.logStart)
	})
	if err := errors.Join(err, last.check()); err != nil {
		return 0, err
	}
	left, err := readLog(dir)
	if err != nil {
		return 0, err
	}
	d.printf("The broker's disk is down to %s, the segment that it still writes to.", size(left))
	return last.logStart, nil
}

// progress asks the broker first, so that a deletion cannot seem to have come before its upload.
func (d *demo) progress(ctx context.Context, kafka *testenv.Cluster) (progress, error) {
	starts, err := kafka.Admin.ListStartOffsets(ctx, topic)
	if err := errors.Join(err, starts.Error()); err != nil {
		return progress{}, err
	}
	partitions, err := d.list(ctx)
	if err != nil {
		return progress{}, err
	}
	p := progress{logStart: starts[topic][0].Offset}
	if len(partitions) > 0 {
		p.archiveEnd = partitions[0].End
	}
	return p, nil
}

// onlyActiveSegment returns nil if a partition's directory has just one segment, which begins at the log start.
func onlyActiveSegment(dir string, logStart int64) error {
	files, err := filepath.Glob(filepath.Join(dir, "*.log*"))
	if err != nil {
		return err
	}
	if len(files) != 1 || filepath.Base(files[0]) != fmt.Sprintf("%020d.log", logStart) {
		return fmt.Errorf("the broker's log starts at offset %d, and has %d segments", logStart, len(files))
	}
	return nil
}
