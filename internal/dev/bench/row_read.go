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

const pipeBytes = 1 << 20

func (r *harness) readRow(ctx context.Context) ([]report, error) {
	d, err := r.newLogDir(segments(1, 2, 256))
	if err != nil {
		return nil, err
	}
	at := r.newDestination(r.minio)
	if _, err := r.sediment()(ctx, d, at); err != nil {
		return nil, err
	}
	logs, err := at.logPattern(ctx)
	if err != nil {
		return nil, err
	}
	far, err := r.newProxy(ctx, at.endpoint, remoteLatency)
	if err != nil {
		return nil, err
	}
	consume := func() (cost, error) { return r.consume(ctx, d, at.through(far)) }
	cat := func() (cost, error) {
		return r.download(ctx, d, d.logBytes, r.tool("s5cmd"), "--endpoint-url", far.endpoint, "cat", logs)
	}
	return compareTrials(r, r.repeats, []trial[cost]{consume}, []trial[cost]{cat}, func(runs [][]cost) report {
		const what = "speed of `consume`, one partition, 30 ms a request"
		return report{
			compare(what, mibPerSecond, medianSpeed(runs[0]), "s5cmd cat", medianSpeed(runs[1])).atLeast(1),
			cpuBeside("CPU", "s5cmd cat", runs).line,
			peakLineWithin(consumeCache+readerAllowance, "peak resident", runs[0]...),
		}
	})
}

// logPattern returns s5cmd's pattern for the logs of the destination's only partition.
func (p destination) logPattern(ctx context.Context) (string, error) {
	for object, err := range p.server.bucket.List(ctx, p.prefix+"/") {
		if err != nil || strings.HasSuffix(object.Key, ".log") {
			return "s3://" + bucket + "/" + path.Dir(object.Key) + "/*.log", err
		}
	}
	return "", fmt.Errorf("%s has no log", p.url())
}

// consume prints every value in the archive of d, each with a newline.
func (r *harness) consume(ctx context.Context, d *logDir, from destination, flags ...string) (cost, error) {
	args := append([]string{r.binary, "consume", "--store", from.url(), "--topic", topic}, flags...)
	return r.download(ctx, d, d.valueBytes+d.records, args...)
}

// download runs a reader of the archive of d, which must print so many bytes.
func (r *harness) download(ctx context.Context, d *logDir, want int64, args ...string) (cost, error) {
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
		total += int64(n)
		if err != nil {
			return total
		}
	}
}
