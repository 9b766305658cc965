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
	if d.brokerDir, err = brokerLogDir(dir.Path, options.onCrashPoint); err != nil {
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

func (d *logDir) checkSpace(replicas []*replica) error {
	free, _, err := diskSpace(d.path)
	var need int64
	for _, r := range replicas {
		need += max(withMargin(r.bytes)-r.stagedBytes(), 0)
	}
	if err == nil && need > free {
		return errNoSpace(d.path, free, need, "--from-time")
	}
	return err
}

// withMargin adds room for the indexes, and for the broker to start in.
func withMargin(bytes int64) int64 {
	const marginPercent = 5
	return bytes + bytes/100*marginPercent
}

func diskSpace(path string) (free, size int64, _ error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(path, &disk); err != nil {
		return 0, 0, fmt.Errorf("find the free space of %s: %w", path, err)
	}
	return int64(disk.Bavail * uint64(disk.Bsize)), int64(disk.Blocks * uint64(disk.Bsize)), nil
}

func errNoSpace(path string, free, need int64, flag string) error {
	return fmt.Errorf("%s has %s free, and the restore needs %s; %s restores less",
		path, humanize.IBytes(uint64(max(free, 0))), humanize.IBytes(uint64(need)), flag)
}
