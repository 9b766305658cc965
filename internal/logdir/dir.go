// Package logdir is a broker's log directories as a source for package ingest. It
// finds them, identifies their replicas, and tells what in those is committed.
// Every read has a time-out, so a disk that hangs fails only its own directory.
package logdir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/watcher"
)

// Dir is a log directory. It is safe for concurrent use.
type Dir struct {
	watcher.Dir
	guard *iotimeout.Guard
	// relistings holds segments only while they are being read.
	relistings *watcher.Holder

	mu          sync.Mutex
	checkpoints map[string]parsedCheckpoint // by file name
}

// Open reads a log directory's identity.
func Open(guard *iotimeout.Guard, path string) (*Dir, error) {
	dir, err := iotimeout.Call(guard, filepath.Clean(path), func() (watcher.Dir, error) { return watcher.OpenDir(path) })
	if err != nil {
		return nil, err
	}
	return &Dir{Dir: dir, guard: guard, relistings: watcher.NewHolder(0), checkpoints: map[string]parsedCheckpoint{}}, nil
}

// Partitions is [watcher.Dir.Partitions].
func (d *Dir) Partitions() ([]watcher.Partition, error) {
	return iotimeout.Call(d.guard, d.Path, d.Dir.Partitions)
}

// Stat describes a file, or the directory itself.
func (d *Dir) Stat(path string) (fs.FileInfo, error) {
	return iotimeout.Call(d.guard, d.Path, func() (fs.FileInfo, error) { return os.Stat(path) })
}

// Replica is a partition's directory, and whose it is. Nothing changes it.
type Replica struct {
	ID   layout.Partition
	Dir  *Dir
	Disk watcher.Partition
	// StatedID is the topic id in partition.metadata, or "". Created is when that was written.
	StatedID string
	Created  time.Time
}

// Identify reads a partition's topic id. Also with an error, the replica has its name.
func (d *Dir) Identify(disk watcher.Partition) (*Replica, error) {
	r, err := iotimeout.Call(d.guard, d.Path, func() (r Replica, err error) {
		r.StatedID, r.Created, err = disk.TopicID()
		return r, err
	})
	r.Dir, r.Disk = d, disk
	r.ID = layout.Partition{Topic: disk.Topic, TopicID: cmp.Or(r.StatedID, layout.ZeroTopicID), Index: disk.Index}
	if err == nil {
		err = layout.CheckTopic(r.ID.Topic, r.ID.TopicID)
	}
	if err != nil {
		return &r, fmt.Errorf("%s: %w", disk.Path, err)
	}
	return &r, nil
}

// Unchanged returns the replicas whose partition.metadata has not been written
// since they were identified. It costs less than reading the ids.
func (d *Dir) Unchanged(replicas []*Replica) ([]*Replica, error) {
	return iotimeout.Call(d.guard, d.Path, func() (same []*Replica, _ error) {
		for _, r := range replicas {
			if r.Disk.Unchanged(r.Created) {
				same = append(same, r)
			}
		}
		return same, nil
	})
}

type parsedCheckpoint struct {
	watcher.Checkpoint
	file fs.FileInfo
}

func (d *Dir) highWatermarks() (watcher.Checkpoint, error) {
	return d.checkpoint("replication-offset-checkpoint", d.HighWatermarks)
}

func (d *Dir) logStarts() (watcher.Checkpoint, error) {
	return d.checkpoint("log-start-offset-checkpoint", d.LogStarts)
}

func (d *Dir) cleaned() (watcher.Checkpoint, error) {
	return d.checkpoint("cleaner-offset-checkpoint", d.Cleaned)
}

// checkpoint parses a file only when it has changed. It has a line for each
// partition, and each partition asks for it.
func (d *Dir) checkpoint(name string, parse func() (watcher.Checkpoint, error)) (watcher.Checkpoint, error) {
	// A file that is younger can be replaced by one with the same time.
	const clockTick = 50 * time.Millisecond
	began := time.Now()
	file, err := d.Stat(filepath.Join(d.Path, name))
	if errors.Is(err, fs.ErrNotExist) {
		return watcher.Checkpoint{}, nil
	}
	if err != nil {
		return watcher.Checkpoint{}, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if last, found := d.checkpoints[name]; found && os.SameFile(file, last.file) && file.ModTime().Equal(last.file.ModTime()) {
		return last.Checkpoint, nil
	}
	checkpoint, err := iotimeout.Call(d.guard, d.Path, parse)
	if err == nil && began.Sub(file.ModTime()).Abs() > clockTick {
		d.checkpoints[name] = parsedCheckpoint{checkpoint, file}
	}
	return checkpoint, err
}
