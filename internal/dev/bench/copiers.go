//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
)

// copier copies a log directory's segments and indexes to a place, and then
// checks, outside the cost, that they are there. Each has its default settings.
type copier func(context.Context, *logDir, place) (cost, error)

func (r *rig) sediment(flags ...string) copier {
	return func(ctx context.Context, d *logDir, to place) (cost, error) {
		c, err := r.upload(ctx, d, to, append([]string{r.binary, "backfill", "--log-dir", d.path, "--store", to.url()}, flags...)...)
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

func (r *rig) s5cmd(ctx context.Context, d *logDir, to place) (cost, error) {
	return r.upload(ctx, d, to, r.tool("s5cmd"), "--endpoint-url", to.endpoint, "cp", d.path+"/*/0*", "s3://"+to.path()+"/")
}

func (r *rig) rclone(ctx context.Context, d *logDir, to place) (cost, error) {
	return r.upload(ctx, d, to, r.tool("rclone"), "copy", "--include", "0*", d.path, ":s3:"+to.path(),
		"--s3-provider", "Minio", "--s3-env-auth", "--s3-endpoint", to.endpoint)
}

func (r *rig) barePut(ctx context.Context, d *logDir, to place) (cost, error) {
	return r.upload(ctx, d, to, append([]string{r.self, "-put", to.endpoint + "/" + to.path()}, d.files...)...)
}

func (r *rig) upload(ctx context.Context, d *logDir, to place, args ...string) (cost, error) {
	c, err := r.run(ctx, d.path, nil, args...)
	if c.bytes = d.logBytes; err != nil {
		return c, err
	}
	if err := to.holds(ctx, d); err != nil {
		return c, fmt.Errorf("after %s: %w", args[0], err)
	}
	return c, nil
}

func (r *rig) archivedRecords(ctx context.Context, at place) (records int64, _ error) {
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

// trial returns one run of a copier, from the page cache into a place of its own. The link may be nil.
func (r *rig) trial(ctx context.Context, upload copier, d *logDir, s *server, l *link) func() (cost, error) {
	return func() (cost, error) {
		defer r.undoTo(len(r.undo))
		if err := d.eachFile(load); err != nil { // The machine may have dropped them since the last.
			return cost{}, err
		}
		return upload(ctx, d, r.newPlace(s).through(l))
	}
}
