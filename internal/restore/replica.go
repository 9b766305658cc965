package restore

import (
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/watcher"
)

const (
	metadataFile = "partition.metadata"
	// restoredFile is written last. Kafka ignores it.
	restoredFile = "restored-by-sediment"
)

// replica is a partition's directory on the target.
type replica struct {
	watcher.Partition
	dir     *logDir
	topicID string
	// used means that it has records, or has had some. restored means that a restore wrote them.
	used, restored bool
	// bytes is what this run is to write, and end where the log then ends.
	bytes, end int64
}

func (d *logDir) openReplica(p watcher.Partition) (*replica, error) {
	r := &replica{Partition: p, dir: d}
	if info, err := os.Lstat(p.Path); err != nil || !info.IsDir() {
		return nil, errors.Join(err, fmt.Errorf("%s is a link, which a restore cannot replace in one step", p.Path))
	}
	entries, err := os.ReadDir(p.Path)
	if err != nil {
		return nil, err
	}
	r.topicID, _, err = p.TopicID()
	if err == nil && r.topicID == "" {
		p.Path = r.stage() // a crash may have come just before the last step of replace
		r.topicID, _, err = p.TopicID()
	}
	if err != nil {
		return nil, err
	}
	if layout.CheckTopic(p.Topic, r.topicID) != nil {
		return nil, fmt.Errorf("%s has no topic id in %s; start the broker, and stop it cleanly", r.Path, metadataFile)
	}
	marked := slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == restoredFile })
	for _, entry := range entries {
		// A restored replica that has followed an empty leader is empty again, but for such files.
		if marked && strings.HasSuffix(entry.Name(), ".deleted") {
			continue
		}
		used, err := isUsedSegment(filepath.Join(r.Path, entry.Name()))
		if err != nil {
			return nil, err
		}
		r.used = r.used || used
	}
	r.restored = marked && r.used
	return r, nil
}

// isUsedSegment reports whether a file is any segment but a new topic's, which is empty or preallocated.
func isUsedSegment(path string) (bool, error) {
	if name := filepath.Base(path); name != segmentName(0, layout.LogSuffix) {
		return strings.Contains(name, layout.LogSuffix), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, segment.HeaderSize))
	return len(bytes.Trim(head, "\x00")) > 0, err
}

// stage returns where the new log is built. A broker refuses to start beside a
// directory that it cannot name, and it deletes one with a name like this.
func (r *replica) stage() string {
	const longestName = 255
	suffix := fmt.Sprintf("-%d.%x-delete", r.Index, md5.Sum([]byte("sediment "+r.Topic)))
	return r.dir.join(r.Topic[:min(len(r.Topic), longestName-len(suffix))] + suffix)
}

// stagedBytes returns the space that an interrupted run has left to be freed.
func (r *replica) stagedBytes() (size int64) {
	entries, _ := os.ReadDir(r.stage()) // mostly there is none
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

// replace builds a log beside the replica, and puts it in the replica's place.
// At each moment the replica is either empty or whole.
func (r *replica) replace(build func(brokerDir) (end int64, err error)) error {
	current, stage := r.dir.brokerDir, r.dir.brokerDir
	current.path, stage.path = r.Path, r.stage()
	metadata := fmt.Appendf(nil, "version: 0\ntopic_id: %s", r.topicID)
	if _, err := os.Stat(current.join(metadataFile)); err != nil { // the stage has the only copy
		if err := current.overwrite(metadataFile, metadata); err != nil {
			return err
		}
	}
	err := r.makeStage(stage)
	if err == nil {
		r.end, err = build(stage)
	}
	if err == nil {
		// A broker loads the stage before it deletes it, and fails on an id that is torn.
		err = errors.Join(stage.overwrite(metadataFile, metadata), stage.write(restoredFile, nil), stage.sync(), r.dir.sync())
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(stage.path))
	}
	if err := emptyDir(current); err != nil {
		return err
	}
	// Unlike os.Rename, the system call replaces an empty directory.
	if err := unix.Rename(stage.path, current.path); err != nil {
		return fmt.Errorf("rename %s to %s: %w", stage.path, current.path, err)
	}
	r.restored = true
	current.crashPoint()
	return r.dir.sync()
}

func (r *replica) makeStage(stage brokerDir) error {
	info, err := os.Stat(r.Path)
	if err == nil {
		err = os.RemoveAll(stage.path)
	}
	if err == nil {
		err = os.Mkdir(stage.path, info.Mode().Perm())
	}
	if err != nil {
		return err
	}
	return stage.setOwner(stage.path, info.Mode())
}

// emptyDir removes the topic's id last.
func emptyDir(current brokerDir) error {
	entries, err := os.ReadDir(current.path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() == metadataFile {
			continue
		}
		if err := os.Remove(current.join(entry.Name())); err != nil {
			return err
		}
		current.crashPoint()
	}
	defer current.crashPoint()
	return os.Remove(current.join(metadataFile))
}
