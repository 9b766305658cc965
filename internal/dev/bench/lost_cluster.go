//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/groups"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
)

const (
	lostTopics, lostTopicPartitions = 50, 20
	lostPartitions                  = lostTopics * lostTopicPartitions
	// An old segment has one batch, since the set-up uploads many thousands of them.
	lostBatchRecords = 10
	tailRecords      = 10 * lostBatchRecords
	// deepFactor is how many times as much history the first topic has, so that its manifests get pages.
	deepFactor = 10
)

// lostTopic is a topic of a cluster that only an archive is left of. Its partitions are alike.
type lostTopic struct {
	name, id string
	// oldSegments precede the tail, which is one more segment.
	oldSegments int64
}

func (t lostTopic) tailStart() int64 { return t.oldSegments * lostBatchRecords }
func (t lostTopic) end() int64       { return t.tailStart() + tailRecords }

// Each topic has a group, which has read half of the tail.
func (t lostTopic) group() string      { return t.name + "-readers" }
func (t lostTopic) groupOffset() int64 { return t.tailStart() + tailRecords/2 }

func newLostTopics(oldSegments int64) []lostTopic {
	topics := make([]lostTopic, lostTopics)
	for i := range topics {
		topics[i] = lostTopic{fmt.Sprintf("lost%02d", i), fmt.Sprintf("lost-topic-id-%07dA", i), oldSegments}
	}
	topics[0].oldSegments *= deepFactor
	return topics
}

// archiveLostCluster backfills the topics, and saves their groups.
func (r *harness) archiveLostCluster(ctx context.Context, topics []lostTopic, to destination) (err error) {
	defer r.cleanUpTo(len(r.cleanups))
	d := &logDir{}
	d.path, err = r.newDir("logs")
	if err != nil {
		return err
	}
	if err := d.writeLostTopics(topics, time.Now()); err != nil {
		return err
	}
	if _, err := r.run(ctx, r.dir, nil, r.binary, "backfill", "--log-dir", d.path, "--store", to.url()); err != nil {
		return err
	}
	return saveGroups(ctx, topics, to)
}

func (d *logDir) writeLostTopics(topics []lostTopic, now time.Time) error {
	var checkpoint strings.Builder
	for _, t := range topics {
		files := t.partitionFiles(now)
		for index := range lostTopicPartitions {
			folder := fmt.Sprint(t.name, "-", index)
			err := os.Mkdir(filepath.Join(d.path, folder), 0o700)
			for name, content := range files {
				err = errors.Join(err, d.write(filepath.Join(folder, name), content))
			}
			if err != nil {
				return err
			}
			fmt.Fprintln(&checkpoint, t.name, index, t.end())
		}
	}
	return errors.Join(
		d.write("meta.properties", []byte("version=1\nnode.id=1\ncluster.id="+segmenttest.ClusterID+"\n")),
		d.write("replication-offset-checkpoint", fmt.Appendf(nil, "0\n%d\n%s", lostPartitions, &checkpoint)))
}

// partitionFiles has a segment for each earlier day, and a tail that lies well within the default --local.
func (t lostTopic) partitionFiles(now time.Time) map[string][]byte {
	files := map[string][]byte{"partition.metadata": []byte("version: 0\ntopic_id: " + t.id)}
	for first := int64(0); first < t.end(); first += lostBatchRecords {
		base, written := t.tailStart(), now.Add(time.Duration(first-t.end())*time.Second)
		if first < base {
			base, written = first, now.AddDate(0, 0, int(first/lostBatchRecords-t.oldSegments))
		}
		batch := segmenttest.Batch{
			First: first, End: first + lostBatchRecords, Time: written.UnixMilli(), Value: newValue(valueBytes),
		}
		name := fmt.Sprintf("%020d.log", base)
		files[name] = append(files[name], batch.Bytes()...)
	}
	return files
}

// saveGroups writes the record that an agent would have, since a backfill knows no groups.
func saveGroups(ctx context.Context, topics []lostTopic, to destination) error {
	record := struct {
		Format    int               `json:"format"`
		Seen      time.Time         `json:"seen"`
		Positions []groups.Position `json:"positions"`
	}{Format: 1, Seen: time.Now().UTC()}
	for _, t := range topics {
		position := groups.Position{Group: t.group(), Topic: t.name, TopicID: t.id, Seen: record.Seen}
		for index := range int32(lostTopicPartitions) {
			position.Offsets = append(position.Offsets, groups.Offset{Partition: index, Offset: t.groupOffset()})
		}
		record.Positions = append(record.Positions, position)
	}
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	key := to.prefix + "/" + layout.GroupsKey(segmenttest.ClusterID, 1)
	return to.server.bucket.Put(ctx, key, bytes.NewReader(data), int64(len(data)))
}
