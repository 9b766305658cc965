//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"syscall"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// tunedTransfers is about how many objects a user who knows rclone would have it copy at once. Its default is 4.
const tunedTransfers = "32"

// copySource is an archive to copy.
type copySource struct {
	destination
	objects listing
	records int64
}

// archiveCopier returns the command line that copies an archive.
type archiveCopier func(from, to destination) []string

func (r *harness) sedimentCopy(from, to destination) []string {
	return []string{r.binary, "copy", "--store", from.url(), "--to", to.url()}
}

// rcloneCopy spares rclone the requests that it can do without: Sediment needs no file times and creates no bucket.
func (r *harness) rcloneCopy(flags ...string) archiveCopier {
	remote := func(d destination) string {
		return fmt.Sprintf(":s3,provider=Minio,env_auth,no_check_bucket,endpoint=%q:%s", d.endpoint, d.path())
	}
	return func(from, to destination) []string {
		command := []string{r.tool("rclone"), "copy", "--fast-list", "--use-server-modtime", remote(from), remote(to)}
		return append(command, flags...)
	}
}

// copyRow copies one archive from one MinIO to another, both over TLS, so that no server can do the work.
// The target is held against the faster of rclone with its own concurrency and with more.
func copyRow(what string, files shape) func(*harness, context.Context) ([]report, error) {
	return withoutBaseline(func(r *harness, ctx context.Context) (report, error) {
		second, err := r.startMinIO(ctx, testenv.MinIOOptions{TLS: &r.identity})
		if err != nil {
			return nil, err
		}
		source, err := r.newCopySource(ctx, files)
		if err != nil {
			return nil, err
		}
		var trials []trial[cost]
		tuned := r.rcloneCopy("--transfers", tunedTransfers, "--checkers", tunedTransfers)
		for _, command := range []archiveCopier{r.sedimentCopy, r.rcloneCopy(), tuned} {
			trials = append(trials, func() (cost, error) { return r.copyArchive(ctx, command, source, second) })
		}
		runs, err := interleave(r.repeats, trials...)
		if err != nil {
			return nil, err
		}
		speed, cpu := each(runs, medianSpeed), each(runs, medianCPU)
		return report{
			compare("speed, "+what, mibPerSecond, speed[0], "the faster rclone", slices.Max(speed[1:])).atLeast(0.8),
			compare("speed", mibPerSecond, speed[0], "rclone, 4 transfers", speed[1]).line,
			compare("speed", mibPerSecond, speed[0], "rclone, "+tunedTransfers+" transfers", speed[2]).line,
			compare("CPU", cpuPerGiB, cpu[0], "the thriftier rclone", slices.Min(cpu[1:])).line,
			peakLine("peak resident", runs[0]...),
		}, nil
	})
}

func (r *harness) newCopySource(ctx context.Context, files shape) (s copySource, _ error) {
	d, err := r.newLogDir(files)
	if err != nil {
		return s, err
	}
	s.destination, s.records = r.newDestination(r.minio), d.records
	if _, err := r.sediment()(ctx, d, s.destination); err != nil {
		return s, err
	}
	s.objects, err = s.list(ctx)
	return s, err
}

// copyArchive times one copy into an empty prefix, and then checks it.
func (r *harness) copyArchive(ctx context.Context, command archiveCopier, from copySource, second *server) (cost, error) {
	defer r.cleanUpTo(len(r.cleanups))
	to := r.newDestination(second)
	syscall.Sync() // so that no copy waits for the disk to take the one before
	c, err := r.run(ctx, r.dir, nil, command(from.destination, to)...)
	if err != nil {
		return c, err
	}
	c.bytes = from.objects.bytes()
	if _, err := r.run(ctx, r.dir, nil, r.binary, "verify", "--deep", "--store", to.url()); err != nil {
		return c, err
	}
	records, err := r.archivedRecords(ctx, to)
	if err == nil && records != from.records {
		err = fmt.Errorf("the copy has %d records of %d", records, from.records)
	}
	return c, err
}
