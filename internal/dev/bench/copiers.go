//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
)

// copier copies a log directory's segments and indexes to a destination, and then
// checks, outside the cost, that they are there. Each has its default settings.
type copier func(context.Context, *logDir, destination) (cost, error)

func (r *harness) sediment(flags ...string) copier {
	return func(ctx context.Context, d *logDir, to destination) (cost, error) {
		args := append([]string{r.binary, "backfill", "--log-dir", d.path, "--store", to.url()}, flags...)
		c, err := r.upload(ctx, d, to, 3*d.shape.partitions*d.shape.segments, args...) // It writes indexes of its own.
		if err != nil {
			return c, err
		}
		to.endpoint = to.server.endpoint
		records, err := r.archivedRecords(ctx, to)
		if err == nil && records != d.records {
			err = fmt.Errorf("the backfill committed %d records of %d", records, d.records)
		}
		return c, err
	}
}

func (r *harness) s5cmd(ctx context.Context, d *logDir, to destination) (cost, error) {
	return r.upload(ctx, d, to, len(d.files),
		r.tool("s5cmd"), "--endpoint-url", to.endpoint, "cp", d.path+"/*/0*", "s3://"+to.path()+"/")
}

func (r *harness) rclone(ctx context.Context, d *logDir, to destination) (cost, error) {
	return r.upload(ctx, d, to, len(d.files), r.tool("rclone"), "copy", "--include", "0*", d.path, ":s3:"+to.path(),
		"--s3-provider", "Minio", "--s3-env-auth", "--s3-endpoint", to.endpoint)
}

func (r *harness) barePut(ctx context.Context, d *logDir, to destination) (cost, error) {
	return r.upload(ctx, d, to, len(d.files), append([]string{r.self, "-put", to.endpoint + "/" + to.path()}, d.files...)...)
}

func (r *harness) upload(ctx context.Context, d *logDir, to destination, objects int, args ...string) (cost, error) {
	c, err := r.run(ctx, d.path, nil, args...)
	c.bytes = d.logBytes
	if err != nil {
		return c, err
	}
	c.stored, err = to.checkObjects(ctx, objects, d.logBytes)
	if err != nil {
		return c, fmt.Errorf("after %s: %w", args[0], err)
	}
	return c, nil
}

func (r *harness) archivedRecords(ctx context.Context, at destination) (records int64, _ error) {
	var out bytes.Buffer
	if _, err := r.run(ctx, r.dir, &out, r.binary, "ls", "--json", "--store", at.url()); err != nil {
		return 0, err
	}
	for lines := json.NewDecoder(&out); lines.More(); {
		var partition struct{ Records int64 }
		if err := lines.Decode(&partition); err != nil {
			return 0, fmt.Errorf("read what ls printed: %w", err)
		}
		records += partition.Records
	}
	return records, nil
}

// copyTrial returns one run of a copier, into a destination of its own. The proxy may be nil.
func (r *harness) copyTrial(ctx context.Context, upload copier, d *logDir, s *server, l *proxy) trial[cost] {
	return func() (cost, error) {
		defer r.cleanUpTo(len(r.cleanups))
		if err := d.resetPageCache(); err != nil {
			return cost{}, err
		}
		return upload(ctx, d, r.newDestination(s).through(l))
	}
}
