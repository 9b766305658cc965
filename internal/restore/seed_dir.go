package restore

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/watcher"
)

// A broker refuses to start beside a directory that it cannot name. It takes a stage for a deleted
// partition: at a start it opens that as an empty log, and deletes it a minute later. It never looks
// inside the stage's folders, and the files that it creates beside them show that it has restarted.
var stageName = regexp.MustCompile(`^sediment-restore-0\.[0-9a-f]{32}-delete$`)

// seedDir is a log directory of a running broker.
type seedDir struct {
	brokerDir
	// brokersPath is the broker's own name for it. It is empty if the broker has no other.
	brokersPath string
	// stage is empty until it is opened. lock keeps a second run on this host out of it.
	stage string
	lock  *os.File
	// fills means that this run has records to download to it.
	fills bool
}

func (d *seedDir) close() {
	if d.lock != nil {
		_ = d.lock.Close() // nothing was written to it
		d.lock = nil
	}
}

// newStagePath is random, since a broker may be about to delete an earlier one.
func (d *seedDir) newStagePath() string {
	return d.join(fmt.Sprintf("sediment-restore-0.%016x%016x-delete", rand.Uint64(), rand.Uint64()))
}

// stages returns those that the broker has not opened. The others are the broker's to delete.
func (d *seedDir) stages() (paths []string, _ error) {
	entries, err := os.ReadDir(d.path)
	for _, e := range entries {
		if stageName.MatchString(e.Name()) && isUnopenedStage(d.join(e.Name())) {
			paths = append(paths, d.join(e.Name()))
		}
	}
	return paths, err
}

func isUnopenedStage(path string) bool {
	entries, err := os.ReadDir(path)
	return err == nil && !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !e.IsDir() })
}

func (d *seedDir) checkNoRestart() error {
	if d.stage != "" && !isUnopenedStage(filepath.Dir(d.stage)) {
		return fmt.Errorf("the broker of %s has restarted during the restore, and drops what was written there; "+
			"run the same command again", d.path)
	}
	return nil
}

// findStage returns the folder of a seeding's replicas, or "".
func (d *seedDir) findStage(id string) string {
	stages, _ := d.stages() // whoever writes meets the error
	for _, stage := range stages {
		if _, err := os.Stat(filepath.Join(stage, id)); err == nil && id != "" {
			return filepath.Join(stage, id)
		}
	}
	return ""
}

// openStage keeps what earlier runs of this seeding have staged, and removes what others have.
func (d *seedDir) openStage(id string) error {
	if err := d.acquire(); err != nil {
		return err
	}
	if d.stage = d.findStage(id); d.stage == "" {
		if err := d.removeStages(); err != nil {
			return err
		}
		d.stage = filepath.Join(d.newStagePath(), id)
	}
	if err := os.RemoveAll(filepath.Join(d.stage, partialFolder)); err != nil {
		return err
	}
	for _, path := range []string{filepath.Dir(d.stage), d.stage, filepath.Join(d.stage, partialFolder)} {
		if err := d.mkdir(path); err != nil {
			return err
		}
	}
	return nil
}

