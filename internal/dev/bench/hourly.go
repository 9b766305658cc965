//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

// hourlyArchive is the archive of one quiet partition, which gains an entry for each hour.
type hourlyArchive struct {
	destination
	log *logDir
	// next is the first hour that the archive lacks.
	next time.Time
}

// newHourlyArchive returns an empty one that reaches the present after so many hours.
func (r *harness) newHourlyArchive(hours, recordsEach int) (a *hourlyArchive, err error) {
	a = &hourlyArchive{
		destination: r.newDestination(r.minio), log: &logDir{shape: shape{batchRecords: recordsEach}},
		next: time.Now().Add(-time.Duration(hours) * time.Hour),
	}
	a.log.path, err = r.newDir("logs")
	if err != nil {
		return nil, err
	}
	return a, a.log.write("meta.properties", []byte("version=1\nnode.id=1\ncluster.id="+segmenttest.ClusterID+"\n"))
}

// addHours backfills the next hours, from a broker that has deleted the earlier ones.
func (r *harness) addHours(ctx context.Context, a *hourlyArchive, hours int) error {
	const folder = topic + "-0"
	d, isNew := a.log, a.log.records == 0
	err := errors.Join(os.RemoveAll(filepath.Join(d.path, folder)), os.Mkdir(filepath.Join(d.path, folder), 0o700),
		d.write(folder+"/partition.metadata", []byte("version: 0\ntopic_id: "+segmenttest.TopicID)))
	for range hours {
		batch := segmenttest.Batch{
			First: d.records, End: d.records + int64(d.shape.batchRecords), Time: a.next.UnixMilli(), Value: newValue(valueBytes),
		}
		segment := batch.Bytes()
		err = errors.Join(err, d.write(fmt.Sprintf("%s/%020d.log", folder, batch.First), segment))
		d.records, d.valueBytes, d.logBytes = batch.End, batch.End*valueBytes, d.logBytes+int64(len(segment))
		a.next = a.next.Add(time.Hour)
	}
	err = errors.Join(err, d.write("replication-offset-checkpoint", fmt.Appendf(nil, "0\n1\n%s 0 %d\n", topic, d.records)))
	if err != nil {
		return err
	}
	_, err = r.run(ctx, r.dir, nil, r.binary, "backfill", "--log-dir", d.path, "--store", a.url())
	if err != nil || !isNew {
		return err
	}
	return r.upgrade(ctx, a.destination)
}

// upgrade gives an archive the format that merging and erasing need.
func (r *harness) upgrade(ctx context.Context, at destination) error {
	_, err := r.run(ctx, r.dir, nil, r.binary, "upgrade", "--yes", "--store", at.url())
	return err
}
