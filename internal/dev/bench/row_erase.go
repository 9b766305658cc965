//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
)

const (
	// erasedCustomers are one in 200, so each entry has dozens of their records.
	erasedCustomers = 10_000
	// memoryGrowth leaves room for the moment at which Go collects its garbage.
	memoryGrowth = 1.25
	noSuchKey    = "--key=nobody"
)

func (r *harness) eraseRow(ctx context.Context) (report, error) {
	million, err := r.keysFlag("nobody-%d\n", 1_000_000)
	if err != nil {
		return nil, err
	}
	d, at, err := r.archiveOrders(ctx, orders(4, 40, 8))
	if err != nil {
		return nil, err
	}
	far, err := r.newProxy(ctx, at.endpoint, remoteLatency)
	if err != nil {
		return nil, err
	}
	runs, err := interleave(r.repeats,
		func() (cost, error) { return r.consume(ctx, d, at) },
		func() (cost, error) { return r.erase(ctx, d, at, noSuchKey, false) },
		func() (cost, error) { return r.erase(ctx, d, at, million, false) },
		func() (cost, error) { return r.consume(ctx, d, at.through(far)) },
		func() (cost, error) { return r.erase(ctx, d, at.through(far), noSuchKey, false) })
	if err != nil {
		return nil, err
	}
	customers, err := r.keysFlag("customer-%d\n", erasedCustomers)
	if err != nil {
		return nil, err
	}
	everywhere, err := r.erase(ctx, d, at, customers, true)
	if err != nil {
		return nil, err
	}
	speed := each(runs, medianSpeed)
	return report{
		compare("speed, one key that matches nothing in 4 × 40 × 8 MiB of JSON", mibPerSecond, speed[1], "consume", speed[0]).
			atLeast(0.8),
		compare("a million such keys", mibPerSecond, speed[2], "consume", speed[0]).atLeast(0.8),
		compare("one such key, 30 ms a request", mibPerSecond, speed[4], "consume", speed[3]).atLeast(0.8),
		compare("keys that match in every entry", mibPerSecond, everywhere.speed(), "consume", speed[0]).line,
		figure("peak resident, a million keys", mebibytes, highestPeak(runs[2]...)/mib),
		figure("keys that match in every entry", mebibytes, highestPeak(everywhere)/mib),
	}, nil
}

func (r *harness) eraseMemoryRow(ctx context.Context) (lines report, _ error) {
	for _, c := range []struct {
		what    string
		archive func(tenths int) (*logDir, destination, error)
	}{
		{"peak resident, one key in 4 × 40 × 8 MiB", func(tenths int) (*logDir, destination, error) {
			return r.archiveOrders(ctx, orders(4, 4*tenths, 8))
		}},
		{"in 5,000 entries of one record", func(tenths int) (*logDir, destination, error) {
			a, err := r.newHourlyArchive(500*tenths, 1)
			if err != nil {
				return nil, destination{}, err
			}
			return a.log, a.destination, r.addHours(ctx, a, 500*tenths)
		}},
	} {
		var peaks []float64
		for _, tenths := range []int{1, 10} {
			d, at, err := c.archive(tenths)
			if err != nil {
				return nil, err
			}
			runs, err := interleave(r.repeats, func() (cost, error) { return r.erase(ctx, d, at, noSuchKey, false) })
			if err != nil {
				return nil, err
			}
			peaks = append(peaks, highestPeak(runs[0]...)/mib)
		}
		lines = append(lines, compare(c.what, mebibytes, peaks[1], "a tenth", peaks[0]).atMost(memoryGrowth))
	}
	return lines, nil
}

func (r *harness) archiveOrders(ctx context.Context, files shape) (*logDir, destination, error) {
	at := r.newDestination(r.minio)
	d, err := r.newLogDir(files)
	if err != nil {
		return nil, at, err
	}
	if _, err := r.sediment()(ctx, d, at); err != nil {
		return nil, at, err
	}
	return d, at, r.upgrade(ctx, at)
}

// keysFlag writes a file of numbered keys, and returns the flag that names it.
func (r *harness) keysFlag(format string, count int) (string, error) {
	var keys []byte
	for i := range count {
		keys = fmt.Appendf(keys, format, i)
	}
	file := filepath.Join(r.dir, r.newName("keys"))
	return "--keys-file=" + file, os.WriteFile(file, keys, 0o600)
}

// erase runs an erasure, which must rewrite every entry if its keys match, and otherwise none.
func (r *harness) erase(ctx context.Context, d *logDir, at destination, keys string, match bool) (cost, error) {
	before, err := at.list(ctx)
	if err != nil {
		return cost{}, err
	}
	c, err := r.run(ctx, r.dir, nil, r.binary, "erase", "--yes", "--store", at.url(), "--topic", topic, keys)
	if c.bytes = d.logBytes; err != nil {
		return c, err
	}
	after, err := at.list(ctx)
	for key := range before {
		if _, stays := after[key]; err == nil && path.Ext(key) == ".log" && stays == match {
			err = fmt.Errorf("the erasure with %s was wrong about %s (rewritten: %t)", keys, key, !stays)
		}
	}
	return c, err
}