// acquire locks the directory itself, which the broker never does.
func (d *seedDir) acquire() (err error) {
	if d.lock != nil {
		return nil
	}
	if d.lock, err = os.Open(d.path); err != nil {
		return err
	}
	// Some network file systems cannot lock a directory, which is no reason to stop.
	if errors.Is(unix.Flock(int(d.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		d.close()
		return fmt.Errorf("another restore is running in %s", d.path)
	}
	return nil
}

func (d *seedDir) mkdir(path string) error {
	mode := d.mode | d.mode&0o444>>2 // whoever may read may also enter
	if err := os.Mkdir(path, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w; run the restore as the broker's user (%d), or as root", err, d.uid)
	}
	d.crashPoint()
	if err := d.setOwner(path, mode); err != nil {
		// The broker could not delete it, and would take its log directory for failed.
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func (d *seedDir) removeStages() error {
	stages, err := d.stages()
	for _, stage := range stages {
		err = errors.Join(err, removeStage(stage))
	}
	return err
}

// removeStage spares whatever a broker has created there meanwhile. One
// that cannot delete its files later takes the log directory offline.
func removeStage(path string) error {
	entries, err := os.ReadDir(path)
	for _, e := range entries {
		if e.IsDir() {
			err = errors.Join(err, os.RemoveAll(filepath.Join(path, e.Name())))
		}
	}
	if removeErr := os.Remove(path); !errors.Is(removeErr, fs.ErrExist) {
		err = errors.Join(err, removeErr)
	}
	return err
}

// removeSeeds removes those that the broker has not opened, but for the ones of the seeding with this id.
// A later topic of the name would start at their offsets.
func (d *seedDir) removeSeeds(keep string) error {
	partitions, err := watcher.Dir{Path: d.path}.Partitions()
	for _, p := range partitions {
		if isUnopenedSeed(p.Path) && seedingOf(p.Path) != keep {
			err = errors.Join(err, d.discard(p.Path))
		}
	}
	return err
}

// discard first gives a seed the name of a stage, so that a crash cannot leave half of it in place.
func (d *seedDir) discard(path string) error {
	stage := d.newStagePath()
	err := d.mkdir(stage)
	if err == nil {
		err = os.Rename(path, filepath.Join(stage, partialFolder))
	}
	return errors.Join(err, removeStage(stage))
}

// seedingOf returns the id of the seeding that wrote a partition's directory, or "".
func seedingOf(path string) string {
	id, _ := os.ReadFile(filepath.Join(path, restoredFile)) // mostly there is none
	return string(id)
}

// isUnopenedSeed reports whether a partition's directory is a seed that no broker has opened. Moving any
// other would take the log directory offline. A broker that opens a log extends its last index at once.
func isUnopenedSeed(path string) bool {
	entries, err := os.ReadDir(path)
	if err != nil || seedingOf(path) == "" || slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == metadataFile }) {
		return false
	}
	for _, e := range slices.Backward(entries) {
		if strings.HasSuffix(e.Name(), layout.IndexSuffix) {
			info, err := e.Info()
			return err == nil && info.Size() == 0
		}
	}
	return false
}

// spareBytes leaves the running broker some room.
func (d *seedDir) spareBytes() (int64, error) {
	const reserve, reservePercent = 1 << 30, 5
	free, size, err := diskSpace(d.path)
	return free - min(reserve, size/100*reservePercent), err
}

// checkRoom is needed although the downloads were seen to fit: the broker writes too, and directories may share a disk.
func (d *seedDir) checkRoom() error {
	if spare, err := d.spareBytes(); d.fills && err == nil && spare < 0 {
		return fmt.Errorf("%s is nearly full, and its broker needs what is left; make room and run the same command again, "+
			"or add --cancel on each host to remove the downloads", d.path)
	}
	return nil
}

// checkWritable finds a wrong user or a read-only mount before anything is sealed.
func (d *seedDir) checkWritable() error {
	if err := unix.Faccessat(unix.AT_FDCWD, d.path, unix.W_OK, unix.AT_EACCESS); err != nil {
		return fmt.Errorf("write to %s: %w; run the restore as the broker's user (%d), or as root", d.path, err, d.uid)
	}
	return nil
}

// seedLocation is where a seed lies.
type seedLocation int

const (
	unwritten seedLocation = iota
	staged
	placed
)

// partialFolder, in a stage, has the seeds that are being written. No partition has this name.
const partialFolder = "partial"

// seed is the directory of a replica that its broker does not know of yet.
type seed struct {
	watcher.Name
	bytes int64
	dir   *seedDir
	state seedLocation
}

func (s *seed) folder() string { return fmt.Sprint(s.Topic, "-", s.Index) }

func (s *seed) path(at seedLocation) string {
	switch at {
	case placed:
		return s.dir.join(s.folder())
	case staged:
		return filepath.Join(s.dir.stage, s.folder())
	default:
		return filepath.Join(s.dir.stage, partialFolder, s.folder())
	}
}

// find sets dir and state, if an earlier run has written the seed.
func (s *seed) find(dirs []*seedDir, id string) error {
	exists := func(path string) bool {
		_, err := os.Lstat(path)
		return err == nil
	}
	for _, d := range dirs {
		switch path := d.join(s.folder()); {
		case !exists(path):
			if d.stage != "" && exists(filepath.Join(d.stage, s.folder())) && s.state != placed {
				s.dir, s.state = d, staged
			}
		case id != "" && seedingOf(path) == id:
			s.dir, s.state = d, placed
		case !isUnopenedSeed(path):
			return fmt.Errorf("the broker has %s. If its topic exists, delete that. If it was just deleted, wait until the "+
				"directory has gone. Otherwise stop the broker, and remove the directory", path)
		}
	}
	return nil
}

// write builds the seed, and stages it once it is whole.
func (s *seed) write(build func(brokerDir) error) error {
	into := s.dir.brokerDir
	into.path = s.path(unwritten)
	if err := s.dir.checkNoRestart(); err != nil {
		return err
	}
	err := s.dir.mkdir(into.path)
	if err == nil {
		err = build(into)
	}
	if err == nil {
		err = errors.Join(into.write(restoredFile, []byte(filepath.Base(s.dir.stage))), into.sync())
	}
	if err == nil {
		err = os.Rename(into.path, s.path(staged))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(into.path))
	}
	s.state = staged
	into.crashPoint()
	return nil
}
