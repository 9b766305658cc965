//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

func (r *rig) readRow(ctx context.Context) ([]line, error) {
	d, err := r.newLogDir(shape{1, 2, 256})
	if err != nil {
		return nil, err
	}
	at := r.newPlace(r.minio)
	if _, err := r.sediment()(ctx, d, at); err != nil {
		return nil, err
	}
	logs, err := at.logPattern(ctx)
	if err != nil {
		return nil, err
	}
	far, err := r.newLink(ctx, at.endpoint, distance)
	if err != nil {
		return nil, err
	}
	runs, err := interleave(r.repeats,
		func() (cost, error) { return r.consume(ctx, d, at.through(far)) },
		func() (cost, error) {
			return r.download(ctx, d, d.logBytes, r.tool("s5cmd"), "--endpoint-url", far.endpoint, "cat", logs)
		})
	if err != nil {
		return nil, err
	}
	return []line{
		compare("speed of `consume`, one partition, 30 ms a request", mibPerSecond, medianSpeed(runs[0]), "s5cmd cat", medianSpeed(runs[1])).atLeast(0.8),
		compare("CPU", cpuPerGiB, medianCPU(runs[0]), "s5cmd cat", medianCPU(runs[1])).line,
	}, nil
}

// logPattern returns s5cmd's pattern for the logs of the place's only partition.
func (p place) logPattern(ctx context.Context) (string, error) {
	for object, err := range p.server.bucket.List(ctx, p.prefix+"/") {
		if err != nil || strings.HasSuffix(object.Key, ".log") {
			return "s3://" + bucket + "/" + path.Dir(object.Key) + "/*.log", err
		}
	}
	return "", fmt.Errorf("%s has no log", p.url())
}

// consume prints every value in the archive of d, each with a newline.
func (r *rig) consume(ctx context.Context, d *logDir, from place, flags ...string) (cost, error) {
	return r.download(ctx, d, d.records*(valueBytes+1), append([]string{r.binary, "consume", "--store", from.url(), "--topic", topic}, flags...)...)
}

// download runs a reader of the archive of d, which must print so many bytes.
func (r *rig) download(ctx context.Context, d *logDir, want int64, args ...string) (cost, error) {
	output, input, err := os.Pipe()
	if err != nil {
		return cost{}, err
	}
	defer output.Close()
	_, _ = unix.FcntlInt(input.Fd(), unix.F_SETPIPE_SZ, pipeBytes) // A smaller one slows all readers alike.
	printed := make(chan int64)
	go func() { printed <- drain(output) }()
	c, err := r.run(ctx, r.dir, input, args...)
	_ = input.Close()
	if got := <-printed; err == nil && got != want {
		err = fmt.Errorf("%s printed %d bytes, not %d", args[0], got, want)
	}
	c.bytes = d.logBytes
	return c, err
}

// drain counts bytes up to the end or an error, in larger reads than io.Discard makes.
func drain(from io.Reader) (total int64) {
	buffer := make([]byte, pipeBytes)
	for {
		n, err := from.Read(buffer)
		if total += int64(n); err != nil {
			return total
		}
	}
}
