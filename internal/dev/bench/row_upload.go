//go:build linux

package main

import (
	"context"
	"time"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// remoteLatency is what a proxy adds to each request, where a row stands for a remote store.
const remoteLatency = 30 * time.Millisecond

func medianCPU(runs []cost) float64   { return median(each(runs, cost.cpuPerGiB)) }
func medianSpeed(runs []cost) float64 { return median(each(runs, cost.speed)) }

// compareCopiers gives Sediment and each peer the same files. summarize gets their costs in that order.
func (r *harness) compareCopiers(
	ctx context.Context, s *server, files shape, peers []copier, summarize func([][]cost) report,
) ([]report, error) {
	return r.compareUploads(ctx, s, files, r.sediment(), peers, summarize)
}

// compareUploads is compareCopiers for another backfill than the default one.
func (r *harness) compareUploads(
	ctx context.Context, s *server, files shape, ours copier, peers []copier, summarize func([][]cost) report,
) ([]report, error) {
	d, err := r.newLogDir(files)
	if err != nil {
		return nil, err
	}
	var trials []trial[cost]
	for _, upload := range append([]copier{ours}, peers...) {
		trials = append(trials, r.copyTrial(ctx, upload, d, s, nil))
	}
	return compareTrials(r, r.repeats, trials[:1], trials[1:], summarize)
}

// once saves the repeats of a slow copier on which no target depends.
func once(upload copier) copier {
	var first cost
	return func(ctx context.Context, d *logDir, to destination) (_ cost, err error) {
		if first == (cost{}) {
			first, err = upload(ctx, d, to)
		}
		return first, err
	}
}

func (r *harness) backfillRow(ctx context.Context) ([]report, error) {
	peers := []copier{r.s5cmd, r.barePut, once(r.rclone)}
	return r.compareCopiers(ctx, r.minio, segments(4, 1, 256), peers, func(runs [][]cost) report {
		cpu, speed := each(runs, medianCPU), each(runs, medianSpeed)
		return report{
			compare("CPU, 4 × 256 MiB", cpuPerGiB, cpu[0], "s5cmd", cpu[1]).atMost(0.4),
			compare("CPU", cpuPerGiB, cpu[0], "bare PUT", cpu[2]).atMost(1.3),
			compare("CPU", cpuPerGiB, cpu[0], "rclone, once", cpu[3]).line,
			compare("speed", mibPerSecond, speed[0], "s5cmd", speed[1]).atLeast(1.5),
			compare("speed", mibPerSecond, speed[0], "bare PUT", speed[2]).line,
			compare("speed", mibPerSecond, speed[0], "rclone, once", speed[3]).line,
		}
	})
}

// cpuBeside compares the CPU of Sediment's runs with that of the first peer's.
func cpuBeside(what, peer string, runs [][]cost) comparison {
	return compare(what, cpuPerGiB, medianCPU(runs[0]), peer, medianCPU(runs[1]))
}

func (r *harness) httpRow(ctx context.Context) ([]report, error) {
	plain, err := r.startMinIO(ctx, testenv.MinIOOptions{})
	if err != nil {
		return nil, err
	}
	return r.compareCopiers(ctx, plain, segments(4, 1, 256), []copier{r.s5cmd}, func(runs [][]cost) report {
		return report{cpuBeside("CPU, 4 × 256 MiB over plain HTTP", "s5cmd", runs).line}
	})
}

func (r *harness) smallRow(ctx context.Context) ([]report, error) {
	return r.compareCopiers(ctx, r.minio, segments(10, 100, 1), []copier{r.s5cmd}, func(runs [][]cost) report {
		return report{
			cpuBeside("CPU, 1,000 × 1 MiB with indexes", "s5cmd", runs).atMost(0.7),
			compare("speed", mibPerSecond, medianSpeed(runs[0]), "s5cmd", medianSpeed(runs[1])).line,
		}
	})
}

func (r *harness) coldRow(ctx context.Context) ([]report, error) {
	return r.coldBackfill(ctx, "CPU, 4 × 128 MiB from a cold page cache", true)
}

func (r *harness) unindexedRow(ctx context.Context) ([]report, error) {
	return r.coldBackfill(ctx, "CPU, the same without the broker's indexes", false)
}

func (r *harness) coldBackfill(ctx context.Context, what string, indexed bool) ([]report, error) {
	files := segments(4, 1, 128)
	files.cold, files.indexed = true, indexed
	return r.compareCopiers(ctx, r.minio, files, []copier{r.s5cmd}, func(runs [][]cost) report {
		return report{cpuBeside(what, "s5cmd", runs).atMost(0.5), peakLine("peak resident", runs[0]...)}
	})
}

func (r *harness) batchesRow(ctx context.Context) ([]report, error) {
	files := segments(4, 1, 64)
	files.batchRecords, files.valueBytes = 1, 100
	return r.compareCopiers(ctx, r.minio, files, []copier{r.s5cmd}, func(runs [][]cost) report {
		return report{
			cpuBeside("CPU, 4 × 64 MiB in batches of one 100-byte record", "s5cmd", runs).line,
			peakLine("peak resident", runs[0]...),
		}
	})
}

func (r *harness) azureRow(ctx context.Context) ([]report, error) {
	return r.compareWithS3(ctx, "CPU, 4 × 64 MiB to Azurite", r.startAzurite)
}

func (r *harness) gcsRow(ctx context.Context) ([]report, error) {
	return r.compareWithS3(ctx, "CPU, 4 × 64 MiB to fake-gcs-server", r.startGCS)
}

// compareWithS3 backfills the same files to another kind of store and to MinIO, both over TLS.
func (r *harness) compareWithS3(
	ctx context.Context, what string, start func(context.Context) (*server, error),
) ([]report, error) {
	other, err := start(ctx)
	if err != nil {
		return nil, err
	}
	d, err := r.newLogDir(segments(4, 1, 64))
	if err != nil {
		return nil, err
	}
	trials := []trial[cost]{r.copyTrial(ctx, r.sediment(), d, other, nil), r.copyTrial(ctx, r.sediment(), d, r.minio, nil)}
	return compareTrials(r, r.repeats, trials, nil, func(runs [][]cost) report {
		return report{cpuBeside(what, "to S3", runs).atMost(1.3), peakLine("peak resident", runs[0]...)}
	})
}

func (r *harness) backlogRow(ctx context.Context) ([]report, error) {
	far, err := r.newProxy(ctx, r.minio.endpoint, remoteLatency)
	if err != nil {
		return nil, err
	}
	var trials []trial[cost]
	for _, files := range []shape{segments(1, 64, 8), segments(16, 4, 8)} {
		d, err := r.newLogDir(files)
		if err != nil {
			return nil, err
		}
		trials = append(trials, r.copyTrial(ctx, r.sediment(), d, r.minio, far))
	}
	return compareTrials(r, r.repeats, trials, nil, func(runs [][]cost) report {
		const what = "speed, 64 × 8 MiB in one partition, 30 ms a request"
		return report{compare(what, mibPerSecond, medianSpeed(runs[0]), "in 16", medianSpeed(runs[1])).atLeast(0.8)}
	})
}
