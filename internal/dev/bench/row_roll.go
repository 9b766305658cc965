//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	rolls = 200
	// rollingTime is a little more than the rolls take at steadyRate.
	rollingTime  = 22 * time.Second
	manifestPoll = 20 * time.Millisecond
)

// roll is when the segment that ends at an offset got a successor.
type roll struct {
	at  time.Time
	end int64
}

func (r *harness) rollRow(ctx context.Context) ([]line, error) {
	c, err := r.startKafka(ctx)
	if err != nil {
		return nil, err
	}
	name, err := r.newTopic(ctx, c, 1, 1)
	if err != nil {
		return nil, err
	}
	to := r.newDestination(r.minio)
	a, err := r.startAgent(ctx, c, to)
	if err != nil {
		return nil, err
	}
	if err := a.await("partitions_led", 1); err != nil {
		return nil, err
	}
	files, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	defer files.Close()
	if err := files.Add(c.Brokers[0].PartitionDir(name, 0)); err != nil {
		return nil, err
	}
	client, err := r.newClient(c.Brokers[0].Address)
	if err != nil {
		return nil, err
	}
	var waits []float64
	seen := make(chan roll, rolls)
	group, ctx := errgroup.WithContext(a.running)
	group.Go(func() error { return watchRolls(ctx, files, seen) })
	group.Go(func() (err error) {
		waits, err = awaitCommits(ctx, to, seen)
		return err
	})
	group.Go(func() error {
		_, err := produceSteadily(ctx, client, name, rollingTime)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	what := fmt.Sprintf("roll to commit, p99 of %d segments of 1 MiB", rolls)
	return []line{
		figure(what, seconds, p99(waits)).withTarget("< 1 s", p99(waits) < 1),
		figure("median", seconds, median(waits)),
	}, nil
}

func watchRolls(ctx context.Context, files *fsnotify.Watcher, seen chan<- roll) error {
	defer close(seen)
	for n := 0; n < rolls; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-files.Errors:
			return err
		case event := <-files.Events:
			end, err := strconv.ParseInt(strings.TrimSuffix(filepath.Base(event.Name), ".log"), 10, 64)
			if err == nil && event.Has(fsnotify.Create) {
				seen <- roll{time.Now(), end}
				n++
			}
		}
	}
	return nil
}

// awaitCommits returns the seconds from each roll until a reader of the store saw it committed.
func awaitCommits(ctx context.Context, at destination, seen <-chan roll) (waits []float64, _ error) {
	s, err := storeurl.Open(ctx, at.url(), storeurl.Options{})
	if err != nil {
		return nil, err
	}
	reader := endReader{store: s}
	var end int64
	for next := range seen {
		for end < next.end {
			if err := sleep(ctx, manifestPoll); err != nil {
				return nil, err
			}
			end, err = reader.end(ctx)
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, err
			}
		}
		waits = append(waits, time.Since(next.at).Seconds())
	}
	return waits, nil
}

// endReader follows the only partition of an archive.
type endReader struct {
	store     store.Store
	partition *manifest.Partition
}

func (e *endReader) end(ctx context.Context) (int64, error) {
	if e.partition == nil {
		archive, err := manifest.Open(ctx, e.store, "")
		if err != nil {
			return 0, err
		}
		topics, _, err := archive.Topics(ctx, func(string, string) bool { return true })
		if err != nil || len(topics) == 0 {
			return 0, err
		}
		e.partition = archive.Partition(topics[0].Partition(0))
	}
	m, err := e.partition.Load(ctx)
	if err != nil {
		return 0, err
	}
	return m.End, nil
}
