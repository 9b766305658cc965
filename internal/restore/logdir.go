package restore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/sediment-kafka/sediment/watcher"
)

// logDir is a log directory that no broker can start on while it is open.
type logDir struct {
	brokerDir
	lock *os.File
	// busy is set if another process has the lock. Then nothing may be written.
	busy       error
	partitions map[string][]watcher.Partition
}

func openLogDir(path string, options Options) (*logDir, error) {
	dir, err := watcher.OpenDir(path)
	if err != nil {
		return nil, err
	}
	d := &logDir{partitions: map[string][]watcher.Partition{}}
	// The directory itself is often a mount point, which is root's.
	if d.brokerDir, err = brokerDirLike(dir.Path, "meta.properties", options.onCrashPoint); err != nil {
		return nil, fmt.Errorf("%s is not a broker's log directory: %w", path, err)
	}
	if err := d.acquire(options.DryRun); err != nil {
		d.close()
		return nil, err
	}
	partitions, err := dir.Partitions()
	if err != nil {
		d.close()
		return nil, err
	}
	for _, p := range partitions {
		d.partitions[p.Topic] = append(d.partitions[p.Topic], p)
	}
	return d, nil
}

// acquire takes the lock that a broker has while it runs. A dry run only tests it.
func (d *logDir) acquire(dryRun bool) (err error) {
	const name = ".lock"
	command := unix.F_SETLK
	if dryRun {
		command = unix.F_GETLK
		d.lock, err = os.Open(d.join(name))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	} else {
		d.lock, err = os.OpenFile(d.join(name), os.O_WRONLY, 0)
		if errors.Is(err, fs.ErrNotExist) {
			d.lock, err = d.create(name)
		}
	}
	if err != nil {
		return fmt.Errorf("lock the log directory: %w", err)
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	switch err := unix.FcntlFlock(d.lock.Fd(), command, &lock); {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EACCES), err == nil && dryRun && lock.Type != unix.F_UNLCK:
		d.busy = fmt.Errorf("a running broker, or another restore, is using %s; stop it first", d.path)
	case err != nil:
		return fmt.Errorf("lock %s: %w", d.join(name), err)
	}
	return nil
}

func (d *logDir) close() {
	if d.lock != nil {
		_ = d.lock.Close() // nothing was written to it
	}
}

// checkSpace leaves a margin for the indexes, and for the broker to start in.
func (d *logDir) checkSpace(replicas []*replica) error {
	const marginPercent = 5
	var disk unix.Statfs_t
	if err := unix.Statfs(d.path, &disk); err != nil {
		return fmt.Errorf("find the free space of %s: %w", d.path, err)
	}
	var need uint64
	for _, r := range replicas {
		need += uint64(max(r.bytes+r.bytes/100*marginPercent-r.stagedBytes(), 0))
	}
	if free := disk.Bavail * uint64(disk.Bsize); need > free {
		return fmt.Errorf("%s has %s free, and the restore needs %s; --from-time restores less",
			d.path, humanize.IBytes(free), humanize.IBytes(need))
	}
	return nil
}
