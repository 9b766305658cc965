//go:build linux

package main

import (
	"context"
	"time"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// distance is what a link adds to each request, where a row stands for a remote store.
const distance = 30 * time.Millisecond

func medianCPU(runs []cost) float64   { return median(each(runs, cost.cpuPerGiB)) }
func medianSpeed(runs []cost) float64 { return median(each(runs, cost.speed)) }

// race gives each copier the same files, and returns their costs in the same order.
func (r *rig) race(ctx context.Context, s *server, files shape, copiers ...copier) ([][]cost, error) {
	d, err := r.newLogDir(files)
	if err != nil {
		return nil, err
	}
	var trials []func() (cost, error)
	for _, upload := range copiers {
		trials = append(trials, r.trial(ctx, upload, d, s, nil))
	}
	return interleave(r.repeats, trials...)
}

// once saves the repeats of a slow copier on which no target depends.
func once(upload copier) copier {
	var first cost
	return func(ctx context.Context, d *logDir, to place) (_ cost, err error) {
		if first == (cost{}) {
			first, err = upload(ctx, d, to)
		}
		return first, err
	}
}

func (r *rig) backfillRow(ctx context.Context) ([]line, error) {
	runs, err := r.race(ctx, r.minio, shape{4, 1, 256}, r.sediment(), r.s5cmd, r.barePut, once(r.rclone))
	if err != nil {
		return nil, err
	}
	cpu, speed := each(runs, medianCPU), each(runs, medianSpeed)
	return []line{
		compare("CPU, 4 × 256 MiB", cpuPerGiB, cpu[0], "s5cmd", cpu[1]).atMost(0.4),
		compare("CPU", cpuPerGiB, cpu[0], "bare PUT", cpu[2]).atMost(1.3),
		compare("CPU", cpuPerGiB, cpu[0], "rclone, once", cpu[3]).line,
		compare("speed", mibPerSecond, speed[0], "s5cmd", speed[1]).atLeast(1.5),
		compare("speed", mibPerSecond, speed[0], "bare PUT", speed[2]).line,
		compare("speed", mibPerSecond, speed[0], "rclone, once", speed[3]).line,
	}, nil
}

func (r *rig) httpRow(ctx context.Context) ([]line, error) {
	plain, err := r.startMinIO(ctx, testenv.MinIOOptions{})
	if err != nil {
		return nil, err
	}
	runs, err := r.race(ctx, plain, shape{4, 1, 256}, r.sediment(), r.s5cmd)
	if err != nil {
		return nil, err
	}
	return []line{compare("CPU, 4 × 256 MiB over plain HTTP", cpuPerGiB, medianCPU(runs[0]), "s5cmd", medianCPU(runs[1])).atMost(0.25)}, nil
}

func (r *rig) smallRow(ctx context.Context) ([]line, error) {
	runs, err := r.race(ctx, r.minio, shape{10, 100, 1}, r.sediment(), r.s5cmd)
	if err != nil {
		return nil, err
	}
	return []line{
		compare("CPU, 1,000 × 1 MiB with indexes", cpuPerGiB, medianCPU(runs[0]), "s5cmd", medianCPU(runs[1])).atMost(0.7),
		compare("speed", mibPerSecond, medianSpeed(runs[0]), "s5cmd", medianSpeed(runs[1])).line,
	}, nil
}

func (r *rig) backlogRow(ctx context.Context) ([]line, error) {
	far, err := r.newLink(ctx, r.minio.endpoint, distance)
	if err != nil {
		return nil, err
	}
	var trials []func() (cost, error)
	for _, files := range []shape{{1, 64, 8}, {16, 4, 8}} {
		d, err := r.newLogDir(files)
		if err != nil {
			return nil, err
		}
		trials = append(trials, r.trial(ctx, r.sediment(), d, r.minio, far))
	}
	runs, err := interleave(r.repeats, trials...)
	if err != nil {
		return nil, err
	}
	const what = "speed, 64 × 8 MiB in one partition, 30 ms a request"
	return []line{compare(what, mibPerSecond, medianSpeed(runs[0]), "in 16", medianSpeed(runs[1])).atLeast(0.8)}, nil
}
