//go:build linux

package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// consumeCache and serveCache are the defaults of read_cache, and readerAllowance what a reader may take beside it.
	consumeCache, serveCache, readerAllowance = 128 * mib, 256 * mib, 128 * mib
	// mostDownloaded is the target for the bytes downloaded for each that is delivered.
	mostDownloaded = 1.15
)

// farArchive is the archive of a log directory, behind a proxy that delays each request.
type farArchive struct {
	*logDir
	destination
	proxy  *proxy
	stored int64
}

// readCost is what it took to read an archive.
type readCost struct {
	cost
	downloaded int64
}

func (r *harness) newFarArchive(ctx context.Context, s shape) (farArchive, error) {
	archives, err := r.newFarArchives(ctx, s, r.sediment())
	if err != nil {
		return farArchive{}, err
	}
	return archives[0], nil
}

// newFarArchives returns an archive of the same records for each backfill.
func (r *harness) newFarArchives(ctx context.Context, s shape, backfills ...copier) (archives []farArchive, _ error) {
	d, err := r.newLogDir(s)
	if err != nil {
		return nil, err
	}
	for _, backfill := range backfills {
		at := r.newDestination(r.minio)
		upload, err := backfill(ctx, d, at)
		if err != nil {
			return nil, err
		}
		far, err := r.newProxy(ctx, at.endpoint, remoteLatency)
		if err != nil {
			return nil, err
		}
		archives = append(archives, farArchive{d, at.through(far), far, upload.stored})
	}
	return archives, os.RemoveAll(d.path) // It would compete for the page cache.
}

// counted makes a trial that also counts what came from the store.
func (r *harness) counted(a farArchive, read func() (cost, error)) trial[readCost] {
	return func() (readCost, error) {
		defer r.cleanUpTo(len(r.cleanups))
		before := a.proxy.received.Load()
		c, err := read()
		return readCost{c, a.proxy.received.Load() - before}, err
	}
}

// wideRow reads a whole topic. Where the speed has a target, the runs are repeated beside s5cmd's.
func wideRow(partitions, segmentMiB int, leastSpeed float64) func(*harness, context.Context) ([]report, error) {
	return func(r *harness, ctx context.Context) ([]report, error) {
		a, err := r.newFarArchive(ctx, segments(partitions, 1, segmentMiB))
		if err != nil {
			return nil, err
		}
		ours := []trial[readCost]{
			r.counted(a, func() (cost, error) { return r.consume(ctx, a.logDir, a.destination) }),
			r.counted(a, func() (cost, error) { return r.throughServe(ctx, a, a.fetchWhole(r)) }),
		}
		rounds, peers := 1, []trial[readCost](nil)
		if leastSpeed > 0 {
			rounds, peers = r.repeats, append(peers, r.counted(a, func() (cost, error) { return r.copyLogs(ctx, a) }))
		}
		return compareTrials(r, rounds, ours, peers, func(runs [][]readCost) (lines report) {
			for i, reader := range []struct {
				name  string
				cache int64
			}{{fmt.Sprintf("`consume`, %d × %d MiB", partitions, segmentMiB), consumeCache}, {"`serve`", serveCache}} {
				speed := figure("speed", mibPerSecond, median(each(runs[i], readCost.speed)))
				if leastSpeed > 0 {
					peer := median(each(runs[len(ours)], readCost.speed))
					speed = compare("speed", mibPerSecond, speed.value, "s5cmd cp", peer).atLeast(leastSpeed)
				}
				lines = append(lines, downloadedLine(reader.name, runs[i]), speed, readerPeakLine(reader.cache, runs[i]))
			}
			return lines
		})
	}
}

func downloadedLine(what string, runs []readCost) line {
	most := slices.Max(each(runs, func(r readCost) float64 { return float64(r.downloaded) / float64(r.bytes) }))
	return figure(what+": bytes downloaded for each delivered", ratio, most).
		withTarget(fmt.Sprintf("≤ %g", mostDownloaded), most <= mostDownloaded)
}

func readerPeakLine(cache int64, runs []readCost) line {
	return peakLineWithin(cache+readerAllowance, "peak resident", each(runs, func(r readCost) cost { return r.cost })...)
}

// copyLogs has s5cmd download the archive's logs, with its default of 256 at once.
func (r *harness) copyLogs(ctx context.Context, a farArchive) (cost, error) {
	dir, err := r.newDir("copy")
	if err != nil {
		return cost{}, err
	}
	c, err := r.run(ctx, r.dir, nil,
		r.tool("s5cmd"), "--endpoint-url", a.endpoint, "cp", "s3://"+a.destination.path()+"/*.log", dir+"/")
	if err != nil {
		return c, err
	}
	err = filepath.Walk(dir, func(_ string, file fs.FileInfo, err error) error {
		if err == nil && !file.IsDir() {
			c.bytes += file.Size()
		}
		return err
	})
	if err == nil && c.bytes != a.logBytes {
		err = fmt.Errorf("s5cmd copied %d bytes, not %d", c.bytes, a.logBytes)
	}
	return c, err
}

// fetchWhole returns one client that reads every partition.
func (a farArchive) fetchWhole(r *harness) clients {
	return func(ctx context.Context, address string) error {
		client, err := r.newClient(address, kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
		if err != nil {
			return err
		}
		next := make([]int64, a.shape.partitions)
		for records := int64(0); records < a.records && err == nil; {
			fetches := client.PollFetches(ctx)
			err = fetches.Err()
			fetches.EachRecord(func(record *kgo.Record) {
				if record.Offset != next[record.Partition] {
					err = fmt.Errorf("partition %d gave offset %d, not %d", record.Partition, record.Offset, next[record.Partition])
				}
				next[record.Partition]++
				records++
			})
		}
		return err
	}
}
