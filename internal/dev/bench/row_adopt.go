//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const adoptingBrokers = 3

// adoption is what the restores on all hosts took together.
type adoption struct {
	wall, cpu time.Duration
	// bytes went to and from the store.
	bytes    int64
	requests requestsByOperation
}

func (r *harness) adoptRow(ctx context.Context) (report, error) {
	short, err := r.adoptHistory(ctx, 1)
	if err != nil {
		return nil, err
	}
	long, err := r.adoptHistory(ctx, 10)
	if err != nil {
		return nil, err
	}
	const other, growth = "a tenth", 1.2
	return report{
		figure("time, 1,000 partitions on 3 brokers", seconds, short.wall.Seconds()).
			withTarget("< 60 s", short.wall < time.Minute),
		figure("with ten times the history", seconds, long.wall.Seconds()).withTarget("< 60 s", long.wall < time.Minute),
		compare("time, by history", seconds, long.wall.Seconds(), other, short.wall.Seconds()).atMost(growth),
		compare("bytes to and from the store", mebibytes, float64(long.bytes)/mib, other, float64(short.bytes)/mib).
			atMost(growth),
		compare("store requests", count, long.requests.total(), other, short.requests.total()).line,
		compare("CPU of the three commands", seconds, long.cpu.Seconds(), other, short.cpu.Seconds()).line,
	}, nil
}

// adoptHistory has an archive and a cluster of its own, since an adoption changes both.
func (r *harness) adoptHistory(ctx context.Context, oldSegments int64) (a adoption, _ error) {
	defer r.cleanUpTo(len(r.cleanups))
	topics, at := newLostTopics(oldSegments), r.newDestination(r.minio)
	if err := r.archiveLostCluster(ctx, topics, at); err != nil {
		return a, err
	}
	c, err := r.startBrokers(ctx, adoptingBrokers)
	if err != nil {
		return a, err
	}
	unix.Sync() // Or the restore's own syncs would wait for what the set-up has written.
	a, err = r.adopt(ctx, c, at)
	if err != nil {
		return a, err
	}
	r.trace("adopted in %s, with %d bytes and the requests %v", a.wall, a.bytes, a.requests)
	return a, errors.Join(checkBrokers(ctx, c, topics), checkGroups(ctx, c, topics), r.checkHistory(ctx, c, topics, at))
}

// adopt runs the command for all brokers at once.
func (r *harness) adopt(ctx context.Context, c *testenv.Cluster, at destination) (a adoption, _ error) {
	network, err := r.newProxy(ctx, at.endpoint, 0)
	if err != nil {
		return a, err
	}
	a.requests, err = r.minio.requestsOf(ctx, func() error {
		began := time.Now()
		exits, ctx := errgroup.WithContext(ctx) // The others would wait minutes for a host that has failed.
		var hosts []*process
		for _, b := range c.Brokers {
			p, err := r.start(ctx, r.dir, nil, r.binary, "restore", "--adopt", "--groups", "--topic", "*",
				"--store", at.through(network).url(), "--to-log-dir", b.LogDirs[0], "--to-brokers", b.Address)
			if err != nil {
				return err
			}
			hosts = append(hosts, p)
			exits.Go(func() error {
				<-p.ended
				return p.err
			})
		}
		err := exits.Wait()
		a.wall = time.Since(began)
		for _, p := range hosts {
			a.cpu += p.cost.cpu
		}
		return err
	})
	a.bytes = network.sent.Load() + network.received.Load()
	return a, err
}

// checkBrokers fails unless each partition has just its tail, on replicas that are all in sync.
func checkBrokers(ctx context.Context, c *testenv.Cluster, topics []lostTopic) error {
	names := each(topics, func(t lostTopic) string { return t.name })
	details, detailsErr := c.Admin.ListTopics(ctx, names...)
	starts, startsErr := c.Admin.ListStartOffsets(ctx, names...)
	ends, endsErr := c.Admin.ListEndOffsets(ctx, names...)
	if err := errors.Join(detailsErr, startsErr, endsErr, starts.Error(), ends.Error()); err != nil {
		return fmt.Errorf("ask for the adopted partitions: %w", err)
	}
	for _, t := range topics {
		for index := range int32(lostTopicPartitions) {
			start, end := starts[t.name][index].Offset, ends[t.name][index].Offset
			inSync := len(details[t.name].Partitions[index].ISR)
			if start != t.tailStart() || end != t.end() || inSync != adoptingBrokers {
				return fmt.Errorf("%s-%d has offsets [%d, %d) on %d replicas, not [%d, %d) on %d",
					t.name, index, start, end, inSync, t.tailStart(), t.end(), adoptingBrokers)
			}
		}
	}
	return nil
}

func checkGroups(ctx context.Context, c *testenv.Cluster, topics []lostTopic) error {
	for _, t := range topics {
		offsets, err := c.Admin.FetchOffsets(ctx, t.group())
		if err != nil {
			return fmt.Errorf("fetch the offsets of group %s: %w", t.group(), err)
		}
		for index := range int32(lostTopicPartitions) {
			if at := offsets[t.name][index].At; at != t.groupOffset() {
				return fmt.Errorf("group %s is at offset %d of partition %d, not %d", t.group(), at, index, t.groupOffset())
			}
		}
	}
	return nil
}

// checkHistory reads a partition of each topic from the new cluster's archive, which has only the links.
func (r *harness) checkHistory(ctx context.Context, c *testenv.Cluster, topics []lostTopic, at destination) error {
	for i, t := range topics {
		_, err := r.download(ctx, &logDir{}, t.end()*(valueBytes+1), r.binary, "consume", "--topic", t.name,
			"--partition", strconv.Itoa(i%lostTopicPartitions), "--cluster", c.ID, "--store", at.url())
		if err != nil {
			return fmt.Errorf("read topic %s through its link: %w", t.name, err)
		}
	}
	return nil
}
