package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// waitLogsSmall waits until the brokers have deleted all that local retention does not keep of the idle topics.
func (s *scenario) waitLogsSmall(ctx context.Context) error {
	err := waitUntil(ctx, "the brokers' logs are small again", func(context.Context) (err error) {
		for _, p := range partitionsOf(s.topics.offloaded()...) {
			if size, most := s.largestLog(p), s.topics.mostKept(p.Topic); size == 0 || size > most {
				err = errors.Join(err, fmt.Errorf("a replica of %s has %d bytes, and should have 1 to %d", p, size, most))
			}
		}
		return err
	})
	if err == nil {
		s.logf("exercised: the brokers' logs are small again, with at most %d bytes by age and %d by size",
			s.largestLog(partitionsOf(s.topics.plain)...), s.largestLog(partitionsOf(s.topics.transactional)...))
	}
	return err
}

// largestLog returns the most bytes of segments that a replica of these partitions has on disk.
func (s *scenario) largestLog(partitions ...partition) (largest int64) {
	for _, p := range partitions {
		for _, broker := range s.kafka.Brokers {
			if dir := broker.PartitionDir(p.Topic, p.Index); dir != "" {
				largest = max(largest, segmentsSize(dir))
			}
		}
	}
	return largest
}

// segmentsSize passes over what Kafka deletes meanwhile.
func segmentsSize(dir string) (size int64) {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil && filepath.Ext(file.Name()) == ".log" {
			size += info.Size()
		}
	}
	return size
}

// checkLogStartsMoved fails a run in which the monitor had nothing to judge. Kafka's
// own retention is unlimited, so each move is an agent's, by the limit of that topic.
func (s *scenario) checkLogStartsMoved() (err error) {
	seen := s.logStarts.tally()
	moves := func(topic string) (sum int) {
		for _, p := range partitionsOf(topic) {
			sum += seen.moves[p]
			if seen.moves[p] == 0 && topic != s.topics.large { // That one may have a single segment.
				err = errors.Join(err, fmt.Errorf("the log start of %s has never moved", p))
			}
		}
		return sum
	}
	s.logf("exercised: log starts moved %d times by age, %d by size, %d by either and %d on a compacted topic; "+
		"none of %d samples was ahead of the archive", moves(s.topics.plain)+moves(s.topics.large),
		moves(s.topics.transactional), moves(s.topics.expiring), moves(s.topics.compacted), seen.samples)
	return err
}
