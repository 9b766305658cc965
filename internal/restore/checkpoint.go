package restore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/watcher"
)

// The files in which a broker notes an offset for each partition, by name alone.
const (
	highWatermarks = "replication-offset-checkpoint"
	recoveryPoints = "recovery-point-offset-checkpoint"
	logStarts      = "log-start-offset-checkpoint"
	cleanerOffsets = "cleaner-offset-checkpoint"
)

// clearCheckpoints drops what an earlier topic of the name may have left. A stale log
// start would make the broker delete what is restored.
func (d *logDir) clearCheckpoints(replicas []*replica) error {
	for _, name := range []string{logStarts, cleanerOffsets, highWatermarks, recoveryPoints} {
		if err := d.editCheckpoint(name, replicas, nil); err != nil {
			return err
		}
	}
	return nil
}

// checkpointEnds tells the broker that the logs are committed and flushed. It would
// find that out without, by recovering them and hearing from the followers.
func (d *logDir) checkpointEnds(replicas []*replica) error {
	replicas = slices.DeleteFunc(replicas, func(r *replica) bool { return !r.restored })
	var lines []string
	for _, r := range replicas {
		lines = append(lines, fmt.Sprintf("%s %d %d", r.Topic, r.Index, r.end))
	}
	return errors.Join(d.editCheckpoint(highWatermarks, replicas, lines), d.editCheckpoint(recoveryPoints, replicas, lines))
}

// editCheckpoint puts lines in the place of those of the replicas.
func (d *logDir) editCheckpoint(name string, replicas []*replica, lines []string) error {
	data, err := os.ReadFile(d.join(name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	drop := map[watcher.Name]bool{}
	for _, r := range replicas {
		drop[r.Name] = true
	}
	kept, dropped, ok := filterCheckpoint(string(data), drop)
	if !ok {
		return fmt.Errorf("%s is not a checkpoint of version 0; start the broker and stop it again", d.join(name))
	}
	if !dropped && len(lines) == 0 {
		return nil
	}
	kept = append(kept, lines...)
	return d.overwrite(name, []byte(strings.Join(slices.Concat([]string{"0", fmt.Sprint(len(kept))}, kept), "\n")+"\n"))
}

// filterCheckpoint reads a version, a count, and that many times a topic, a
// partition and an offset. Kafka creates the file empty.
func filterCheckpoint(text string, drop map[watcher.Name]bool) (kept []string, dropped, ok bool) {
	fields := strings.Fields(text)
	if len(fields) == 0 {
		return nil, false, true
	}
	if len(fields)%3 != 2 || fields[0] != "0" || fields[1] != fmt.Sprint(len(fields)/3) {
		return nil, false, false
	}
	for line := range slices.Chunk(fields[2:], 3) {
		name := watcher.Name{Topic: line[0]}
		if _, err := fmt.Sscan(line[1], &name.Index); err != nil {
			return nil, false, false
		}
		dropped = dropped || drop[name]
		if !drop[name] {
			kept = append(kept, strings.Join(line, " "))
		}
	}
	return kept, dropped, true
}
