package watcher

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Checkpoint is one of the files in which a broker notes an offset for each partition.
type Checkpoint struct {
	Offsets map[Name]int64
	Written time.Time
}

// HighWatermarks returns how far each partition was committed, as this replica
// last noted. A directory without the file gives no offsets.
func (d Dir) HighWatermarks() (Checkpoint, error) {
	return d.checkpoint("replication-offset-checkpoint")
}

// LogStarts returns the log starts that lie inside a segment, as this replica last
// noted them. A running broker does so once a minute.
func (d Dir) LogStarts() (Checkpoint, error) { return d.checkpoint("log-start-offset-checkpoint") }

// Cleaned returns the partitions that the broker has compacted.
func (d Dir) Cleaned() (Checkpoint, error) { return d.checkpoint("cleaner-offset-checkpoint") }

func (d Dir) checkpoint(name string) (Checkpoint, error) {
	path := filepath.Join(d.Path, name)
	data, written, err := readWithTime(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Checkpoint{}, nil
	}
	if err != nil {
		return Checkpoint{}, err
	}
	offsets, err := parseCheckpoint(string(data))
	if err != nil {
		return Checkpoint{}, fmt.Errorf("%s: %w", path, err)
	}
	return Checkpoint{offsets, written}, nil
}

// parseCheckpoint reads a version, a count, and that many lines of topic,
// partition and offset. Kafka creates the file empty.
func parseCheckpoint(text string) (map[Name]int64, error) {
	offsets := map[Name]int64{}
	lines := strings.Split(strings.TrimSpace(text), "\n")
	if lines[0] == "" {
		return offsets, nil
	}
	if version := strings.TrimSpace(lines[0]); version != "0" {
		return nil, fmt.Errorf("line 1: unknown version %.20q", version)
	}
	if len(lines) < 2 || strings.TrimSpace(lines[1]) != strconv.Itoa(len(lines)-2) {
		return nil, errors.New("line 2 does not give the number of lines that follow")
	}
	for i, line := range lines[2:] {
		var name Name
		var offset int64
		if _, err := fmt.Sscanf(strings.TrimSpace(line)+"\n", "%s %d %d\n", &name.Topic, &name.Index, &offset); err != nil {
			return nil, fmt.Errorf("line %d is not a topic, a partition and an offset", i+3)
		}
		offsets[name] = offset
	}
	return offsets, nil
}
