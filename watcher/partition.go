package watcher

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	metadataFile = "partition.metadata"
	epochsFile   = "leader-epoch-checkpoint"
)

// Name names a partition, without telling incarnations of its topic apart.
type Name struct {
	Topic string
	Index int32
}

// parseName reads a directory's name. Topics may contain dashes, so the last
// one starts the index. Those that end in -delete, -future or -stray have none.
func parseName(dir string) (Name, bool) {
	dash := strings.LastIndexByte(dir, '-')
	if dash < 1 {
		return Name{}, false
	}
	topic, digits := dir[:dash], dir[dash+1:]
	index, err := strconv.ParseUint(digits, 10, 31)
	if err != nil || len(digits) > 1 && digits[0] == '0' || topic == "__cluster_metadata" || strings.ContainsFunc(topic, notInTopic) {
		return Name{}, false
	}
	return Name{topic, int32(index)}, true
}

func notInTopic(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
}

// Partition is a partition's directory.
type Partition struct {
	Name
	Path string
}

// TopicID returns the topic's id and when the broker wrote it down. The id is
// "" if there is none: the log is older than topic ids, or is being created.
func (p Partition) TopicID() (id string, written time.Time, err error) {
	path := filepath.Join(p.Path, metadataFile)
	data, written, err := readWithTime(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return "", written, nil
	}
	if err != nil {
		return "", written, err
	}
	for line := range strings.Lines(string(data)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "topic_id" && strings.TrimSpace(value) != "" {
			return strings.TrimSpace(value), written, nil
		}
	}
	return "", written, fmt.Errorf("%s has no topic_id", path)
}

// Unchanged reports whether the topic id is still the one that was written
// then. It costs less than reading it.
func (p Partition) Unchanged(written time.Time) bool {
	info, err := os.Stat(p.Path + string(filepath.Separator) + metadataFile)
	return err == nil && info.ModTime().Equal(written)
}

// checkTopicID returns [ErrGone] unless the directory is still of this incarnation.
func (p Partition) checkTopicID(want string) error {
	id, _, err := p.TopicID()
	if err == nil && id != want {
		return fmt.Errorf("the log in %s is %w: another topic has its name", p.Path, ErrGone)
	}
	return err
}

// LastEpoch returns the last leader epoch that the broker has noted for the
// partition. It reports false if there is none, or none that can be read.
func (p Partition) LastEpoch() (int32, bool) {
	fields := p.epochFields()
	if len(fields) == 0 {
		return 0, false
	}
	epoch, err := strconv.ParseUint(fields[len(fields)-2], 10, 30)
	return int32(epoch), err == nil
}

// FirstEpoch is like LastEpoch for the first, and also returns the offset at
// which that starts. The broker raises this offset along with the log start.
func (p Partition) FirstEpoch() (epoch int32, start int64, ok bool) {
	fields := p.epochFields()
	if len(fields) == 0 {
		return 0, 0, false
	}
	_, err := fmt.Sscanf(fields[0]+" "+fields[1]+"\n", "%d %d\n", &epoch, &start)
	return epoch, start, err == nil
}

// epochFields returns an epoch and an offset for each line of the broker's list.
func (p Partition) epochFields() []string {
	data, _, err := readWithTime(filepath.Join(p.Path, epochsFile))
	// A version and a count come first.
	fields := strings.Fields(string(data))
	if err != nil || len(fields) < 4 || len(fields)%2 != 0 || fields[0] != "0" || fields[1] != strconv.Itoa(len(fields)/2-1) {
		return nil
	}
	return fields[2:]
}

// readWithTime returns a file's content and when it was written. Kafka replaces
// these files by renaming, so both come from one descriptor.
func readWithTime(path string) ([]byte, time.Time, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, time.Time{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, time.Time{}, err
	}
	data, err := io.ReadAll(file)
	return withoutBOM(data), info.ModTime(), err
}
